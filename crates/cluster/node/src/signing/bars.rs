//! The file of peers that failed a check of the general path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use quorate_catalog::Catalog;
use quorate_fs::FileError;
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::Pairs;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

const VERSION: u32 = 1;

/// The peers with which this node will not sign until an admin unbars them.
pub(crate) struct Bars {
    path: PathBuf,
    /// The catalog's sequence number when each peer was barred. A later pardon lifts the bar.
    barred: Mutex<BTreeMap<NodeId, u64>>,
    /// Why the file could not be written. It has its own lock, so that reading it never waits for
    /// the disk.
    unsaved: Mutex<Option<String>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    barred: BTreeMap<String, u64>,
}

impl Bars {
    pub(super) fn open(path: PathBuf) -> Result<Self, FileError> {
        let stored = match quorate_fs::read_toml(&path) {
            Ok(Stored { version: VERSION, barred }) => barred,
            Ok(_) => return Err(FileError::invalid(&path, "it is in a newer format")),
            Err(error) if error.is_absent() => BTreeMap::new(),
            Err(error) => return Err(error),
        };
        let read = |(id, sequence)| Some((NodeId(hex::FromHex::from_hex(id).ok()?), sequence));
        let barred = stored.into_iter().map(read).collect::<Option<_>>();
        let barred = barred.ok_or_else(|| FileError::invalid(&path, "a node's id is damaged"))?;
        Ok(Self { path, barred: Mutex::new(barred), unsaved: Mutex::default() })
    }

    pub(super) fn nodes(&self) -> BTreeSet<NodeId> {
        self.barred.lock().unwrap().keys().copied().collect()
    }

    pub(crate) fn unsaved(&self) -> Option<String> {
        self.unsaved.lock().unwrap().clone()
    }

    /// Stores new bars, and lifts those that an admin has. It may wait for the disk.
    pub(super) fn update(&self, pairs: &Pairs, catalog: &Catalog) {
        let mut barred = self.barred.lock().unwrap();
        let before = barred.clone();
        for peer in pairs.barred() {
            let (name, node) = (catalog.node_name(peer), catalog.nodes.get(&peer));
            match (barred.get(&peer), node.map(|node| node.pardoned_at)) {
                (None, Some(_)) => {
                    warn!("{name} failed a check while signing, and is barred");
                    barred.insert(peer, catalog.sequence);
                }
                (Some(barred_at), Some(pardoned_at)) if pardoned_at <= *barred_at => {}
                _ => {
                    info!("{name} is no longer barred");
                    barred.remove(&peer);
                    pairs.unbar(peer);
                }
            }
        }
        if *barred != before || self.unsaved().is_some() {
            let barred = barred.iter().map(|(id, sequence)| (id.to_string(), *sequence)).collect();
            let stored = Stored { version: VERSION, barred };
            let saved = quorate_fs::write_toml(&self.path, &stored, quorate_fs::PUBLIC);
            *self.unsaved.lock().unwrap() = saved.err().map(|error| error.to_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(text: &str) -> Result<Bars, FileError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Bars::open(file.path().into())
    }

    #[test]
    fn the_first_format_opens_and_no_other_is_taken_for_empty() {
        let sample = "version = 1\n\n[barred]\n07070707070707070707070707070707 = 2\n";
        assert_eq!(open(sample).unwrap().nodes(), [NodeId([7; 16])].into());
        for other in [sample.replace("= 1", "= 2"), sample.replacen("07", "", 1), String::new()] {
            assert!(open(&other).is_err(), "{other}");
        }
    }
}
