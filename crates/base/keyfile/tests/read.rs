//! OpenSSL writes the files, and says which numbers they hold.

#[path = "read/exports.rs"]
mod exports;

use std::process::Command;

use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{Decode, Encode, Tag};
use pkcs8::pkcs5::pbes2;
use quorate_keyfile::{Error, KeyFile, MAX_FILE_LEN, PrivateKey, RsaKey, password_from_file, read};
use tempfile::TempDir;

const PASSWORD: &[u8] = "pä ss".as_bytes();

/// A folder with `key`, its certificate `leaf`, and that one's issuers `middle` and `root`.
struct Site {
    folder: TempDir,
    numbers: String,
}

impl Site {
    fn new() -> Option<Self> {
        quorate_testkit::program("openssl")?;
        let mut site = Self { folder: TempDir::new().unwrap(), numbers: String::new() };
        let text = site.text(
            "openssl genrsa -out key 2048
             authority root /CN=root
             authority middle /CN=middle -CA root -CAkey root.key
             openssl req -x509 -key key -subj /CN=leaf -CA middle -CAkey middle.key -out leaf
             openssl rsa -in key -traditional | openssl asn1parse | sed -n '3,5s/.*://p'",
        );
        site.numbers = text;
        Some(site)
    }

    /// What the script prints.
    fn bytes(&self, script: &str) -> Vec<u8> {
        let authority = "authority() { name=$1 subject=$2; shift 2; openssl req -x509 -nodes \
            -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout $name.key -out $name -subj $subject $@; }";
        let output = Command::new("sh")
            .args(["-ec", &format!("{authority}\n{script}")])
            .env("PW", str::from_utf8(PASSWORD).unwrap())
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn text(&self, script: &str) -> String {
        String::from_utf8(self.bytes(script)).unwrap()
    }

    /// Reads a file that must hold `key`.
    #[track_caller]
    fn read(&self, bytes: &[u8], password: Option<&[u8]>) -> KeyFile {
        let file = read(bytes, password).unwrap();
        let PrivateKey::Rsa(key) = &file.key else { panic!("not RSA") };
        let numbers = [key.modulus(), key.public_exponent(), key.private_exponent()];
        assert_eq!(numbers.map(|number| hex::encode_upper(number) + "\n").concat(), self.numbers);
        file
    }

    fn chain(&self, names: &str) -> Vec<Vec<u8>> {
        let der = |name| self.bytes(&format!("openssl x509 -in {name} -outform DER"));
        names.split_whitespace().map(der).collect()
    }

    #[track_caller]
    fn refuses(&self, script: &str, message: &str) {
        let error = read(&self.bytes(script), Some(PASSWORD)).expect_err(script);
        assert!(error.to_string().contains(message), "{script}: {error}");
    }
}

#[test]
fn plain_keys() {
    let Some(site) = Site::new() else { return };
    for script in [
        "cat key",
        "cat key key",
        "openssl rsa -in key -traditional",
        "openssl rsa -in key -traditional -outform DER",
        "openssl pkcs8 -topk8 -nocrypt -in key -outform DER",
        "openssl pkcs8 -topk8 -nocrypt -in key -outform DER; echo",
        "openssl rsa -in key -text",
        "openssl rsa -in key -outform MSBLOB",
        "openssl rsa -in key -outform PVK -pvk-none",
        "sed 's/PRIVATE/RSA PRIVATE/' key",
        "openssl pkcs12 -export -inkey key -nocerts -passout pass:",
        "openssl pkcs12 -export -inkey key -nocerts -passout pass: -legacy",
        "openssl pkcs12 -export -inkey key -nocerts -passout pass: -keypbe NONE -nomac",
    ] {
        println!("{script}");
        let bytes = site.bytes(script);
        assert!(site.read(&bytes, None).chain.is_empty());
        site.read(&bytes, Some(b"not needed"));
    }
}

#[test]
fn encrypted_keys() {
    let Some(site) = Site::new() else { return };
    for command in [
        "pkcs8 -topk8 -in key",
        "pkcs8 -topk8 -in key -outform DER",
        "pkcs8 -topk8 -in key -v2 aes-128-cbc -v2prf hmacWithSHA1",
        "pkcs8 -topk8 -in key -v2 des3 -v2prf hmacWithSHA512",
        "pkcs8 -topk8 -in key -scrypt",
        "pkcs8 -topk8 -in key -v1 PBE-SHA1-3DES",
        "pkcs8 -topk8 -in key -v1 PBE-SHA1-2DES -outform DER",
        "pkcs8 -topk8 -in key -v1 PBE-MD5-DES -provider legacy -provider default",
        "pkcs8 -topk8 -in key -v1 PBE-SHA1-DES -provider legacy -provider default",
        "pkcs8 -topk8 -in key -v1 PBE-SHA1-RC4-128 -provider legacy -provider default",
        "pkcs12 -export -inkey key -in leaf -legacy -keypbe PBE-SHA1-RC2-128 -certpbe PBE-SHA1-RC4-40",
        "pkcs12 -export -inkey key -in leaf -nomac",
        "pkcs12 -export -inkey key -in leaf -macalg sha512 -nomaciter",
        "rsa -in key -outform PVK -pvk-strong -provider legacy -provider default",
        "rsa -in key -outform PVK -pvk-weak -provider legacy -provider default",
        "rsa -in key -traditional -aes128",
        "rsa -in key -traditional -aes192",
        "rsa -in key -traditional -aes256",
        "rsa -in key -traditional -des3",
        "rsa -in key -traditional -des -provider legacy -provider default",
        "pkcs12 -export -inkey key -in leaf",
        "pkcs12 -export -inkey key -in leaf -legacy",
        "pkcs12 -export -inkey key -nocerts",
    ] {
        println!("{command}");
        let bytes = site.bytes(&format!("openssl {command} -passout env:PW"));
        site.read(&bytes, Some(PASSWORD));
        assert!(matches!(read(&bytes, None), Err(Error::PasswordNeeded)));
        for wrong in [&b"wrong"[..], b"", b"\xff"] {
            assert!(matches!(read(&bytes, Some(wrong)), Err(Error::WrongPassword)));
        }
    }
}

#[test]
fn openssh_keys() {
    let (Some(site), Some(_)) = (Site::new(), quorate_testkit::program("ssh-keygen")) else {
        return;
    };
    let converted = |options: &str| {
        site.bytes(&format!(
            "cp key ssh; chmod 600 ssh; ssh-keygen -pqf ssh {options} >&2; cat ssh"
        ))
    };
    let plain = converted("-N ''");
    assert!(plain.starts_with(b"-----BEGIN OPENSSH"));
    site.read(&plain, Some(b"not needed"));
    let bundle = [site.bytes("cat leaf middle"), plain].concat();
    assert_eq!(site.read(&bundle, None).chain, site.chain("leaf middle"));
    for cipher in ["aes256-ctr", "aes256-gcm@openssh.com", "chacha20-poly1305@openssh.com"] {
        let locked = converted(&format!("-a 1 -Z {cipher} -N \"$PW\""));
        site.read(&locked, Some(PASSWORD));
        assert!(matches!(read(&locked, None), Err(Error::PasswordNeeded)));
        for wrong in [&b"wrong"[..], b"", b"\xff"] {
            assert!(matches!(read(&locked, Some(wrong)), Err(Error::WrongPassword)));
        }
    }
    for (kind, name) in [("ecdsa -b 521", "P-521"), ("rsa -b 1024", "RSA under 2048")] {
        site.refuses(&format!("rm ssh; ssh-keygen -qf ssh -a 1 -N other -t {kind}; cat ssh"), name);
    }
}

#[test]
fn a_wrong_password_that_leaves_valid_padding_is_still_wrong() {
    let Some(site) = Site::new() else { return };
    let bytes = site.bytes("openssl rsa -in key -traditional -aes256 -passout env:PW");
    for guess in 0..2000u32 {
        assert!(matches!(read(&bytes, Some(&guess.to_be_bytes())), Err(Error::WrongPassword)));
    }
}

#[test]
fn the_chain_is_found_in_any_order() {
    let Some(site) = Site::new() else { return };
    site.bytes("authority stranger /CN=stranger; authority namesake /CN=middle");
    let chain = site.chain("leaf middle root");
    let export = "cat root stranger middle > rest
                  openssl pkcs12 -export -inkey key -in leaf -certfile rest -passout env:PW";
    for (script, ignored) in [
        ("cat key leaf middle root", 0),
        ("cat root middle leaf leaf key middle", 0),
        ("cat namesake root key stranger leaf middle", 2),
        (
            "openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048; cat middle key root leaf",
            0,
        ),
        (
            "openssl x509 -in leaf -text; openssl x509 -in root -addtrust serverAuth; cat middle key",
            0,
        ),
        (
            "for c in root leaf middle; do openssl x509 -in $c -outform DER; done; openssl pkey -in key -outform DER",
            0,
        ),
        (export, 1),
        (&format!("{export} -legacy"), 1),
        (&format!("{export} | openssl pkcs12 -passin env:PW -passout env:PW"), 1),
    ] {
        let file = site.read(&site.bytes(script), Some(PASSWORD));
        assert!(file.chain == chain && file.ignored_certificates == ignored, "{script}");
    }

    let file = site.read(&site.bytes("cat key middle root"), None);
    assert_eq!((file.chain.len(), file.ignored_certificates), (0, 2));

    site.bytes(
        "openssl req -x509 -key key -subj /CN=leaf -days 90 -CA root -CAkey root.key -out renewed",
    );
    let file = site.read(&site.bytes("cat key leaf middle renewed root"), None);
    assert_eq!((file.chain, file.ignored_certificates), (site.chain("renewed root"), 2));
}

#[test]
fn text_survives_editors_and_pasting() {
    let Some(site) = Site::new() else { return };
    let chain = site.chain("leaf middle");
    for key in ["cat key", "openssl rsa -in key -traditional -aes256 -passout env:PW"] {
        let text = site.text(&format!("{key}; cat leaf middle"));
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut variants = vec![utf16, [b"caf\xe9\n", text.as_bytes()].concat()];
        for ending in ["\r\n", "\r", "\n\n", " \t\n", "\n    ", "\r\r\n", "\u{a0}\n"] {
            variants.push(text.replace('\n', ending).into());
        }
        variants.push(text.replace("-----BEGIN", "\u{feff}-----BEGIN").into());
        variants.push(text.replace("-----\n-----", "----------").trim_end().into());
        variants.push(format!("{}\n{text}", site.text("sed 's/^/# /' root.key")).into());
        for variant in variants {
            assert_eq!(site.read(&variant, Some(PASSWORD)).chain, chain);
        }
    }
}

#[test]
fn what_is_not_one_usable_key_is_named() {
    let Some(site) = Site::new() else { return };
    for form in ["PEM", "DER"] {
        let refuses =
            |command, message| site.refuses(&format!("openssl {command} -outform {form}"), message);
        refuses("rsa -in key -pubout", "a public key");
        refuses("rsa -in key -RSAPublicKey_out", "a public key");
        refuses("x509 -in leaf", "a certificate but no");
        refuses("crl2pkcs7 -nocrl -certfile leaf", "a certificate but no");
        refuses("req -new -key key -subj /CN=leaf", "certificate request");
        refuses("genpkey -algorithm ed448", "type is Ed448");
        refuses(
            "genpkey -algorithm RSA-PSS -pkeyopt rsa_pss_keygen_md:sha512-256",
            "RSA-PSS with a hash",
        );
        refuses("dsaparam -genkey -noout 1024 | openssl dsa", "type is DSA");
    }
    site.refuses("openssl pkcs12 -export -nokeys -in leaf -passout env:PW", "a certificate but no");
    site.refuses("cat key; openssl genrsa 1024", "more than one");
    site.refuses("cat root.key key", "more than one");
    site.refuses("openssl pkcs8 -topk8 -in key -v2 camellia-256-cbc -passout env:PW", "rare kind");
    site.refuses("echo 0 keys here", "no private key");
    site.refuses("echo", "empty");
    site.refuses("cat key; head -n 5 leaf", "cut short");
    site.refuses("head -n 5 leaf; cat key", "cut short");
    site.refuses("sed 5d key", "damaged");
    site.refuses("cat key; sed 5d leaf", "damaged");

    let mut padded = site.bytes("cat key");
    padded.resize(MAX_FILE_LEN, b'\n');
    site.read(&padded, None);
    padded.push(b'\n');
    assert!(matches!(read(&padded, None), Err(Error::TooLong)));
}

#[test]
fn cut_or_altered_files_cause_no_panic() {
    let Some(site) = Site::new() else { return };
    for script in [
        "openssl pkcs8 -topk8 -nocrypt -in key -outform DER",
        "openssl pkcs12 -export -inkey key -in leaf -keypbe NONE -certpbe NONE -nomac -passout pass:",
        "cat key",
    ] {
        let good = site.bytes(script);
        for at in 0..good.len() - 1 {
            let cut = read(&good[..at], None);
            assert!(
                matches!(cut, Err(Error::Truncated | Error::Damaged(_)))
                    || at <= "-----BEGIN ".len(),
                "{at}: {cut:?}"
            );
            let mut altered = good.clone();
            altered[at] ^= 1 << (at % 8);
            let _ = read(&altered, None);
        }
    }
}

fn sequence(fields: &[&[u8]]) -> Vec<u8> {
    AnyRef::new(Tag::Sequence, &fields.concat()).unwrap().to_der().unwrap()
}

fn octets(bytes: &[u8]) -> Vec<u8> {
    OctetStringRef::new(bytes).unwrap().to_der().unwrap()
}

#[test]
fn a_reference_is_not_taken_for_a_key() {
    let oid = [&[0x06, 20, 0x69][..], &[0x81; 18], &[0x18]].concat();
    let der = sequence(&[&[2, 1, 0], &sequence(&[&oid]), &octets(&[7; 300])]);
    let text = pem::encode(&pem::Pem::new("PRIVATE KEY", der.clone()));
    for file in [&der, text.as_bytes()] {
        assert!(matches!(read(file, None), Err(Error::Reference)));
    }
}

#[test]
fn an_absurd_password_cost_is_refused_before_any_work() {
    let Some(site) = Site::new() else { return };
    for options in ["-v2 aes-256-cbc", "-scrypt"] {
        let der = site
            .bytes(&format!("openssl pkcs8 -topk8 -in key {options} -outform DER -passout env:PW"));
        let mut info = pkcs8::EncryptedPrivateKeyInfoRef::from_der(&der).unwrap();
        let pkcs8::pkcs5::EncryptionScheme::Pbes2(parameters) = &mut info.encryption_algorithm
        else {
            panic!("not PBES2");
        };
        match &mut parameters.kdf {
            pbes2::Kdf::Pbkdf2(kdf) => kdf.iteration_count = u32::MAX,
            pbes2::Kdf::Scrypt(kdf) => kdf.cost_parameter = 1 << 40,
            _ => panic!("another derivation"),
        }
        assert!(matches!(read(&info.to_der().unwrap(), None), Err(Error::KdfCost)));
    }

    let oid = pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC.to_der().unwrap();
    let parameters = sequence(&[&octets(&[0; 8]), &i32::MAX.to_der().unwrap()]);
    let der = sequence(&[&sequence(&[&oid, &parameters]), &octets(&[0; 1200])]);
    assert!(matches!(read(&der, None), Err(Error::KdfCost)));

    let der = site.bytes("openssl pkcs12 -export -inkey key -nocerts -passout env:PW");
    let mut archive = pkcs12::pfx::Pfx::from_der(&der).unwrap();
    archive.mac_data.as_mut().unwrap().iterations = i32::MAX;
    assert!(matches!(read(&archive.to_der().unwrap(), Some(PASSWORD)), Err(Error::KdfCost)));
}

#[test]
fn the_parts_of_a_file_share_one_budget_of_work() {
    let Some(site) = Site::new() else { return };
    let archive =
        site.bytes("openssl pkcs12 -export -nokeys -in leaf -iter 2 -passout env:PW | tee p12");
    let wrapped = format!("\"{}\",", site.text("base64 -w0 p12"));
    let in_json = |count| format!("{{\"stores\": [{}0]}}", wrapped.repeat(count)).into_bytes();
    for (few, many) in [(archive.repeat(10), archive.repeat(60)), (in_json(10), in_json(60))] {
        assert!(matches!(read(&few, Some(PASSWORD)), Err(Error::Certificate)));
        assert!(matches!(read(&many, Some(PASSWORD)), Err(Error::KdfCost)));
    }
}

#[test]
fn an_absurd_argon2_cost_is_refused_before_a_password_is_asked_for() {
    let read = |memory: u32, passes: u32| {
        let file = format!(
            "PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: aes256-cbc\nArgon2-Memory: 8\n\
             Argon2-Memory: {memory}\nArgon2-Passes: {passes}\nPrivate-MAC: 00\n"
        );
        read(file.as_bytes(), None)
    };
    assert!(matches!(read(1 << 20, 8), Err(Error::PasswordNeeded)));
    for (memory, passes) in [(1 << 20, 9), (1 << 20, 1024), (1 << 21, 1), (8, 1025)] {
        assert!(matches!(read(memory, passes), Err(Error::KdfCost)));
    }
}

#[test]
fn safes_nest_only_so_deep() {
    let Some(site) = Site::new() else { return };
    let key = site.bytes("openssl pkcs8 -topk8 -nocrypt -in key -outform DER");
    // Its `[0]` is primitive, so nothing shows that structures are inside.
    let typed = |kind: pkcs8::ObjectIdentifier, content: &[u8]| {
        sequence(&[&kind.to_der().unwrap(), &[0x80], &octets(content)[1..]])
    };
    let data = |content: &[u8]| typed("1.2.840.113549.1.7.1".parse().unwrap(), &octets(content));
    let archive = |depth| {
        let mut safe = sequence(&[&typed(pkcs12::PKCS_12_KEY_BAG_OID, &key)]);
        for _ in 0..depth {
            safe = sequence(&[&typed(pkcs12::PKCS_12_SAFE_CONTENTS_BAG_OID, &safe)]);
        }
        sequence(&[&[2, 1, 3], &data(&sequence(&[&data(&safe)]))])
    };
    site.read(&archive(8), None);
    assert!(matches!(read(&archive(9), None), Err(Error::Damaged(_))));
}

#[test]
fn a_password_file_gives_its_first_line() {
    for file in [" a b ", " a b \n", " a b \r\nmore\r\n", "\u{feff} a b \n\n"] {
        assert_eq!(password_from_file(file.as_bytes()), b" a b ");
    }
    assert_eq!(password_from_file(b"\nsecond"), b"");
    assert_eq!(password_from_file(b""), b"");
}

#[test]
fn a_generated_key_inverts_its_public_operation() {
    use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
    let key = RsaKey::generate(2048).unwrap();
    assert_eq!((key.modulus().len(), key.public_exponent()), (256, &[1, 0, 1][..]));
    assert_eq!(format!("{key:?}"), "RsaKey { .. }");

    let number = |bytes| crypto_bigint::BoxedUint::from_be_slice(bytes, 2048).unwrap();
    let modulus = BoxedMontyParams::new(number(key.modulus()).to_odd().unwrap());
    let message = BoxedMontyForm::new(number(b"message"), &modulus);
    let signed = message.pow(&number(key.private_exponent()));
    assert_eq!(signed.pow(&number(key.public_exponent())), message);
    assert!(matches!(RsaKey::generate(1024), Err(Error::Generate { bits: 1024 })));
}
