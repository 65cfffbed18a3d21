//! Scripted cases, with the real signatures and sealing unless they run for long.

mod files;
mod forks;
mod freshness;
mod generation;
mod hsm;
mod links;
mod moves;
mod pace;
mod refresh;
mod rotation;
mod scale;
mod thief;

use std::time::Duration;

use super::admin::committee;
use super::liar::Lie;
use super::world::World;
use crate::KeyId;
use crate::epoch::clock::millis;
use crate::epoch::message::Message;
use crate::epoch::store::Share;

const HOUR: Duration = millis(3_600_000);
const TIMEOUT: Duration = millis(60_000);

/// A cluster with one key on its first `size` nodes, which refreshes only when asked.
fn cluster(threshold: usize, size: usize, nodes: usize) -> (World, KeyId) {
    let mut world = World::new(0, nodes, HOUR);
    let key = world.deal(&committee(threshold, 0..size));
    world.run(millis(100));
    (world, key)
}

impl World {
    fn corrupt(&mut self, at: usize, lies: &[Lie]) {
        self.machines[at].lies = lies.to_vec();
        self.audit.reformed.insert(at);
        self.update_roster(at);
    }

    fn drop_messages(&mut self, filter: impl FnMut(usize, usize, &Message) -> bool + 'static) {
        self.network.filter = Some(Box::new(filter));
    }

    fn shares_on_disk(&self, at: usize, key: KeyId) -> Vec<Share> {
        let store = self.read_disk(at);
        let mut shares: Vec<_> = store.shares_of(key).map(|share| (**share).clone()).collect();
        shares.sort_by_key(|share| share.order);
        shares
    }

    fn epochs_on_disk(&self, at: usize, key: KeyId) -> Vec<u64> {
        self.shares_on_disk(at, key).iter().map(|share| share.order.epoch).collect()
    }

    fn file_names(&self, at: usize, prefix: &str) -> Vec<String> {
        let platter = self.machines[at].disk.platter();
        platter.files.keys().filter(|name| name.starts_with(prefix)).cloned().collect()
    }
}

/// Whether a message carries an acknowledgement of a run that its sender has no certificate for.
fn acknowledges(message: &Message) -> bool {
    matches!(message, Message::Status(status) if status.sharings.iter().any(|run| !run.certified))
}
