//! Against a mock, for the ways of real servers that MinIO lacks.

use super::mock::{Mock, Reply};
use super::*;

/// Longer than one part.
const MAKE_BIG: &str = "head -c 9000000 /dev/urandom > big";

fn start() -> (Cluster, Mock, Shell) {
    let (cluster, mock) = (cluster_with_key("", "p256"), Mock::start());
    let shell = mock.shell(&cluster);
    (cluster, mock, shell)
}

/// As [`start`], with five objects under `s3://b/store` and a token for them.
fn start_with_tree() -> (Cluster, Mock, Shell) {
    let (cluster, mock, shell) = start();
    shell.run(
        "mkdir plain; for name in a b c d e; do echo $name > plain/$name; done
        quorate encrypt --key data --in plain --out s3://b/store
        quorate key rotate data --token token",
    );
    (cluster, mock, shell)
}

#[track_caller]
fn assert_all_fail(shell: &Shell, words: &str) {
    for command in ["inspect", "update --token token", "decrypt --out partial --in"] {
        let script = format!("quorate {command} s3://b/store/");
        assert_eq!(shell.output(&script).status.code(), Some(1), "{script}");
        shell.refuses(&script, words);
    }
}

#[test]
fn a_listing_is_read_to_its_end_or_the_command_fails() {
    let (_cluster, mock, shell) = start_with_tree();
    mock.set(|request, store| request.lists_objects().then(|| store.list(&request.query, false)));
    shell.run("quorate decrypt --in s3://b/store --out back; diff -r plain back");
    assert_eq!(shell.run("quorate update --token token s3://b/store"), "5 updated");
    assert_eq!(census(&shell, "s3://b/store"), [(2, 5)]);

    for is_second_version in [false, true] {
        mock.set(move |request, store| {
            let first_page = [("prefix".into(), "store/".into())].into();
            request.lists_objects().then(|| store.list(&first_page, is_second_version))
        });
        assert_all_fail(&shell, "the listing is incomplete");
    }
    mock.set(|request, _| {
        request.query.contains_key("continuation-token").then(|| Reply::xml("html", "Welcome"))
    });
    assert_all_fail(&shell, "is not as S3 gives it");
}

#[test]
fn a_body_that_is_sent_again_after_another_writer_replaced_it_has_its_wrap() {
    let (_cluster, mock, shell) = start();
    let mut is_first = true;
    mock.set(move |request, store| {
        let is_body = request.method == "PUT" && request.key == "notes";
        (is_body && std::mem::take(&mut is_first)).then(|| {
            // The body arrived, its reply was lost, and the other writer has deleted its wrap.
            store.objects.clear();
            Reply::error(503, "SlowDown")
        })
    });
    shell.run("echo kept | quorate encrypt --key data --out s3://b/notes");
    assert_eq!(shell.run("quorate decrypt --in s3://b/notes"), "kept");
}

#[test]
fn a_key_that_cannot_be_named_fails_alone() {
    let (_cluster, mock, shell) = start_with_tree();
    for key in ["store/../a", "store//a"] {
        mock.store().objects.insert(key.into(), Default::default());
    }
    assert_all_fail(&shell, "s3://b/store/../a: a key has no");
    shell.run("diff -r plain partial; test ! -e a");
}

#[test]
fn an_unfinished_upload_is_no_all_clear() {
    let (_cluster, mock, shell) = start_with_tree();
    let mut opening = mock.store().log[0].clone();
    opening.key = "store/late".into();
    mock.store().uploads.insert("1".into(), (opening, Default::default()));
    assert_all_fail(&shell, "s3://b/store/late: an upload to it is unfinished");

    mock.set(|it, _| it.query.contains_key("uploads").then(|| Reply::error(403, "AccessDenied")));
    assert_all_fail(&shell, "s3:ListBucketMultipartUploads");
    mock.set(|it, _| it.query.contains_key("uploads").then(|| Reply::error(501, "NotImplemented")));
    assert_eq!(census(&shell, "s3://b/store"), [(2, 5)]);
}

#[test]
fn update_and_inspect_fetch_no_body() {
    let (_cluster, mock, shell) = start_with_tree();
    mock.set(|request, _| request.gets_body().then(|| Reply::error(403, "InvalidObjectState")));
    assert_eq!(shell.run("quorate update --token token s3://b/store/a"), "1 updated");
    assert_eq!(census(&shell, "s3://b/store"), [(1, 4), (2, 1)]);
    let nightly =
        "quorate encrypt --recipient data.1 --changed --json --in plain --out s3://b/store";
    assert_eq!(shell.json(nightly)["unchanged"], 5);
    assert!(!mock.store().log.iter().any(|request| request.gets_body()));

    // As an earlier release wrote them, or as a copying tool leaves them.
    let strip = |(headers, _): &mut (mock::Fields, _)| headers.retain(|name, _| name == "etag");
    mock.store().objects.values_mut().for_each(strip);
    assert_eq!(shell.run("quorate update --token token s3://b/store/b"), "1 updated");
    assert_eq!(shell.run("quorate update --token token s3://b/"), "3 updated, 2 already current");
    assert_eq!(census(&shell, "s3://b/store"), [(2, 5)]);
    shell.fails("quorate decrypt --in s3://b/store/a", "restore it from its archive tier");

    // With no wrap beside it, its wrap may be inside it.
    mock.store().objects.retain(|key, _| !key.starts_with("store/c."));
    shell.fails("quorate inspect s3://b/store", "s3://b/store/c: S3 answered 403");
}

#[test]
fn a_named_object_outlasts_a_lost_reply_and_is_inspected_while_archived() {
    let (_cluster, mock, shell) = start();
    let mut first = Some(());
    mock.set(move |it, store| match it.gets_body() {
        true => Some(Reply::error(403, "InvalidObjectState")),
        false => first.take_if(|_| it.completes()).map(|()| store.answer(it).cut_at(0)),
    });
    shell.run(&format!("{MAKE_BIG}; quorate key create names --type p256 --use oprf"));
    let nightly =
        "quorate encrypt --key names --context x --changed --json --in big --out s3://b/x";
    assert_eq!([(); 2].map(|()| shell.json(nightly)["written"].as_u64()), [Some(1), Some(0)]);
    assert_eq!(census(&shell, "s3://b/"), [(1, 1)]);
    mock.set(|_, _| None);
    shell.run("quorate decrypt --context x --in s3://b/x | cmp - big");
}

#[test]
fn an_object_is_not_taken_for_a_body_because_an_old_wrap_is_beside_it() {
    let (_cluster, mock, shell) = start_with_tree();
    shell.run("echo whole | quorate encrypt --recipient data.1 > whole");
    let headers = [("etag".into(), "\"1\"".into())].into();
    mock.store().objects.insert("store/a".into(), (headers, shell.read("whole")));
    shell.output("quorate update --token token s3://b/store");
    assert_eq!(census(&shell, "s3://b/store/a"), [(2, 1)]);
}

#[test]
fn a_pipe_outlasts_an_outage_and_a_download_many_cuts() {
    let (_cluster, mock, shell) = start();
    let mut outage = 0..25;
    mock.set(move |request, _| {
        let is_busy = request.query.contains_key("partNumber") && outage.next().is_some();
        is_busy.then(|| Reply::error(503, "SlowDown"))
    });
    shell
        .run("head -c 17000000 /dev/urandom | tee big | quorate encrypt --key data --out s3://b/x");

    mock.set(|request, store| Some(store.answer(request).cut_at(1_000_000)));
    shell.run("quorate decrypt --in s3://b/x | cmp - big");
    assert!(mock.store().log.iter().filter(|request| request.gets_body()).count() > 17);

    mock.set(|request, store| {
        let reply = store.answer(request).cut_at(1_000_000);
        Some(if request.headers.contains_key("if-match") {
            reply.with("etag", "new")
        } else {
            reply
        })
    });
    shell.fails("quorate decrypt --in s3://b/x --out back", "replaced while it was being read");
}

#[test]
fn an_upload_counts_only_once_the_server_has_completed_it() {
    let (_cluster, mock, shell) = start();
    // S3 reports a failure to complete with the status 200, and repeats the key in a success.
    let mut failures = 0..2;
    mock.set(move |request, _| {
        (request.completes() && failures.next().is_some())
            .then(|| Reply::error(200, "InternalError"))
    });
    let encrypt = "quorate encrypt --key data --in big --out s3://b/InternalError-SlowDown";
    let check = "quorate decrypt --in s3://b/InternalError-SlowDown | cmp - big";
    shell.run(&format!("{MAKE_BIG}; {encrypt}; {check}"));
    let puts = |request: &&mock::Request| request.method == "PUT";
    assert!(mock.store().log.iter().filter(puts).all(|it| it.headers.contains_key("content-md5")));

    let mut first = Some(());
    mock.set(move |it, store| {
        first.take_if(|_| it.completes()).map(|()| store.answer(it).cut_at(0))
    });
    shell.run(&format!("{MAKE_BIG}; {encrypt}; {check}"));
    assert_eq!(mock.keys().len(), 2);

    mock.set(|request, _| request.completes().then(|| Reply::error(200, "InvalidPart")));
    shell.fails(encrypt, "InvalidPart");
    shell.run(check);
    assert!(mock.store().uploads.is_empty());
}

#[test]
fn a_failed_or_stopped_upload_leaves_nothing() {
    let (_cluster, mock, shell) = start();
    let is_clean = || mock.keys().is_empty() && mock.store().uploads.is_empty();
    mock.set(|request, _| {
        let is_full = request.query.get("partNumber").is_some_and(|number| number == "2");
        is_full.then(|| Reply::error(403, "QuotaExceeded"))
    });
    shell.run(MAKE_BIG);
    shell.fails("quorate encrypt --key data --in big --out s3://b/x", "QuotaExceeded");
    assert!(is_clean());

    mock.set(|it, _| it.query.contains_key("partNumber").then(|| Reply::error(503, "SlowDown")));
    for signal in [Signal::TERM, Signal::INT] {
        let mut writer = shell.spawn("quorate encrypt --key data --in big --out s3://b/x", "log");
        eventually("the upload is open", || !mock.store().uploads.is_empty());
        kill_process(Pid::from_child(&writer.child), signal).unwrap();
        assert!(!writer.child.wait().unwrap().success());
        assert!(is_clean());
    }
}

#[test]
fn what_s3_cannot_hold_is_refused_before_anything_is_written() {
    let (_cluster, mock, shell) = start();
    shell.run("truncate -s 5T huge; echo x > small");
    shell.fails("quorate encrypt --key data --in huge --out s3://b/x", "5 TiB");
    let long = "x".repeat(1008) + "/x";
    shell.fails(
        &format!("quorate encrypt --key data --in small --out s3://b/{long}"),
        "1,024 bytes",
    );
    assert!(mock.store().log.iter().all(|it| it.method == "GET" || it.method == "HEAD"));
}

#[test]
fn a_rewrite_keeps_the_class_and_the_server_side_key_or_is_refused() {
    let (_cluster, mock, shell) = start();
    let kms = shell.with("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms").with("AWS_SSE_KMS_KEY_ID", "k1");
    kms.run(
        "echo x | quorate encrypt --key data --out s3://b/x; quorate key rotate data --token token",
    );
    let wrap = mock.keys().remove(1);
    let class = ("x-amz-storage-class".into(), "GLACIER_IR".into());
    mock.store().objects.get_mut(&wrap).unwrap().0.extend([class]);

    mock.set(|it, _| it.query.contains_key("tagging").then(|| Reply::error(403, "AccessDenied")));
    shell.fails("quorate update --token token s3://b/x", "its tags could not be read");
    mock.set(|it, _| it.query.contains_key("tagging").then(|| Reply::error(501, "NotImplemented")));
    assert_eq!(shell.run("quorate update --token token s3://b/x"), "1 updated");
    let headers = mock.store().objects[&wrap].0.clone();
    assert_eq!(headers["x-amz-storage-class"], "GLACIER_IR");
    assert_eq!(headers["x-amz-server-side-encryption-aws-kms-key-id"], "k1");
}

#[test]
fn a_writer_that_may_only_write_can_replace_an_object() {
    let (_cluster, mock, shell) = start();
    mock.set(|request, _| (request.method != "PUT").then(|| Reply::error(403, "AccessDenied")));
    shell.run(
        "for text in old new; do echo $text | quorate encrypt --key data --out s3://b/x; done",
    );
    mock.set(|_, _| None);
    assert_eq!(shell.run("quorate decrypt --in s3://b/x"), "new");
}
