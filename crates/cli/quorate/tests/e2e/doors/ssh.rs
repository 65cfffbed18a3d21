//! OpenSSH and git at the ssh-agent door.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use super::*;
use crate::harness::eventually;

const PAGE: &str = include_str!("../../../../../../docs/guide/ssh.md");
const SSHD_CONFIG: &str = "ListenAddress 127.0.0.1
    AuthorizedKeysFile /etc/ssh/authorized_keys
    TrustedUserCAKeys /etc/ssh/ca.pub
    AuthenticationMethods publickey
    PidFile none
    StrictModes no\n";
/// OpenSSH finds the user's own files without `HOME`, so these keep it from them.
const SSH_CONFIG: &str = "IdentityFile none
    UserKnownHostsFile /etc/ssh/known_hosts
    UpdateHostKeys no
    StrictHostKeyChecking yes";
const FAILURE: &[u8] = &[5];

#[test]
fn the_recipes_work_with_each_type_of_key() {
    let Some(mut cluster) = isolated_cluster(&["ssh", "ssh-keygen", "sshd", "git"]) else { return };
    configure_agent(&mut cluster, blocks::<1>(PAGE, "SSH")[0]);
    let ([log_in], [export_host_key, host_key]) =
        (blocks(PAGE, "Logging in"), blocks(PAGE, "A host key"));
    let user = cluster.with("SERVER", "127.0.0.1").with("LOGIN", "root");
    let user = user.with("SSH_AUTH_SOCK", "/run/quorate-agent/deploy.sock");
    user.run("mount -t tmpfs none /etc/ssh");
    user.run(&format!(
        "echo '{SSH_CONFIG}' > /etc/ssh/ssh_config; echo '{SSHD_CONFIG}{host_key}' > /etc/ssh/sshd_config
        git init -q; git config user.name Alice; git config user.email alice@example.org"
    ));
    for key_type in SIGNERS {
        user.run(&format!(
            "for key in deploy ca host; do quorate key create $key --type {key_type}; done
            {export_host_key}
            echo $SERVER $(cat /etc/ssh/quorate_host.pub) > /etc/ssh/known_hosts"
        ));
        let sshd = user.spawn("\"$(command -v sshd)\" -D -e", &format!("sshd-{key_type}.log"));
        eventually("sshd listens", || sshd.log().contains("Server listening"));

        user.refuses(log_in, "Permission denied");
        user.run("cp deploy.pub /etc/ssh/authorized_keys");
        assert_eq!(user.run(log_in), "hello");

        let [grant, certify] = blocks(PAGE, "A certificate authority");
        user.run(&grant.replace("add ca-host", "add agent"));
        user.run(certify);
        for (flags, rule) in [("-n nobody -V +1h", "--names"), ("-n root -V +2d", "--max-life")] {
            user.run(": > agent.0.log");
            user.refuses(&format!("ssh-keygen -Us ca.pub -I x {flags} ca.pub"), "agent refused");
            eventually(rule, || user.run("cat agent.0.log").contains(rule));
        }
        user.run("rm /etc/ssh/authorized_keys deploy-cert.pub; cp ca.pub /etc/ssh");
        assert_eq!(user.run("ssh $SERVER echo certified"), "certified");
        eventually("sshd names the certificate", || sshd.log().contains("ID deploy"));

        user.run(blocks::<1>(PAGE, "Signing commits")[0]);
        user.run(
            "echo alice@example.org $(cat deploy.pub) > signers
            git -c gpg.ssh.allowedSignersFile=signers verify-commit HEAD",
        );
        user.refuses("ssh-add -T /etc/ssh/quorate_host.pub", "agent refused operation");
        user.run("for key in deploy ca host; do quorate key delete $key --now --yes; done");
    }

    let list_as = |uid, socket| {
        format!("SSH_AUTH_SOCK=/run/quorate-agent/{socket} setpriv --reuid {uid} ssh-add -l >&2")
    };
    user.refuses(&list_as(1000, "deploy.sock"), "has no identities");
    assert!(
        !String::from_utf8_lossy(&user.output(&list_as(1001, "deploy.sock")).stderr)
            .contains("no identities")
    );
    user.refuses(&list_as(1000, "sshd.sock"), "Permission denied");
}

#[test]
fn the_door_of_a_dev_cluster_lists_and_signs_and_refuses_the_rest() {
    let Some(_) = program("ssh-add") else { return };
    let mut cluster = Cluster::start("");
    cluster.run(
        "ssh-keygen -q -t rsa -b 2048 -N '' -C old -f old; quorate key import old old
        quorate key create exchange --type p256 --use derive",
    );
    assert_eq!(cluster.run("ssh-add -L"), cluster.run("cat old.pub"));
    for change in ["old", "-D", "-d old.pub"] {
        assert!(!cluster.output(&format!("ssh-add {change}")).status.success(), "{change}");
    }
    // PKCS#1 v1.5 has one signature for a message.
    cluster.run(
        "echo hello > message; mkdir public; cp old.pub public
        ssh-keygen -Y sign -n file -f public/old.pub < message > split.sig
        SSH_AUTH_SOCK= ssh-keygen -Y sign -n file -f old < message | cmp - split.sig",
    );

    cluster.run("cut -d' ' -f2 old.pub | base64 -d > blob");
    let sign = |flags: u32| {
        [&[13][..], &framed(&cluster.read("blob")), &framed(b"data"), &flags.to_be_bytes()].concat()
    };
    let mut socket = UnixStream::connect(cluster.run("echo $SSH_AUTH_SOCK")).unwrap();
    let (good, sha1, unknown_flag) = (sign(2), sign(0), sign(2 | 8));
    let cut = (0..good.len()).step_by(29).map(|len| good[..len].to_vec());
    for bad in cut.chain([sha1, unknown_flag, [&good[..], &[0]].concat(), vec![11, 0], vec![200]]) {
        assert_eq!(exchange(&mut socket, &framed(&bad)), FAILURE);
    }
    assert!(exchange(&mut socket, &framed(&good))[9..].starts_with(b"rsa-sha2-256"));
    assert_eq!(exchange(&mut socket, &u32::MAX.to_be_bytes()), FAILURE);
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    cluster.run("grep -q 'RSA with SHA-1' dev/agent/log");

    cluster.run(
        r#"ssh-keygen -q -Us old.pub -I forever old.pub
        { printf '\357\273\277From the CA:\r\n\r\n  '; sed 's/$/\r/' old-cert.pub; } > mailed.pub
        head -c 400 old-cert.pub > cut.pub"#,
    );
    let files = "certificates = ['../../cut.pub', '../../old.pub', 'absent', '../../mailed.pub']";
    configure_agent(
        &mut cluster,
        &format!("[[ssh]]\nsocket = 'ssh.sock'\nkeys = ['old']\n{files}"),
    );
    assert_eq!(cluster.run("ssh-add -L"), cluster.run("cat old.pub old-cert.pub"));
    cluster.run(
        "grep -q 'cut.pub: .* is damaged' agent.0.log; grep -q 'old.pub: .* no SSH cert' agent.0.log
        ssh-keygen -Y sign -n file -f old-cert.pub -U < message",
    );

    cluster.run("quorate key delete old --yes");
    cluster.refuses("ssh-add -T old.pub", "agent refused operation");
    cluster.kill("agent");
    cluster.write("dev/agent/client.toml", "[[ssh]]\nsocket = '../../message'\nkeys = ['*']");
    cluster.fails("quorate agent run --dir dev/agent", "cannot open the ssh-agent door");
    assert_eq!(cluster.read("message"), b"hello\n");
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn exchange(socket: &mut UnixStream, request: &[u8]) -> Vec<u8> {
    let mut len = [0; 4];
    socket.write_all(request).and_then(|()| socket.read_exact(&mut len)).unwrap();
    let mut reply = vec![0; u32::from_be_bytes(len) as usize];
    socket.read_exact(&mut reply).unwrap();
    reply
}
