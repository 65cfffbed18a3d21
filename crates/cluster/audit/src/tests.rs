use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use quorate_wire::Identity;
use quorate_wire::pb::{LogCursor, LogQuery};
use tempfile::TempDir;

use super::*;
use crate::files::Lines;
use crate::writer::Writer;

struct Node {
    dir: TempDir,
    identity: Identity,
}

impl Node {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { identity: Identity::create(&dir.path().join("identity")).unwrap(), dir }
    }

    fn folder(&self) -> PathBuf {
        folder_of(self.dir.path())
    }

    /// As one run of the node, with a batch of `len` lines for each caller.
    fn write(&self, max_len: u64, callers: &[&str], len: usize) -> Checkpoint {
        let mut writer = Writer::new(self.folder(), self.identity.clone(), max_len);
        let mut append = |caller: &&str| {
            writer.append(vec![(SystemTime::now(), used_by(caller)); len].iter()).unwrap()
        };
        callers.iter().map(&mut append).last().unwrap()
    }

    fn edit(&self, edit: impl FnOnce(&mut Vec<String>)) {
        let file = files::list(&self.folder()).unwrap().pop().unwrap();
        let mut lines =
            fs::read_to_string(&file).unwrap().split_inclusive('\n').map(String::from).collect();
        edit(&mut lines);
        fs::write(file, lines.concat()).unwrap();
    }

    fn verify(&self, witnessed: &[Checkpoint]) -> Result<Soundness, String> {
        let own = Checkpoint::read(&self.folder()).map_err(|error| error.to_string())?;
        verify(&self.folder(), &own, witnessed).map_err(|flaw| flaw.to_string())
    }

    fn lines(&self) -> Vec<Line> {
        let mut lines = Lines::open(&self.folder()).unwrap();
        std::iter::from_fn(|| {
            lines.advance().unwrap().map(|it| serde_json::from_slice(it).unwrap())
        })
        .collect()
    }
}

fn used_by(caller: &str) -> Entry {
    Entry { caller: Some(caller.into()), ..Entry::new(Event::Use, "sign", "ok") }
}

#[test]
fn every_kind_of_tampering_is_found_and_a_restart_hides_none() {
    type Edit = fn(&mut Vec<String>);
    let edits: [(Edit, &str); 8] = [
        (|lines| lines[2] = lines[2].replace("web", "mail"), "line 4: this line or the one before"),
        (|lines| lines[4] = lines[4].replace("web", "mail"), "line 5: this line is not the one"),
        (|lines| drop(lines.remove(2)), "entry 4 stands where 3 should"),
        (|lines| drop(lines.remove(0)), "starts at entry 2"),
        (|lines| lines.swap(1, 2), "entry 3 stands where 2 should"),
        (|lines| lines.truncate(4), "tail was cut off"),
        (|lines| lines.clear(), "tail was cut off"),
        (|lines| lines.insert(1, "\n".into()), "line 2: it is not a line"),
    ];
    for (edit, words) in edits {
        let node = Node::new();
        node.write(u64::MAX, &["web"], 5);
        assert_eq!(node.verify(&[]).unwrap().signed_through, 5);
        node.edit(edit);
        let flaw = node.verify(&[]).unwrap_err();
        assert!(flaw.contains(words), "{flaw}");
        node.write(u64::MAX, &["web"], 1);
        assert!(node.verify(&[]).is_err(), "{words}");
    }
}

#[test]
fn only_a_witness_exposes_a_thief_who_has_the_nodes_key() {
    let node = Node::new();
    let witnessed = [node.write(u64::MAX, &["thief"], 3)];
    assert_eq!(node.verify(&witnessed).unwrap().witnessed_through, 3);
    for (len, words) in [(2, "cut off"), (4, "rewritten")] {
        fs::remove_dir_all(node.folder()).unwrap();
        node.write(u64::MAX, &["web"], len);
        assert!(node.verify(&[]).is_ok() && node.verify(&witnessed).unwrap_err().contains(words));
    }
    let forged =
        String::from_utf8(witnessed[0].to_bytes()).unwrap().replace(r#""seq":3"#, r#""seq":2"#);
    assert_eq!(Checkpoint::from_bytes(forged.as_bytes()), None);
}

#[test]
fn a_crash_in_the_middle_of_a_line_is_no_flaw() {
    let node = Node::new();
    node.write(u64::MAX, &["web"], 2);
    node.edit(|lines| lines.push(lines[0].repeat(3).replace('\n', "")));
    assert_eq!(node.verify(&[]).unwrap().last, 2);
    node.write(u64::MAX, &["web"], 1);
    assert_eq!(node.verify(&[]).unwrap().last, 3);
}

#[test]
fn the_log_rotates_within_its_limit_and_only_the_node_may_prune_it() {
    let node = Node::new();
    node.write(32_000, &["web"; 40], 12);
    let all = files::list(&node.folder()).unwrap();
    assert!(all.iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>() < 36_000);
    assert!(node.verify(&[]).unwrap().first > 200);
    fs::remove_file(&all[0]).unwrap();
    assert!(node.verify(&[]).unwrap_err().contains("has pruned only"));
}

#[test]
fn text_stays_text_and_repeated_refusals_are_all_counted() {
    let (node, hostile) = (Node::new(), "\"}\n{\"seq\":9\u{1b}");
    let log = Log::start(node.folder(), node.identity.clone(), u64::MAX);
    log.record(used_by(hostile));
    (0..100_000).for_each(|_| log.record(Entry::new(Event::Refusal, "sign", "denied")));
    log.close();
    let lines = node.lines();
    assert_eq!(lines[1].entry, used_by(hostile));
    let refusals = lines.iter().filter(|line| line.entry.event == Event::Refusal);
    assert_eq!(refusals.map(|line| line.entry.count.unwrap_or(1)).sum::<u64>(), 100_000);
    assert!(lines.len() < 10_000 && node.verify(&[]).is_ok());
}

#[test]
fn what_a_failed_disk_loses_is_counted_in_the_log() {
    let node = Node::new();
    fs::write(node.folder(), "").unwrap();
    let log = Log::start(node.folder(), node.identity.clone(), u64::MAX);
    while log.failure().is_none() {
        std::thread::yield_now();
    }
    (0..66_000).for_each(|_| log.record(used_by("web")));
    fs::remove_file(node.folder()).unwrap();
    log.close();
    let sound = node.verify(&[]).unwrap();
    // Beside the uses there are the start, the stop and the line about the loss.
    assert_eq!((sound.lost, sound.last + sound.lost), (log.losses(), 66_003));
    assert!(sound.lost > 0);

    let (mut query, mut lines) =
        (LogQuery { key: Some("another".into()), ..LogQuery::default() }, 0);
    while lines == 0 {
        let page = search(&node.folder(), &query).unwrap();
        (lines, query.from) = (page.lines.len(), page.next);
        assert!(lines > 0 || query.from.is_some(), "a search by key hides the loss");
    }
}

#[test]
fn no_number_of_later_checkpoints_flushes_out_the_old() {
    let node = Node::new();
    let witness = Witness::new(&node.folder());
    let signed = |seq| Checkpoint::sign(&node.identity, seq, [0; 32], 0);
    (1..=8000).for_each(|second| witness.append(&signed(second), second).unwrap());
    let kept = witness.of(node.identity.key()).unwrap();
    let kept: Vec<_> = kept.iter().map(|text| Checkpoint::from_bytes(text).unwrap().seq).collect();
    assert!(kept.len() < 2000 && (kept[0], kept[kept.len() - 1]) == (1, 8000));
    assert!(kept.windows(2).all(|two| two[1] - two[0] <= 1 + (8000 - two[0]) / 8), "{kept:?}");
}

#[test]
fn old_lines_cannot_be_renumbered_past_what_was_witnessed() {
    let node = Node::new();
    node.write(32_000, &["web"; 40], 12);
    let witnessed_at = |time| [Checkpoint::sign(&node.identity, 5, [0; 32], time)];
    assert!(node.verify(&witnessed_at(quorate_wire::unix_time())).is_ok());
    assert!(
        node.verify(&witnessed_at(quorate_wire::unix_time() + 3600))
            .unwrap_err()
            .contains("renumbered")
    );
}

#[test]
fn the_first_format_verifies() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/sample-v1");
    assert!(verify(&folder, &Checkpoint::read(&folder).unwrap(), &[]).unwrap().last > 5);
}

/// The numbers of the lines that a search finds, its pages, and the last page's gap.
fn found(node: &Node, mut query: LogQuery) -> (Vec<u64>, usize, Option<String>) {
    let (mut numbers, mut pages) = (Vec::new(), 0);
    loop {
        let page = search(&node.folder(), &query).unwrap();
        assert!(page.lines.iter().map(Vec::len).sum::<usize>() < search::MAX_FOUND + 1000);
        numbers.extend(page.lines.iter().map(|it| serde_json::from_slice::<Line>(it).unwrap().seq));
        (pages, query.from) = (pages + 1, page.next);
        if query.from.is_none() {
            return (numbers, pages, page.gap);
        }
        // A log that grows as fast as it is read must not keep the search going.
        node.write(8_000_000, &["web"], 1000);
    }
}

#[test]
fn pages_hold_each_line_once_and_end_where_the_log_did() {
    let node = Node::new();
    node.write(8_000_000, &["web", "mail", "web", "ann,mail"], 3500);
    assert_eq!(found(&node, LogQuery::default()), (Vec::from_iter(1..=14_000), 3, None));
    let (numbers, ..) =
        found(&node, LogQuery { caller: Some("mail".into()), ..Default::default() });
    assert_eq!(numbers, Vec::from_iter((3501..=7000).chain(10_501..=14_000)));

    let file = "../identity".to_owned();
    let from = Some(LogCursor { last_file: file.clone(), file, offset: 0, last_len: 100 });
    assert!(search(&node.folder(), &LogQuery { from, ..Default::default() }).is_err());
}

#[test]
fn a_search_reports_damage_and_pruning_and_goes_on() {
    let node = Node::new();
    node.write(u64::MAX, &["web"], 3);
    node.edit(|lines| lines[1] = "{\n".into());
    node.edit(|lines| lines.push("{\"v\":1,".into()));
    let (numbers, _, gap) = found(&node, LogQuery::default());
    assert!(numbers == [1, 3] && gap.unwrap().contains("damaged line"));

    let pruned = |since: &str| {
        let query = LogQuery { since: Some(since.into()), ..Default::default() };
        search(&node.folder(), &query).unwrap().pruned_before.is_some()
    };
    assert!(!pruned("2000"));
    node.write(32_000, &["web"; 40], 12);
    assert!(pruned("2000") && !pruned("9000"));
}

#[test]
fn a_range_of_times_skips_files_but_no_line() {
    let node = Node::new();
    let mut writer = Writer::new(node.folder(), node.identity.clone(), 32_000);
    // Each pair is a file, and the clock is set back at the end of the third.
    for days in [[1, 2], [3, 5], [6, 9], [4, 7], [8, 8]] {
        let at = |day: u64| (UNIX_EPOCH + Duration::from_secs((day - 1) * 86_400), used_by("web"));
        writer.append(days.map(|day| vec![at(day); 6]).concat().iter()).unwrap();
    }
    let all = node.lines();
    assert_eq!(files::list(&node.folder()).unwrap().len(), 5);
    let day = |day: u32| format!("1970-01-{day:02}");
    for (since, until) in (1..=10).flat_map(|since| (since..=10).map(move |until| (since, until))) {
        let (since, until) = (day(since), day(until));
        let wanted = all.iter().filter(|it| (&since..&until).contains(&&it.time)).map(|it| it.seq);
        let wanted = Vec::from_iter(wanted);
        let query = LogQuery { since: Some(since), until: Some(until), ..Default::default() };
        assert_eq!(found(&node, query).0, wanted);
    }

    let oldest = files::starting_at(&node.folder(), 1);
    fs::write(&oldest, fs::read_to_string(&oldest).unwrap() + "damage\n").unwrap();
    let gap = |since| found(&node, LogQuery { since: Some(day(since)), ..Default::default() }).2;
    assert!(gap(2).is_some() && gap(4).is_none());
}

#[test]
fn a_node_finds_what_it_has_just_recorded_or_says_that_it_cannot() {
    let node = Node::new();
    let log = Log::start(node.folder(), node.identity.clone(), u64::MAX);
    for count in 2..5 {
        log.record(used_by("web"));
        let page = log.search(&LogQuery::default()).unwrap();
        assert_eq!((page.lines.len(), page.gap), (count, None));
    }
    log.close();

    fs::remove_file(node.folder().join("checkpoint")).unwrap();
    fs::create_dir(node.folder().join("checkpoint")).unwrap();
    let log = Log::start(node.folder(), node.identity.clone(), u64::MAX);
    let page = log.search(&LogQuery::default()).unwrap();
    assert!(page.lines.len() == 5 && page.gap.unwrap().contains("not reached its disk"));
    log.close();
}

#[test]
fn lines_share_a_row_only_if_they_are_of_one_use() {
    // Each line is a second, a log and an entry.
    let rows = |lines: &[(u64, usize, &Entry)]| {
        let (mut merger, mut rows) = (Merger::default(), Vec::new());
        for &(second, log, entry) in lines {
            let time = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(second));
            let (time, entry) = (time.to_string(), entry.clone());
            merger.push(log, Line { v: 1, seq: 1, time, entry, prev: String::new() });
            rows.extend(std::iter::from_fn(|| merger.pop_complete()));
        }
        rows.extend(std::iter::from_fn(|| merger.pop()));
        Vec::from_iter(rows.into_iter().map(|row| format!("{:?}", row.logs))).join(" ")
    };
    let on = |input: &[u8]| Entry { use_id: UseId::new(&[7; 16], input), ..used_by("web") };
    let (a, b, unknown) = (&on(b"a"), &on(b"b"), &used_by("web"));
    let (forged, denied) =
        (&Entry { caller: None, ..a.clone() }, &Entry::new(Event::Refusal, "sign", "denied"));

    assert_eq!(rows(&[(0, 0, a), (0, 2, b), (1, 1, a), (1, 3, b), (2, 0, a)]), "[0, 1] [2, 3]");
    assert_eq!(rows(&[(0, 0, a), (61, 1, a), (62, 0, a)]), "[0] [1, 0]");
    assert_eq!(rows(&[(0, 0, forged), (0, 1, a)]), "[0] [1]");
    assert_eq!(rows(&[(0, 0, unknown), (0, 1, unknown)]), "[0] [1]");
    assert_eq!(rows(&[0, 0, 1, 1, 1].map(|log| (0, log, denied))), "[0, 1] [0, 1] [1]");
    assert_eq!(UseId::new(&[], b"a"), None);
}

/// Nodes of different releases must agree on an id.
#[test]
fn a_use_id_keeps_its_form() {
    let stored = r#"{"event":"use","caller":"web","operation":"sign","outcome":"ok","use_id":"bb517e299ffd51e0c3353d730df57d71"}"#;
    let entry = Entry { use_id: UseId::new(&[7; 16], b"input"), ..used_by("web") };
    assert_eq!(serde_json::to_string(&entry).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Entry>(stored).unwrap(), entry);
}

/// The record of a certificate that lasts so many more seconds, in its stored form.
fn certificate(serial: &str, seconds: i64) -> Entry {
    let end = quorate_catalog::timestamp(quorate_wire::unix_time().saturating_add_signed(seconds));
    let issued = format!(
        r#"{{"kind":"x509","sha256":"00","serial":"{serial}","names":["a"],"subject":"CN=a",
        "not_before":"2020-01-01T00:00:00Z","not_after":"{end}","note":"CA with path length 0"}}"#
    );
    Entry {
        issued: serde_json::from_str(&issued).unwrap(),
        ..Entry::new(Event::Issue, "sign", "ok")
    }
}

fn record_and_wait(log: &Log, entry: Entry) -> Result<(), &'static str> {
    let (done, verdict) = std::sync::mpsc::channel();
    log.record_durably(entry, move |written| done.send(written).unwrap());
    verdict.recv().unwrap()
}

#[test]
fn a_durable_record_is_on_disk_when_it_is_reported_and_otherwise_fails() {
    let node = Node::new();
    fs::write(node.folder(), "").unwrap();
    let log = Log::start(node.folder(), node.identity.clone(), 1 << 20);
    assert_eq!(record_and_wait(&log, certificate("01", 60)), Err("it cannot write its audit log"));
    log.close();

    fs::remove_file(node.folder()).unwrap();
    let log = Log::start(node.folder(), node.identity.clone(), 1 << 20);
    let entry = certificate("02", 60);
    record_and_wait(&log, entry.clone()).unwrap();
    assert_eq!(node.lines().pop().unwrap().entry, entry);
    log.close();
    assert!(record_and_wait(&log, entry).is_err());
}

#[test]
fn refusals_that_quote_their_caller_still_share_a_line() {
    // The entries wait together for as long as the folder is blocked.
    let node = Node::new();
    fs::write(node.folder(), "").unwrap();
    let log = Log::start(node.folder(), node.identity.clone(), 1 << 20);
    let refusal = Entry::new(Event::Refusal, "sign", "forbidden");
    (0..1000)
        .for_each(|name| log.record(Entry { detail: Some(name.to_string()), ..refusal.clone() }));
    fs::remove_file(node.folder()).unwrap();
    log.close();
    let counts = Vec::from_iter(
        node.lines()
            .iter()
            .filter(|it| it.entry.event == Event::Refusal)
            .map(|it| it.entry.count.unwrap_or(1)),
    );
    assert!(counts.len() < 1000 && counts.iter().sum::<u64>() == 1000, "{counts:?}");
}

#[test]
fn filling_the_log_hides_no_certificate_that_is_still_valid() {
    const MAX_LEN: u64 = 4096;
    let node = Node::new();
    let serials = |kept| {
        let page = search(&node.folder(), &LogQuery { kept, ..Default::default() }).unwrap();
        let lines = page.lines.into_iter().map(|it| serde_json::from_slice::<Line>(&it).unwrap());
        Vec::from_iter(lines.filter_map(|line| line.entry.issued?.serial))
    };
    let log = Log::start(node.folder(), node.identity.clone(), MAX_LEN);
    record_and_wait(&log, certificate("01", 3600)).unwrap();
    record_and_wait(&log, certificate("02", -1)).unwrap();
    log.close();
    node.write(MAX_LEN, &["web"; 6], 10);
    assert_eq!((serials(false), serials(true)), (vec![], vec!["01".into()]));
    node.verify(&[]).unwrap();

    // Certificates themselves cannot fill the disk.
    let log = Log::start(node.folder(), node.identity.clone(), MAX_LEN);
    let refusal = (0..100).find_map(|_| record_and_wait(&log, certificate("03", 3600)).err());
    assert!(refusal.unwrap().contains("audit_megabytes") && log.failure().is_some());
    assert_eq!(serials(true)[0], "01");
    log.close();
}
