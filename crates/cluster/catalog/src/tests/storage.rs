//! The ledger's file, whole, torn, altered and from the future.

use std::fs;
use std::path::PathBuf;

use super::*;

/// A file with three changes, and its length before the last.
fn stored() -> (tempfile::TempDir, PathBuf, usize) {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut ledger) = (dir.path().join("catalog"), founded());
    commit(&mut ledger, &[enrol("second", 8)]).unwrap();
    let mut file = LedgerFile::create(&path, &ledger).unwrap();
    let shorter = fs::read(&path).unwrap().len();
    commit(&mut ledger, &[enrol("third", 9)]).unwrap();
    file.save(&ledger).unwrap();
    (dir, path, shorter)
}

#[test]
fn an_append_that_a_crash_cut_short_is_dropped_and_written_over() {
    let (_dir, path, shorter) = stored();
    let whole = fs::read(&path).unwrap();
    assert_eq!(LedgerFile::open(&path).unwrap().1.catalog().sequence, 2);
    let unwritten = |from: usize| [&whole[..from], &vec![0; whole.len() - from]].concat();
    let cut = [shorter + 1, shorter + 2, whole.len() - 100, whole.len() - 1]
        .map(|len| whole[..len].to_vec());
    for torn in cut.into_iter().chain([unwritten(shorter), unwritten(shorter + 100)]) {
        fs::write(&path, torn).unwrap();
        let (mut file, mut ledger) = LedgerFile::open(&path).unwrap();
        assert_eq!(ledger.catalog().sequence, 1);
        commit(&mut ledger, &[]).unwrap();
        file.save(&ledger).unwrap();
        assert_eq!(LedgerFile::open(&path).unwrap().1.catalog().head, ledger.catalog().head);
    }
}

#[test]
fn a_cache_is_appended_to_until_another_process_writes_it() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut ledger) = (dir.path().join("catalog"), founded());
    let (mut cache, mut other) = (LedgerCache::new(path.clone()), copy(&ledger));
    cache.save(&ledger).unwrap();
    let first = fs::File::open(&path).unwrap();
    commit(&mut ledger, &[enrol("second", 8)]).unwrap();
    cache.save(&ledger).unwrap();
    assert!(is_enrolled(&LedgerFile::open(&path).unwrap().1, 8));
    assert_eq!(first.metadata().unwrap().len(), fs::metadata(&path).unwrap().len());

    commit(&mut other, &[enrol("rival", 7)]).unwrap();
    LedgerCache::new(path.clone()).save(&other).unwrap();
    commit(&mut ledger, &[enrol("third", 9)]).unwrap();
    cache.save(&ledger).unwrap();
    assert_eq!(LedgerFile::open(&path).unwrap().1.revision(), ledger.revision());
}

#[test]
fn a_node_verifies_its_own_file() {
    let (_dir, path, _) = stored();
    let mut bytes = fs::read(&path).unwrap();
    let name = bytes.windows(5).position(|window| window == b"third").unwrap();
    bytes[name] = b'T';
    fs::write(&path, bytes).unwrap();
    let error = LedgerFile::open(&path).unwrap_err().to_string();
    assert!(
        error.ends_with("change 2: the change is not signed by an admin of this cluster"),
        "{error}"
    );
}

#[test]
fn a_newer_file_is_refused_untouched() {
    let (_dir, path, _) = stored();
    fs::write(&path, "quorate-catalog 3\nanything").unwrap();
    assert!(LedgerFile::open(&path).unwrap_err().to_string().contains("newer version"));
    assert_eq!(fs::read(&path).unwrap(), b"quorate-catalog 3\nanything");
}

#[test]
fn what_was_held_back_or_confirmed_stays_so_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut ledger) = (dir.path().join("catalog"), strict());
    let (mut file, base) = (LedgerFile::create(&path, &ledger).unwrap(), ledger.catalog().clone());
    let late = sign(&admin(3), &approved(&base, &[let_sign(MAIL)], &[1, 3]));
    ledger.add(late, &Evidence::at(LATE)).unwrap();
    file.save(&ledger).unwrap();
    assert!(!may_sign(&LedgerFile::open(&path).unwrap().1, MAIL));

    ledger.add(rogue(&base, &[suspend(MAIL)]), &Evidence::at(LATE)).unwrap();
    let erasure = sign(&admin(1), &approved(&base, &[Action::EraseKey(the_key())], &[1, 2]));
    ledger.take(erasure).unwrap();
    file.save(&ledger).unwrap();
    let reopened = LedgerFile::open(&path).unwrap().1;
    assert_eq!(reopened.revision(), ledger.revision());
    assert_eq!(reopened.catalog().keys[&KEY].state, KeyState::Disabled);
}

/// In version 1, one admin could end a branch on which the approvals had risen.
#[test]
fn a_merged_history_of_the_first_version_opens_as_it_was() {
    let v1 = |base: &Catalog, actions: &[Action], abandons: &[&SignedChange]| {
        let abandons = abandons.iter().map(|it| it.hash().to_vec()).collect();
        sign(&admin(1), &pb::Change { version: 1, abandons, ..pb::Change::after(base, actions, 0) })
    };
    let next =
        |base: &Catalog, signed: &SignedChange| base.after(&signed.parse().unwrap()).unwrap();
    let first = sign(&admin(1), &pb::Change { version: 1, ..founding(1) });
    let base = Ledger::found(first.clone()).unwrap().catalog().clone();
    let (raise, kept) = (v1(&base, &[approvals(2)], &[]), v1(&base, &[let_sign(MAIL)], &[]));
    let merge = v1(&next(&base, &kept), &[], &[&raise]);
    let last = v1(&next(&next(&base, &kept), &merge), &[add_admin(3)], &[]);

    let dir = tempfile::tempdir().unwrap();
    let (path, records) = (dir.path().join("catalog"), [first, raise, kept, merge, last]);
    let records = records.iter().flat_map(Message::encode_length_delimited_to_vec);
    let bytes: Vec<u8> = b"quorate-catalog 1\n".iter().copied().chain(records).collect();
    fs::write(&path, &bytes).unwrap();
    let (mut file, mut ledger) = LedgerFile::open(&path).unwrap();
    let is_as_it_was = |it: &Ledger| {
        !it.is_forked() && may_sign(it, MAIL) && is_admin(it, 3) && it.catalog().approvals == 1
    };
    assert!(is_as_it_was(&ledger));
    file.save(&ledger).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes);

    commit(&mut ledger, &[enrol("new", 8)]).unwrap();
    file.save(&ledger).unwrap();
    let reopened = LedgerFile::open(&path).unwrap().1;
    assert!(is_as_it_was(&reopened) && is_enrolled(&reopened, 8));
}

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/samples/catalog-v2");

#[test]
fn the_sample_of_the_second_version_opens() {
    let ledger = LedgerFile::open(SAMPLE.as_ref()).unwrap().1;
    let catalog = ledger.catalog();
    assert_eq!((catalog.sequence, catalog.approvals, ledger.tips().count()), (5, 2, 2));
    assert!(!is_enrolled(&ledger, WEB) && !is_enrolled(&ledger, 8) && !may_sign(&ledger, MAIL));
    assert_eq!(Vec::from_iter(catalog.homes_of("admin-2")), [IdentityKey([MAIL; 32])]);
    assert_eq!(catalog.keys[&KEY].state, KeyState::Disabled);
}

/// A released sample is never replaced: a new format gets a new one beside it.
#[test]
#[ignore = "rewrites the sample"]
fn write_the_sample() {
    let mut ledger = strict();
    let mut other = copy(&ledger);
    let tie = pb::TieClient { identity: vec![MAIL; 32], admin: "admin-2".into() };
    let kept = agree(&mut ledger, &[Action::TieClient(tie)]);
    agree(&mut other, &[revoke(WEB), enrol("dropped", 8)]);
    catch_up(&mut ledger, &other);
    merge(&mut ledger, kept);
    let (merged, proposal) =
        (ledger.catalog().clone(), approved(ledger.catalog(), &[let_sign(MAIL)], &[1, 3]));
    commit(&mut ledger, &[proposals::cancel(&proposal, 1)]).unwrap();
    commit(&mut ledger, &[suspend(9)]).unwrap();
    let erasure = approved(&merged, &[Action::EraseKey(the_key())], &[1, 2]);
    ledger.take_all(vec![sign(&admin(3), &proposal), sign(&admin(1), &erasure)]).unwrap();
    LedgerFile::create(SAMPLE.as_ref(), &ledger).unwrap();
}
