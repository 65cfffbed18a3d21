use std::fmt;

use super::ChangeError;
use crate::pb::Operation;

const NAMES: [(Operation, &str); 10] = [
    (Operation::Sign, "sign"),
    (Operation::Decrypt, "decrypt"),
    (Operation::Derive, "derive"),
    (Operation::Oprf, "oprf"),
    (Operation::Storage, "storage"),
    (Operation::Unlock, "unlock"),
    (Operation::Refresh, "refresh"),
    (Operation::Backup, "backup"),
    (Operation::Renew, "renew"),
    (Operation::Lend, "lend"),
];

/// What a key is for, or what a client may do with it. Prints as `sign,decrypt`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations(u16);

impl Operations {
    /// Making signatures.
    pub const SIGN: Self = Self::of(Operation::Sign);
    /// RSA decryption.
    pub const DECRYPT: Self = Self::of(Operation::Decrypt);
    /// Key agreement.
    pub const DERIVE: Self = Self::of(Operation::Derive);
    /// Evaluating the OPRF of RFC 9497.
    pub const OPRF: Self = Self::of(Operation::Oprf);
    /// Unwrapping the data keys of stored objects.
    pub const STORAGE: Self = Self::of(Operation::Storage);
    /// Answering Tang's clients, which unlock disks.
    pub const UNLOCK: Self = Self::of(Operation::Unlock);
    /// Starting an epoch ahead of time.
    pub const REFRESH: Self = Self::of(Operation::Refresh);
    /// Fetching shares that are encrypted for a backup.
    pub const BACKUP: Self = Self::of(Operation::Backup);
    /// Replacing a key's certificate with a later one for the same names, from the same issuers.
    pub const RENEW: Self = Self::of(Operation::Renew);
    /// Having the nodes work with a key of the client's own. It is no part of [`Self::ALL`].
    pub const LEND: Self = Self::of(Operation::Lend);
    /// What needs a grant and is no use of a key.
    pub const UPKEEP: Self = Self::REFRESH.with(Self::BACKUP).with(Self::RENEW);
    /// Every operation on the cluster's own keys.
    pub const ALL: Self = Self::SIGN
        .with(Self::DECRYPT)
        .with(Self::DERIVE)
        .with(Self::OPRF)
        .with(Self::STORAGE)
        .with(Self::UNLOCK)
        .with(Self::UPKEEP);

    /// The set of one operation.
    pub const fn of(operation: Operation) -> Self {
        Self(1 << operation as u8)
    }

    /// The union of two sets.
    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// This set less the operations of `other`.
    #[must_use]
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn contains(self, operation: Operation) -> bool {
        self.overlaps(Self::of(operation))
    }

    /// Whether the two sets have an operation in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The operations as protobuf numbers them.
    pub fn to_wire(self) -> Vec<i32> {
        self.iter().map(i32::from).collect()
    }

    pub fn iter(self) -> impl Iterator<Item = Operation> {
        self.entries().map(|(operation, _)| operation)
    }

    pub(super) fn from_wire(numbers: &[i32]) -> Result<Self, ChangeError> {
        numbers.iter().try_fold(Self::default(), |set, number| {
            let known = NAMES.iter().find(|(operation, _)| *operation as i32 == *number);
            Ok(set.with(Self::of(known.ok_or(ChangeError::Newer)?.0)))
        })
    }

    fn entries(self) -> impl Iterator<Item = (Operation, &'static str)> {
        NAMES.into_iter().filter(move |(operation, _)| self.contains(*operation))
    }
}

impl fmt::Display for Operations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.entries().map(|(_, name)| name).collect::<Vec<_>>().join(","))
    }
}

impl std::str::FromStr for Operations {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).try_fold(Self::default(), |set, word| {
            let known = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(word));
            let unknown = || format!("expected a list from {}", Self::ALL.with(Self::LEND));
            Ok(set.with(Self::of(known.ok_or_else(unknown)?.0)))
        })
    }
}

impl Operation {
    /// The operation's name in grants and logs.
    pub fn word(self) -> &'static str {
        Operations::of(self).entries().next().map_or("unknown", |(_, name)| name)
    }
}
