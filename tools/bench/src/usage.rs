//! What processes use, as the kernel counts it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use quorate::commands::bench::procfs::field;
use quorate::failure::Outcome;
use quorate_fs::{At, FileError, FolderLock};
use rustix::process::{Pid, Signal, kill_process};
use rustix::time::{ClockId, clock_gettime};

use super::broken;

/// The fields of `stat` with the user time of a process, and of its ended children. The system time
/// follows each.
const OWN_TIMES: usize = 14;
const CHILDRENS_TIMES: usize = 16;

/// A node, the agent or another program.
#[derive(Clone, Copy)]
pub(super) struct Service {
    pid: u32,
}

impl Service {
    pub(super) fn running_in(dir: &Path) -> Outcome<Self> {
        let pid = FolderLock::holder(dir);
        pid.map(|pid| Self { pid }).ok_or_else(|| broken(format!("{} is down", dir.display())))
    }

    pub(super) fn of(child: &tokio::process::Child) -> Outcome<Self> {
        child.id().map(|pid| Self { pid }).ok_or_else(|| broken("a program ended early"))
    }

    pub(super) fn signal(self, signal: Signal) -> Outcome {
        let pid = Pid::from_raw(self.pid.cast_signed()).expect("no process has the id 0");
        kill_process(pid, signal).map_err(broken)
    }

    /// User and system time of all its threads so far. It moves in ticks, usually of 10 ms.
    pub(super) fn cpu(self) -> Outcome<Duration> {
        self.cpu_in("stat", OWN_TIMES)
    }

    /// The service's CPU time, with that of its children which are running now.
    pub(super) fn family_cpu(self) -> Outcome<Duration> {
        let pids = fs::read_dir("/proc")?.flatten();
        let all =
            pids.filter_map(|entry| Some(Self { pid: entry.file_name().to_str()?.parse().ok()? }));
        let parent = |status: &str| field(status, "PPid")?.parse::<u32>().ok();
        let children = all.filter(|it| it.read("status", parent).is_ok_and(|pid| pid == self.pid));
        Ok(self.cpu()? + children.filter_map(|child| child.cpu().ok()).sum::<Duration>())
    }

    /// The time of its first thread of that name.
    pub(super) fn thread_cpu(self, name: &str) -> Outcome<Duration> {
        let tasks = Path::new("/proc").join(self.pid.to_string()).join("task");
        let is_named = |task: &fs::DirEntry| {
            fs::read_to_string(task.path().join("comm")).is_ok_and(|it| it.trim_end() == name)
        };
        let task = fs::read_dir(&tasks).at(&tasks)?.flatten().find(is_named);
        let task = task.ok_or_else(|| broken(format!("there is no thread {name}")))?;
        self.cpu_in(&format!("task/{}/stat", task.file_name().display()), OWN_TIMES)
    }

    fn cpu_in(self, file: &str, field: usize) -> Outcome<Duration> {
        let ticks: u32 = self.read(file, |stat| {
            // proc_pid_stat(5): the name, which may hold anything, is field 2.
            let times = stat.rsplit_once(')')?.1.split_whitespace().skip(field - 3).take(2);
            times.map(|time| time.parse::<u32>().ok()).sum()
        })?;
        Ok(Duration::from_secs(ticks.into()) / rustix::param::clock_ticks_per_second() as u32)
    }

    pub(super) fn resident_bytes(self) -> Outcome<f64> {
        self.memory("VmRSS")
    }

    pub(super) fn peak_resident_bytes(self) -> Outcome<f64> {
        self.memory("VmHWM")
    }

    fn memory(self, name: &str) -> Outcome<f64> {
        let kibibytes =
            |status: &str| field(status, name)?.strip_suffix(" kB")?.parse::<f64>().ok();
        Ok(self.read("status", kibibytes)? * 1024.0)
    }

    fn read<T>(self, file: &str, parse: impl Fn(&str) -> Option<T>) -> Outcome<T> {
        let path = Path::new("/proc").join(self.pid.to_string()).join(file);
        let text = fs::read_to_string(&path).at(&path)?;
        Ok(parse(&text).ok_or_else(|| FileError::invalid(&path, "a field is missing"))?)
    }
}

/// The largest of what `read` gives for each of `all`.
pub(super) fn highest<T>(
    all: impl IntoIterator<Item = T>,
    read: impl Fn(T) -> Outcome<f64>,
) -> Outcome<f64> {
    all.into_iter().try_fold(0.0, |most, each| Ok(read(each)?.max(most)))
}

/// The time of all the programs that this process has waited for.
pub(super) fn ended_children_cpu() -> Outcome<Duration> {
    Service { pid: std::process::id() }.cpu_in("stat", CHILDRENS_TIMES)
}

pub(super) fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

/// Microseconds of this thread's CPU for one call, averaged over `window`.
pub(super) fn cpu_for_each<T>(
    window: Duration,
    mut call: impl FnMut() -> Outcome<T>,
) -> Outcome<f64> {
    let (started, mut count) = (thread_cpu(), 0);
    while count == 0 || thread_cpu() - started < window {
        std::hint::black_box(call()?);
        count += 1;
    }
    Ok(micros(thread_cpu() - started) / f64::from(count))
}

pub(super) fn process_cpu() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("CPU time is not negative")
}

pub(super) fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
