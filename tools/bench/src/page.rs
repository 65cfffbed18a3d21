//! Rewrites the tables of a Markdown page, and the charts beside it.
//!
//! A group's tables stand between `<!-- GROUP -->` and `<!-- end -->`, one for each engine, so that
//! a run on one kind of CPU keeps the figures of the other.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use quorate::failure::{Failure, Outcome};
use quorate_fs::At;

use crate::report::{Figure, Report, Section};
use crate::{Group, broken};

const END: &str = "<!-- end -->";
/// Starts each table's caption, and is followed by the engine's name.
pub(crate) const CAPTION: &str = "Engine `";
const CHARTS: &str = "charts";

pub(crate) struct Page(PathBuf);

impl Page {
    /// Finds a place for each group before anything is measured.
    pub(crate) fn open(path: PathBuf, groups: &[Group]) -> Outcome<Self> {
        let page = Self(path);
        groups.iter().try_for_each(|group| page.read(*group).map(drop))?;
        Ok(page)
    }

    /// A group that was skipped keeps its table.
    pub(crate) fn publish(&self, report: &Report, group: Group, section: &Section) -> Outcome {
        if section.figures.is_empty() {
            return Ok(());
        }
        let (mut text, place) = self.read(group)?;
        let ours = format!("{}\n\n{}", caption(report), table(&section.figures));
        let others = text[place.clone()].split(CAPTION).skip(1);
        let others = others.filter(|table| !table.starts_with(&format!("{}`", report.engine)));
        let mut tables: Vec<_> = others.chain([&*ours]).map(str::trim_end).collect();
        tables.sort_unstable();
        let tables: String = tables.iter().map(|table| format!("\n\n{CAPTION}{table}")).collect();
        text.replace_range(place, &format!("{tables}\n\n"));
        quorate_fs::write(&self.0, text.as_bytes(), quorate_fs::PUBLIC)?;
        self.draw(&section.figures)
    }

    fn read(&self, group: Group) -> Outcome<(String, Range<usize>)> {
        let text = fs::read_to_string(&self.0).at(&self.0)?;
        match place(&text, &group.name()) {
            Some(place) => Ok((text, place)),
            None => Err(Failure::new(
                format!("{} has no place for {}", self.0.display(), group.name()),
                format!("add the lines `<!-- {} -->` and `{END}`", group.name()),
            )),
        }
    }

    fn draw(&self, figures: &[Figure]) -> Outcome {
        let mut charts: Vec<_> =
            figures.iter().filter_map(|it| Some(it.plot.as_ref()?.chart)).collect();
        charts.dedup();
        let dir = self.0.with_file_name(CHARTS);
        for chart in charts {
            fs::create_dir_all(&dir).at(&dir)?;
            let svg = crate::chart::draw(chart, figures).map_err(broken)?;
            quorate_fs::write(
                &dir.join(format!("{}.svg", chart.name)),
                svg.as_bytes(),
                quorate_fs::PUBLIC,
            )?;
        }
        Ok(())
    }
}

/// What stands between `<!-- NAME -->` and `<!-- end -->`.
pub(crate) fn place(text: &str, name: &str) -> Option<Range<usize>> {
    let marker = format!("<!-- {name} -->");
    let start = text.find(&marker)? + marker.len();
    let end = start + text[start..].find("<!--")?;
    text[end..].starts_with(END).then_some(start..end)
}

fn caption(report: &Report) -> String {
    let Report { engine, cpu, cores, openssl, .. } = report;
    let openssl = openssl.split(' ').take(2).collect::<Vec<_>>().join(" ");
    let debug = if report.debug_build { ", a debug build" } else { "" };
    let quick = if report.quick { ", a quick run" } else { "" };
    format!("{engine}`, {cpu}, {cores} cores, {openssl}{debug}{quick}:")
}

/// Leaves out the columns that are empty.
fn table(figures: &[Figure]) -> String {
    let rows: Vec<_> = figures.iter().map(Figure::row).collect();
    let line = |cells: &[String; 8]| {
        let is_used = |(at, _): &(usize, _)| rows.iter().any(|row| row[*at] != "-");
        let cells = cells.iter().enumerate().filter(is_used);
        cells.map(|(_, cell)| format!("| {} ", cell.trim())).collect::<String>() + "|\n"
    };
    let rule = ["---", "---", "--:", "--:", "--:", "--:", "---", "--:"];
    let heading = [Figure::heading("figure"), rule].map(|cells| cells.map(String::from));
    heading.iter().chain(&rows).map(line).collect()
}
