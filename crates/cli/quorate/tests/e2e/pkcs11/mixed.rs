//! Each client, with a PIN for keys of every type.

use super::{LOGIN, TOOL, certify, cluster_with, make_authority, recipe, with_key};
use crate::harness::Shell;

/// In the token's order, a key of a type that some clients lack comes first.
const TYPES: [&str; 4] = ["ed25519", "p256", "rsa2048", "x25519"];

/// What a Java server does with its keystore, which loads every key.
const KEY_MANAGER: &str = r#"
    import java.security.*;
    class Keys {
        public static void main(String[] arguments) throws Exception {
            var token = Security.getProvider("SunPKCS11").configure("quorate.cfg");
            Security.addProvider(token);
            var store = KeyStore.getInstance("PKCS11", token);
            store.load(null, System.getenv("QUORATE_PKCS11_PIN").toCharArray());
            javax.net.ssl.KeyManagerFactory.getInstance("SunX509").init(store, null);
            System.out.println(new java.util.TreeSet<>(java.util.Collections.list(store.aliases())));
        }
    }"#;

#[test]
fn a_key_of_an_unknown_type_hides_no_other_and_no_issuer_passes_for_a_key() {
    let programs = ["java", "p11tool", "pkcs11-tool", "ssh-keygen"];
    let Some(cluster) = cluster_with(&Shell::new(), &programs, &TYPES) else { return };
    make_authority(&cluster);
    TYPES.iter().for_each(|name| certify(&cluster, name));
    let user = with_key(&cluster, &TYPES.join(","));

    for name in ["p256", "rsa2048"] {
        user.with("KEY", name).run(&format!(
            "{}openssl dgst -verify $KEY.pem -signature message.sig message",
            recipe("OpenSSL's engine, libp11")
        ));
    }

    let listed = user.run("ssh-keygen -D $QUORATE_PKCS11_MODULE | grep -v ssh-ed25519");
    assert_eq!(
        listed,
        user.run("for key in p256 rsa2048; do quorate key public $key --format ssh; done")
    );

    user.write("Keys.java", KEY_MANAGER);
    let aliases = user.run(
        "printf 'name = Quorate\nlibrary = %s\n' $QUORATE_PKCS11_MODULE > quorate.cfg
        java -XX:TieredStopAtLevel=1 Keys.java",
    );
    assert_eq!(aliases, "[p256, rsa2048]");

    // These know every type, and are shown all.
    let p11tool =
        "GNUTLS_PIN=$QUORATE_PKCS11_PIN p11tool --provider $QUORATE_PKCS11_MODULE --login";
    for list in [
        format!("{p11tool} --list-all-privkeys pkcs11:token=quorate"),
        format!("{TOOL} {LOGIN} --list-objects --type privkey"),
    ] {
        let labels = user.run(&format!("{list} | sed -n 's/^[ \t]*[lL]abel: *//p' | xargs"));
        assert_eq!(labels, TYPES.join(" "));
    }
}
