//! kube-apiserver on etcd at the KMS door, and `curl` for the calls that it never makes.

use super::*;
use crate::harness::ControlPlane;

const PAGE: &str = include_str!("../../../../../../docs/guide/kubernetes.md");
const SECRET: &str = "correct-horse-battery";
const ENCRYPTING: &str = "--encryption-provider-config encryption.yaml";

fn cluster(programs: &[&str]) -> Option<Cluster> {
    let mut cluster = isolated_cluster(programs)?;
    let [create, settings, encryption] = blocks(PAGE, "Setting up");
    cluster.run(create);
    cluster.write("encryption.yaml", encryption);
    configure_agent(&mut cluster, settings);
    Some(cluster)
}

#[test]
fn a_secret_is_unreadable_in_etcd_and_outlives_a_rotation_and_a_restart() {
    let programs = ["etcd", "etcdctl", "kube-apiserver", "kubectl", "curl", "openssl"];
    let Some(mut cluster) = cluster(&programs) else { return };
    let admin = ControlPlane::start(&cluster);
    let read = || admin.run("kubectl get secret db -o jsonpath={.data.password} | base64 -d");
    let stored = || admin.run("etcdctl get /registry/secrets/default/db --print-value-only");

    let mut server = admin.api_server(ENCRYPTING);
    admin.run(&format!("kubectl create secret generic db --from-literal password={SECRET}"));
    let before = stored();
    assert!(before.starts_with("k8s:enc:kms:v2:quorate:") && !before.contains(SECRET), "{before}");
    assert_eq!(read(), SECRET);

    let [rotate, store_again] = blocks(PAGE, "Rotating");
    cluster.run(rotate);
    server.child.kill().and_then(|()| server.child.wait()).unwrap();
    cluster.kill("agent");
    cluster.start_again("agent");
    server = admin.api_server(ENCRYPTING);
    assert_eq!((read(), stored()), (SECRET.into(), before.clone()));

    // With the old version gone and nothing in its memory, the server can only use the new one.
    cluster.run(store_again);
    assert!(stored() != before && !stored().contains(SECRET));
    server.child.kill().and_then(|()| server.child.wait()).unwrap();
    cluster.kill("node-3");
    server = admin.api_server(ENCRYPTING);
    assert_eq!(read(), SECRET);
    server.child.kill().unwrap();
}

#[test]
fn the_key_id_follows_the_version_and_bad_calls_get_grpc_errors() {
    let Some(mut cluster) = cluster(&["curl"]) else { return };
    let status = |shell: &Shell| call(shell, "Status", &[]).unwrap();
    let first = status(&cluster);
    assert_eq!((&first[0][..], &first[1][..]), (&b"v2"[..], &b"ok"[..]));
    let sealed = call(&cluster, "Encrypt", &field(1, b"seed")).unwrap();
    assert_eq!(sealed[1], first[2]);
    cluster.run("quorate key refresh kubernetes");
    assert_eq!(status(&cluster), first);
    cluster.run("quorate key rotate kubernetes --token token");
    let rotated = status(&cluster).remove(2);
    assert_ne!(rotated, first[2]);

    let decrypt = |shell: &Shell, ciphertext: &[u8]| {
        call(shell, "Decrypt", &[field(1, ciphertext), field(3, &first[2])].concat())
    };
    assert_eq!(decrypt(&cluster, &sealed[0]), Ok(vec![b"seed".to_vec()]));
    cluster.run(
        "quorate key create other --type p256 --use storage
        echo x | quorate encrypt --key other --context kubernetes --out foreign",
    );
    const INVALID_ARGUMENT: u8 = 3;
    let mut altered = sealed[0].clone();
    *altered.last_mut().unwrap() ^= 1;
    assert_eq!(decrypt(&cluster, &altered), Err(INVALID_ARGUMENT));
    assert_eq!(decrypt(&cluster, b"noise"), Err(INVALID_ARGUMENT));
    assert_eq!(call(&cluster, "Decrypt", &field(1, &sealed[0])), Err(INVALID_ARGUMENT));
    assert_eq!(call(&cluster, "Encrypt", &field(1, &[0; 1000])), Err(INVALID_ARGUMENT));
    assert_eq!(decrypt(&cluster, &cluster.read("foreign")), Err(7), "permission denied");
    // curl loses a reply that overtakes its request, so these send no more than the door reads.
    assert_eq!(post(&cluster, "Encrypt", &prefix(65537)), Err(11), "out of range");
    assert_eq!(post(&cluster, "Sign", &[]), Err(12), "unimplemented");
    assert_eq!(call(&cluster, "Encrypt", &[0xff]), Err(13), "internal");

    let settings = "[kms]\nsocket = '/run/quorate-agent/kms.sock'\nkeys =";
    configure_agent(&mut cluster, &format!("{settings} ['other', 'kubernetes']"));
    assert_eq!(decrypt(&cluster, &sealed[0]), Ok(vec![b"seed".to_vec()]));
    let before = status(&cluster);
    configure_agent(&mut cluster, &format!("{settings} ['kubernetes', 'other']"));
    let again = call(&cluster, "Encrypt", &field(1, b"again")).unwrap();
    assert!(
        ![&first[2], &rotated, &before[2]].contains(&&again[1]) && again[1] == status(&cluster)[2]
    );
    let stored = [field(1, &again[0]), field(3, &again[1])].concat();
    assert_eq!(call(&cluster, "Decrypt", &stored), Ok(vec![b"again".to_vec()]));
    cluster.kill("node-1");
    cluster.kill("node-2");
    assert_ne!(status(&cluster)[1], b"ok");
    assert_eq!(call(&cluster, "Encrypt", &[]), Err(14), "unavailable");
    assert_eq!(decrypt(&cluster, &sealed[0]), Err(14), "unavailable");
    cluster.kill("agent");
    cluster.write("dev/agent/client.toml", format!("{settings} []"));
    cluster.fails("quorate agent run --dir dev/agent", "is empty");
}

/// The fields of the reply in their order, or gRPC's status.
fn call(shell: &Shell, method: &str, message: &[u8]) -> Result<Vec<Vec<u8>>, u8> {
    post(shell, method, &[&prefix(message.len()), message].concat())
}

/// What precedes a message that is not compressed.
fn prefix(len: usize) -> Vec<u8> {
    [&[0][..], &(len as u32).to_be_bytes()].concat()
}

fn post(shell: &Shell, method: &str, body: &[u8]) -> Result<Vec<Vec<u8>>, u8> {
    shell.write("request", body);
    let data = if body.is_empty() { "-X POST" } else { "--data-binary @request" };
    let headers = shell.output(&format!(
        "curl -s --http2-prior-knowledge --unix-socket /run/quorate-agent/kms.sock -D - -o reply \
            -H 'Content-Type: application/grpc' {data} \
            http://localhost/v2.KeyManagementService/{method}"
    ));
    let headers = String::from_utf8(headers.stdout).unwrap();
    match headers.lines().find_map(|line| line.strip_prefix("grpc-status: ")).expect(&headers) {
        "0" => {}
        status => return Err(status.parse().unwrap()),
    }
    let reply = shell.read("reply");
    let (mut rest, mut fields) = (&reply[5..], Vec::new());
    while let Some(_tag) = rest.split_off_first() {
        let len = prost::decode_length_delimiter(&mut rest).unwrap();
        fields.push(rest.split_off(..len).unwrap().to_vec());
    }
    Ok(fields)
}

fn field(number: u32, bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &bytes.to_vec(), &mut encoded);
    encoded
}
