//! The changes that an input makes to the messages of a run.

use serde::{Deserialize, Serialize};

/// A change to the message with this number, among those that pass one tap.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fault {
    pub(super) tap: Tap,
    pub(super) number: u8,
    pub(super) edit: Edit,
}

/// Where messages can be changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Tap {
    /// A round message of the bad signer, before it is encrypted.
    Body,
    /// The bad signer's reply to the caller.
    Reply,
    /// The caller's request to any signer.
    Request,
    /// A copy of a request. If a fault names it, the caller sends it ahead of the original.
    Extra,
}

/// Offsets wrap around, so that every edit hits its message.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Edit {
    Flip(u32, Vec<u8>),
    Overwrite(u32, Vec<u8>),
    Resize(u32),
    /// Takes the message that passed the same tap so many messages ago.
    Replay(u8),
}

pub(super) struct Faults {
    list: Vec<Fault>,
    /// For each tap, the messages as they were written.
    seen: [Vec<Vec<u8>>; 4],
}

impl Faults {
    pub(super) fn new(list: Vec<Fault>) -> Self {
        Self { list, seen: Default::default() }
    }

    /// Returns whether any fault names this message.
    pub(super) fn apply(&mut self, tap: Tap, message: &mut Vec<u8>) -> bool {
        let seen = &mut self.seen[tap as usize];
        let is_due = |fault: &&Fault| fault.tap == tap && usize::from(fault.number) == seen.len();
        let due: Vec<_> = self.list.iter().filter(is_due).collect();
        seen.push(message.clone());
        for fault in &due {
            fault.edit.apply(message, seen);
        }
        !due.is_empty()
    }
}

impl Edit {
    /// `seen` ends with this message.
    fn apply(&self, message: &mut Vec<u8>, seen: &[Vec<u8>]) {
        let len = message.len();
        let offset = |at: &u32| *at as usize % len.max(1);
        match self {
            Self::Flip(at, mask) => {
                message[offset(at)..].iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
            }
            Self::Overwrite(at, new) => {
                message[offset(at)..].iter_mut().zip(new).for_each(|(byte, new)| *byte = *new);
            }
            // Growth is limited, or a few edits would fill the memory.
            Self::Resize(new_len) => message.resize(*new_len as usize % (len + 128), 0),
            Self::Replay(age) => {
                message.clone_from(&seen[seen.len() - 1 - usize::from(*age) % seen.len()]);
            }
        }
    }
}
