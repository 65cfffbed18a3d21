//! X.509 certificates.

use std::collections::BTreeSet;

use der::Tag;
use quorate_types::{Curve, Hash, PssParameters};

use super::*;

const GRANT: &str = "--only x509 --max-life 90d --names *.example.com,**.deep.example,client*,\
    10.0.0.0/8,2001:db8::/32,*@example.com,spiffe://example.com/ns/*/sa/**,Example Issuer";
const LEAF: &str = "/CN=www.example.com";

/// With the Ed25519 CA `ca.key` and `ca.crt`.
pub(super) fn authority() -> Option<Folder> {
    let folder = Folder::with("openssl")?;
    folder.run("openssl req -x509 -newkey ed25519 -nodes -keyout ca.key -out ca.crt -subj /CN=CA");
    Some(folder)
}

/// `extensions` are lines of an `-extfile`, with `|` between them.
fn issue(folder: &Folder, subject: &str, extensions: &str, flags: &str) -> Vec<u8> {
    folder.write("extensions", extensions.replace('|', "\n"));
    let file = if extensions.is_empty() { "" } else { "-extfile extensions" };
    signed_part(&folder.run(&format!(
        "openssl req -new -key ca.key -utf8 -multivalue-rdn -subj '{subject}' |
        openssl x509 -req -CA ca.crt -CAkey ca.key -days 90 -outform DER {file} {flags}"
    )))
}

fn judge(more: &str, message: &[u8]) -> Verdict {
    policy(&format!("{GRANT}{more}")).check(message, Scheme::Ed25519, now())
}

#[test]
fn every_name_of_every_kind_must_fit() {
    let Some(folder) = authority() else { return };
    for (subject, words) in [
        ("/C=DE/L=München/O=Example, Inc./CN=WWW.Example.com/emailAddress=a@example.com", ""),
        ("/CN=client1", ""),
        ("/CN=10.1.2.3", ""),
        ("/CN=www.example.com/CN=www.other.com", "`www.other.com` fits none of --names"),
        ("/O=Example+CN=www.other.com", "--names"),
        ("/CN=www.example.com/emailAddress=a@other.com", "--names"),
        ("/CN=www.example.com/emailAddress=www.example.com", "not an email address"),
        ("/CN=www.ex\u{430}mple.com", "--names"),
        ("/CN=\u{430}.example.com", "--names"),
        ("/CN=www.example.com/O=system:masters", "`O=system:masters` is not in --subject"),
        (r"/CN=www.example.com/O=x\/CN=admin", "--subject"),
        ("/CN=www.example.com/UID=root", "--subject"),
        ("/O=Example", "no name"),
    ] {
        expect(judge("", &issue(&folder, subject, "", "")), words, subject);
    }
    let fitting = "DNS:*.example.com,DNS:a.b.deep.example,DNS:*.b.deep.example,IP:10.0.0.1,\
        IP:2001:db8::1,email:a.b+c@EXAMPLE.com,URI:spiffe://example.com/ns/a/sa/b/c";
    let alternative = |names| issue(&folder, LEAF, &format!("subjectAltName={names}"), "");
    assert_eq!(judge("", &alternative(fitting.into())).unwrap().unwrap().names.len(), 8);
    for name in [
        "DNS:example.com",
        "DNS:deep.example",
        "DNS:a.b.example.com",
        "DNS:evilexample.com",
        "DNS:www.example.com.evil.com",
        "DNS:www.example.com.",
        "DNS:.example.com",
        "DNS:w*.example.com",
        "DNS:*.*.deep.example",
        "DNS:a@example.com",
        "DNS:Example Issuer",
        "DNS:11.0.0.1",
        "IP:11.0.0.1",
        "IP:::ffff:11.0.0.1",
        "email:a@evil.com@example.com",
        "email:a@www.example.com",
        "URI:www.example.com",
        "URI:https://www.example.com",
        "URI:spiffe://example.com/ns/a/sa/../../b",
        "URI:spiffe://example.com@evil.com/ns/a/sa/b",
        "URI:spiffe://example.com/ns/a/b/sa/c",
        "otherName:msUPN;UTF8:a@example.com",
        "RID:1.2.3",
    ] {
        expect(judge("", &alternative(format!("{fitting},{name}"))), "--names", name);
    }

    let marked =
        issue(&folder, "/CN=evilXa.example.com", "subjectAltName=DNS:evilYa.example.com", "");
    expect(judge("", &marked), "", "marked");
    expect(judge("", &replaced(&marked, b"evilX", b"evil\0")), "not plain text", "NUL in the CN");
    expect(judge("", &replaced(&marked, b"evilY", b"evil\0")), "not a DNS name", "NUL in a host");
    let wide = replaced(&marked, b"\x0c\x12evilX", b"\x1e\x12evilX");
    expect(judge("", &wide), "not plain text", "BMPString");

    let ours = issue(&folder, "/O=Ours/UID=7/CN=client", "", "");
    expect(judge(" --subject O=Ours --subject uid=7", &ours), "", "listed");
    expect(judge(" --subject UID=7", &ours), "`O=Ours` is not in --subject", "unlisted");
}

#[test]
fn only_listed_usages_and_extensions_pass_and_a_ca_only_by_leave() {
    let Some(folder) = authority() else { return };
    let usual = "basicConstraints=CA:FALSE|keyUsage=critical,digitalSignature,keyEncipherment|\
        extendedKeyUsage=serverAuth,clientAuth|authorityKeyIdentifier=keyid,issuer:always|\
        crlDistributionPoints=URI:http://a/b.crl|authorityInfoAccess=OCSP;URI:http://a|\
        nsComment=hello|nsCertType=server|tlsfeature=status_request";
    let ca = "basicConstraints=critical,CA:TRUE,pathlen:1|keyUsage=keyCertSign,cRLSign|\
        nameConstraints=permitted;DNS:example.com,excluded;IP:0.0.0.0/0.0.0.0";
    for (flags, extensions, words) in [
        ("", usual, ""),
        ("", ca, "the grant has no --max-path-len"),
        (" --max-path-len 1", ca, ""),
        (" --max-path-len 0", ca, "within --max-path-len 0"),
        (" --max-path-len 9", "basicConstraints=CA:TRUE", "within --max-path-len 9"),
        ("", "basicConstraints=DER:30:03:01:01:01", "strict DER"),
        ("", "basicConstraints=DER:30:03:01:01:00", "strict DER"),
        ("", "basicConstraints=DER:30:00:01:01:ff", "strict DER"),
        ("", "basicConstraints=DER:30:03:02:01:00", "is no CA"),
        ("", "keyUsage=keyCertSign", "only a CA"),
        (" --max-path-len 0", "keyUsage=cRLSign", "only a CA"),
        ("", "nsCertType=sslCA", "nsCertType"),
        ("", "extendedKeyUsage=serverAuth,OCSPSigning", "OCSPSigning is not in --usages"),
        ("", "extendedKeyUsage=anyExtendedKeyUsage", "--usages"),
        ("", "extendedKeyUsage=DER:30:00", "empty"),
        (" --usages codesigning,1.2.3.4", "extendedKeyUsage=codeSigning,1.2.3.4", ""),
        (" --usages serverAuth", usual, "clientAuth is not in --usages"),
        (" --usages serverAuth", "", "must state usages"),
        (" --key-usages digitalSignature", usual, "keyEncipherment is not in --key-usages"),
        (" --key-usages digitalSignature", "", "must state usages"),
        ("", "certificatePolicies=1.2.3", "certificatePolicies is not in --extensions"),
        ("", "1.2.3.4=DER:05:00", "1.2.3.4 is not in --extensions"),
        (" --extensions 1.2.3.4,2.5.29.32", "1.2.3.4=DER:05:00|certificatePolicies=1.2.3", ""),
        (" --extensions basicConstraints", ca, "--max-path-len"),
        ("", "crlDistributionPoints=point|[point]|fullname=URI:a:b|CRLissuer=DNS:a", "only URIs"),
    ] {
        expect(judge(flags, &issue(&folder, LEAF, extensions, "")), words, extensions);
    }
    let two =
        issue(&folder, LEAF, "subjectAltName=DNS:a.example.com|issuerAltName=DNS:evil.com", "");
    expect(judge("", &replaced(&two, b"\x55\x1d\x12", b"\x55\x1d\x11")), "repeats", "two lists");
}

#[test]
fn the_life_is_bounded_and_starts_about_now() {
    let Some(folder) = authority() else { return };
    expect(judge("", &issue(&folder, LEAF, "", "-days 91")), "longer than --max-life 90d", "91d");
    let message = issue(&folder, LEAF, "", "-days 30");
    let start = judge("", &message).unwrap().unwrap().not_before.unwrap();
    let start = humantime::parse_rfc3339(&start).unwrap().duration_since(UNIX_EPOCH).unwrap();
    for (flags, age, words) in [
        ("", -300, ""),
        ("", -301, "ahead"),
        ("", 3900, ""),
        ("", 3901, "further back than --max-backdate 1h"),
        (" --max-backdate 2d", 86_400, ""),
    ] {
        let at = start.as_secs().saturating_add_signed(age);
        expect(
            policy(&format!("{GRANT}{flags}")).check(&message, Scheme::Ed25519, at),
            words,
            flags,
        );
    }
}

#[test]
fn the_algorithm_is_the_one_named_and_the_encoding_is_strict() {
    let Some(folder) = authority() else { return };
    let message = issue(&folder, LEAF, "", "");
    let content = AnyRef::from_der(&message).unwrap().value().to_vec();
    let sequence = |content: &[u8]| AnyRef::new(Tag::Sequence, content).unwrap().to_der().unwrap();
    for (case, bytes) in [
        ("bytes after it", [&message[..], &[0]].concat()),
        ("no length", [&[0x30, 0x80], &content[..], &[0, 0]].concat()),
        (
            "a long length",
            [&[0x30, 0x83, 0][..], &(content.len() as u16).to_be_bytes(), &content].concat(),
        ),
        ("an unknown field", sequence(&[&content[..], b"\xa4\x02\x05\x00"].concat())),
        ("a unique id", sequence(&[&content[..], b"\x82\x01\x00"].concat())),
        (
            "a request",
            signed_part(&folder.run("openssl req -new -key ca.key -subj /CN=client -outform DER")),
        ),
    ] {
        assert!(judge("", &bytes).is_err(), "{case}");
    }
    let long = format!("nsComment={}", "a".repeat(64 << 10));
    expect(judge("", &issue(&folder, LEAF, &long, "")), "at most 64 KiB", "a long one");

    let pss = |salt_len| {
        Scheme::Pss(PssParameters { hash: Hash::Sha256, mgf_hash: Hash::Sha256, salt_len })
    };
    let (rsa, ec) = ("rsa:1024", "ec -pkeyopt ec_paramgen_curve:P-256");
    let cases = [
        ("ed25519", "", Scheme::Ed25519),
        (rsa, "-sha256", Scheme::Pkcs1(Hash::Sha256)),
        (rsa, "-sha512", Scheme::Pkcs1(Hash::Sha512)),
        (rsa, "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:32", pss(32)),
        (rsa, "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:20", pss(20)),
        (ec, "-sha256", Scheme::Ecdsa(Curve::P256, Hash::Sha256)),
        (ec, "-sha384", Scheme::Ecdsa(Curve::P256, Hash::Sha384)),
    ];
    for (key, flags, named) in cases {
        folder.run(&format!(
            "openssl req -x509 -newkey {key} -nodes -keyout ca.key -out ca.crt -subj /CN=CA"
        ));
        let message = issue(&folder, LEAF, "", flags);
        for (.., asked) in cases {
            let words = if asked == named { "" } else { "another signature algorithm" };
            expect(policy(GRANT).check(&message, asked, now()), words, flags);
        }
    }
    let (weak, scheme) =
        (issue(&folder, LEAF, "", "-sha1"), Scheme::Ecdsa(Curve::P256, Hash::Sha1));
    expect(policy(GRANT).check(&weak, scheme, now()), "SHA-256", "SHA-1");
}

#[test]
fn openssl_reads_the_same_in_whatever_passes() {
    let Some(folder) = authority() else { return };
    let extensions = "basicConstraints=CA:FALSE|subjectKeyIdentifier=none|\
        authorityKeyIdentifier=none|subjectAltName=DNS:a.deep.example,IP:10.1.2.3,\
        email:me@example.com,URI:spiffe://example.com/ns/a/sa/b";
    let (message, mut compared) = (issue(&folder, LEAF, extensions, "-set_serial 0x80ff01"), 0);
    for (mutant, ours) in accepted_mutants(&policy(GRANT), &message, 80) {
        let whole = [&mutant[..], b"\x30\x05\x06\x03\x2b\x65\x70\x03\x01\x00"].concat();
        folder.write("mutant", AnyRef::new(Tag::Sequence, &whole).unwrap().to_der().unwrap());
        let output = folder.output(
            "openssl x509 -inform DER -in mutant -noout -serial -dates -dateopt iso_8601 \
                -subject -nameopt multiline -ext subjectAltName,basicConstraints",
        );
        // What OpenSSL cannot read at all gives nobody a right.
        if !output.status.success() {
            continue;
        }
        let theirs = String::from_utf8(output.stdout).unwrap();
        let time = |time: Option<String>| time.unwrap().replace('T', " ");
        let (serial, start, end) =
            (ours.serial.unwrap(), time(ours.not_before), time(ours.not_after));
        let facts = format!("serial={serial}\nnotBefore={start}\nnotAfter={end}\n");
        assert!(theirs.starts_with(&facts) && !theirs.contains("CA:TRUE"), "{facts}{theirs}");
        let names = theirs.lines().flat_map(|line| line.split(", ")).filter_map(|item| {
            let kinds = ["DNS:", "IP Address:", "email:", "URI:", "commonName"];
            let name = kinds.into_iter().find_map(|kind| item.trim().strip_prefix(kind))?;
            Some(name.trim_start_matches([' ', '=']).to_owned())
        });
        assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(ours.names), "{theirs}");
        compared += 1;
    }
    assert!(compared > 40, "{compared}");
}
