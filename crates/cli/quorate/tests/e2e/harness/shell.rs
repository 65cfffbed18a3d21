//! Commands as a user types them, in a folder of the test's own.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, LazyLock};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// The folder of `quorate`, with the freshly built libraries beside it as `make build` leaves them.
static PROGRAMS: LazyLock<&Path> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_BIN_EXE_quorate")).parent().unwrap();
    let staging = tempfile::tempdir_in(folder).unwrap();
    for name in ["libquorate_openssl.so", "libquorate_pkcs11.so"] {
        let built = std::env::current_exe().unwrap().with_file_name(name);
        fs::hard_link(built, staging.path().join(name)).unwrap();
        fs::rename(staging.path().join(name), folder.join(name)).unwrap();
    }
    folder
});

#[derive(Clone)]
pub(crate) struct Shell {
    dir: Arc<TempDir>,
    variables: Vec<(String, String)>,
    /// The process whose network and mount namespaces commands run in.
    host: Option<Arc<Daemon>>,
}

impl Shell {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // Servers drop their privileges.
        fs::set_permissions(dir.path(), Permissions::from_mode(0o755)).unwrap();
        Self { dir: Arc::new(dir), variables: Vec::new(), host: None }
    }

    /// The same folder, with one more variable set.
    pub(crate) fn with(&self, name: &str, value: impl AsRef<Path>) -> Self {
        let mut shell = self.clone();
        shell.variables.push((name.into(), value.as_ref().to_str().unwrap().into()));
        shell
    }

    /// The same folder, under libfaketime, which further variables steer. The `faketime` command
    /// will not do: it fails if a program that was killed left a semaphore under its process id.
    pub(crate) fn with_libfaketime(&self) -> Self {
        self.with("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
    }

    /// The same folder, with the real date even under `make test-future`. Go programs ignore
    /// libfaketime, so whatever must agree with one on the time needs this.
    pub(crate) fn on_real_clock(&self) -> Self {
        self.with("LD_PRELOAD", "")
    }

    /// The same folder, on a host of its own: new network and mount namespaces, with only loopback,
    /// that end with the last shell and process in them. If not root, the test is skipped.
    pub(crate) fn isolated(&self) -> Option<Self> {
        for program in ["ip", "nsenter", "unshare"] {
            quorate_testkit::program(program)?;
        }
        if !self.output("unshare --net --mount true").status.success() {
            quorate_testkit::skip("making namespaces takes root");
            return None;
        }
        let log = format!("host-{:x}.log", rand::random::<u64>());
        let hold = "unshare --net --mount sh -ec 'ip link set lo up; echo up; exec sleep 86400'";
        let host = self.spawn(hold, &log);
        super::eventually("the namespaces exist", || host.log().ends_with("up\n"));
        Some(Self { host: Some(Arc::new(host)), ..self.clone() })
    }

    /// As [`isolated`](Self::isolated), and whatever is written to `/run` or to these top-level
    /// folders ends with the host.
    pub(crate) fn disposable(&self, folders: &[&str]) -> Option<Self> {
        let shell = self.isolated()?;
        shell.run("mount -t tmpfs -o mode=755 run /run");
        for folder in folders {
            let layers =
                format!("lowerdir=/{folder},upperdir=/run/{folder},workdir=/run/{folder}.work");
            shell.run(&format!(
                "mkdir -m 755 /run/{folder} /run/{folder}.work
                mount -t overlay -o {layers} {folder} /{folder}"
            ));
        }
        Some(shell)
    }

    /// What names the namespaces of an [`isolated`](Self::isolated) shell.
    pub(crate) fn host_pid(&self) -> u32 {
        self.host.as_ref().expect("the shell is isolated").child.id()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Runs a script that must succeed, and returns its standard output, trimmed.
    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> String {
        let output = self.output(script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "`{script}` ended with {}:\n{stderr}", output.status);
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    #[track_caller]
    pub(crate) fn json(&self, script: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(script)).unwrap()
    }

    /// Runs `quorate`, which must exit with 1 and give one error, holding `words`, and one hint.
    #[track_caller]
    pub(crate) fn fails(&self, script: &str, words: &str) -> String {
        let output = self.output(script);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let count = |start| stderr.lines().filter(|line| line.starts_with(start)).count();
        let seen =
            (output.status.code(), count("error: "), count("hint: "), stderr.contains(words));
        assert_eq!(seen, (Some(1), 1, 1, true), "`{script}` should fail with `{words}`:\n{stderr}");
        stderr
    }

    /// Runs another program, which must fail and say `words`.
    #[track_caller]
    pub(crate) fn refuses(&self, script: &str, words: &str) {
        let output = self.output(script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(words), "`{script}`:\n{stderr}");
    }

    pub(crate) fn output(&self, script: &str) -> Output {
        self.command(script).output().unwrap()
    }

    /// Starts one program in the background, with its output added to the file `log`.
    pub(crate) fn spawn(&self, command: &str, log: &str) -> Daemon {
        let log = self.path(log);
        let file = File::options().create(true).append(true).open(&log).unwrap();
        let mut command = self.command(&format!("exec {command}"));
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Daemon { child, log, _dir: self.dir.clone() }
    }

    fn command(&self, script: &str) -> Command {
        let path = format!("{}:{}:/usr/sbin", PROGRAMS.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(if self.host.is_some() { "nsenter" } else { "sh" });
        if let Some(host) = &self.host {
            command.arg(format!("--target={}", host.child.id()));
            command.args(["--net", "--mount", "--wd", "sh"]);
        }
        command.args(["-ec", script]).current_dir(self.dir.path()).stdin(Stdio::null());
        command.env_clear().env("PATH", path).env("HOME", self.dir.path());
        // So that the tests' nodes start for any user on a host with swap.
        command.env("QUORATE_ENCRYPTED_SWAP", "true");
        // Programs share the test's faked date, unless the test gives them a clock of their own.
        if self.variables.iter().all(|(name, _)| name != "LD_PRELOAD") {
            let fakes_time = |name: &str| name == "LD_PRELOAD" || name.starts_with("FAKETIME");
            command.envs(std::env::vars_os().filter(|it| it.0.to_str().is_some_and(fakes_time)));
        }
        command.envs(self.variables.iter().cloned());
        command
    }
}

/// A program that is stopped when this is dropped, and whose log is shown if the test has failed.
pub(crate) struct Daemon {
    pub(crate) child: Child,
    log: PathBuf,
    _dir: Arc<TempDir>,
}

impl Daemon {
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            for signal in [Signal::TERM, Signal::CONT] {
                let _ = kill_process(Pid::from_child(&self.child), signal);
            }
            let _ = self.child.wait();
        }
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), self.log());
        }
    }
}

/// Below the range for outgoing connections, so that nothing takes it by chance.
pub(crate) fn free_port() -> u16 {
    let mut candidates = std::iter::repeat_with(|| rand::random_range(5_000..10_000));
    candidates.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Without this, `make test-future` would try nothing.
#[test]
fn programs_see_the_date_that_the_test_sees() {
    let before = quorate_wire::unix_time();
    let seen: u64 = Shell::new().run("date +%s").parse().unwrap();
    assert!((before..=quorate_wire::unix_time()).contains(&seen));
}
