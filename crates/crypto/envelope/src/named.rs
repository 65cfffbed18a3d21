//! Objects whose data key is the OPRF of their name: figure 2 of Jarecki, Krawczyk and Resch.

use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use quorate_protocol::Secret;

use crate::record::{self, Format, Kind, Record};
use crate::{DataKey, Encryptor, Error, KeyVersion, ObjectId, Stamp};

/// Keeps these inputs from meeting others by chance. Nodes cannot see it, so it bars nobody.
const INPUT_LABEL: &[u8] = b"quorate named object v1";

/// The record that a named object has in place of a wrap. It never changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Salt {
    version: KeyVersion,
    bytes: [u8; 32],
    commitment: [u8; 32],
}

/// A fresh salt and a name, which wait for the OPRF's output to become a [`NamedSealer`].
#[derive(Debug)]
pub struct SaltedName {
    version: KeyVersion,
    salt: [u8; 32],
    name: Vec<u8>,
}

/// The key of one named object. After a fork, only one process may use it.
#[derive(Debug)]
pub struct NamedSealer {
    salt: Salt,
    key: DataKey,
    name: Vec<u8>,
    source: Option<Stamp>,
}

impl SaltedName {
    /// Draws a salt for an object with this name, which must not be empty.
    pub fn new(version: &KeyVersion, name: &[u8]) -> Result<Self, Error> {
        if name.is_empty() {
            return Err(Error::NameNeeded);
        }
        let mut salt = [0; 32];
        aws_lc_rs::rand::fill(&mut salt).expect("the kernel has randomness");
        Ok(Self { version: version.clone(), salt, name: name.into() })
    }

    /// What to give the OPRF.
    pub fn input(&self) -> Vec<u8> {
        input(&self.salt, &self.name)
    }

    /// `output` must have been verified: with a wrong one the object would never open.
    pub fn into_sealer(self, output: &Secret) -> NamedSealer {
        let Self { version, salt: bytes, name } = self;
        let key = DataKey::derive(&version, output);
        let salt = Salt { version, bytes, commitment: key.commitment };
        NamedSealer { salt, key, name, source: None }
    }
}

impl NamedSealer {
    /// The record that the object will start with.
    pub fn salt(&self) -> &Salt {
        &self.salt
    }

    /// Has the object keep the attributes of the file that it is made from.
    #[must_use]
    pub fn of_file(self, source: Stamp) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Starts the object. Its name is also its context.
    pub fn start<W: Write>(self, mut output: W) -> Result<Encryptor<W>, Error> {
        output.write_all(&self.salt.to_bytes())?;
        Encryptor::start(output, &self.key, self.source, &self.name)
    }
}

impl Salt {
    /// The OPRF key that the cluster must hold for the object to open.
    pub fn version(&self) -> &KeyVersion {
        &self.version
    }

    /// The id that the object's body repeats.
    pub fn object_id(&self) -> ObjectId {
        ObjectId::of(&self.commitment)
    }

    /// What to give the OPRF, to open the object under `name`.
    pub fn input(&self, name: &[u8]) -> Vec<u8> {
        input(&self.bytes, name)
    }

    /// The data key, if `output` is the OPRF's for the name that the object was written under.
    pub fn open(&self, output: &Secret) -> Option<DataKey> {
        DataKey::open(&self.version, output, &self.commitment)
    }

    /// Fewer than 512 bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let fields = [&self.version.to_bytes()[..], &self.bytes, &self.commitment];
        record::encode_in(Format::Named, Kind::Salt, &fields)
    }

    /// Reads the record at the start of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::read(&Record::read(bytes).ok()??)
    }

    pub(crate) fn read(record: &Record) -> Option<Self> {
        let salt = record.parse(Kind::Salt, |fields| {
            let version = KeyVersion::read(fields)?;
            Some(Self { version, bytes: fields.array()?, commitment: fields.array()? })
        });
        salt.filter(|_| record.is_in(Format::Named))
    }
}

/// With the salt in it, no output that was fetched beforehand opens a later write of the name, and
/// so revoking a grant protects those. The hash lifts the OPRF's limit on length.
fn input(salt: &[u8; 32], name: &[u8]) -> Vec<u8> {
    [INPUT_LABEL, salt, digest(&SHA256, name).as_ref()].concat()
}
