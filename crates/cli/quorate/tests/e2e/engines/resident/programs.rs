//! Stock programs on one key in a token, which one node loads and another reaches through p11-kit.

use quorate_testkit::program;

use super::super::QUIET;
use super::super::softhsm::{self, MODULE, keys, token};
use super::{PAGE, assert_verifies, results};
use crate::harness::manual::blocks;
use crate::harness::{Cluster, Daemon, Nginx, Shell, eventually};

const LOG_IN: &str = "ssh -F none -o IdentityFile=none -o BatchMode=yes -o UserKnownHostsFile=known \
    -o StrictHostKeyChecking=accept-new -o ProxyCommand=\"$(command -v sshd) -i -f sshd_config\" \
    root@server echo hello";

fn serve_token(shell: &Shell) -> Daemon {
    let command =
        format!("p11-kit server -f -n $PWD/p11.sock --provider {MODULE} pkcs11:token=shared");
    let server = shell.spawn(&command, "p11-kit.log");
    eventually("p11-kit listens", || shell.path("p11.sock").exists());
    server
}

#[test]
fn nginx_and_ssh_use_one_rsa_key_that_stays_in_its_token_while_either_node_dies() {
    let found =
        ["nginx", "openssl", "ssh", "sshd", "p11-kit"].into_iter().all(|it| program(it).is_some());
    let Some(host) = softhsm::shell().filter(|_| found).and_then(|it| it.isolated()) else {
        return;
    };
    host.run("mount -t tmpfs none /run; mkdir /run/sshd");
    let (direct, address) =
        (token(&host, "shared"), format!("unix:path={}", host.path("p11.sock").display()));
    let client = host.run("echo /usr/lib/*/pkcs11/p11-kit-client.so");
    let _server = serve_token(&host);
    let mut cluster = Cluster::start_in(&host.with("P11_KIT_SERVER_ADDRESS", address), QUIET);
    cluster.reconfigure("node-1", &direct);
    cluster.reconfigure("node-2", &(direct.replace(MODULE, &client) + "shares = false"));

    cluster.run(blocks(PAGE, "Making one")[1].lines().next().unwrap());
    cluster.run(
        "quorate key create curve --type p384 --hsm node-2
        quorate key reference www --out www.ref; quorate key public www --format ssh --out allowed
        openssl req -x509 -key www.ref -out www.crt -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1
        ssh-keygen -q -t ed25519 -N '' -f host
        printf 'HostKey %s\nAuthorizedKeysFile %s\nStrictModes no\n' $PWD/host $PWD/allowed > sshd_config",
    );
    assert_verifies(&cluster, "curve");
    let listed = keys(&cluster, "shared");
    assert_eq!(listed.matches("always sensitive, never extractable, local").count(), 2, "{listed}");

    let nginx = Nginx::start(&cluster, "www");
    for (down, up) in [("node-1", 1), ("node-2", 0)] {
        nginx.serves_throughout(|| {
            cluster.kill(down);
            assert_eq!(cluster.run(LOG_IN), "hello");
        });
        let before = results(&cluster, up)[0];
        nginx.fetch("-tls1_3").unwrap();
        assert_eq!(results(&cluster, up)[0], before + 1);
        cluster.start_again(down);
        cluster.await_health();
    }
    eventually("the uses are in the log", || {
        cluster
            .run("quorate audit query --dir dev/node-2 --key www --caller agent")
            .contains("sign")
    });
}
