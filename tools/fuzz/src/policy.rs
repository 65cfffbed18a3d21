//! The messages that nodes read for a restricted grant, and its rules.

use std::sync::LazyLock;

use base64ct::{Base64UrlUnpadded, Encoding};
use quorate_catalog::{Kind, Policy, Rule, Scheme};
use quorate_types::{Curve, Hash};
use quorate_wire::unix_time;

use crate::files::made_by;
use crate::{assert_rereads, texts};

/// Each file that is left is the signed part of a message.
const MESSAGES: &str = r#"
    mkdir made; cd made
    signed() { openssl asn1parse -inform DER -in "$1" -strparse "$2" -noout -out "../$1"; }
    start() { openssl asn1parse -inform DER "$@" | sed -n '2s/^ *\([0-9]*\):.*/\1/p'; }
    openssl req -x509 -newkey ed25519 -nodes -keyout key -outform DER -out x509 \
        -subj /O=A/CN=a.example.com/emailAddress=a@example.com \
        -addext basicConstraints=CA:TRUE,pathlen:0 -addext keyUsage=digitalSignature,cRLSign \
        -addext extendedKeyUsage=serverAuth -addext nsCertType=server \
        -addext 'nameConstraints=permitted;DNS:a' -addext crlDistributionPoints=URI:a:b \
        -addext 'authorityInfoAccess=OCSP;URI:a:b' \
        -addext 'subjectAltName=DNS:*.example.com,IP:10.0.0.1,URI:spiffe://example.com/a/b'
    openssl x509 -inform DER -in x509 -out crt
    printf 'R\t400101000000Z\t200101000000Z,superseded\t0B\tunknown\t/CN=b\n' > index
    printf '[a]\ndatabase=index\ndefault_md=default\ncrlnumber=number\n' > config; echo 01 > number
    openssl ca -config config -name a -cert crt -keyfile key -gencrl -crldays 1 | openssl crl -outform DER -out crl
    openssl ocsp -issuer crt -serial 10 -serial 11 -reqout request
    openssl ocsp -index index -CA crt -rsigner crt -rkey key -reqin request -respout response -ndays 1
    tail -c +31 response > ocsp
    for name in x509 crl ocsp; do signed $name "$(start -in $name)"; done
    ssh-keygen -N '' -t ed25519 -f ca; ssh-keygen -s ca -I id -n a.example.com -V +1h -O force-command=a ca.pub
    cut -d' ' -f2 ca-cert.pub | base64 -d | head -c -87 > ../ssh
    cd ..; rm -r made
"#;
const NAMES: &str = "**.example.com,*@example.com,10.0.0.0/8,spiffe://example.com/**";
const HEADER: &[u8] = br#"{"alg":"EdDSA","typ":"JWT"}"#;

/// A corpus stays useful for 30 years.
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let rules = [
        (Rule::Only, "x509,crl,ocsp,ssh,tls,jwt"),
        (Rule::Names, NAMES),
        (Rule::MaxLife, "11000d"),
        (Rule::MaxBackdate, "11000d"),
        (Rule::MaxPathLen, "0"),
        (Rule::Issuer, "id"),
        (Rule::Audiences, "api"),
        (Rule::Claims, "more"),
    ];
    Policy::new(rules.map(|(rule, values)| (rule, values.split(',')))).unwrap()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let mut messages = made_by(MESSAGES);
    messages.push(format!("{:64}TLS 1.3, server CertificateVerify\0{:32}", "", "").into());
    messages.push([&[0x80; 64][..], &[3, 0, 29, 32], &[7; 32]].concat());
    messages.push([&[0x80; 64][..], &[1, 0], &[0xff; 256], &[0, 1, 2, 0, 1, 2]].concat());
    let end = unix_time() + 60;
    let claims = format!(
        r#"{{"iss":"id","sub":"a@example.com","aud":["api"],"exp":{end},"more":{{"a":[1]}}}}"#
    );
    messages.push(token(HEADER, claims.as_bytes()));
    for message in &messages {
        POLICY.check(message, Scheme::Ed25519, unix_time()).unwrap();
    }
    let values = Vec::from_iter(NAMES.split(',').chain([&claims, "90d", "O=A", "1.2.3"]));
    [messages, texts(&values), vec![HEADER.into()]].concat()
}

pub fn check(bytes: &[u8]) {
    // Mutations seldom get through Base64.
    for message in [bytes, &token(HEADER, bytes), &token(bytes, b"{}")] {
        for scheme in [Scheme::Ed25519, Scheme::Ecdsa(Curve::P256, Hash::Sha256)] {
            let Ok(Some(issued)) = POLICY.check(message, scheme, unix_time()) else { continue };
            if issued.kind.is_certificate() {
                assert!(!issued.names.is_empty());
                issued.names.iter().for_each(|name| assert_is_ours(name));
            }
            assert!(
                issued.kind != Kind::Tls && serde_json::to_vec(&issued).unwrap().len() < 1 << 19
            );
        }
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    for rule in Rule::ALL {
        let others = POLICY.rules().filter(|(other, _)| *other != rule);
        let policy = Policy::new(others.chain([(rule, vec![text])])).ok();
        assert_rereads(policy, |policy| Policy::new(policy.rules()).ok());
    }
}

/// A second opinion on [`NAMES`].
fn assert_is_ours(name: &str) {
    let name = name.to_lowercase();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_graphic()) && !name.contains("/../");
    let is_host = !name.contains(['/', ':']) && name.ends_with("example.com");
    let is_other =
        ["10.", "::ffff:", "spiffe://example.com/"].iter().any(|it| name.starts_with(it));
    assert!(is_plain && (is_host || is_other), "{name}");
}

fn token(header: &[u8], claims: &[u8]) -> Vec<u8> {
    [header, claims].map(Base64UrlUnpadded::encode_string).join(".").into()
}
