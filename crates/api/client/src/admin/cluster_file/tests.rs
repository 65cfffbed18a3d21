use std::time::Duration;

use quorate_catalog::{Operations, Terms};
use quorate_types::{Curve, KeyType};

use super::{ClusterFile, Scope};

const SAMPLE: &str = include_str!("sample-v1.toml");

/// All that the file declares, without the lines on which it does.
fn meaning(text: &str) -> String {
    let shown = format!("{:?}", ClusterFile::parse(text.as_bytes()).unwrap());
    let without_number = |part| str::trim_start_matches(part, char::is_numeric);
    shown.split("line: ").map(without_number).collect()
}

fn mistake(text: impl AsRef<[u8]>) -> String {
    ClusterFile::parse(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn the_stored_sample_is_read_whole() {
    let file = ClusterFile::parse(SAMPLE.as_bytes()).unwrap();
    assert_eq!(file.settings.refresh.unwrap().value, Duration::from_secs(60));
    assert_eq!(file.settings.approvals.unwrap().value, 2);
    assert_eq!(file.recovery.unwrap().recipients.len(), 2);
    assert_eq!(Vec::from_iter(file.admins.iter().map(|it| &it.name[..])), ["alice", "bob"]);
    let [_, laptop, web] = &file.clients[..] else { panic!("{:?}", file.clients) };
    assert_eq!(laptop.admin.as_ref().unwrap().value, "bob");
    assert_eq!(web.enrolment.spiffe_id, "spiffe://example.org/web");
    assert!(web.suspended.as_ref().unwrap().value);
    let [data, www] = &file.keys[..] else { panic!("{:?}", file.keys) };
    assert_eq!(data.key_type.value, KeyType::Curve(Curve::P256));
    assert_eq!(data.nodes.as_ref().unwrap().value, ["node-1", "node-2", "node-3"]);
    assert_eq!(www.key_type.value, KeyType::Rsa { bits: 2048 });
    assert_eq!(www.uses.as_ref().unwrap().value, Operations::SIGN.with(Operations::DECRYPT));
    let [upkeep, sign] = &file.grants[..] else { panic!("{:?}", file.grants) };
    assert_eq!(upkeep.scope.value, Scope::Pattern("*".into()));
    assert_eq!(sign.scope.value, Scope::Key("www.example.com".into()));
    assert_eq!(sign.terms, Terms::new(Some(1_896_091_200), "500/s".parse().ok()));
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_typed() {
    let clean = meaning(SAMPLE);
    assert_eq!(meaning(&format!("\u{feff}\n# Ours\n\n{}", SAMPLE.replace('\n', " \r\n"))), clean);
    for (from, to) in [
        ("[[key]]", "[[Key]]"),
        ("type = \"p256\"", "Type = ' P256 '"),
        ("\"refresh,backup\"", "[\"Backup\", \"refresh\"]"),
        ("[\"node-1\", \"node-2\", \"node-3\"]", "\"node-1, node-2,node-3\""),
        ("approvals = 2", "approvals = \"2\""),
        ("suspended = true", "suspended = \"True\""),
        ("2030-01-31T12:00:00Z", "\"2030-01-31 12:00:00\""),
        ("2030-01-31T12:00:00Z", "2030-01-31T13:30:00+01:30"),
        ("\"1m\"", "\"60s\""),
    ] {
        assert!(SAMPLE.contains(from));
        assert_eq!(meaning(&SAMPLE.replace(from, to)), clean, "{to}");
    }
}

#[test]
fn a_restricted_grant_has_its_flags_as_fields() {
    let rules = "only = [\"x509\"]\nnames = [\"*.a\", \"b\"]\nmax-life = \"90d\"\nmax-path-len = \"0\"\n\
        subject = [\"O=A, B\"]\n";
    let typed =
        "Only = 'X509'\nnames = 'b, *.a'\nMax-Life = '2160h'\nmax-path-len = 0\nsubject = 'o=A, B'";
    let clean = meaning(&format!("{SAMPLE}{rules}"));
    assert!(clean.contains("O=A, B") && clean == meaning(&format!("{SAMPLE}{typed}")));
    for (from, to, words) in [
        ("only = [\"x509\"]", "", "line 58: `only`: the other rules need it"),
        ("only = [\"x509\"]", "only = []", "`only`: expected one or more"),
        ("90d", "long", "line 66: `max-life`: `long`: expected a span"),
    ] {
        let error = mistake(format!("{SAMPLE}{}", rules.replace(from, to)));
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_mistake_is_named_by_its_line_and_field() {
    for (from, to, words) in [
        ("version = 1", "version = 2\nnews = 1", "`version`: this program reads only version 1"),
        ("refresh = \"1m\"", "refresh = 60", "`refresh`: expected a span"),
        ("approvals = 2", "approvals = -1", "`approvals`: expected a small whole number"),
        ("[settings]", "[setting]", "`setting`: unknown field"),
        ("[recovery]", "[[recovery]]", "`recovery`: expected the heading [recovery]"),
        ("recipients = [", "recipients = [\"AGE-SECRET-KEY-1\",", "`recipients`: "),
        ("name = \"bob\"", "name = \"alice\"", "`name`: this repeats line 18"),
        ("key = \"ssh-ed25519 ", "key = \"ssh-ed25519 x", "`key`: "),
        ("identity = \"qc1.", "identity = \"qc1.x", "`identity`: the string is cut short"),
        ("name = \"data\"", "name = \"../data\"", "`name`: expected up to 253"),
        ("type = \"p256\"", "type =\u{a0}\"p256\"", "the character U+00A0"),
        ("type = \"p256\"", "type = p256", "`type`: not TOML"),
        ("type = \"p256\"", "type = \"p257\"", "`type`: expected rsa2048"),
        ("[[key]]\nname = \"data\"", "[[key]]", "`key`: the field `name` is missing"),
        ("nodes = [\"node-1\", \"node-2\", \"node-3\"]", "nodes = []", "`nodes`: expected one"),
        ("operations = \"sign\"", "operations = \"sing\"", "`operations`: expected a list"),
        ("pattern = \"*\"", "key = \"*\"", "the field for those is `pattern`"),
        ("expires = ", "expiry = ", "`expiry`: unknown field"),
        ("2030-01-31T12:00:00Z", "\"90d\"", "`expires`: expected a date"),
        ("rate = \"500/s\"", "Expires = 2040-01-01", "`expires`: it is also spelt"),
        ("rate = \"500/s\"", "pattern = \"*\"", "`pattern`: the grant has a `key` too"),
        ("\"500/s\"", "\"500\"", "`rate`: expected a count"),
    ] {
        let line = SAMPLE[..SAMPLE.find(from).unwrap()].matches('\n').count() + 1;
        let error = mistake(SAMPLE.replacen(from, to, 1));
        assert!(error.starts_with(&format!("line {line}: ")), "{to}: {error}");
        assert!(error.contains(words) && !error.contains("SECRET"), "{to}: {error}");
    }
    assert_eq!(mistake(""), "line 1: the field `version` is missing");
    assert_eq!(mistake(b"version = 1\n\xff"), "line 2: this is not UTF-8 text");
    assert!(mistake(format!("version = {}", "[".repeat(100_000))).starts_with("line 1: "));
    let twice =
        "[[grant]]\nclient = \"web\"\noperations = \"decrypt,sign\"\nkey = \"www.example.com\"";
    assert!(mistake(SAMPLE.to_owned() + twice).contains("`operations`: this repeats line"));
}
