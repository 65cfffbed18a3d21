//! A stock server that runs its recipe, and plain OpenSSL as its client.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::host::{Host, KEY_TYPES};
use super::recipe;
use crate::harness::{Daemon, Shell, eventually};

pub(super) struct Program {
    pub(super) heading: &'static str,
    /// What the package's service does before it starts, and whatever keeps its files off the disk.
    pub(super) prepare: &'static str,
    /// Stays in the foreground and logs to its standard streams.
    pub(super) start: &'static str,
    /// May use `$MASTER`, the id of the process that `start` made.
    pub(super) reload: &'static str,
    /// The name of the master's children that make handshakes, and their root folder.
    pub(super) worker: (&'static str, &'static str),
    pub(super) protocol: Protocol,
}

pub(super) struct Protocol {
    /// For `openssl s_client`.
    pub(super) flags: &'static str,
    /// For `printf`. It ends the connection.
    pub(super) request: &'static str,
    pub(super) reply: &'static str,
}

pub(super) struct Server {
    program: &'static Program,
    shell: Shell,
    master: Daemon,
}

impl Server {
    /// Serves each type of key in turn, moving to the next by a reload, and calls `also` for each.
    /// Each key's grant is restricted to TLS while the server runs.
    pub(super) fn exercise(
        host: &mut Host,
        program: &'static Program,
        also: impl Fn(&Host, &Self),
    ) {
        let mut running: Option<Self> = None;
        for key_type in KEY_TYPES {
            host.install_key(key_type);
            running.iter().for_each(Self::reload);
            let server = running.get_or_insert_with(|| Self::start(&host.shell, program));
            server.assert_confined();
            server.ask("-tls1_2").unwrap();
            host.restrict_key(key_type);
            server.ask("-tls1_2").unwrap();
            host.assert_follows_agent(|| server.ask("-tls1_3"));
            also(host, server);
        }
    }

    fn start(shell: &Shell, program: &'static Program) -> Self {
        let config = recipe::block(program.heading);
        shell.write("recipe", config);
        shell.run(&format!(
            "install -D -m 644 recipe {}\n{}",
            recipe::path(config),
            program.prepare
        ));
        let master = shell.spawn(program.start, "server.log");
        let mut server = Self { program, shell: shell.clone(), master };
        eventually("the server listens", || {
            assert!(server.master.child.try_wait().unwrap().is_none(), "the server has ended");
            !server.ask("").is_err_and(|error| error.contains("Connection refused"))
        });
        server
    }

    fn reload(&self) {
        let old_workers = self.workers();
        self.shell.with("MASTER", self.master.child.id().to_string()).run(self.program.reload);
        eventually("the old workers are gone", || !old_workers.iter().any(|old| old.exists()));
        eventually("the new key is served", || self.ask("").is_ok());
    }

    /// Accepts only the certificate that was installed last.
    pub(super) fn client(&self, flags: &str) -> String {
        let to_server = self.program.protocol.flags;
        format!(
            "openssl s_client -ign_eof -CAfile /etc/quorate/www.crt -verify_return_error \
                {to_server} {flags}"
        )
    }

    pub(super) fn ask(&self, flags: &str) -> Result<(), String> {
        let Protocol { request, reply, .. } = self.program.protocol;
        let client = self.client(flags);
        let output = self.shell.output(&format!("printf '{request}' | timeout 60 {client} -quiet"));
        match String::from_utf8_lossy(&output.stdout).contains(reply) {
            true => Ok(()),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    /// Their folders in `/proc`.
    pub(super) fn workers(&self) -> Vec<PathBuf> {
        let master = self.master.child.id();
        let children =
            fs::read_to_string(format!("/proc/{master}/task/{master}/children")).unwrap();
        let is_worker = |child: &PathBuf| {
            fs::read_to_string(child.join("comm"))
                .is_ok_and(|name| name.trim_end() == self.program.worker.0)
        };
        let children = children.split_whitespace().map(|pid| Path::new("/proc").join(pid));
        children.filter(is_worker).collect()
    }

    /// Some workers live only as long as their client, so one stays connected meanwhile.
    fn assert_confined(&self) {
        let client = self.shell.spawn(&self.client(""), "idle.log");
        let is_confined = |worker: &PathBuf| {
            fs::read_link(worker.join("root")).is_ok_and(|root| root == *self.program.worker.1)
                && fs::metadata(worker).is_ok_and(|process| process.uid() != 0)
        };
        eventually("every worker is in its root and has dropped its privileges", || {
            let workers = self.workers();
            !workers.is_empty() && workers.iter().all(is_confined)
        });
        drop(client);
    }
}
