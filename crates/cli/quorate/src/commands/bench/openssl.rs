//! The system's OpenSSL as a baseline. It runs in other processes, since we do not link it.

use std::ffi::OsStr;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::broken;
use crate::failure::{Failure, Outcome};

pub const SIGNING_METHOD: &str =
    "Baseline: the CPU time of one signature with a whole key, from `openssl speed rsa2048`.";

pub async fn version(program: impl AsRef<OsStr>) -> Outcome<String> {
    let output = stock(program).arg("version").output().await.map_err(|error| {
        Failure::new(format!("cannot run openssl: {error}"), "install it: it is the baseline")
    })?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Microseconds of CPU for a signature with a whole RSA-2048 key, averaged over a second.
pub async fn signing_cost() -> Outcome<f64> {
    rsa_cost("openssl", 2048).await
}

/// As [`signing_cost`], for any `openssl` and size.
pub async fn rsa_cost(program: impl AsRef<OsStr>, bits: u32) -> Outcome<f64> {
    let mut command = stock(program);
    command.args(["speed", "-mr", "-seconds", "1", &format!("rsa{bits}")]);
    let mut speed = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(speed.stderr.take().expect("it is piped")).lines();
    while let Some(line) = lines.next_line().await? {
        if let ["+R1", count, _bits, seconds] = line.split(':').collect::<Vec<_>>()[..]
            && let (Ok(count), Ok(seconds)) = (count.parse::<f64>(), seconds.parse::<f64>())
        {
            // It would go on to time other operations.
            speed.kill().await?;
            return Ok(seconds * 1e6 / count);
        }
    }
    Err(broken("`openssl speed` reported no signatures"))
}

/// A program that uses OpenSSL as it comes, with no provider of ours, and ends when dropped.
pub fn stock(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("OPENSSL_CONF", "/dev/null").stdin(Stdio::null()).kill_on_drop(true);
    command
}
