//! What a PIN shows and allows, and for how long.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::Attribute;
use cryptoki::session::UserType;
use quorate_agent_proto::{Address, Client, KeyQuery, Operation, Pin, Reference, RefusalKind};

use super::{LOGIN, TOOL, cluster_with, make_authority, with_key};
use crate::harness::Shell;

fn labels(shell: &Shell, flags: &str) -> String {
    shell.run(&format!("{TOOL} {flags} --list-objects | sed -n 's/^ *label: *//p' | xargs"))
}

fn pin_of(shell: &Shell) -> Pin {
    Pin::from_text(shell.run("printenv QUORATE_PKCS11_PIN").as_bytes()).unwrap()
}

#[test]
fn a_pin_reaches_only_its_keys() {
    let Some(cluster) = cluster_with(&Shell::new(), &["pkcs11-tool"], &["x25519"]) else { return };
    cluster.run(
        "quorate key create other --type x25519
        quorate key create data --type p256 --use storage",
    );
    let narrow = with_key(&cluster, "x25519");
    assert_eq!(labels(&cluster, LOGIN), "other other x25519 x25519");
    assert_eq!(labels(&narrow, LOGIN), "x25519 x25519");
    assert_eq!(labels(&narrow, ""), "x25519");
    assert_eq!(labels(&narrow.with("QUORATE_PKCS11_PIN", ""), ""), "");
    narrow.refuses(&format!("{TOOL} --login --pin 1234 -O"), "CKR_PIN_INCORRECT");
    cluster.fails("quorate token pin --key x25519,data", "cannot use data");
    cluster.fails("quorate token pin --key absent", "absent");

    // The agent enforces this, and not the module.
    let (client, wide, narrow) = (Client::new(), pin_of(&cluster), pin_of(&narrow));
    let other = client.find_keys(&wide, KeyQuery::Named("other".into())).unwrap().keys.remove(0);
    for query in [KeyQuery::Named("other".into()), KeyQuery::WithId(other.id)] {
        assert_eq!(client.find_keys(&narrow, query).unwrap().keys, []);
    }
    let derive = Operation::Derive { peer: other.public_key, ukm: None };
    client.call_with_pin(&wide, other.id, derive.clone()).unwrap();
    let refused = client.call_with_pin(&narrow, other.id, derive);
    assert!(
        matches!(refused, Err(quorate_agent_proto::Error::Refused(it)) if it.kind == RefusalKind::Denied)
    );

    cluster.run("quorate key delete x25519 --now --yes; quorate key create x25519 --type x25519");
    assert_eq!(client.find_keys(&narrow, KeyQuery::All(None)).unwrap().keys, []);
}

#[test]
fn a_listing_too_long_for_one_answer_is_whole() {
    let Some(cluster) = cluster_with(&Shell::new(), &["pkcs11-tool"], &[]) else { return };
    make_authority(&cluster);
    cluster.write("long.cnf", format!("1.2.3.4=DER:{}", "00".repeat(70_000)));
    cluster.run(
        "for key in a b c; do
            quorate key create $key --type x25519; quorate key public $key --out key.pem
            openssl x509 -new -subj /CN=$key -force_pubkey key.pem -key root.key -extfile long.cnf > key.crt
            quorate key attach $key key.crt
        done",
    );
    for shell in [&*cluster, &with_key(&cluster, "a,b,c")] {
        assert_eq!(labels(shell, "--type cert"), "a b c");
        assert!(
            Client::new().find_keys(&pin_of(shell), KeyQuery::All(None)).unwrap().next.is_some()
        );
    }
}

/// The one test that loads the module into this process.
#[test]
fn a_session_outlasts_the_agent_but_not_its_pin() {
    let Some(mut cluster) = cluster_with(&Shell::new(), &[], &["rsa2048"]) else { return };
    let pin = cluster.run("quorate token pin --key rsa2048 --timeout 60s 2> made");
    let module = Pkcs11::new(cluster.run("printenv QUORATE_PKCS11_MODULE")).unwrap();
    module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)).unwrap();
    let session = module.open_ro_session(module.get_all_slots().unwrap()[0]).unwrap();
    session.login(UserType::User, Some(&pin.into())).unwrap();
    let key = session.find_objects(&[Attribute::Sign(true)]).unwrap()[0];
    let sign = || match session.sign(&Mechanism::Sha256RsaPkcs, key, b"to be signed") {
        Err(Error::Pkcs11(code, _)) => Err(code),
        outcome => Ok(outcome.unwrap()),
    };
    cluster.run("quorate sign --key rsa2048 --in message --out message.sig");
    let signature = Ok(cluster.read("message.sig"));
    assert_eq!(sign(), signature);

    cluster.kill("agent");
    cluster.start_again("agent");
    assert_eq!(sign(), signature);

    cluster.run("quorate token revoke $(grep -oE '[0-9a-f]{16}' made)");
    assert_eq!(sign(), Err(RvError::FunctionRejected));
}

#[test]
fn a_pin_fits_libp11_wherever_the_agent_listens() {
    let Some(mut cluster) = cluster_with(&Shell::new(), &["pkcs11-tool"], &["p256"]) else {
        return;
    };
    cluster.kill("agent");
    cluster.run(r#"sed -i "1i socket = '$PWD/agent.sock'" dev/agent/client.toml"#);
    cluster.start_again("agent");
    let user = with_key(&cluster, "p256");
    user.with("OPENSSL_CONF", "/dev/null").run(
        r#"pin=$QUORATE_PKCS11_PIN; echo $pin > pin; test ${#pin} = 31; unset QUORATE_PKCS11_PIN
        export PKCS11_MODULE_PATH=$QUORATE_PKCS11_MODULE; uri='pkcs11:token=quorate;object=p256;type=private'
        for key in "$uri;pin-value=$pin" "$uri;pin-source=file:$PWD/pin" "$uri -passin file:pin"; do
            openssl dgst -engine pkcs11 -keyform engine -out signature -sign $key message
            openssl dgst -verify p256.pem -signature signature message
        done"#,
    );

    // The socket for PINs is no way around a path's permissions for any other token.
    cluster.run("quorate key reference p256 --timeout 60s --out p256.ref");
    let mut reference = Reference::from_pem(cluster.read("p256.ref")).unwrap();
    let sign =
        |reference: &_| Client::new().call(reference, Operation::EcdsaSign { digest: vec![1; 32] });
    sign(&reference).unwrap();
    reference.agent = pin_of(&user).agent;
    assert!(sign(&reference).unwrap_err().to_string().contains("for PINs alone"));

    let Some(container) = user.isolated() else { return };
    let container = container.with("QUORATE_PKCS11_SOCKET", cluster.path("agent.sock"));
    assert_eq!(labels(&container, LOGIN), "p256 p256");
    container.run("quorate doctor --json | grep 'gave a signature'");
}

#[test]
fn the_agent_takes_the_socket_for_pins_once_its_name_is_free() {
    let Some(mut cluster) = cluster_with(&Shell::new(), &[], &["x25519"]) else { return };
    let pin = pin_of(&with_key(&cluster, "x25519"));
    let Address::Abstract(name) = &pin.agent else { panic!("a PIN leads to a path") };
    cluster.kill("agent");
    let holder = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    cluster.start_again("agent");
    // An answer at the main socket shows that the agent has found the name taken.
    cluster.run(
        "quorate key create p256 --type p256; quorate key reference p256 --timeout 60s --out p256.ref",
    );
    let reference = Reference::from_pem(cluster.read("p256.ref")).unwrap();
    Client::new().call(&reference, Operation::EcdsaSign { digest: vec![1; 32] }).unwrap();
    drop(holder);
    assert_eq!(Client::new().find_keys(&pin, KeyQuery::All(None)).unwrap().keys.len(), 1);
}
