//! A folder with `whole.pem`, its reference `ref.pem`, a `message` and a configuration.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::time::Duration;

use quorate_agent_proto::{AccessToken, Address, Reference, openssl_config};
use tempfile::TempDir;

use crate::agent::{Agent, TOKEN};

pub(crate) const P256: &str = "EC -pkeyopt group:P-256";
pub(crate) const P384: &str = "EC -pkeyopt group:P-384";

pub(crate) struct Site {
    folder: TempDir,
    openssl: PathBuf,
}

impl Site {
    /// Gives `None`, and skips the test, without `openssl`.
    pub(crate) fn new() -> Option<Self> {
        static KEY: OnceLock<Vec<u8>> = OnceLock::new();
        let openssl = quorate_testkit::program("openssl")?;
        let site = Self { folder: tempfile::tempdir().unwrap(), openssl };
        site.write("openssl.cnf", openssl_config(&module()));
        site.write("message", "attack at dawn");
        site.use_key(KEY.get_or_init(|| site.stock("genrsa 2048")));
        Some(site)
    }

    pub(crate) fn with_agent() -> Option<(Self, Agent)> {
        let site = Self::new()?;
        let agent = site.start_agent();
        Some((site, agent))
    }

    /// With an agent, and a key of the type that these words make `genpkey` generate.
    pub(crate) fn with_key(algorithm: &str) -> Option<(Self, Agent)> {
        let (site, agent) = Self::with_agent()?;
        site.use_key(&site.stock(&format!("genpkey -algorithm {algorithm}")));
        Some((site, agent))
    }

    pub(crate) fn use_key(&self, pem: &[u8]) {
        self.write("whole.pem", pem);
        let reference = Reference {
            key_name: "www".into(),
            public_key: self.stock("pkey -in whole.pem -pubout -outform der"),
            agent: Address::Abstract(self.agent_name().into()),
            agent_uid: rustix::process::geteuid().as_raw(),
            token: AccessToken::from_bytes(TOKEN),
            timeout: Duration::from_secs(30),
        };
        self.write("ref.pem", reference.to_pem());
    }

    pub(crate) fn start_agent(&self) -> Agent {
        Agent::start(self.agent_name(), &self.openssl, &self.path("whole.pem"))
    }

    fn agent_name(&self) -> &str {
        self.folder.path().file_name().unwrap().to_str().unwrap()
    }

    /// Runs `openssl` with the provider, and returns the output of a run that has to succeed.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> Vec<u8> {
        succeed(&mut self.openssl(arguments))
    }

    /// As [`Self::run`], without the provider.
    #[track_caller]
    pub(crate) fn stock(&self, arguments: &str) -> Vec<u8> {
        succeed(self.openssl(arguments).env("OPENSSL_CONF", "/dev/null"))
    }

    /// Runs `openssl` with the provider. It has to fail, without crashing, and say `expected`.
    #[track_caller]
    pub(crate) fn refuses(&self, arguments: &str, expected: &str) {
        let Output { status, stderr, .. } = self.openssl(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(status.code().is_some_and(|code| code != 0), "{arguments}: {status}\n{stderr}");
        assert!(stderr.contains(expected), "{arguments}: no {expected:?} in\n{stderr}");
    }

    pub(crate) fn openssl(&self, arguments: &str) -> Command {
        let mut command = self.command(&self.openssl);
        command.args(arguments.split_whitespace());
        command
    }

    /// A command that runs in the folder, with the provider.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env("OPENSSL_CONF", self.path("openssl.cnf"));
        command
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }
}

/// The library that Cargo built for this test. The copy one folder up is from `cargo build`.
pub(crate) fn module() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libquorate_openssl.so")
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> Vec<u8> {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    stdout
}
