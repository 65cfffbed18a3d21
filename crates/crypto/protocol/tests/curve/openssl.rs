//! OpenSSL and its GOST engine, which hold whole keys, must derive what we do.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::Decode;
use quorate_protocol::Secret;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{Curve, Peer};
use quorate_protocol::scheme::Step;
use tempfile::TempDir;

use crate::support::{Nodes, shape};

const P256: &str = "EC -pkeyopt group:P-256";
const P384: &str = "EC -pkeyopt group:P-384";

/// Keys are files in its folder, `NAME` and `NAME.pub`.
struct OpenSsl {
    program: PathBuf,
    folder: TempDir,
    engine: &'static str,
}

#[test]
fn nist_curves_equal_openssl() {
    for (curve, algorithm) in [(Curve::P256, P256), (Curve::P384, P384)] {
        let Some(openssl) = OpenSsl::for_curve(curve) else { return };
        openssl.judge(curve, algorithm, &[None, None, None]);

        let compressed = openssl.run("ec -in peer -pubout -outform DER -conv_form compressed");
        let peer = Peer::from_spki(curve, &compressed, None).unwrap();
        let nodes = Nodes::deal(curve, &openssl.private(curve, "key"), shape(2, 2));
        assert_eq!(nodes.derive(&[peer]), [openssl.derive("key", "peer", None)]);
    }
}

#[test]
fn x25519_equals_openssl() {
    let Some(openssl) = OpenSsl::for_curve(Curve::X25519) else { return };
    openssl.judge(Curve::X25519, "X25519", &[None, None, None]);
}

#[test]
fn gost_equals_the_engine() {
    let Some(openssl) = OpenSsl::for_curve(Curve::Gost256) else { return };
    let ukms: [&[u8]; 4] = [&[1], b"8 bytes.", b"sixteen bytes...", &[0xff; 32]];
    openssl.judge(Curve::Gost256, &gost("A"), &ukms.map(Some));

    for set in ["XA", "TCB"] {
        openssl.generate("key", &gost(set));
        let spki = openssl.generate("peer", &gost(set));
        let peer = Peer::from_spki(Curve::Gost256, &spki, Some(ukms[1])).unwrap();
        let nodes =
            Nodes::deal(Curve::Gost256, &openssl.private(Curve::Gost256, "key"), shape(2, 3));
        assert_eq!(nodes.derive(&[peer]), [openssl.derive("key", "peer", Some(ukms[1]))]);
    }
    for (set, name) in [("B", "CryptoPro-B"), ("TCA", "TC 26's set A")] {
        let refusal = Peer::from_spki(Curve::Gost256, &openssl.generate("peer", &gost(set)), None);
        assert!(refusal.unwrap_err().to_string().contains(name));
    }
}

#[test]
fn keys_of_other_types_are_named() {
    let Some(openssl) = OpenSsl::for_curve(Curve::P256) else { return };
    let explicit = format!("{P256} -pkeyopt encoding:explicit");
    for (algorithm, name) in [
        ("X25519", "x25519"),
        ("ED25519", "ed25519"),
        ("RSA -pkeyopt bits:1024", "rsa"),
        (P384, "p384"),
        ("EC -pkeyopt group:brainpoolP256r1", "1.3.36.3.3.2.8.1.1.7"),
        (&explicit, "ec with explicit parameters"),
    ] {
        let refusal = Peer::from_spki(Curve::P256, &openssl.generate("peer", algorithm), None);
        let expected = format!("the public key is of type {name}, not p256");
        assert_eq!(refusal.unwrap_err().to_string(), expected);
    }
}

fn gost(set: &str) -> String {
    format!("gost2012_256 -pkeyopt paramset:{set}")
}

impl OpenSsl {
    fn for_curve(curve: Curve) -> Option<Self> {
        let program = quorate_testkit::program("openssl")?;
        let engine = if curve == Curve::Gost256 { "-engine gost" } else { "" };
        let openssl = Self { program, folder: TempDir::new().unwrap(), engine };
        if curve == Curve::Gost256 && !openssl.output("engine gost").status.success() {
            quorate_testkit::skip("OpenSSL's GOST engine is not installed");
            return None;
        }
        Some(openssl)
    }

    /// An imported key and a generated one, in batches, before and after refresh and resharing.
    fn judge(&self, curve: Curve, algorithm: &str, ukms: &[Option<&[u8]>]) {
        let spki = self.generate("key", algorithm);
        let private = self.private(curve, "key");
        assert_eq!(curve.public_key_for(&private).unwrap().to_spki(), Some(spki));
        let born = Nodes::generate(curve, shape(3, 4));
        fs::write(self.folder.path().join("born.pub"), born.key().to_spki().unwrap()).unwrap();

        let (mut peers, mut with_key, mut with_born) = (Vec::new(), Vec::new(), Vec::new());
        for &ukm in ukms {
            peers.push(Peer::from_spki(curve, &self.generate("peer", algorithm), ukm).unwrap());
            with_key.push(self.derive("key", "peer", ukm));
            with_born.push(self.derive("peer", "born", ukm));
        }
        let imported = Nodes::deal(curve, &private, shape(2, 3));
        for (nodes, expected) in [(imported, with_key), (born, with_born)] {
            let refreshed = nodes.after(Step::Refresh);
            let reshared = refreshed.after(Step::Reshare(shape(4, 4)));
            for nodes in [nodes, refreshed, reshared] {
                assert_eq!(nodes.derive(&peers), expected);
            }
        }
    }

    fn generate(&self, name: &str, algorithm: &str) -> Vec<u8> {
        let engine = self.engine;
        self.run(&format!("genpkey {engine} -out {name} -algorithm {algorithm}"));
        self.run(&format!("pkey {engine} -in {name} -pubout -outform DER -out {name}.pub"));
        fs::read(self.folder.path().join(format!("{name}.pub"))).unwrap()
    }

    fn private(&self, curve: Curve, name: &str) -> Secret {
        let der =
            self.run(&format!("pkcs8 {} -in {name} -topk8 -nocrypt -outform DER", self.engine));
        let inner = PrivateKeyInfoRef::from_der(&der).unwrap().private_key.as_bytes();
        match curve {
            Curve::P256 => inner[7..39].to_vec().into(),
            Curve::P384 => inner[8..56].to_vec().into(),
            Curve::X25519 => inner[2..].to_vec().into(),
            _ => inner.iter().rev().copied().collect::<Vec<_>>().into(),
        }
    }

    fn derive(&self, key: &str, peer: &str, ukm: Option<&[u8]>) -> Vec<u8> {
        let vko = ukm.map(|ukm| format!("-pkeyopt ukmhex:{} -pkeyopt vko:256", hex::encode(ukm)));
        let (engine, vko) = (self.engine, vko.unwrap_or_default());
        self.run(&format!(
            "pkeyutl {engine} -derive -inkey {key} -peerkey {peer}.pub -peerform DER {vko}"
        ))
    }

    fn run(&self, arguments: &str) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.output(arguments);
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        stdout
    }

    fn output(&self, arguments: &str) -> Output {
        let mut command = Command::new(&self.program);
        command.args(arguments.split_whitespace()).current_dir(&self.folder).output().unwrap()
    }
}
