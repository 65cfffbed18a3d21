//! A host that is a pair of namespaces, so that the machine's own network stays as it is.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::broken;
use crate::openssl::stock;

const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Host {
    pub(super) pid: u32,
    _holder: Child,
}

impl Host {
    /// `None` without the right to make one.
    pub(super) async fn make() -> Outcome<Option<Self>> {
        let hold = "mount -t tmpfs none /run; ip link set lo up; echo; exec cat";
        let mut command = stock("unshare");
        command.args(["--net", "--mount", "sh", "-ec", hold]);
        let mut holder =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let is_up = holder.stdout.take().expect("it is piped").read_u8().await.is_ok();
        Ok(holder.id().filter(|_| is_up).map(|pid| Self { pid, _holder: holder }))
    }

    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = stock("nsenter");
        command.args([&format!("--target={}", self.pid), "--net", "--mount", "--wd"]).arg(program);
        command.env("LC_ALL", "C").stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub(super) async fn run(&self, script: &str) -> Outcome<String> {
        let output = self.command("sh").args(["-ec", script]).output().await?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => {
                Err(broken(format!("`{script}`: {}", String::from_utf8_lossy(&output.stderr))))
            }
        }
    }
}

/// For what fails until some program is ready.
pub(super) async fn with_retries<T>(attempt: impl AsyncFn() -> Outcome<T>) -> Outcome<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < TIMEOUT => {
                tokio::time::sleep(Duration::from_millis(5)).await
            }
            outcome => return outcome,
        }
    }
}
