//! TLS handshakes.

use base64ct::{Base64UrlUnpadded, Encoding};
use der::Tag;
use quorate_types::{Curve, Hash, PssParameters};

use super::*;

const PKCS1: Scheme = Scheme::Pkcs1(Hash::Sha256);

fn judge(message: &[u8], scheme: Scheme) -> Verdict {
    policy("--only tls").check(message, scheme, 0)
}

fn certificate_verify(side: &str, hash_len: usize) -> Vec<u8> {
    format!("{:64}TLS 1.3, {side} CertificateVerify\0{}", "", "h".repeat(hash_len)).into()
}

/// The parameters of DHE, whose last 256 bytes are left to the caller.
fn dhe() -> Vec<u8> {
    [&[1, 0][..], &[0xff; 256], &[0, 1, 2, 1, 0], &[7; 256]].concat()
}

#[test]
fn only_a_handshake_passes() {
    let pss = |salt_len| {
        Scheme::Pss(PssParameters { hash: Hash::Sha256, mgf_hash: Hash::Sha256, salt_len })
    };
    let exchange = |parameters: &[&[u8]]| [&[0x80; 64], &parameters.concat()[..]].concat();
    let x25519 = exchange(&[&[3, 0, 29, 32], &[7; 32]]);
    let (no_kind, algorithm) = ("not of a kind in --only tls", "another signature algorithm");
    for (case, message, scheme, words) in [
        ("server", certificate_verify("server", 32), pss(32), ""),
        ("client", certificate_verify("client", 48), Scheme::Ed25519, ""),
        ("a long hash", certificate_verify("server", 49), pss(32), no_kind),
        ("another context", certificate_verify("signer", 32), pss(32), no_kind),
        ("PKCS#1 in 1.3", certificate_verify("server", 32), PKCS1, algorithm),
        ("a chosen salt", certificate_verify("server", 32), pss(200), algorithm),
        ("X25519", x25519.clone(), PKCS1, ""),
        ("any hash in 1.2", x25519.clone(), Scheme::Ecdsa(Curve::P384, Hash::Sha256), ""),
        ("SHA-1", x25519.clone(), Scheme::Pkcs1(Hash::Sha1), "SHA-256"),
        ("P-256", exchange(&[&[3, 0, 23, 65, 4], &[7; 64]]), PKCS1, ""),
        ("DHE", exchange(&[&dhe()]), PKCS1, ""),
        ("a long point", exchange(&[&[3, 0, 29, 33], &[7; 33]]), PKCS1, no_kind),
        ("bytes after it", [&x25519[..], &[0]].concat(), PKCS1, no_kind),
        ("bytes after DHE", exchange(&[&dhe(), &[0]]), PKCS1, no_kind),
        ("a digest", vec![7; 32], PKCS1, no_kind),
        ("nothing", Vec::new(), PKCS1, no_kind),
    ] {
        expect(judge(&message, scheme), words, case);
    }
}

#[test]
fn another_message_cannot_be_dressed_as_a_key_exchange() {
    let Some(folder) = Folder::with("openssl") else { return };
    // A request whose name and key, from byte 64 on, read as the parameters of X448.
    let spki = folder.run("openssl genpkey -algorithm ed25519 | openssl pkey -pubout -outform DER");
    let sequence = |content: &[u8]| AnyRef::new(Tag::Sequence, content).unwrap().to_der().unwrap();
    let name =
        sequence(&[&b"\x31\x45\x30\x43\x06\x03\x55\x04\x03\x0c\x3c"[..], &[b'a'; 60]].concat());
    let mut request = sequence(&[b"\x02\x01\x00", &name[..], &spki, b"\xa0\x00"].concat());
    request.splice(64..68, [3, 0, 30, 56]);
    assert_eq!(request.len(), 64 + 4 + 56);
    expect(judge(&request, PKCS1), "not of a kind", "a request");
    request[2] = 5;
    expect(judge(&request, PKCS1), "", "the same with a NULL for its version");

    // No OID gives these away: OpenSSL verifies a CRL or a request that names any.
    let token = |header: &[u8]| {
        let spaced = Base64UrlUnpadded::encode_string(header)
            .into_bytes()
            .into_iter()
            .flat_map(|it| [9, it]);
        Vec::from_iter(spaced.chain(*b".e30"))
    };
    for (start, end) in [
        (&b"\x30\x82\x02\x43\x02\x01\x01\x30\x82\x01\x90"[..], &b""[..]),
        (b"\x30\x89\0\0\0\0\0\0\0\x02\x3c\xa0\x81\x03\x02\x01\x02\x02\x01\x01", b""),
        (b"\x3f\x80\x10\x80\x1f\x02\x01\x00\x30\x80", b"\0\0"),
        (b"\x30\x82\x02\x43\xa2\x02\x04\x00\x18\x0f", b""),
        (b"\x31\x82\x02\x43\x30\x80", b""),
        (b"\0\0\0\x1cssh-rsa-cert-v01@openssh.com", b""),
        (b"\0\0\x02\0", b"publickey"),
        (b"SSHSIG", b""),
        (&token(br#"{"alg":"RS256"}"#), b""),
        (b"", &token(br#" {"a\u006cg":"RS256"}"#)),
        (b"", &token(b"  {\0\"\0a\0l\0g\0\"\0")),
    ] {
        let mut message = [&[0x80; 64], &dhe()[..]].concat();
        message.splice(..start.len(), start.iter().copied());
        message.splice(message.len() - end.len().., end.iter().copied());
        assert!(judge(&message, PKCS1).is_err(), "{start:?} {end:?}");
    }

    let mut text = [&[b'A'; 64][..], &[3, 0, 29, 32], &[b'A'; 32]].concat();
    expect(judge(&text, PKCS1), "", "text with no dot");
    let lax = token(b"{alg:RS256}");
    text.splice(..lax.len(), lax);
    expect(judge(&text, PKCS1), "not of a kind", "a token whose header has no quotes");

    let (mut rng, policy) = (StdRng::seed_from_u64(12), policy("--only tls"));
    for first in 0..=255 {
        let mut honest = Vec::from_iter((0..100).map(|_| rng.random::<u8>()));
        honest.splice(64..68, [3, 0, 29, 32]);
        honest[0] = first;
        assert_eq!(policy.check(&honest, PKCS1, 0), Ok(None));
    }
}
