//! Copies figures from the page of tables to the pages that sum it up, so that none is copied by hand.

use std::fs;
use std::path::Path;

use quorate::failure::Outcome;
use quorate_fs::At;

use crate::page::{CAPTION, place};

/// What each headline is, with its group and its name there.
const HEADLINES: [(&str, &str, &str); 6] = [
    (
        "a node's CPU for its part of an RSA-2048 signature, behind nginx",
        "nginx",
        "RSA-2048, node CPU",
    ),
    ("the agent's CPU for that signature", "nginx", "RSA-2048, agent CPU"),
    ("a node's CPU for an ECDSA signature, behind nginx", "nginx", "ECDSA, fast, node CPU"),
    ("the same with a node down", "nginx", "ECDSA, general, node CPU"),
    (
        "a node's CPU for a P-256 point, in batches",
        "curves",
        "p256, node CPU a point, batches of 1024",
    ),
    (
        "a lone TLS 1.3 handshake with RSA-2048, with the whole cluster on the same two cores",
        "handshake",
        "TLS 1.3, RSA-2048",
    ),
];
const ENGINES: [&str; 2] = ["avx512-ifma", "avx2-fma"];

/// One row of a table.
struct Row<'a> {
    group: &'a str,
    engine: &'a str,
    /// Each column's heading, and what stands under it.
    cells: Vec<(&'a str, &'a str)>,
}

/// Fills the blocks `headlines` and `missed`, where `file` has them.
pub(crate) fn rewrite(file: &Path, tables: &Path) -> Outcome {
    let (mut text, tables) =
        (fs::read_to_string(file).at(file)?, fs::read_to_string(tables).at(tables)?);
    let rows = rows(&tables);
    for (block, table) in [("headlines", headlines(&rows)), ("missed", missed(&rows))] {
        if let Some(place) = place(&text, block) {
            text.replace_range(place, &format!("\n\n{table}\n"));
        }
    }
    Ok(quorate_fs::write(file, text.as_bytes(), quorate_fs::PUBLIC)?)
}

fn headlines(rows: &[Row<'_>]) -> String {
    let lines = HEADLINES.map(|(what, group, name)| {
        let [with, without] = ENGINES.map(|engine| {
            let row = rows
                .iter()
                .find(|it| (it.group, it.engine, it.cell("figure")) == (group, engine, name));
            row.map_or("unmeasured", |row| row.median("ratio"))
        });
        format!("| {what} | {with} | {without} |\n")
    });
    format!("| | with IFMA | without |\n|---|--:|--:|\n{}", lines.concat())
}

fn missed(rows: &[Row<'_>]) -> String {
    let line = |row: &Row<'_>| {
        let (Row { group, engine, .. }, name, target) =
            (row, row.cell("figure"), row.cell("target"));
        format!("| [`{group}`](benchmarks.md#{group}) | {name} | `{engine}` | {target} |\n")
    };
    let lines: String =
        rows.iter().filter(|row| row.cell("verdict") == "missed").map(line).collect();
    format!("| group | figure | engine | target |\n|---|---|---|--:|\n{lines}")
}

fn rows(page: &str) -> Vec<Row<'_>> {
    let (mut rows, mut group, mut engine, mut headings) = (Vec::new(), "", "", Vec::new());
    for line in page.lines() {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        if let Some(name) = line.strip_prefix("<!-- ").and_then(|it| it.strip_suffix(" -->")) {
            (group, engine) = (name, "");
        } else if let Some((name, _)) = line.strip_prefix(CAPTION).and_then(|it| it.split_once('`'))
        {
            engine = name;
        } else if line.starts_with("| figure |") {
            headings = cells;
        } else if line.starts_with('|') && !engine.is_empty() {
            rows.push(Row { group, engine, cells: headings.iter().copied().zip(cells).collect() });
        }
    }
    rows
}

impl Row<'_> {
    fn cell(&self, heading: &str) -> &str {
        self.cells.iter().find(|(it, _)| *it == heading).map_or("", |(_, cell)| cell)
    }

    /// Without the quartiles.
    fn median(&self, heading: &str) -> &str {
        self.cell(heading).split(' ').next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_says_what_its_tables_do() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        for page in ["README.md", "docs/operate/performance.md"] {
            let text = fs::read_to_string(root.join(page)).unwrap();
            let copy = tempfile::NamedTempFile::new().unwrap();
            fs::write(&copy, text.replace("|--:|\n", "|--:|\n| a stale row |\n")).unwrap();
            rewrite(copy.path(), &root.join("docs/operate/benchmarks.md")).unwrap();
            assert_eq!(fs::read_to_string(&copy).unwrap(), text, "{page}");
        }
    }
}
