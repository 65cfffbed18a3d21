//! sops, cosign, hvac, Vault and OpenBao's client at the Transit API.

use super::vault::SealedVault;
use super::*;
use crate::libraries::go;

const PAGE: &str = include_str!("../../../../../../docs/guide/transit.md");
pub(super) const ALL_KEYS: &str = "[http]\nlisten = '127.0.0.1:8210'\ntransit_keys = ['*']";

/// The cluster of the manual's first recipe, and a shell with the variables that it exports.
pub(super) fn cluster(client: &str) -> Option<(Cluster, Shell)> {
    let mut cluster = isolated_cluster(&[client, "curl", "openssl"])?;
    let [settings, commands] = blocks(PAGE, "Opening it");
    configure_agent(&mut cluster, settings);
    let exported = cluster.run(&format!("{commands}echo $VAULT_ADDR $VAULT_TOKEN"));
    let (address, token) = exported.split_once(' ').unwrap();
    let user = cluster.with("VAULT_ADDR", address).with("VAULT_TOKEN", token);
    let quiet = ["CHECKPOINT_DISABLE", "SOPS_DISABLE_VERSION_CHECK", "AWS_EC2_METADATA_DISABLED"];
    user.write("message", "a line that is long enough for the base64 command to break it in two");
    Some((cluster, quiet.iter().fold(user, |user, name| user.with(name, "true"))))
}

fn recipe(heading: &str) -> &'static str {
    blocks::<1>(PAGE, heading)[0]
}

#[test]
fn sops_decrypts_after_a_rotation() {
    let Some((_cluster, user)) = cluster("sops") else { return };
    user.write("secrets.yaml", "password: hunter2\n");
    assert_eq!(user.run(recipe("sops")), "password: hunter2");
    assert!(!user.run("cat secrets.enc.yaml").contains("hunter2"));
    user.run("quorate key rotate data --token token; sops rotate -i secrets.enc.yaml");
    user.run("grep -q vault:v2: secrets.enc.yaml; quorate key retire data --version 1 --yes");
    assert_eq!(user.run("sops decrypt secrets.enc.yaml"), "password: hunter2");
    user.refuses("VAULT_TOKEN=wrong sops decrypt secrets.enc.yaml", "Code: 403");
}

#[test]
fn cosign_signs_and_verifies() {
    let Some((_cluster, user)) = cluster("cosign") else { return };
    user.run(recipe("cosign"));
    user.run(
        "quorate key public release | cmp - release.pub
        cosign generate-key-pair --kms hashivault://release; cmp cosign.pub release.pub",
    );
    let verify = "cosign verify-blob --key hashivault://release --insecure-ignore-tlog --bundle message.bundle";
    user.run(&format!("{verify} message"));
    user.refuses(&format!("{verify} release.pub"), "failed to verify signature");
}

#[test]
fn the_vault_command_works_and_a_vault_server_unseals_itself() {
    let Some((cluster, user)) = cluster("vault") else { return };
    assert!(user.run(recipe("The vault command")).ends_with(&user.run("cat message")));
    let read = user.json("vault read -format=json transit/keys/release");
    assert_eq!(read["data"]["type"], "ecdsa-p256");
    user.run(
        "quorate key delete release --now --yes; quorate key create release --type p384
        export VAULT_TOKEN=$(quorate token create --key release)
        test $(vault read -field=type transit/keys/release) = ecdsa-p384
        quorate key public release --out release.pub; base64 message > input
        signature=$(vault write -field=signature transit/sign/release/sha2-384 input=@input)
        echo ${signature#vault:v1:} | base64 -d > signature
        openssl dgst -sha384 -verify release.pub -signature signature message
        test $(vault write -field=valid transit/verify/release/sha2-384 input=@input signature=$signature) = true",
    );
    user.refuses("vault read transit/export/signing-key/release", "not exportable");

    let vault = SealedVault::create(&user, recipe("Unsealing Vault"));

    user.run("quorate key rotate data --token token");
    cluster.kill("node-2");
    assert!(user.run(recipe("The vault command")).ends_with(&user.run("cat message")));
    let expiring = user.run("quorate token create --key data --expires 1h");
    let listed = user.run(&format!(
        "unset VAULT_TOKEN; vault login -no-print {expiring}; vault token lookup >&2
        vault secrets list | grep -q ^transit/; vault list -format=yaml transit/keys"
    ));
    assert_eq!(listed, "- data");
    vault.assert_unseals(&user);
}

#[test]
fn hvac_and_openbaos_client_work_with_a_node_dead() {
    let Some((mut cluster, user)) = cluster("go") else { return };
    if !user.output("/usr/bin/python3 -c 'import hvac'").status.success() {
        return quorate_testkit::skip("hvac is not installed");
    }
    go::build("crates/cli/quorate/tests/e2e/doors/openbao", &user.path("openbao")).unwrap();
    user.run("for type in rsa2048 p384 ed25519; do quorate key create $type --type $type; done");
    user.run("openssl genpkey -algorithm RSA-PSS -out pss; quorate key import pss pss");
    configure_agent(&mut cluster, ALL_KEYS);
    cluster.kill("node-1");

    let more = r#"
assert not hvac.Client(token="wrong").is_authenticated()
assert client.sys.is_initialized() and not client.sys.is_sealed()
assert client.sys.read_health_status().status_code == 200
assert not transit.verify_signed_data("release", hash_input="", signature=signature)["data"]["valid"]
transit.create_key("data", key_type="aes256-gcm96", exportable=False)
made = transit.generate_data_key("data", "plaintext", bits=128)["data"]
items = [transit.rewrap_data("data", made["ciphertext"])["data"]]
opened = transit.decrypt_data("data", "", batch_input=items)["data"]["batch_results"]
assert opened[0]["plaintext"] == made["plaintext"]
print(*transit.list_keys()["data"]["keys"], transit.read_key("release")["data"]["type"])
"#;
    user.write("client.py", [recipe("hvac"), more].concat());
    assert_eq!(
        user.run("/usr/bin/python3 client.py"),
        "data ed25519 p384 pss release rsa2048 ecdsa-p256"
    );

    assert_eq!(user.run("./openbao seal data < message"), user.run("cat message"));
    user.run("./openbao ca pss");
    user.on_real_clock().run(
        "for key in rsa2048 release p384 ed25519; do
            ./openbao ca $key > ca.crt; openssl verify -check_ss_sig -CAfile ca.crt ca.crt
            quorate key public $key --out ca.pub; openssl x509 -in ca.crt -noout -pubkey | cmp - ca.pub
        done",
    );
}
