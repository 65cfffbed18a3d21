//! Processes that sign through the module on command.
//!
//! Each reads a PIN, and then lines that give milliseconds. For each line its threads sign for that
//! long, and it writes how many signatures they made. It ends with its input.

use std::process::Stdio;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate::libraries;
use quorate::pkcs11::Module;
use quorate::signature::Algorithm;
use quorate::streams;
use quorate_agent_proto::Pin;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::{MESSAGE, broken, key_name};

#[derive(Default)]
pub(crate) struct Signers(Vec<Signer>);

struct Signer {
    orders: ChildStdin,
    counts: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl Signers {
    /// Returns once each thread of each process has signed.
    pub(crate) async fn start(pin: &Pin, processes: usize, threads: usize) -> Outcome<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--signing-threads", &threads.to_string()]);
        let mut signers = Self::spawn(&mut command, processes)?;
        signers.tell(&pin.to_text()).await?;
        signers.rate(Duration::ZERO).await?;
        Ok(signers)
    }

    /// Starts any program that answers the same lines of milliseconds.
    pub(crate) fn spawn(command: &mut Command, processes: usize) -> Outcome<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let spawn = |_| {
            let mut process = command.spawn()?;
            Ok(Signer {
                orders: process.stdin.take().expect("it is piped"),
                counts: BufReader::new(process.stdout.take().expect("it is piped")).lines(),
                _process: process,
            })
        };
        Ok(Self((0..processes).map(spawn).collect::<Outcome<_>>()?))
    }

    /// Adds one such process, once it has signed alone. Logging in rewrites a SoftHSM2 token's file,
    /// and another process that reads it meanwhile finds no token.
    pub(crate) async fn add(&mut self, command: &mut Command) -> Outcome {
        let mut new = Self::spawn(command, 1)?;
        new.rate(Duration::ZERO).await?;
        self.0.append(&mut new.0);
        Ok(())
    }

    /// Signatures a second, of all together.
    pub(crate) async fn rate(&mut self, window: Duration) -> Outcome<f64> {
        let (signatures, elapsed) = self.sign_for(window).await?;
        Ok(signatures / elapsed.as_secs_f64())
    }

    /// How many signatures all made together, and how long that took.
    pub(crate) async fn sign_for(&mut self, window: Duration) -> Outcome<(f64, Duration)> {
        let (started, mut signatures) = (Instant::now(), 0.0);
        self.tell(&window.as_millis().to_string()).await?;
        for signer in &mut self.0 {
            let count = signer.counts.next_line().await?.and_then(|line| line.parse::<f64>().ok());
            signatures += count.ok_or_else(|| broken("a signing process has failed"))?;
        }
        Ok((signatures, started.elapsed()))
    }

    async fn tell(&mut self, line: &str) -> Outcome {
        for signer in &mut self.0 {
            signer.orders.write_all(format!("{line}\n").as_bytes()).await?;
        }
        Ok(())
    }
}

pub(crate) fn serve_as_signer(threads: usize) -> Outcome {
    let mut lines = std::io::stdin().lines();
    let pin = lines.next().transpose()?.unwrap_or_default();
    let module = Module::load(&libraries::path(libraries::PKCS11)?)?;
    let login = module.log_in(&Pin::from_text(pin.as_bytes()).map_err(broken)?)?;
    let key = login.private_key(&key_name(0))?;
    answer_orders(lines, |end| {
        let sign = || {
            let (session, mut count) = (module.session()?, 0);
            while count == 0 || Instant::now() < end {
                session.sign(key, Algorithm::Rsa, MESSAGE)?;
                count += 1;
            }
            Ok(count)
        };
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|_| scope.spawn(sign)).collect();
            running.into_iter().map(|thread| thread.join().expect("signing does not panic")).sum()
        })
    })
}

/// For each line, has `sign_until` sign for so many milliseconds, and writes its count.
pub(crate) fn answer_orders(
    lines: impl Iterator<Item = std::io::Result<String>>,
    sign_until: impl Fn(Instant) -> Outcome<u64>,
) -> Outcome {
    for line in lines {
        let end = Instant::now() + Duration::from_millis(line?.parse().map_err(broken)?);
        streams::print(format!("{}\n", sign_until(end)?))?;
    }
    Ok(())
}
