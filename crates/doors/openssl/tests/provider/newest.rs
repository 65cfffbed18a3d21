//! The newest OpenSSL, whose prefix is in `QUORATE_NEWEST_OPENSSL`.

use std::path::PathBuf;
use std::process::Command;

use crate::site::{Site, succeed};

fn programs() -> Option<PathBuf> {
    let prefix = std::env::var_os("QUORATE_NEWEST_OPENSSL");
    if prefix.is_none() {
        quorate_testkit::skip("QUORATE_NEWEST_OPENSSL does not name the prefix of an OpenSSL 4");
    }
    Some(PathBuf::from(prefix?).join("bin"))
}

#[test]
fn the_tests_of_the_openssl_command_pass() {
    let Some(folder) = programs() else { return };
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args(["commands::", "curves::", "loading::", "pss::", "signing::", "tls::"]);
    let output = tests.env("PATH", path).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !said.contains(" 0 passed"), "{said}");
}

#[test]
fn cms_signs_with_ed25519_and_no_attributes() {
    let Some((folder, (site, agent))) = programs().zip(Site::with_key("ED25519")) else { return };
    let openssl = |arguments: &str| {
        let mut command = site.command(&folder.join("openssl"));
        command.args(arguments.split(' '));
        command
    };
    let run = |arguments: &str| succeed(&mut openssl(arguments));
    let stock = |arguments: &str| succeed(openssl(arguments).env("OPENSSL_CONF", "/dev/null"));
    run("req -x509 -key whole.pem -subj /CN=www -out cert.pem");
    let sign = "cms -sign -noattr -binary -outform DER -signer cert.pem -in message -inkey";
    let expected = stock(&format!("{sign} whole.pem"));

    // An ordinary key passes through the provider too, and must behave as ever.
    assert_eq!(run(&format!("{sign} whole.pem")), expected);
    for command in [
        "pkeyutl -sign -rawin -in message -inkey whole.pem",
        "pkeyutl -sign -rawin -in message -inkey whole.pem -pkeyopt instance:Ed25519ph",
    ] {
        assert_eq!(run(command), stock(command));
    }
    assert_eq!(agent.operations(), []);

    let mut signed = run(&format!("{sign} ref.pem"));
    assert_eq!((&signed, agent.operations().len()), (&expected, 1));
    let verify = "cms -verify -binary -content message -inform DER -CAfile cert.pem -in signed";
    site.write("signed", &signed);
    assert_eq!(run(verify), site.read("message"));
    *signed.last_mut().unwrap() ^= 1;
    site.write("signed", &signed);
    assert!(!openssl(verify).output().unwrap().status.success());
}

#[test]
fn a_restart_without_a_key_keeps_an_ordinary_keys_instance_and_context() {
    let Some((folder, (site, _agent))) = programs().zip(Site::with_key("ED25519")) else { return };
    let Some(cc) = quorate_testkit::program("cc") else { return };
    let prefix = folder.parent().unwrap().display();
    site.write("restart.c", include_str!("restart.c"));
    let mut compile = site.command(&cc);
    compile.args([
        format!("-I{prefix}/include"),
        format!("-L{prefix}/lib"),
        format!("-Wl,-rpath,{prefix}/lib"),
    ]);
    succeed(compile.args(["-o", "restart", "restart.c", "-lcrypto"]));
    let mut host = site.command(&site.path("restart"));
    assert_eq!(succeed(&mut host), succeed(host.env("OPENSSL_CONF", "/dev/null")));
}
