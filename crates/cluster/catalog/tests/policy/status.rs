//! CRLs and OCSP responses.

use super::x509::authority;
use super::*;

const CONFIG: &str = "[ca]\ndefault_ca=a\n[a]\ndatabase=index\ncertificate=ca.crt\nprivate_key=ca.key\n\
    default_md=default\ndefault_crl_days=30\n";
const INDEX: &str = "V\t400101000000Z\t\t0A\tunknown\t/CN=a\n\
    R\t400101000000Z\t200101000000Z,keyCompromise\t8B\tunknown\t/CN=b\n";
const X509: &str = "--only x509 --names ** --max-life 90d";

fn judge(flags: &str, message: &[u8]) -> Verdict {
    policy(flags).check(message, Scheme::Ed25519, now())
}

#[test]
fn a_crl_is_a_kind_of_its_own_with_a_bounded_life() {
    let Some(folder) = authority() else { return };
    let crl = |index, more: &str| {
        folder.write("index", index);
        folder.write("config", format!("{CONFIG}{more}"));
        let script = "openssl ca -config config -gencrl | openssl crl -outform DER";
        signed_part(&folder.run(&format!("echo 9F > number; {script}")))
    };
    let (plain, long) = (crl("", ""), crl("", "default_crl_days=60"));
    let wide = format!("issuerAltName={}", ["DNS:abcdefgh"; 7000].join(","));
    let full = crl(INDEX, "crlnumber=number\ncrl_extensions=e\n[e]\nauthorityKeyIdentifier=keyid");
    let read = judge("--only crl", &full).unwrap().unwrap();
    assert_eq!((read.serial.unwrap(), read.note.unwrap()), ("9F".into(), "1 revoked".into()));
    for (flags, message, words) in [
        ("--only crl", &plain, ""),
        ("--only crl --max-life 60d", &long, ""),
        (&format!("{X509} --only crl"), &plain, ""),
        (&format!("{X509} --only crl"), &long, "--max-status-life 30d"),
        ("--only crl", &crl("", &format!("crl_extensions=e\n[e]\n{wide}")), "over 64 KiB"),
        (X509, &plain, "of the kind crl, not --only x509"),
        ("--only ocsp,tls", &full, "of the kind crl"),
        ("--only crl --max-life 7d", &full, "--max-life 7d"),
        ("--only crl --max-life 7d --max-status-life 30d", &full, ""),
        ("--only crl", &crl("", "crl_extensions=e\n[e]\n1.2.3=DER:05:00"), "--extensions"),
        ("--only crl", &replaced(&full, b"\x55\x1d\x15", b"\x55\x1d\x1d"), "--extensions"),
        (
            "--only crl",
            &signed_part(&folder.run("openssl x509 -in ca.crt -outform DER")),
            "kind x509",
        ),
    ] {
        expect(judge(flags, message), words, flags);
    }
}

#[test]
fn so_is_an_ocsp_response() {
    let Some(folder) = authority() else { return };
    folder.write("index", INDEX);
    let respond = |flags: &str| {
        let response = folder.run(&format!(
            "openssl ocsp -issuer ca.crt -serial 0x0A -serial 0x8B -serial 1 -reqout request >&2
            openssl ocsp -index index -CA ca.crt -rsigner ca.crt -rkey ca.key -reqin request \
                -respout response {flags} >&2
            cat response"
        ));
        let second = |der| Vec::<AnyRef<'_>>::from_der(der).unwrap()[1].value();
        signed_part(second(second(&response)))
    };
    let (open, week) = (respond(""), respond("-ndays 7 -resp_key_id"));
    let read = judge("--only ocsp", &week).unwrap().unwrap();
    assert_eq!(read.names, ["0A=good", "8B=revoked", "01=unknown"]);
    for (flags, message, words) in [
        ("--only ocsp", &open, "needs a nextUpdate"),
        ("--only ocsp --max-life 6d", &week, "--max-life 6d"),
        ("--only crl", &week, "of the kind ocsp"),
        (X509, &open, "of the kind ocsp"),
    ] {
        expect(judge(flags, message), words, flags);
    }
    expect(policy("--only ocsp").check(&week, Scheme::Ed25519, now() - 3600), "ahead", "early");
}
