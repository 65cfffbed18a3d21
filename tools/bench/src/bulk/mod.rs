//! The real commands on much data: one long stream, and many small files.

pub(super) mod named;
mod streams;
mod trees;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate_client::{Curve, Operations};
use quorate_envelope::Recipient;
use tokio::process::Command;
use tracing::info;

use super::openssl::stock;
use super::report::{Figure, Section, Target};
use super::rig::Rig;
use super::usage::Service;
use super::{Effort, broken};

const MEGA: f64 = 1e6;
const FILES_IN_A_FOLDER: usize = 1000;

/// What a command took.
struct Measurement {
    seconds: f64,
    peak_megabytes: f64,
}

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let recipient = rig.generate(Curve::P256, Operations::STORAGE).await?.recipient()?;
    fs::write(rig.path("recipient"), recipient.to_text())?;
    let has_age = stock("age-keygen").arg("-o").arg(rig.path("age")).output().await.is_ok();
    let has_rsync = stock("rsync").arg("--version").output().await.is_ok();

    let mut notes = vec![
        "Streams: wall time from the page cache to /dev/null; `cat` feeds a pipe. Baseline: `age`."
            .into(),
        "A tree: `quorate encrypt`, its sync included. Baseline: `tar | age` and then `cp -r`."
            .into(),
        "An unchanged tree: `quorate encrypt --changed`. Baseline: `rsync -an`.".into(),
        "Memory: the peak resident size of the command.".into(),
        "Updating: `quorate update` on a fresh tree of small files, its sync included.".into(),
    ];
    let missing = [("age", has_age), ("rsync", has_rsync)].into_iter().filter(|(_, has)| !has);
    notes.extend(missing.map(|(name, _)| format!("No baseline: `{name}` is not installed.")));
    let mut figures = streams::measure(&rig, effort, has_age).await?;
    figures.push(memory(&rig, effort).await?);
    figures.extend(trees::measure(&rig, effort, has_age, has_rsync).await?);
    rig.admin.rotate(Curve::P256.name(), &rig.path("token")).await?;
    figures.extend(many_files(&rig, &recipient, effort).await?);
    Ok(Section { figures, notes })
}

async fn memory(rig: &Rig, effort: Effort) -> Outcome<Figure> {
    let len = effort.pick("10GB", "20MB");
    let mut source = stock("head").args(["-c", len, "/dev/zero"]).stdout(Stdio::piped()).spawn()?;
    let pipe: Stdio = source.stdout.take().expect("it is piped").try_into()?;
    let peak = run(encrypt(rig)?.stdin(pipe)).await?.peak_megabytes;
    Ok(Figure::alone(format!("memory, a stream of {len}"), "MB", &[peak])
        .target(Target::AtMost(50.0)))
}

async fn many_files(rig: &Rig, recipient: &Recipient, effort: Effort) -> Outcome<[Figure; 2]> {
    let mut encryptor = recipient.encrypt(Vec::new(), b"")?;
    encryptor.write_all(&[0; 100])?;
    let (object, tree) = (encryptor.finish()?, rig.path("tree"));
    let update = async |count: usize| -> Outcome<Measurement> {
        info!("writing {count} files");
        plant(&tree, &object, count).await?;
        let run =
            run(quorate()?.args(["update", "--token"]).arg(rig.path("token")).arg(&tree)).await;
        fs::remove_dir_all(&tree)?;
        run
    };
    let (few, many) = effort.pick((100_000, 1_000_000), (100, 1000));
    let (small, large) = (update(few).await?, update(many).await?);
    let memory = format!("memory, updating {many} files beside {few}");
    Ok([
        Figure::alone(format!("updating {many} files"), "files/s", &[many as f64 / large.seconds]),
        Figure::beside(memory, "MB", &[large.peak_megabytes], &[small.peak_megabytes])
            .target(Target::AtMost(1.25)),
    ])
}

/// Copies of one object cost an update as much as different ones.
async fn plant(tree: &Path, object: &[u8], count: usize) -> Outcome {
    for number in 0..count {
        let folder = tree.join((number / FILES_IN_A_FOLDER).to_string());
        if number % FILES_IN_A_FOLDER == 0 {
            fs::create_dir_all(&folder)?;
            // Lets Ctrl-C through.
            tokio::task::yield_now().await;
        }
        fs::write(folder.join(number.to_string()), object)?;
    }
    Ok(rustix::fs::syncfs(File::open(tree)?).map_err(std::io::Error::from)?)
}

/// The wall time of a shell command in the rig's folder, where `$Q` is this program.
async fn seconds(rig: &Rig, script: &str) -> Outcome<f64> {
    let mut shell = stock("sh");
    shell.args(["-ec", script]).current_dir(rig.path("")).env("Q", crate::quorate_program()?);
    shell
        .env("QUORATE_HOME", rig.cluster.home().dir())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let started = Instant::now();
    let ended = shell.spawn()?.wait_with_output().await?;
    match ended.status.success() {
        true => Ok(started.elapsed().as_secs_f64()),
        false => {
            Err(broken(format!("`{script}`: {}", String::from_utf8_lossy(&ended.stderr).trim())))
        }
    }
}

/// The target is for the ratio, so a figure without a baseline has none.
fn compare(
    name: String,
    unit: &'static str,
    [ours, theirs]: [Vec<f64>; 2],
    target: Target,
) -> Figure {
    let figure = Figure::beside_any(name, unit, &ours, &theirs);
    if theirs.is_empty() { figure } else { figure.target(target) }
}

fn quorate() -> Outcome<Command> {
    Ok(stock(crate::quorate_program()?))
}

fn encrypt(rig: &Rig) -> Outcome<Command> {
    let mut command = quorate()?;
    command.args(["encrypt", "--recipient"]).arg(rig.path("recipient"));
    Ok(command)
}

async fn run(command: &mut Command) -> Outcome<Measurement> {
    let (started, mut child) = (Instant::now(), command.stdout(Stdio::null()).spawn()?);
    let (process, mut peak) = (Service::of(&child)?, 0.0);
    let status = loop {
        // The kernel forgets it when the process ends.
        peak = process.peak_resident_bytes().unwrap_or(peak);
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(10), child.wait()).await {
            break status?;
        }
    };
    let run = Measurement { seconds: started.elapsed().as_secs_f64(), peak_megabytes: peak / MEGA };
    if status.success() { Ok(run) } else { Err(broken(format!("a command ended with {status}"))) }
}
