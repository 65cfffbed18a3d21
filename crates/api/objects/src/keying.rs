//! The two ways to an object's data key: from its wrap, or from its salt and its name.

use std::io::Write;

use quorate_client::{Client, Key};
use quorate_envelope::{
    self as envelope, DataKey, Encryptor, KeyVersion, NamedSealer, ObjectId, Recipient, Salt,
    Stamp, Wrap,
};
use tokio::runtime::Handle;

use crate::error::{Cause, Error};
use crate::transfer::Pair;

/// As many objects as the nodes take in one request. As many wraps are made together, since they
/// share the tables for the recipient's key.
pub(crate) const GROUP_LEN: usize = 1024;

/// What new objects are encrypted under.
pub enum Keying {
    /// A storage key, to which each is wrapped.
    Wrapped(Recipient),
    /// An OPRF key, whose nodes are asked for the key of each.
    Named(Key),
}

/// The first record of an object.
pub(crate) enum KeyRecord {
    Wrap(Wrap),
    Salt(Salt),
}

/// The key of one new object.
pub(crate) enum Sealer {
    Wrapped(envelope::Sealer),
    Named(NamedSealer),
}

impl Keying {
    /// The version that the objects will need.
    pub fn version(&self) -> Result<KeyVersion, quorate_client::Error> {
        match self {
            Self::Wrapped(recipient) => Ok(recipient.version().clone()),
            Self::Named(key) => key.oprf_version(),
        }
    }

    /// Takes 1 to [`GROUP_LEN`] pairs.
    pub(crate) fn sealers(&self, pairs: &[&Pair], runtime: &Handle) -> Result<Vec<Sealer>, Error> {
        Ok(match self {
            Self::Wrapped(recipient) => {
                recipient.sealers(pairs.len()).into_iter().map(Sealer::Wrapped).collect()
            }
            Self::Named(key) => {
                let names: Vec<_> = pairs.iter().map(|pair| &pair.object_name[..]).collect();
                let sealers = runtime.block_on(key.named_sealers(&names))?;
                sealers.into_iter().map(Sealer::Named).collect()
            }
        })
    }
}

impl KeyRecord {
    pub(crate) fn version(&self) -> &KeyVersion {
        match self {
            Self::Wrap(wrap) => wrap.version(),
            Self::Salt(salt) => salt.version(),
        }
    }

    pub(crate) fn object_id(&self) -> ObjectId {
        match self {
            Self::Wrap(wrap) => wrap.object_id(),
            Self::Salt(salt) => salt.object_id(),
        }
    }

    /// What the body that follows this record must be bound to.
    pub(crate) fn context<'a>(&self, pair: &'a Pair) -> &'a [u8] {
        match self {
            Self::Wrap(_) => &pair.context,
            Self::Salt(_) => &pair.object_name,
        }
    }
}

impl Sealer {
    pub(crate) fn record(&self) -> KeyRecord {
        match self {
            Self::Wrapped(sealer) => KeyRecord::Wrap(sealer.wrap().clone()),
            Self::Named(sealer) => KeyRecord::Salt(sealer.salt().clone()),
        }
    }

    pub(crate) fn of_file(self, source: Stamp) -> Self {
        match self {
            Self::Wrapped(sealer) => Self::Wrapped(sealer.of_file(source)),
            Self::Named(sealer) => Self::Named(sealer.of_file(source)),
        }
    }

    pub(crate) fn start<W: Write>(
        self,
        output: W,
        pair: &Pair,
        detach: bool,
    ) -> Result<Encryptor<W>, envelope::Error> {
        match self {
            Self::Wrapped(sealer) if detach => sealer.detached(output, &pair.context),
            Self::Wrapped(sealer) => sealer.attached(output, &pair.context),
            Self::Named(sealer) => sealer.start(output),
        }
    }
}

/// The key of each object, in order. One fails alone, unless the fault is the cluster's.
pub(crate) async fn data_keys(
    client: &Client,
    objects: &[(&Pair<'_>, KeyRecord)],
) -> Result<Vec<Result<DataKey, Cause>>, Error> {
    let (mut wraps, mut named) = (Vec::new(), Vec::new());
    for (pair, record) in objects {
        match record {
            KeyRecord::Wrap(wrap) => wraps.push(wrap),
            KeyRecord::Salt(salt) => named.push((salt, &pair.object_name[..])),
        }
    }
    let mut unwrapped = client.unwrap(&wraps).await?.into_iter();
    let mut opened = client.open_named(&named).await?.into_iter();
    let keys = objects.iter().filter_map(|(_, record)| match record {
        KeyRecord::Wrap(_) => unwrapped.next(),
        KeyRecord::Salt(_) => opened.next(),
    });
    Ok(keys.map(|key| Ok(key?)).collect())
}
