use super::key::MODULUS_BITS;
use crate::scheme::Invalid;

/// Why an RSA operation was refused or failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "an RSA key must have {} to {} bits, not {bits}",
        MODULUS_BITS.start(),
        MODULUS_BITS.end()
    )]
    UnsupportedSize { bits: u64 },
    #[error("not a valid RSA public key: {0}")]
    PublicKey(&'static str),
    #[error(
        "a key with public exponent {exponent} can be split across at most {most_nodes} nodes, not {nodes}"
    )]
    ExponentNotCoprime { exponent: String, nodes: u8, most_nodes: u8 },
    #[error("the private exponent does not belong to this public key")]
    PrivateExponent,
    #[error("resharing would grow the key's shares to {bits} bits, past the cap of {cap}")]
    ShareTooLarge { bits: u32, cap: u32 },

    #[error("the key is restricted to {0}")]
    Restricted(quorate_types::RsaRestriction),
    #[error("a {hash} digest has {expected} bytes, not {found}")]
    DigestLength { hash: &'static str, expected: usize, found: usize },
    #[error("a salt for this key and hash has at most {max} bytes, not {found}")]
    SaltLength { max: usize, found: usize },
    #[error("a ciphertext for this key has {expected} bytes, not {found}")]
    CiphertextLength { expected: usize, found: usize },
    #[error("the ciphertext is zero or not below the key's modulus")]
    CiphertextRange,
    /// Every fault in OAEP padding, since telling them apart would be a decryption oracle.
    #[error("decryption failed")]
    Decryption,
    #[error("the random blinding factor has no inverse")]
    Blinding,
    #[error("the result belongs to another request")]
    ForeignRoot,

    #[error("only {found} of the {needed} required partial results are well formed")]
    TooFewPartials { needed: u8, found: u8 },
    #[error("the partial results do not combine to a correct one")]
    WrongPartials,
    #[error(transparent)]
    Invalid(#[from] Invalid),
}
