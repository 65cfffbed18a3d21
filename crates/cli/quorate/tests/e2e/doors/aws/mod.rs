//! boto3, sops, cosign, Vault and curl at the AWS KMS door.

use std::io::{Read, Write};
use std::net::TcpStream;

use quorate_testkit::skip;
use rustix::process::Signal;

use super::vault::SealedVault;
use super::*;
use crate::harness::eventually;

const PAGE: &str = include_str!("../../../../../../../docs/guide/aws-kms.md");
const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e");

/// The cluster of the manual's first recipe, on a host with only loopback, and a shell with the
/// variables that the recipe exports.
fn cluster(host: &Shell, programs: &[&str]) -> Option<(Cluster, Shell)> {
    programs.iter().try_for_each(|name| program(name).map(drop))?;
    let mut cluster = Cluster::start_in(&host.disposable(&[])?, "");
    let [settings, commands] = blocks(PAGE, "Opening it");
    configure_agent(&mut cluster, &format!("metrics = '127.0.0.1:9220'\n{settings}"));
    let exported = cluster.run(&format!("{commands}env | grep ^AWS_"));
    let quiet =
        cluster.with("CHECKPOINT_DISABLE", "true").with("SOPS_DISABLE_VERSION_CHECK", "true");
    Some((cluster, with_variables(&quiet, &exported)))
}

fn with_variables(shell: &Shell, lines: &str) -> Shell {
    let variables = lines.lines().filter_map(|line| line.split_once('='));
    variables.fold(shell.clone(), |shell, (name, value)| shell.with(name, value))
}

fn recipe(heading: &str) -> &'static str {
    blocks::<1>(PAGE, heading)[0]
}

#[test]
fn boto3_gets_every_result_and_error_with_one_node_dead() {
    let Ok(prefix) = std::env::var("QUORATE_BOTO3") else {
        return skip("QUORATE_BOTO3 does not name the prefix of a Python with boto3");
    };
    let Some((cluster, user)) = cluster(&Shell::new(), &["openssl", "curl"]) else { return };
    let python = format!("'{prefix}/bin/python3'");
    let stage = |name| user.run(&format!("{python} '{TESTS}/doors/aws/client.py' {name}"));
    user.run(&format!(
        "for name in short-lived reborn; do
            quorate key create $name --type ristretto255 --use storage
        done
        for name in limited ungranted; do quorate key create $name --type p256; done
        for type in p384 ed25519 x25519; do quorate key create $type --type $type; done
        quorate key create ecdh --type p256 --use derive
        openssl genrsa -out rsa.pem 2048; quorate key import rsa rsa.pem --use sign,decrypt
        for hash in sha224 sha384; do
            openssl genpkey -algorithm RSA-PSS -out pss-$hash.pem -pkeyopt rsa_pss_keygen_md:$hash \
                -pkeyopt rsa_pss_keygen_mgf1_md:$hash -pkeyopt rsa_pss_keygen_saltlen:48
            quorate key import pss-$hash pss-$hash.pem
        done
        cp '{TESTS}/epochs/samples/cluster-v1/data.object' foreign
        quorate token aws --all-keys > all
        quorate token aws --key data,release,reborn --label narrow > narrow
        quorate token aws --all-keys --expires 1h > expired
        sed -i 's/^expires_at = .*/expires_at = 1/' dev/agent/tokens/*"
    ));
    user.fails("quorate token aws --key data,x25519", "cannot use x25519");
    stage("rotate");
    user.run(
        "quorate key rotate short-lived --token token
        quorate key retire short-lived --version 1 --now --yes
        quorate key delete reborn --now --yes
        quorate key create reborn --type p256 --use storage
        quorate grant remove agent sign --all-keys
        for name in release p384 ed25519 rsa; do quorate grant add agent sign --key $name; done
        quorate grant add agent sign --pattern 'pss-*'
        quorate grant add agent sign --key limited --rate 1/1h",
    );
    cluster.kill("node-2");
    user.write("example.py", recipe("boto3"));
    assert_eq!(user.run(&format!("{python} example.py")), "hunter2");
    stage("one_node_dead");
    assert_eq!(user.run(recipe("Ciphertexts")), "a message");
    let metrics = user.run("curl -sSf http://127.0.0.1:9220/metrics");
    assert!(metrics.contains(r#"requests_total{door="aws-kms",outcome="error"}"#), "{metrics}");
    cluster.kill("node-3");
    stage("two_nodes_dead");
}

#[test]
fn sops_cosign_and_vault_work_with_one_node_dead() {
    let programs = ["sops", "cosign", "vault", "curl", "openssl"];
    let Some((cluster, user)) = cluster(&Shell::new().on_real_clock(), &programs) else { return };
    let vault = SealedVault::create(&user, recipe("Unsealing Vault"));

    user.run(
        "quorate key rotate data --token token; quorate key create next --type p256 --use storage
        sed -i s,alias/data,alias/next, vault.hcl",
    );
    cluster.kill("node-2");
    for keys in ["data,next", "next"] {
        let server = with_variables(&user, &user.run(&format!("quorate token aws --key {keys}")));
        vault.assert_unseals(&server);
    }

    user.write("secrets.yaml", "password: hunter2\n");
    assert_eq!(user.run(recipe("sops")), "password: hunter2");
    let altered =
        "sed 's/app: shop/app: bank/' secrets.enc.yaml > bank.yaml; sops decrypt bank.yaml";
    user.refuses(altered, "InvalidCiphertextException");

    user.write("message", "a message");
    user.run(recipe("cosign"));
    user.run(
        "quorate key public release | cmp - release.pub; cd dev/agent
        openssl req -x509 -newkey ec -pkeyopt group:P-256 -nodes -keyout tls.key -out tls.crt \
            -subj /CN=door -addext subjectAltName=IP:127.0.0.1
        printf 'certificate = \"tls.crt\"\\nkey = \"tls.key\"\\n' >> client.toml",
    );
    cluster.signal("agent", Signal::HUP);
    let probe = "curl -s --cacert dev/agent/tls.crt https://127.0.0.1:8220";
    eventually("the door has TLS", || user.output(probe).status.success());
    user.run(
        "unset AWS_ENDPOINT_URL_KMS; export AWS_CA_BUNDLE=dev/agent/tls.crt
        cosign verify-blob --key awskms://127.0.0.1:8220/alias/release --insecure-ignore-tlog \
            --bundle message.bundle message",
    );
}

/// The sample has credentials, and a ciphertext for a key of the stored cluster.
#[test]
fn stored_credentials_open_a_stored_ciphertext_and_bad_requests_do_not() {
    let Some(host) = program("curl").and_then(|_| Shell::new().isolated()) else { return };
    host.run(&format!(
        "cp -r '{TESTS}'/epochs/samples/cluster-v1/dev '{TESTS}'/doors/aws/samples/v1/* .
        cp tokens/* dev/agent/tokens; chmod -R go= dev"
    ));
    let cluster = Cluster::start_in(&host, "");
    let curl = "curl -sS -H 'Content-Type: application/x-amz-json-1.1' $QUORATE_AWS_KMS/";
    let call = |user: &str, operation: &str, flags: &str| {
        let signing = format!("--aws-sigv4 aws:amz:eu-west-1:kms --user {user}");
        format!("{curl} {signing} -H 'X-Amz-Target: TrentService.{operation}' {flags}")
    };
    let decrypt = |flags| call("$(cat credentials)", "Decrypt", flags);
    assert_eq!(cluster.json(&decrypt("-d @decrypt.json"))["Plaintext"], "c2FtcGxl");
    let dev = "$QUORATE_AWS_ACCESS_KEY_ID:$QUORATE_AWS_SECRET_ACCESS_KEY";
    let body = r#"-d '{"KeyId":"alias/data","KeySpec":"AES_256"}'"#;
    let key = cluster.json(&call(dev, "GenerateDataKeyWithoutPlaintext", body));
    assert!(key["CiphertextBlob"].is_string() && key["Plaintext"].is_null(), "{key}");

    cluster.write("long", vec![b' '; 8 << 20]);
    cluster.write("deep", format!(r#"{{"GrantTokens":{}"#, "[".repeat(60_000)));
    for (command, expected) in [
        (format!("{curl} -d @decrypt.json"), "MissingAuthenticationToken"),
        (
            format!("{curl} -d @decrypt.json --oauth2-bearer $QUORATE_HTTP_TOKEN"),
            "IncompleteSignature",
        ),
        (curl.into(), "UnsupportedOperation"),
        (decrypt("-d @long"), "RequestEntityTooLarge"),
        (decrypt("-d @deep"), "Serialization"),
    ] {
        assert_eq!(cluster.json(&command)["__type"], format!("{expected}Exception"), "{command}");
    }
    let late = cluster.with_libfaketime().with("FAKETIME", "-6m");
    let stale = late.json(&decrypt("-d @decrypt.json"));
    assert_eq!(stale["__type"], "InvalidSignatureException");
    assert!(stale["message"].as_str().unwrap().starts_with("Signature expired"), "{stale}");

    cluster
        .run("! grep -r -e $QUORATE_AWS_ACCESS_KEY_ID -e $QUORATE_AWS_SECRET_ACCESS_KEY dev/agent");
    cluster.kill("agent");
    cluster.write("dev/agent/client.toml", "[aws_kms]\nlisten = '0.0.0.0:8220'");
    cluster.fails(
        "quorate agent run --dir dev/agent",
        "`[aws_kms]` in client.toml: 0.0.0.0:8220 is not loopback",
    );
}

/// The door says "continue" once it reads a body. One holder's share has room for far fewer of these.
#[test]
fn an_access_key_id_alone_takes_none_of_its_owners_memory() {
    let cluster = Cluster::start("--nodes 1");
    let address = cluster.run("echo ${QUORATE_AWS_KMS#http://}");
    let [id, time] =
        ["echo $QUORATE_AWS_ACCESS_KEY_ID", "date -u +%Y%m%dT%H%M%SZ"].map(|it| cluster.run(it));
    let head = format!(
        "POST / HTTP/1.1\r\nHost: x\r\nX-Amz-Date: {time}\r\nX-Amz-Target: TrentService.Decrypt\r\n\
        Authorization: AWS4-HMAC-SHA256 Credential={id}/{time:.8}/r/kms/aws4_request, \
        SignedHeaders=host;x-amz-date;x-amz-target, Signature=0\r\n\
        Content-Length: 65536\r\nExpect: 100-continue\r\n\r\n"
    );
    let stall = |_| {
        let mut stream = TcpStream::connect(&address)?;
        stream.write_all(head.as_bytes())?;
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])?;
        std::io::Result::Ok(stream)
    };
    let reply_to_the_first = || {
        let mut stalled = (0..200).map(stall).collect::<Result<Vec<_>, _>>()?;
        stalled[0].write_all(&[b' '; 65536])?;
        std::io::read_to_string(&mut stalled[0])
    };
    // On a slow machine the door may drop the first as a stranger before the last has come.
    eventually("all are read at once", || {
        reply_to_the_first().is_ok_and(|reply| reply.contains("InvalidSignatureException"))
    });
}
