//! Object identifiers, under the names that OpenSSL's configuration files give them.
//!
//! Policies are stored with these names, so an OID that has none here may never get one.

use der::asn1::ObjectIdentifier;

/// With SHA-256, SHA-384 and SHA-512.
pub(super) const PKCS1: [&str; 3] =
    ["1.2.840.113549.1.1.11", "1.2.840.113549.1.1.12", "1.2.840.113549.1.1.13"];
pub(super) const ECDSA: [&str; 3] =
    ["1.2.840.10045.4.3.2", "1.2.840.10045.4.3.3", "1.2.840.10045.4.3.4"];

/// In the order of their bits (RFC 5280, 4.2.1.3).
pub(crate) const KEY_USAGES: [&str; 9] = [
    "digitalSignature",
    "nonRepudiation",
    "keyEncipherment",
    "dataEncipherment",
    "keyAgreement",
    "keyCertSign",
    "cRLSign",
    "encipherOnly",
    "decipherOnly",
];
/// How many of those a leaf may have.
pub(crate) const LEAF_KEY_USAGES: usize = 5;

/// Names and their OIDs.
pub(crate) struct Table(&'static [(&'static str, ObjectIdentifier)]);

const fn oid(dotted: &str) -> ObjectIdentifier {
    ObjectIdentifier::new_unwrap(dotted)
}

pub(crate) const USAGES: Table = Table(&[
    ("serverAuth", oid("1.3.6.1.5.5.7.3.1")),
    ("clientAuth", oid("1.3.6.1.5.5.7.3.2")),
    ("codeSigning", oid("1.3.6.1.5.5.7.3.3")),
    ("emailProtection", oid("1.3.6.1.5.5.7.3.4")),
    ("timeStamping", oid("1.3.6.1.5.5.7.3.8")),
    ("OCSPSigning", oid("1.3.6.1.5.5.7.3.9")),
    ("anyExtendedKeyUsage", oid("2.5.29.37.0")),
]);

pub(crate) const EXTENSIONS: Table = Table(&[
    ("subjectKeyIdentifier", oid("2.5.29.14")),
    ("keyUsage", oid("2.5.29.15")),
    ("subjectAltName", oid("2.5.29.17")),
    ("issuerAltName", oid("2.5.29.18")),
    ("basicConstraints", oid("2.5.29.19")),
    ("crlNumber", oid("2.5.29.20")),
    ("CRLReason", oid("2.5.29.21")),
    ("holdInstructionCode", oid("2.5.29.23")),
    ("invalidityDate", oid("2.5.29.24")),
    ("deltaCRL", oid("2.5.29.27")),
    ("issuingDistributionPoint", oid("2.5.29.28")),
    ("nameConstraints", oid("2.5.29.30")),
    ("crlDistributionPoints", oid("2.5.29.31")),
    ("certificatePolicies", oid("2.5.29.32")),
    ("policyMappings", oid("2.5.29.33")),
    ("authorityKeyIdentifier", oid("2.5.29.35")),
    ("policyConstraints", oid("2.5.29.36")),
    ("extendedKeyUsage", oid("2.5.29.37")),
    ("freshestCRL", oid("2.5.29.46")),
    ("inhibitAnyPolicy", oid("2.5.29.54")),
    ("authorityInfoAccess", oid("1.3.6.1.5.5.7.1.1")),
    ("tlsfeature", oid("1.3.6.1.5.5.7.1.24")),
    ("nonce", oid("1.3.6.1.5.5.7.48.1.2")),
    ("noCheck", oid("1.3.6.1.5.5.7.48.1.5")),
    ("nsCertType", oid("2.16.840.1.113730.1.1")),
    ("nsComment", oid("2.16.840.1.113730.1.13")),
]);

pub(super) const ATTRIBUTES: Table = Table(&[
    ("CN", oid("2.5.4.3")),
    ("serialNumber", oid("2.5.4.5")),
    ("C", oid("2.5.4.6")),
    ("L", oid("2.5.4.7")),
    ("ST", oid("2.5.4.8")),
    ("street", oid("2.5.4.9")),
    ("O", oid("2.5.4.10")),
    ("OU", oid("2.5.4.11")),
    ("postalCode", oid("2.5.4.17")),
    ("emailAddress", oid("1.2.840.113549.1.9.1")),
    ("UID", oid("0.9.2342.19200300.100.1.1")),
    ("DC", oid("0.9.2342.19200300.100.1.25")),
]);

impl Table {
    /// The OID's name, or else its numbers. One that is not in its shortest form is neither.
    pub(super) fn name(&self, oid: ObjectIdentifier) -> String {
        match self.0.iter().find(|(_, known)| *known == oid) {
            Some((name, _)) => name.to_string(),
            None if is(oid, &oid.to_string()) => oid.to_string(),
            None => format!("#{}", hex::encode(oid.as_bytes())),
        }
    }

    /// The stored form of a name or of an OID in numbers.
    pub(crate) fn spell(&self, text: &str) -> Result<String, String> {
        let named = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let numbered = || ObjectIdentifier::new(text).ok().filter(|oid| oid.to_string() == text);
        named.map(|(_, oid)| *oid).or_else(numbered).map(|oid| self.name(oid)).ok_or_else(|| {
            let names = Vec::from_iter(self.0.iter().map(|(name, _)| *name));
            format!("expected an OID in numbers, or one of {}", names.join(", "))
        })
    }
}

pub(super) fn is(oid: ObjectIdentifier, dotted: &str) -> bool {
    ObjectIdentifier::new(dotted) == Ok(oid)
}

/// The stored form of `TYPE=VALUE`.
pub(crate) fn spell_attribute(text: &str) -> Result<String, String> {
    let (name, value) = text.split_once('=').ok_or("expected one attribute, such as O=Example")?;
    match &*ATTRIBUTES.spell(name.trim())? {
        "CN" | "emailAddress" => Err("this is a name, which belongs in the list of names".into()),
        name => Ok(format!("{name}={}", value.trim())),
    }
}
