//! The CPU of one recovery at the Tang door, and in Debian's `tangd`.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate_agent::{DoorSettings, Jwk};
use quorate_client::{Curve, Operations};
use rustix::process::Signal;
use tokio::task::block_in_place;

use super::report::{Figure, Section, Target};
use super::rig::Rig;
use super::usage::{ended_children_cpu, micros};
use super::{Effort, broken};

const TANGD: &str = "/usr/libexec/tangd";

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    lift_rate_limit(&rig)?;
    let key = rig.generate(Curve::P256, Operations::UNLOCK).await?;
    // Any point costs the same.
    let point = Jwk::of(&key).ok_or_else(|| broken("the key has no JWK"))?;
    let body = serde_json::to_string(&point).map_err(broken)?;
    let request = |path: String| {
        format!(
            "POST {path} HTTP/1.1\r\nHost: tang\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let (door, ours) = (
        rig.cluster.tang.trim_start_matches("http://"),
        request(format!("/{}/rec/{}", key.name(), point.id())),
    );
    let recover = || {
        let mut stream = TcpStream::connect(door)?;
        stream.write_all(ours.as_bytes())?;
        read_reply(stream)
    };
    let folder = rig.path("tang");
    let theirs = Path::new(TANGD).exists().then(|| make_keys(&folder)).transpose()?;
    let theirs = theirs.map(|thumbprint| request(format!("/rec/{thumbprint}")));
    let listener = TcpListener::bind("127.0.0.1:0")?;

    let (window, mut split, mut whole) = (effort.window(2000), Vec::new(), Vec::new());
    block_in_place(|| -> Outcome {
        recover()?;
        for _ in 0..effort.pick(5, 1) {
            split.push(cost(window, recover, || Ok(rig.node_cpu()? + rig.agent.cpu()?))?);
            if let Some(request) = &theirs {
                let recover = || call_tangd(&listener, &folder, request);
                whole.push(cost(window, recover, ended_children_cpu)?);
            }
        }
        Ok(())
    })?;
    let (figure, note) = match theirs {
        Some(_) => (
            Figure::beside("a recovery", "µs", &split, &whole).target(Target::AtMost(1.0)),
            "Baseline: `tangd` with P-256 keys, started for each request.",
        ),
        None => {
            (Figure::alone("a recovery", "µs", &split), "No baseline: `tangd` is not installed.")
        }
    };
    Ok(Section { figures: vec![figure], notes: vec![note.into()] })
}

fn lift_rate_limit(rig: &Rig) -> Outcome {
    let (agent, rate) = (rig.cluster.home().agent()?, "1000000/s".parse().map_err(broken)?);
    let mut settings = DoorSettings::read(&agent)?;
    settings.tang = settings.tang.map(|door| door.with_rate(rate));
    settings.save(&agent)?;
    rig.agent.signal(Signal::HUP)
}

/// Microseconds of `cpu` for one call. A short window may show none, since the count is in ticks.
fn cost(
    window: Duration,
    call: impl Fn() -> Outcome,
    cpu: impl Fn() -> Outcome<Duration>,
) -> Outcome<f64> {
    let (before, end, mut count) = (cpu()?, Instant::now() + window, 0.0);
    while Instant::now() < end || cpu()? == before {
        call()?;
        count += 1.0;
    }
    Ok(micros(cpu()? - before) / f64::max(count, 1.0))
}

/// Gives the thumbprint of the key for exchanges.
fn make_keys(folder: &Path) -> Outcome<String> {
    std::fs::create_dir(folder)?;
    let script = r#"jose jwk gen -i '{"alg":"ES256"}' -o sign.jwk
        jose jwk gen -i '{"alg":"ECMR","crv":"P-256"}' -o exchange.jwk
        jose jwk thp -a S256 -i exchange.jwk"#;
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        false => Err(broken("`jose` made no keys")),
    }
}

/// Hands it a connection, as its socket unit does.
fn call_tangd(listener: &TcpListener, folder: &Path, request: &str) -> Outcome {
    let mut stream = TcpStream::connect(listener.local_addr()?)?;
    stream.write_all(request.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let socket = OwnedFd::from(listener.accept()?.0);
    Command::new(TANGD)
        .arg(folder)
        .env_remove("OPENSSL_CONF")
        .stdin(socket.try_clone()?)
        .stdout(socket)
        .stderr(Stdio::null())
        .status()?;
    read_reply(stream)
}

fn read_reply(mut stream: TcpStream) -> Outcome {
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    match reply.starts_with("HTTP/1.1 200") {
        true => Ok(()),
        false => Err(broken(format!("a recovery gave {:?}", reply.lines().next()))),
    }
}
