use std::io::Write;

use quorate_protocol::curve::PublicKey;
use rand::SeedableRng;
use rand::rngs::{StdRng, SysRng};

use crate::record::{self, Fields, Kind};
use crate::{DataKey, Encryptor, Error, KeyVersion, Sealer, Wrap};

const WHAT: &str = "recipient";

/// All that a writer needs in order to encrypt. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    pub(crate) version: KeyVersion,
    pub(crate) public: PublicKey,
}

impl Recipient {
    /// Gives `None` if no storage key can have this curve or this name.
    #[doc(hidden)]
    pub fn new(key: (&str, [u8; 16]), version: (u32, [u8; 16]), public: PublicKey) -> Option<Self> {
        Some(Self { version: KeyVersion::new(key, version, public.curve())?, public })
    }

    /// Reads what [`Self::to_text`] wrote, among any other text.
    pub fn from_text(text: impl AsRef<[u8]>) -> Result<Self, Error> {
        let mut all = record::from_lines(text.as_ref(), (Kind::Recipient, WHAT), Self::read)?;
        all.dedup();
        all.pop().filter(|_| all.is_empty()).ok_or(Error::SeveralRecipients)
    }

    /// The text of a recipient file.
    pub fn to_text(&self) -> String {
        let KeyVersion { name, number, .. } = &self.version;
        let line = record::to_line(WHAT, &record::encode(Kind::Recipient, &[&self.to_bytes()]));
        format!("# Encrypts to version {number} of the key {name}. It holds no secret.\n{line}")
    }

    /// The version of the key that it encrypts to.
    pub fn version(&self) -> &KeyVersion {
        &self.version
    }

    /// Starts an object, with its wrap in front. It will open only with the same `context`.
    pub fn encrypt<W: Write>(&self, output: W, context: &[u8]) -> Result<Encryptor<W>, Error> {
        self.sealers(1).remove(0).attached(output, context)
    }

    /// Fresh keys for `count` objects, which costs less than one at a time.
    pub fn sealers(&self, count: usize) -> Vec<Sealer> {
        let sealer = |(point, secret)| {
            let key = DataKey::derive(&self.version, &secret);
            let wrap = Wrap { version: self.version.clone(), point, commitment: key.commitment };
            Sealer { wrap, key, source: None }
        };
        // The thread's generator would repeat itself after a fork, and with it keys and nonces.
        let rng = &mut StdRng::try_from_rng(&mut SysRng).expect("the kernel has randomness");
        self.public.wrap(count, rng).into_iter().map(sealer).collect()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [self.version.to_bytes(), self.public.to_bytes()].concat()
    }

    pub(crate) fn read(fields: &mut Fields) -> Option<Self> {
        let version = KeyVersion::read(fields)?;
        let public = fields.bytes(2 + version.curve.point_len())?;
        Some(Self { public: PublicKey::from_bytes(version.curve, public).ok()?, version })
    }
}
