//! What a split key costs through other stock programs, and at the larger sizes of RSA.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use rcgen::{KeyPair, PKCS_RSA_SHA256, RsaKeySize};
use tokio::process::Command;

use super::handshake::{Contenders, Program};
use super::report::{Figure, Section};
use super::rig::{CROWD, NODES, Rig, THRESHOLD, key_name, pss};
use super::usage::micros;
use super::{Effort, broken, openssl, quorate_program};

const CLIENTS: u16 = 32;
/// The prefix of an OpenSSL that, unlike Debian's, uses IFMA for RSA-3072 and RSA-4096.
const NEWER_OPENSSL: &str = "QUORATE_NEWER_OPENSSL";

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let (mut figures, mut notes) = (Vec::new(), Vec::new());
    for (name, program) in [("HAProxy", Program::Haproxy), ("Apache", Program::Apache)] {
        match Contenders::start(&rig, program, &rig.whole_key, &rig.reference).await? {
            Ok(contenders) => figures.push(host_cpu(name, &contenders, effort).await?),
            Err(skipped) => notes.push(skipped),
        }
    }
    figures.extend(commands(&rig, effort).await?);

    let prefix = std::env::var_os(NEWER_OPENSSL);
    let baseline = prefix.map_or("openssl".into(), |it| Path::new(&it).join("bin/openssl"));
    for (bits, size) in [(3072, RsaKeySize::_3072), (4096, RsaKeySize::_4096)] {
        let key = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size).map_err(broken)?;
        let reference = rig.import(&format!("rsa{bits}"), &key, (NODES, THRESHOLD)).await?;
        let (mut node, mut whole) = (Vec::new(), Vec::new());
        for _ in 0..effort.pick(3, 1) {
            let spell = rig.sign_with(&reference, pss, CROWD, effort.window(2000)).await?;
            node.push(micros(spell.node_cpu) / spell.signatures / f64::from(THRESHOLD));
            whole.push(openssl::rsa_cost(&baseline, bits).await?);
        }
        figures.push(Figure::beside(format!("RSA-{bits}, node CPU"), "µs", &node, &whole));
    }
    notes.push(format!("Baseline for the larger keys: {}.", openssl::version(&baseline).await?));
    Ok(Section { figures, notes })
}

async fn host_cpu(name: &str, contenders: &Contenders<'_>, effort: Effort) -> Outcome<Figure> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(3, 1) {
        ours.push(contenders.serve_split(CLIENTS, effort.window(1500)).await?.host_cpu);
        theirs.push(contenders.serve_whole(CLIENTS, effort.window(1000)).await?.host_cpu);
    }
    Ok(Figure::beside(format!("{name}, host CPU a handshake"), "µs", &ours, &theirs))
}

/// Commands that make one signature, from start to exit.
async fn commands(rig: &Rig, effort: Effort) -> Outcome<Vec<Figure>> {
    let [whole, split, public, socket] =
        ["whole.key", "split.key", "ssh.pub", "ssh-agent"].map(|name| rig.path(name));
    quorate_fs::write(&whole, rig.whole_key.serialize_pem().as_bytes(), quorate_fs::PRIVATE)?;
    quorate_fs::write(&split, rig.reference.to_pem().as_bytes(), quorate_fs::PRIVATE)?;
    let in_cluster = |mut command: Command| {
        rig.cluster.environment(&mut command);
        command
    };
    let command = |program: &str, arguments: &[&str], file: &Path| {
        let mut command = openssl::stock(program);
        command.args(arguments).arg(file).env("SSH_AUTH_SOCK", &socket);
        command
    };
    let dgst = |key| command("openssl", &["dgst", "-sha256", "-sign"], key);
    let ssh_sign = || command("ssh-keygen", &["-Y", "sign", "-n", "file", "-f"], &public);

    let _agent = command("ssh-agent", &["-D", "-a"], &socket).stdout(Stdio::null()).spawn()?;
    std::fs::write(&public, command("ssh-keygen", &["-y", "-f"], &whole).output().await?.stdout)?;
    let deadline = Instant::now() + Duration::from_secs(10);
    while let Err(failure) = time(&mut command("ssh-add", &[], &whole)).await {
        if Instant::now() > deadline {
            return Err(failure);
        }
    }
    let mut sign = openssl::stock(quorate_program()?);
    sign.args(["sign", "--key", &key_name(0)]);

    let mut figures = Vec::new();
    for (name, mut ours, mut theirs) in [
        ("ssh-keygen -Y sign", in_cluster(ssh_sign()), ssh_sign()),
        ("openssl dgst -sign", in_cluster(dgst(&split)), dgst(&whole)),
        ("quorate sign", in_cluster(sign), dgst(&whole)),
    ] {
        let (mut split, mut whole) = (Vec::new(), Vec::new());
        for _ in 0..effort.pick(101, 1) {
            split.push(time(&mut ours).await?);
            whole.push(time(&mut theirs).await?);
        }
        figures.push(Figure::beside(name, "µs", &split, &whole));
    }
    Ok(figures)
}

async fn time(command: &mut Command) -> Outcome<f64> {
    let started = Instant::now();
    let output = command.output().await?;
    match output.status.success() {
        true => Ok(micros(started.elapsed())),
        false => Err(broken(String::from_utf8_lossy(&output.stderr).trim())),
    }
}
