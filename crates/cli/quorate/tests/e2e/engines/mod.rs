//! The engine pool, the key server, and HSMs.

mod confined;
mod faults;
mod key_server;
mod lending;
mod liars;
mod resident;
mod sealing;
mod softhsm;

use quorate_client::{Client, Home};
use serde_json::Value;

use crate::harness::{Cluster, Shell};
use crate::keys::raw::RUNTIME;

const QUIET: &str = "--refresh 1h";

impl Cluster {
    /// Restarts a node with these lines in place of any that an earlier call added to its settings.
    fn reconfigure(&mut self, node: &str, lines: &str) {
        self.kill(node);
        self.configure(&format!("dev/{node}"), lines);
        self.start_again(node);
    }
}

impl Shell {
    fn configure(&self, dir: &str, lines: &str) {
        const MARK: &str = "# added\n";
        let path = format!("{dir}/node.toml");
        let old = String::from_utf8(self.read(&path)).unwrap();
        self.write(&path, [old.split(MARK).next().unwrap(), MARK, lines].concat());
    }

    /// What `status` says of the engines of the node at this position.
    fn engines(&self, node: usize) -> Vec<Value> {
        self.status()["nodes"][node]["engines"].as_array().unwrap().clone()
    }

    fn library_client(&self) -> Client {
        let _runtime = RUNTIME.enter();
        Client::open(&Home::new(self.path("dev/admin"))).unwrap()
    }
}
