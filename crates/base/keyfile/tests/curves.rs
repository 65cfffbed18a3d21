//! OpenSSL and its GOST engine write keys on curves, and say which numbers they hold.

use std::fs;
use std::process::{Command, Output};

use base64ct::{Base64, Encoding};
use pkcs8::der::asn1::{AnyRef, OctetStringRef, UintRef};
use pkcs8::der::{Decode, Encode, Tag};
use quorate_keyfile::{Error, PeerKey, PrivateKey, chain_for, read, read_public};
use tempfile::TempDir;

const P256: &str = "EC -pkeyopt group:P-256";
const P384: &str = "EC -pkeyopt group:P-384";
/// Each with the `Debug` form of its keys.
const NIST: [(&str, &str); 2] = [(P256, "P256(..)"), (P384, "P384(..)")];
const GOST: &str = "gost2012_256 -engine gost -pkeyopt paramset:A";
const PASSWORD: Option<&[u8]> = Some(b"secret");

/// A folder with `key`, and the certificate `root` of another key.
struct Folder(TempDir);

impl Folder {
    fn with_key(algorithm: &str) -> Option<Self> {
        quorate_testkit::program("openssl")?;
        let folder = Self(TempDir::new().unwrap());
        if algorithm == GOST && !folder.output("openssl engine gost").status.success() {
            quorate_testkit::skip("OpenSSL's GOST engine is not installed");
            return None;
        }
        folder.run(&format!(
            "openssl genpkey -algorithm {algorithm} -out key
             openssl genpkey -algorithm {P256} -out root.key
             openssl req -x509 -key root.key -subj /CN=root -out root"
        ));
        Some(folder)
    }

    fn output(&self, script: &str) -> Output {
        Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn run(&self, script: &str) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.output(script);
        assert!(status.success(), "{script}: {}", String::from_utf8_lossy(&stderr));
        stdout
    }

    /// The hexadecimal number that the script prints, as 32 bytes, or 48 if it needs them.
    fn number(&self, script: &str) -> Vec<u8> {
        let digits = String::from_utf8(self.run(&format!("{script} | tr -d ': \\n'"))).unwrap();
        let digits = digits.trim_start_matches('0');
        let width = if digits.len() > 64 { 96 } else { 64 };
        hex::decode(format!("{digits:0>width$}")).unwrap()
    }

    fn secret(&self) -> Vec<u8> {
        self.number("openssl pkey -in key -text | sed -n '/^priv/,/^pub/{/^ /p}'")
    }

    /// Writes `leaf`, a certificate for the public key in `public`.
    fn certify(&self, public: &str) {
        self.run(&format!(
            "{public} > public; openssl req -new -key root.key -subj /CN=leaf |
             openssl x509 -req -force_pubkey public -CA root -CAkey root.key -out leaf"
        ));
    }

    #[track_caller]
    fn refuses(&self, script: &str, message: &str) {
        let error = read(&self.run(script), PASSWORD).expect_err(script);
        assert!(error.to_string().contains(message), "{script}: {error}");
    }
}

#[track_caller]
fn secret_in(bytes: &[u8]) -> (String, Vec<u8>) {
    let key = read(bytes, PASSWORD).unwrap().key;
    let secret = match &key {
        PrivateKey::P256(secret)
        | PrivateKey::X25519(secret)
        | PrivateKey::Gost256(secret)
        | PrivateKey::Ed25519(secret) => secret.as_slice(),
        PrivateKey::P384(secret) => secret.as_slice(),
        PrivateKey::Rsa(_) => panic!("not on a curve"),
    };
    (format!("{key:?}"), secret.to_vec())
}

fn fields(der: &[u8]) -> Vec<Vec<u8>> {
    Vec::<AnyRef>::from_der(der).unwrap().iter().map(|field| field.to_der().unwrap()).collect()
}

fn sequence(fields: &[Vec<u8>]) -> Vec<u8> {
    AnyRef::new(Tag::Sequence, &fields.concat()).unwrap().to_der().unwrap()
}

fn octets(bytes: &[u8]) -> Vec<u8> {
    OctetStringRef::new(bytes).unwrap().to_der().unwrap()
}

#[test]
fn nist_keys_in_every_form() {
    for (algorithm, name) in NIST {
        let Some(folder) = Folder::with_key(algorithm) else { return };
        let expected = (name.into(), folder.secret());
        for script in [
            "cat key",
            "openssl ec -in key; cat key",
            "openssl ec -in key -param_out; openssl ec -in key",
            "openssl ec -in key -outform DER",
            "openssl ec -in key -text -no_public",
            "openssl ec -in key -conv_form compressed",
            "openssl ec -in key -param_enc explicit",
            "openssl ec -in key -param_enc explicit | openssl pkey",
            "openssl ec -in key -aes256 -passout pass:secret",
            "openssl pkcs8 -topk8 -in key -passout pass:secret -outform DER",
            "openssl pkcs12 -export -inkey key -nocerts -passout pass:",
            "openssl pkcs12 -export -inkey key -nocerts -keyex -legacy -passout pass:secret",
        ] {
            println!("{script}");
            assert_eq!(secret_in(&folder.run(script)), expected);
        }
    }
}

#[test]
fn chains_are_kept() {
    for (algorithm, public) in [
        (P256, "openssl pkey -in key -pubout"),
        (P256, "openssl ec -in key -pubout -conv_form compressed"),
        (P384, "openssl pkey -in key -pubout"),
        (P384, "openssl ec -in key -pubout -conv_form compressed"),
        ("X25519", "openssl pkey -in key -pubout"),
        ("ED25519", "openssl pkey -in key -pubout"),
    ] {
        let Some(folder) = Folder::with_key(algorithm) else { return };
        folder.certify(public);
        let der = |name| folder.run(&format!("openssl x509 -in {name} -outform DER"));
        for script in [
            "cat root key leaf",
            "openssl pkcs12 -export -inkey key -in leaf -certfile root -passout pass:secret",
        ] {
            let file = read(&folder.run(script), PASSWORD).unwrap();
            assert_eq!(file.chain, [der("leaf"), der("root")], "{public}; {script}");
        }
        let spki = folder.run("openssl pkey -in key -pubout -outform DER");
        let (chain, _) = chain_for(&spki, &[der("root"), der("leaf")]).unwrap();
        assert_eq!(chain, [der("leaf"), der("root")], "{public}");
        let file = read(&folder.run("cat key root"), None).unwrap();
        assert_eq!((file.chain.len(), file.ignored_certificates), (0, 1));
    }
}

#[test]
fn a_stored_public_key_has_to_match() {
    for (algorithm, _) in NIST {
        let Some(folder) = Folder::with_key(algorithm) else { return };
        folder.run(&format!("openssl genpkey -algorithm {algorithm} -out other"));
        let sec1 = |name| fields(&folder.run(&format!("openssl ec -in {name} -outform DER")));
        let mut mixed = sec1("key");
        mixed[3] = sec1("other").remove(3);
        let mut pkcs8 = fields(&folder.run("openssl pkcs8 -topk8 -nocrypt -in key -outform DER"));
        pkcs8[2] = octets(&sequence(&mixed));
        let len = folder.secret().len();
        let with_scalar = |byte| vec![mixed[0].clone(), octets(&vec![byte; len]), mixed[2].clone()];
        for bad in [with_scalar(0), with_scalar(0xff), pkcs8, mixed.clone()] {
            assert!(matches!(read(&sequence(&bad), None), Err(Error::Inconsistent)));
        }
    }

    let (implicit, explicit): (&[u8], &[u8]) = (&[0x81, 33, 0], &[0xa1, 35, 3, 33, 0]);
    for (algorithm, tag) in [("X25519", implicit), ("ED25519", implicit), ("ED25519", explicit)] {
        let folder = Folder::with_key(algorithm).unwrap();
        let mut version_2 = fields(&folder.run("openssl pkey -in key -outform DER"));
        version_2[0] = vec![2, 1, 1];
        let public = folder.run("openssl pkey -in key -pubout -outform DER | tail -c 32");
        version_2.push([tag, &public[..]].concat());
        assert_eq!(secret_in(&sequence(&version_2)).1, folder.secret());
        version_2[3][9] ^= 1;
        assert!(matches!(read(&sequence(&version_2), None), Err(Error::Inconsistent)));
    }
}

#[test]
fn ed25519_keys_in_every_form() {
    let Some(folder) = Folder::with_key("ED25519") else { return };
    let expected = ("Ed25519(..)".into(), folder.secret());
    for script in [
        "cat key key",
        "openssl pkey -in key -outform DER",
        "openssl pkey -in key -text -aes128 -passout pass:secret",
        "openssl pkcs12 -export -inkey key -nocerts -passout pass:secret",
    ] {
        assert_eq!(secret_in(&folder.run(script)), expected, "{script}");
    }
    let public = PeerKey::Spki(folder.run("openssl pkey -in key -pubout -outform DER"));
    for script in ["openssl pkey -in key -pubout", "openssl req -x509 -key key -subj /CN=leaf"] {
        assert_eq!(read_public(&folder.run(script)).unwrap(), public);
    }
}

#[test]
fn openssh_keys_on_curves() {
    let Some(_) = quorate_testkit::program("ssh-keygen") else { return };
    for ((algorithm, name), passphrase) in
        NIST.into_iter().flat_map(|it| [(it, "''"), (it, "secret")])
    {
        let Some(folder) = Folder::with_key(algorithm) else { return };
        let lock = format!("chmod 600 ssh; ssh-keygen -pqf ssh -a 1 -N {passphrase} >&2; cat ssh");
        let file = folder.run(&format!("cp key ssh; {lock}"));
        assert!(file.starts_with(b"-----BEGIN OPENSSH"));
        assert_eq!(secret_in(&file), (name.into(), folder.secret()));

        // OpenSSH converts no Ed25519 key, so the seed is judged by the public key that it gives.
        let file = folder.run(&format!("rm ssh; ssh-keygen -qf ssh -N '' -t ed25519; {lock}"));
        let (name, seed) = secret_in(&file);
        let pkcs8 = [vec![2, 1, 0], vec![0x30, 5, 6, 3, 43, 101, 112], octets(&octets(&seed))];
        fs::write(folder.0.path().join("seed"), sequence(&pkcs8)).unwrap();
        assert_eq!(name, "Ed25519(..)");
        assert_eq!(
            folder.run("openssl pkey -in seed -inform DER -pubout -outform DER | tail -c 32"),
            folder.run("cut -d ' ' -f 2 ssh.pub | base64 -d | tail -c 32")
        );
        assert!(matches!(read_public(&file), Err(Error::PrivateKey)));
    }
}

#[test]
fn an_altered_openssh_key_is_refused_or_unchanged() {
    let (Some(folder), Some(_)) = (Folder::with_key(P256), quorate_testkit::program("ssh-keygen"))
    else {
        return;
    };
    for kind in ["ed25519", "ecdsa", "ecdsa -b 384"] {
        let file = folder.run(&format!("rm -f ssh; ssh-keygen -qf ssh -N '' -t {kind}; cat ssh"));
        let (expected, block) = (secret_in(&file), pem::parse(&file).unwrap());
        for at in 0..block.contents().len() {
            let mut bytes = block.contents().to_vec();
            bytes[at] ^= 1 << (at % 8);
            let altered = pem::encode(&pem::Pem::new(block.tag(), bytes)).into_bytes();
            assert!(read(&altered, None).is_err() || secret_in(&altered) == expected, "{at}");
        }
    }
}

#[test]
fn x25519_keys_as_openssl_and_wireguard_keep_them() {
    let Some(folder) = Folder::with_key("X25519") else { return };
    let expected = ("X25519(..)".into(), folder.secret());
    for options in ["", "-outform DER", "-aes128 -passout pass:secret"] {
        assert_eq!(secret_in(&folder.run(&format!("openssl pkey -in key {options}"))), expected);
    }
    let (key, other) = (Base64::encode_string(&expected.1), Base64::encode_string(&[7; 32]));
    for text in [
        key.clone(),
        format!("\u{feff}\r\n\r\n {key}\t\r\n\r\n"),
        format!("[Interface]\r\nPrivateKey = {key}\r\n[Peer]\r\nPublicKey = {other}\r\n"),
        format!("# PrivateKey = {other}\nprivatekey={key} # new\nPresharedKey = {other}"),
    ] {
        assert_eq!(secret_in(text.as_bytes()), expected);
    }
    // Its text begins as DER does.
    let like_der = format!("0z0{}=", "A".repeat(40));
    assert_eq!(secret_in(like_der.as_bytes()).1, Base64::decode_vec(&like_der).unwrap());

    let error = |text: String| read(text.as_bytes(), None).unwrap_err();
    assert!(matches!(error(format!("{key}\n{other}")), Error::NoKey));
    assert!(matches!(error(Base64::encode_string(&[7; 31])), Error::NoKey));
    assert!(matches!(error(format!("PrivateKey = {}", &key[1..])), Error::Damaged(_)));
    assert!(matches!(error(format!("[Peer]\nPublicKey = {key}")), Error::PublicKey));
    assert!(matches!(error(format!("PrivateKey={key}\nPrivateKey={other}")), Error::SeveralKeys));
}

#[test]
fn gost_keys_in_each_of_the_engines_encodings() {
    let Some(folder) = Folder::with_key(GOST) else { return };
    let printed = |options| {
        folder.number(&format!(
            "openssl pkey -engine gost {options} -text | sed -n 's/^Private key//p'"
        ))
    };
    let expected = ("Gost256(..)".into(), printed("-in key"));
    let bare = folder.run("openssl pkey -engine gost -in key -outform DER");
    let wrapped =
        folder.run("GOST_PK_FORMAT=LEGACY_PK_WRAP openssl pkey -engine gost -in key -outform DER");
    assert_ne!(bare, wrapped);
    let with_key = |key: &[u8]| sequence(&[&fields(&bare)[..2], &[octets(key)]].concat());
    let integer = with_key(&UintRef::new(&expected.1).unwrap().to_der().unwrap());
    fs::write(folder.0.path().join("integer"), &integer).unwrap();
    assert_eq!(printed("-in integer -inform DER"), expected.1);
    let locked = folder.run("openssl pkey -engine gost -in key -aes256 -passout pass:secret");
    for file in [&folder.run("cat key"), &bare, &wrapped, &integer, &locked] {
        assert_eq!(secret_in(file), expected);
    }
    assert!(matches!(read(&with_key(&[1; 64]), None), Err(Error::Foreign { .. })));

    let generate = |name, set| {
        format!("openssl genpkey -engine gost -algorithm {name} -pkeyopt paramset:{set}")
    };
    for set in ["XA", "TCB"] {
        let file = folder.run(&format!("{} | tee alias", generate("gost2012_256", set)));
        assert_eq!(secret_in(&file).1, printed("-in alias"));
    }
    folder.refuses(&generate("gost2012_256", "B"), "CryptoPro-B");
    folder.refuses(&generate("gost2012_256", "TCA"), "TC 26's curve A");
    folder.refuses(&generate("gost2012_512", "A"), "512-bit GOST");
    folder.refuses(&generate("gost2001", "A"), "34.10-2001");
}

#[test]
fn other_curves_are_named() {
    let Some(folder) = Folder::with_key("X448") else { return };
    folder.refuses("cat key", "type is X448");
    for (curve, name) in [
        ("secp521r1", "P-521"),
        ("secp256k1", "secp256k1"),
        ("brainpoolP256r1", "Brainpool"),
        ("brainpoolP384r1", "Brainpool"),
    ] {
        let generate = format!("openssl ecparam -genkey -name {curve}");
        folder.refuses(&generate, name);
        folder.refuses(&format!("{generate} | openssl pkey"), name);
        folder.refuses(&format!("{generate} -param_enc explicit"), "other than P-256");
    }
}

#[test]
fn a_peers_key_is_found_in_what_people_send() {
    let Some(folder) = Folder::with_key(P256) else { return };
    folder.certify("openssl pkey -in key -pubout");
    let expected = PeerKey::Spki(folder.run("openssl pkey -in key -pubout -outform DER"));
    for script in [
        "echo Here it is:; sed 's/$/\r/' public; echo Regards",
        "openssl pkey -pubin -in public -text",
        "openssl pkey -pubin -in public -outform DER",
        "openssl x509 -in leaf -outform DER",
        "cat root leaf public",
    ] {
        assert_eq!(read_public(&folder.run(script)).unwrap(), expected, "{script}");
    }
    let root = folder.run("openssl pkey -in root.key -pubout -outform DER");
    assert_eq!(read_public(&folder.run("cat root")).unwrap(), PeerKey::Spki(root));
    let key = Base64::encode_string(&[7; 32]);
    for text in [format!("\u{feff}{key}\r\n"), format!("[Peer]\nPublicKey = {key}\n")] {
        assert_eq!(read_public(text.as_bytes()).unwrap(), PeerKey::WireGuard([7; 32]));
    }

    for (script, message) in [
        ("cat key", "holds a private key"),
        ("cat public key", "holds a private key"),
        ("openssl genpkey -algorithm ed25519", "holds a private key"),
        ("openssl pkey -in key -aes128 -passout pass:secret", "holds a private key"),
        (&format!("echo PrivateKey = {key}; echo PublicKey = {key}"), "holds a private key"),
        ("cat public root", "more than one public key"),
        ("sed 2d public", "damaged"),
        ("head -n 2 public", "cut short"),
        ("echo hello", "no public key"),
    ] {
        let error = read_public(&folder.run(script)).expect_err(script);
        assert!(error.to_string().contains(message), "{script}: {error}");
    }
}
