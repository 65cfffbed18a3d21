//! A host to install a package on, which leaves the real one as it was.

use std::ops::Deref;

use quorate_testkit::program;

use super::{PACKAGING, PAGE};
use crate::harness::{Daemon, Shell, eventually, manual};

/// Derefs to root's shell, which finds no `quorate` until one is installed.
pub(super) struct Host {
    shell: Shell,
    pub(super) services: Vec<Daemon>,
}

impl Host {
    /// Has `script` pack the programs under test into the host's folder.
    pub(super) fn with_package(script: &str) -> Option<Self> {
        for needed in ["man", "openssl", "p11-kit", "runuser", "strip", "systemd-analyze"] {
            program(needed)?;
        }
        let shell = Shell::new().disposable(&["etc", "usr", "var"])?;
        shell.with("PACKAGING", PACKAGING).with("DPKG_DEB_COMPRESSOR_TYPE", "none").run(&format!(
            "umask 077; \"$PACKAGING/{script}\" \"$(dirname \"$(command -v quorate)\")\" ."
        ));
        // This machine may have Quorate installed, and even be a node.
        shell.run(
            "rm -rf /var/lib/quorate-* /var/backups/quorate /etc/quorate /etc/pkcs11/modules/quorate.module
            for prefix in /usr /usr/local; do
                rm -rf $prefix/bin/quorate $prefix/lib/quorate $prefix/lib/systemd/system/quorate-*
                rm -f $prefix/share/p11-kit/modules/quorate.module
            done",
        );
        let shell = shell.with("PATH", "/usr/local/bin:/usr/sbin:/usr/bin");
        Some(Self { shell, services: Vec::new() })
    }

    /// Runs a block of the page on installing, and returns what its first command printed.
    pub(super) fn follow(&mut self, heading: &str, block: usize) -> String {
        self.type_in(manual::blocks(PAGE, heading)[block])
    }

    /// Runs each line, standing in for `systemctl`, and returns what the first other one printed.
    pub(super) fn type_in(&mut self, commands: &str) -> String {
        let mut printed = Vec::new();
        for command in commands.lines() {
            match Vec::from_iter(command.split(' '))[..] {
                ["systemctl", "enable", "--now", timer] if timer.ends_with(".timer") => {
                    self.run(&format!("systemctl --root / enable {timer}"));
                }
                ["systemctl", "enable", "--now", unit] => self.serve(&self.command_of(unit)),
                ["systemctl", "start", unit] => {
                    _ = self.run(&format!("{} 2> journal", self.command_of(unit)))
                }
                _ => printed.push(self.run(command)),
            }
        }
        printed.swap_remove(0)
    }

    pub(super) fn export(&mut self, name: &str, value: &str) {
        self.shell = self.shell.with(name, value);
    }

    /// systemd is not running, so this is the unit's command as its user, outside its sandbox.
    pub(super) fn command_of(&self, unit: &str) -> String {
        let setting = |name| {
            self.run(&format!("sed -n 's/^{name}=//p' /usr/lib/systemd/system/{unit}.service"))
        };
        let (user, command) = (setting("User"), setting("ExecStart"));
        let command = command.replace("$$", "$").replace("%%", "%");
        format!("setpriv --reuid {user} --regid {user} --clear-groups {command}")
    }

    pub(super) fn serve(&mut self, command: &str) {
        let mut service = self.spawn(command, &format!("service-{}.log", self.services.len()));
        eventually("the service listens", || {
            assert!(service.child.try_wait().unwrap().is_none(), "`{command}` has ended");
            service.log().contains(" on ")
        });
        self.services.push(service);
    }

    /// Asks the programs that read each kind of file, in their usual places.
    pub(super) fn assert_integrated(&self) {
        let modules = self.run("p11-kit list-modules");
        assert!(modules.contains("token: quorate"), "{modules}");

        // `man` confines its helpers, in a way that keeps faketime from starting.
        let real = self.on_real_clock();
        let services = "quorate-node.service quorate-agent.service quorate-backup.service";
        assert_eq!(
            real.run(&format!("systemd-analyze verify {services} quorate-backup.timer 2>&1")),
            ""
        );
        self.run(&format!("systemd-analyze security --offline=yes --threshold=20 {services} >&2"));
        self.run("grep -x LimitMEMLOCK=infinity \"$(dirname \"$(command -v quorate)\")\"/../lib/systemd/system/quorate-node.service");
        let folders = self.run("stat -c '%U %a' /var/lib/quorate-node /var/lib/quorate-agent");
        assert_eq!(folders, "quorate-node 700\nquorate-agent 700");

        let page = real.run("runuser -u nobody -- man quorate-key-create");
        assert!(page.contains("--threshold"), "{page}");
        let completed = self.run(
            r#"bash -c '. "$(dirname "$(command -v quorate)")/../share/bash-completion/completions/quorate"
            COMP_WORDS=(quorate key resh) COMP_CWORD=2
            _quorate quorate resh key
            echo "${COMPREPLY[@]}"'"#,
        );
        assert_eq!(completed, "reshare");
    }
}

impl Deref for Host {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.shell
    }
}
