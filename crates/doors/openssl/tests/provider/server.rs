//! A stock server with the site's key, and a client for it.

use std::process::{Child, Command, Stdio};

use quorate_testkit::eventually;
use rustix::process::{Pid, Signal, kill_process};

use crate::site::Site;

pub(crate) const CONNECT: &str = "s_client -unix https.sock -CAfile cert.pem -verify_return_error";

pub(crate) struct Server(pub(crate) Child);

impl Server {
    /// Makes `cert.pem`, runs `command`, and waits until that has made the file `ready`.
    pub(crate) fn start(site: &Site, command: &mut Command, ready: &str) -> Self {
        site.run("req -x509 -key whole.pem -subj /CN=www -out cert.pem");
        let mut server = Self(command.stdin(Stdio::null()).spawn().unwrap());
        eventually("the server is up", || {
            assert_eq!(server.0.try_wait().unwrap(), None);
            site.path(ready).exists()
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}
