//! Administration by scripts: commands that converge, and the cluster file.

mod cluster_file;
mod playbook;
mod repeats;

use crate::harness::Shell;

impl Shell {
    /// Runs `quorate` with `--json`, and gives its `result`.
    #[track_caller]
    fn result(&self, command: &str) -> String {
        self.json(&format!("quorate {command} --json"))["result"].as_str().unwrap().into()
    }

    fn catalog_sequence(&self) -> u64 {
        self.status()["catalog_sequence"].as_u64().unwrap()
    }

    /// The ids of the proposals that wait.
    fn proposal_ids(&self) -> Vec<String> {
        let listed = self.json("quorate proposal list --json");
        listed.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().into()).collect()
    }
}
