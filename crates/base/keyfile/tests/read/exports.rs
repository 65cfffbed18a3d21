//! What browsers, platforms and other tools export.

use quorate_keyfile::{Error, PrivateKey, read, read_certificates};
use quorate_testkit::{program, skip};

use super::{PASSWORD, Site};

fn site_with(programs: &[&str]) -> Option<Site> {
    programs.iter().try_for_each(|name| program(name).map(drop))?;
    Site::new()
}

#[test]
fn firefox_writes_ber() {
    let Some(site) = site_with(&["certutil", "pk12util"]) else { return };
    let archive = site.bytes(
        r#"mkdir nss; certutil -N -d nss --empty-password
        openssl pkcs12 -export -inkey key -in leaf -certfile middle -name www -passout pass:a -out in.p12
        pk12util -d nss -i in.p12 -W a >&2; pk12util -d nss -n www -o out.p12 -W "$PW" >&2; cat out.p12"#,
    );
    assert_eq!(archive[..2], [0x30, 0x80]);
    assert_eq!(site.read(&archive, Some(PASSWORD)).chain, site.chain("leaf middle"));
    for len in (3..archive.len()).step_by(7) {
        assert!(matches!(read(&archive[..len], Some(PASSWORD)), Err(Error::Truncated)), "{len}");
    }
    assert!(matches!(read(&[0x30, 0x80].repeat(1 << 20), None), Err(Error::Damaged(_))));
}

#[test]
fn an_archive_takes_any_password() {
    let Some(site) = Site::new() else { return };
    for password in ["🔑".as_bytes(), b"caf\xe9"] {
        std::fs::write(site.folder.path().join("password"), password).unwrap();
        for flags in ["", "-legacy"] {
            let export = format!(
                "openssl pkcs12 -export -inkey key -in leaf -passout file:password {flags}"
            );
            site.read(&site.bytes(&export), Some(password));
        }
    }
}

#[test]
fn the_newest_openssl_writes_pbmac1() {
    let Ok(prefix) = std::env::var("QUORATE_NEWEST_OPENSSL") else {
        return skip("QUORATE_NEWEST_OPENSSL does not name the prefix of an OpenSSL 4");
    };
    let Some(site) = Site::new() else { return };
    for flags in ["", "-pbmac1_pbkdf2", "-pbmac1_pbkdf2 -macalg sha512"] {
        let export = "pkcs12 -export -inkey key -in leaf -passout env:PW";
        let archive = site.bytes(&format!("'{prefix}/bin/openssl' {export} {flags}"));
        site.read(&archive, Some(PASSWORD));
        assert!(matches!(read(&archive, Some(b"wrong")), Err(Error::WrongPassword)));
    }
}

#[test]
fn putty_webcrypto_and_dotnet_give_the_key_that_openssl_has() {
    let Some(site) = site_with(&["node", "puttygen", "ssh-keygen"]) else { return };
    let secret = |script: &str, password| match read(&site.bytes(script), password)
        .expect(script)
        .key
    {
        PrivateKey::Rsa(key) => [key.modulus(), key.private_exponent()].concat(),
        PrivateKey::P256(key) | PrivateKey::X25519(key) | PrivateKey::Ed25519(key) => key.to_vec(),
        PrivateKey::P384(key) => key.to_vec(),
        other => panic!("{other:?}"),
    };
    let node = |file: &str, js: &str| {
        format!(
            "node -p 'j = crypto.createPrivateKey(fs.readFileSync(\"{file}\")).export({{format: \"jwk\"}}); {js}'"
        )
    };
    site.bytes(
        r#"for type in ed25519 x25519; do openssl genpkey -algorithm $type -out $type; done
        openssl ecparam -genkey -noout -name secp384r1 -out p384; echo "$PW" > password"#,
    );
    for file in ["key", "root.key", "p384", "ed25519", "x25519"] {
        let jwk = node(file, "JSON.stringify({keys: [{kty: \"EC\"}, j]}, null, 2)");
        assert_eq!(secret(&jwk, None), secret(&format!("cat {file}"), None));
    }
    site.read(
        &site.bytes(&node("key", "JSON.stringify({kty: j.kty, n: j.n, e: j.e, d: j.d})")),
        None,
    );
    let xml = "`<RSAKeyValue>${Object.entries({Modulus: j.n, Exponent: j.e, DP: j.dp, D: j.d})
        .map(([k, v]) => `<${k}>${Buffer.from(v, \"base64\").toString(\"base64\")}</${k}>`).join(\"\")}</RSAKeyValue>`";
    site.read(&site.bytes(&node("key", xml)), None);
    site.refuses(&node("p384", "JSON.stringify({...j, d: undefined})"), "a public key");
    site.refuses(&node("p384", "JSON.stringify(j).slice(0, -1)"), "the JSON of a JWK");
    site.refuses(&node("p384", "JSON.stringify({...j, x: j.y})"), "does not match");
    site.refuses(&node("p384", "JSON.stringify([j, {...j, crv: \"P-521\"}])"), "more than one");

    for kind in ["rsa -b 2048", "ecdsa -b 256", "ecdsa -b 384", "ed25519"] {
        let wanted =
            secret(&format!("rm -f ssh; ssh-keygen -qf ssh -N '' -t {kind}; cat ssh"), None);
        assert_eq!(secret("puttygen ssh -o ppk; echo Our key:; sed 's/$/ \r/' ppk", None), wanted);
        for version in ["version=2", "version=3,memory=64,passes=1"] {
            let locked = format!(
                "puttygen ssh -P --new-passphrase password --ppk-param {version} -o ppk; cat ppk"
            );
            assert_eq!(secret(&locked, Some(PASSWORD)), wanted);
            assert!(matches!(read(&site.bytes("cat ppk"), None), Err(Error::PasswordNeeded)));
            assert!(matches!(read(&site.bytes("cat ppk"), Some(b"no")), Err(Error::WrongPassword)));
        }
    }
}

#[test]
fn a_key_is_found_inside_another_file() {
    let Some(site) = Site::new() else { return };
    let escaped = r#"$(sed 's/$/\\n/' key | tr -d '\n')"#;
    let account =
        format!(r#"printf '{{"type": "service_account", "private_key": "%s"}}' "{escaped}""#);
    let secret = r"printf 'kind: Secret\ndata:\n  tls.crt: %s\n  tls.key: %s\n'";
    for (script, chain) in [
        (account.clone(), ""),
        (format!(r"{account} | sed 's|/|\\/|g; s|+|\\u002B|g'"), ""),
        (format!(r#"printf '{{"data": {{"key.json": "%s"}}}}' $({account} | base64 -w0)"#), ""),
        (format!(r#"printf 'HOST=a\nKEY="%s"\n' "{escaped}""#), ""),
        (format!("{secret} $(cat leaf middle | base64 -w0) $(base64 -w0 key)"), "leaf middle"),
        ("openssl pkcs12 -export -inkey key -in leaf -passout pass: | base64".into(), "leaf"),
        ("grep -v -e ----- key".into(), ""),
        ("echo $(cat key)".into(), ""),
        ("sed 's/^/> /' key".into(), ""),
        ("cat key; openssl crl2pkcs7 -nocrl -certfile middle -certfile leaf".into(), "leaf middle"),
    ] {
        println!("{script}");
        assert_eq!(site.read(&site.bytes(&script), None).chain, site.chain(chain));
    }
    let bundle = site.bytes("openssl crl2pkcs7 -nocrl -certfile leaf -outform DER");
    assert_eq!(read_certificates(&bundle).unwrap(), site.chain("leaf"));
    site.refuses(&format!("{secret} $(base64 -w0 root.key) $(base64 -w0 key)"), "more than one");
    site.refuses(r#"printf '{"hash": "%s"}' $(openssl rand -base64 32)"#, "no private key");
}

#[test]
fn the_command_that_a_refusal_names_gives_the_key() {
    let Some(site) = site_with(&["keytool", "puttygen"]) else { return };
    let old = "-provider legacy -provider default";
    for (script, format, answers) in [
        (
            "openssl pkcs12 -export -inkey key -in leaf -passout pass:secret -out in.p12
            keytool -importkeystore -srckeystore in.p12 -srcstorepass secret -destkeystore FILE \
                -deststoretype JKS -deststorepass secret",
            "a Java keystore",
            "-srcstorepass secret -deststorepass secret; cat key.p12",
        ),
        (
            "openssl rsa -in key -traditional -out old; puttygen old -O private-sshcom -o FILE",
            "ssh.com's format",
            "; cat key",
        ),
        (
            &format!(
                "openssl pkcs8 -topk8 -in key -v2 aria-256-cbc {old} -passout pass:secret -out FILE"
            ),
            "rare kind of encryption",
            "-passin pass:secret",
        ),
        (
            "openssl pkcs12 -export -inkey key -in leaf -keypbe camellia-128-cbc -passout pass:secret -out FILE",
            "PKCS#12 archive of an old or rare kind",
            "-passin pass:secret",
        ),
    ] {
        let file = site.bytes(&format!("rm -f FILE; {script}; cat FILE"));
        let error = read(&file, Some(b"secret")).unwrap_err();
        assert!(error.to_string().contains(format), "{error}");
        let command = error.hint().split('`').nth(1).unwrap().split('|').next().unwrap();
        site.read(&site.bytes(&format!("{command} {answers}")), Some(b"secret"));
    }
    for (script, format) in [
        ("sed 's/PRIVATE KEY/PGP PRIVATE KEY BLOCK/; $i=AbCd' root.key", "an OpenPGP secret key"),
        (
            "sed 's/PRIVATE KEY/ENCRYPTED SIGSTORE PRIVATE KEY/; 2d' root.key",
            "cosign's own encryption",
        ),
        ("gzip < key", "gzip"),
        (
            r"printf 'data:\n  store: %s' $( (printf '\376\355\376\355'; cat key) | tr -d - | base64 -w0)",
            "Java",
        ),
        ("openssl enc -aes256 -pbkdf2 -k secret -a -in key", "openssl enc"),
        ("openssl pkey -in key -text -noout", "a key's numbers"),
    ] {
        site.refuses(script, format);
    }
}
