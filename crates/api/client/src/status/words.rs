//! The fields of reports that take one of a few words.

/// Defines an enum that displays and serialises as its variants' words.
macro_rules! words {
    (#[$doc:meta] $name:ident { $($(#[$variant_doc:meta])+ $variant:ident = $word:literal,)* }) => {
        #[$doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])+ #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

words! {
    /// Where a key is in its life.
    KeyPhase {
        /// It is being dealt or generated.
        Pending = "pending",
        /// It is in use.
        Active = "active",
        /// It is in use, and is being reshared.
        Moving = "moving",
        /// It is out of use, and can be brought back until it is erased.
        Deleted = "deleted",
    }
}

words! {
    /// Where one version of a key is in its life.
    VersionPhase {
        /// It is being made.
        Pending = "pending",
        /// It is published, and takes over the signing at a set time.
        Published = "published",
        /// The nodes serve it.
        Active = "active",
        /// The nodes serve it until a set time.
        Retiring = "retiring",
        /// The nodes refuse it.
        Retired = "retired",
    }
}

words! {
    /// How a key came into the cluster.
    Origin {
        /// From a key file.
        Imported = "imported",
        /// From the HSMs that it was already in.
        Adopted = "adopted",
        /// Made by an admin, by the nodes or by an HSM.
        Generated = "generated",
        /// From a backup.
        Restored = "restored",
    }
}

words! {
    /// The protocol with which an ECDSA key signs.
    SigningPath {
        /// `2k-1` nodes sign on triples that were prepared ahead.
        Fast = "fast",
        /// Any `k` nodes sign, more slowly.
        General = "general",
        /// The threshold is 1, so one node signs alone.
        Local = "local",
        /// Too few nodes are up.
        None = "none",
    }
}

words! {
    /// The health of a node's engine.
    EngineState {
        /// In service.
        Up = "up",
        /// Out of service until it passes a test.
        Failed = "failed",
        /// Out of service for a wrong result.
        Disabled = "disabled",
        /// A state that only a later release knows.
        Unknown = "unknown",
    }
}

words! {
    /// What an alarm is about. Scripts and alert rules go by these words.
    AlarmKind {
        /// A node does not answer, or not with its identity.
        NodeDown = "node-down",
        /// A node answers far later than most.
        NodeSlow = "node-slow",
        /// A node's clock, or this machine's, is far from the others'.
        ClockSkew = "clock-skew",
        /// Fewer than `k` nodes that answer hold current shares.
        KeyUnusable = "key-unusable",
        /// An epoch is overdue for want of a quorum.
        RefreshPaused = "refresh-paused",
        /// A node has missed epochs, and a quorum refreshes without it.
        NodeLeftOut = "node-left-out",
        /// A node lacks current shares.
        ShareMissing = "share-missing",
        /// A resharing, which moves a key to another committee, is not complete.
        MoveUnfinished = "move-unfinished",
        /// An import or creation was interrupted.
        KeyPending = "key-pending",
        /// A rotation was interrupted.
        RotationUnfinished = "rotation-unfinished",
        /// Nodes refuse a version, and still hold its shares.
        VersionRetired = "version-retired",
        /// The delay of a key's deletion has passed.
        KeyDeleted = "key-deleted",
        /// The last backup lacks the key versions named.
        BackupStale = "backup-stale",
        /// A key's certificate has less than a sixth of its life, or two days, left.
        CertificateExpiring = "certificate-expiring",
        /// A key's certificate has expired.
        CertificateExpired = "certificate-expired",
        /// A grant ends within seven days.
        GrantExpiring = "grant-expiring",
        /// A grant has ended, and is still listed.
        GrantExpired = "grant-expired",
        /// A message came from an old copy of a node, or from a node whose disk was rolled back.
        StaleCopy = "stale-copy",
        /// Two copies of a node have been running.
        TwoCopies = "two-copies",
        /// A node missed too many of another's link keys to verify the current one.
        AwayTooLong = "away-too-long",
        /// A node signed a message that failed a check.
        Misbehaved = "misbehaved",
        /// This host met a bad partial result in the last day.
        WrongAnswer = "wrong-answer",
        /// A node will not sign with a peer that failed a check of the general path.
        Barred = "barred",
        /// An engine or HSM is out of service, for the reason given.
        EngineFailed = "engine-failed",
        /// An engine gave a wrong result and is disabled, or two disagreed.
        EngineWrong = "engine-wrong",
        /// A node's HSM lacks a resident key, or its part of a share.
        HsmKeyMissing = "hsm-key-missing",
        /// A node cannot write its shares, catalog or audit log.
        DiskFailed = "disk-failed",
        /// A share file failed its check.
        DamagedFile = "damaged-file",
        /// Raft cannot use its file.
        RaftStopped = "raft-stopped",
        /// No majority of the voters names a leader.
        NoLeader = "no-leader",
        /// A node lacks changes, or cannot confirm them.
        CatalogBehind = "catalog-behind",
        /// Admins signed conflicting changes.
        CatalogForked = "catalog-forked",
        /// A node has changes in force that this machine does not accept.
        CatalogDiffers = "catalog-differs",
        /// A node cannot read the changes that this `quorate` signs.
        NodeOutdated = "node-outdated",
        /// A newer node raised an alarm.
        Unknown = "unknown",
    }
}
