//! Rules as users give them, as approvers read them, and as they are stored.

use quorate_catalog::{LedgerFile, Reach, describe, pb};

use super::*;

#[test]
fn rules_mean_the_same_however_they_are_typed() {
    assert_eq!(
        policy(
            "--only CRL, x509 --names b,10.1.2.3/8 --names a --max-life 2160h --usages 1.3.6.1.5.5.7.3.1"
        ),
        policy("--only x509,crl --names a,b,10.0.0.0/8 --max-life 90d --usages serverauth")
    );
}

#[test]
fn a_rule_that_would_mislead_is_refused() {
    let named = |pattern| format!("--only x509 --max-life 1d --names {pattern}");
    for (flags, words) in [
        ("--names a".into(), "--only: the other rules need it"),
        ("--only pgp".into(), "expected one of x509"),
        ("--only tls,none".into(), "stands alone"),
        ("--only x509 --max-life 1d".into(), "--names: a grant for x509 needs it"),
        ("--only ssh --names a".into(), "--max-life: a grant for ssh needs it"),
        ("--only jwt --max-life 1d --issuer a".into(), "--audiences"),
        ("--only tls --names a".into(), "--names: it is only for x509, ssh, jwt"),
        ("--only crl --max-life 0s".into(), "expected a span"),
        ("--only crl --max-life 1d --max-life 2d".into(), "one value"),
        (named("*example.com"), "whole label"),
        (named("example.com*"), "whole label"),
        (named("a.**.com"), "whole label"),
        (named(".example.com"), "no dot"),
        (named("10.0.0.*"), "10.0.0.0/8"),
        (named("10.0.0.0/33"), "10.0.0.0/8"),
        (named("m\u{fc}nchen.de"), "xn--"),
        (named("a,,b"), "1 to 1,024 bytes"),
        (named("a --subject CN=b"), "list of names"),
        (named("a --key-usages keyCertSign"), "expected one of"),
    ] {
        let error = try_policy(&flags).unwrap_err().to_string();
        assert!(error.contains(words), "{flags}: {error}");
    }
}

/// The words pin the defaults too, which are part of the format.
#[test]
fn the_stored_sample_opens_and_reads_in_plain_words() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/samples/catalog-v2-restricted");
    let ledger = LedgerFile::open(path.as_ref()).unwrap().1;
    let (identity, client) = ledger.catalog().client_named("agent").unwrap();
    let words = |pattern: &str| {
        let reach = Reach::Pattern(pattern.into());
        let terms = client.terms(&reach, pb::Operation::Sign).unwrap();
        let grant = pb::Grant::new(identity, reach, quorate_catalog::Operations::SIGN, terms);
        describe(&quorate_catalog::Action::Grant(grant), &[ledger.catalog()]) + "\n"
    };
    assert_eq!(["least-*", "most-*", "none-*"].map(words).concat(), include_str!("words.txt"));
}
