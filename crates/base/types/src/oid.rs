//! The object identifiers of the keys that Quorate holds.

use pkcs8::ObjectIdentifier as Oid;

/// `rsaEncryption` (RFC 8017, A.1).
pub const RSA: Oid = Oid::new_unwrap("1.2.840.113549.1.1.1");
/// `id-RSASSA-PSS` (RFC 8017, A.2.3).
pub const RSA_PSS: Oid = Oid::new_unwrap("1.2.840.113549.1.1.10");
/// `id-mgf1` (RFC 8017, B.2.1).
pub const MGF1: Oid = Oid::new_unwrap("1.2.840.113549.1.1.8");
/// `id-ecPublicKey`, whose parameter names the curve (RFC 5480).
pub const EC: Oid = Oid::new_unwrap("1.2.840.10045.2.1");
/// `secp256r1` (RFC 5480).
pub const P256: Oid = Oid::new_unwrap("1.2.840.10045.3.1.7");
/// `secp384r1` (RFC 5480).
pub const P384: Oid = Oid::new_unwrap("1.3.132.0.34");
/// `id-X25519` (RFC 8410).
pub const X25519: Oid = Oid::new_unwrap("1.3.101.110");
/// `id-Ed25519` (RFC 8410).
pub const ED25519: Oid = Oid::new_unwrap("1.3.101.112");
/// GOST R 34.10-2012 with 256 bits (RFC 9215).
pub const GOST_256: Oid = Oid::new_unwrap("1.2.643.7.1.1.1.1");
/// The hash that a GOST public key names (RFC 9215).
pub const STREEBOG_256: Oid = Oid::new_unwrap("1.2.643.7.1.1.2.2");

/// CryptoPro-A, CryptoPro-XchA and TC 26's 256-bit set B are three names of one curve.
pub const GOST_SETS: [Oid; 3] = [
    Oid::new_unwrap("1.2.643.2.2.35.1"),
    Oid::new_unwrap("1.2.643.2.2.36.0"),
    Oid::new_unwrap("1.2.643.7.1.2.1.1.2"),
];

/// The DER of an X25519 `SubjectPublicKeyInfo`, up to the point.
pub const X25519_SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x6e\x03\x21\x00";
/// The DER of an Ed25519 `SubjectPublicKeyInfo`, up to the point.
pub const ED25519_SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
