//! How a node or a client is known: by a long-term Ed25519 key, or a client by its SPIFFE ID.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use quorate_catalog::IdentityKey;
use quorate_fs::{At, FileError};
use quorate_types::oid::ED25519_SPKI_PREFIX;
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use zeroize::Zeroizing;

use crate::spiffe::{SpiffeId, SvidFiles};

/// The key in a certificate. Nothing else in it matters, since identities are pinned.
pub(crate) fn key_in(certificate: &CertificateDer<'_>) -> Option<IdentityKey> {
    let spki = ParsedCertificate::try_from(certificate).ok()?.subject_public_key_info();
    spki.strip_prefix(ED25519_SPKI_PREFIX)?.try_into().ok()
}

/// The private key, and for a SPIFFE client the SVID, with which a process proves itself in TLS.
#[derive(Clone)]
pub struct Identity {
    key: IdentityKey,
    pub(crate) certified: Arc<CertifiedKey>,
    svid: Option<Arc<(SpiffeId, SvidFiles)>>,
}

impl Identity {
    /// Makes a new identity and stores it at `path`, in place of any that is there.
    pub fn create(path: &Path) -> Result<Self, FileError> {
        quorate_fs::write(path, Self::generate().as_bytes(), quorate_fs::PRIVATE)?;
        Self::load(path)
    }

    /// The text of a new identity's file.
    pub fn generate() -> Zeroizing<String> {
        let pair = KeyPair::generate_for(&PKCS_ED25519).expect("the kernel has randomness");
        Zeroizing::new(Zeroizing::new(pair).serialize_pem())
    }

    /// Reads an Ed25519 private key from a PEM file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        Self::parse(&Zeroizing::new(std::fs::read(path).at(path)?), path)
    }

    /// As [`Self::load`], given the text of the file at `path`.
    pub fn parse(pem: &[u8], path: &Path) -> Result<Self, FileError> {
        Self::from_pem(pem).ok_or_else(|| FileError::invalid(path, "not an Ed25519 private key"))
    }

    /// An SVID, whose files are read again for each new connection.
    pub fn load_svid(certificate: &Path, key: &Path) -> Result<Self, FileError> {
        let files = SvidFiles { certificate: certificate.into(), key: key.into() };
        let (id, certified) = files.read()?;
        Ok(Self { key: id.identity(), certified: certified.into(), svid: Some((id, files).into()) })
    }

    /// The public name by which the catalog knows this identity.
    pub fn key(&self) -> IdentityKey {
        self.key
    }

    /// The SPIFFE ID, if the identity is an SVID.
    pub fn spiffe_id(&self) -> Option<&SpiffeId> {
        self.svid.as_ref().map(|svid| &svid.0)
    }

    /// Signs a node's statement, which is a labelled hash and too short to pass for what TLS signs.
    pub fn sign(&self, statement: &[u8; 32]) -> Vec<u8> {
        let signer = self.certified.key.choose_scheme(&[SignatureScheme::ED25519]);
        signer.and_then(|signer| signer.sign(statement).ok()).expect("a node's key is Ed25519")
    }

    pub(crate) fn current(&self) -> Result<Arc<CertifiedKey>, FileError> {
        let Some((id, files)) = self.svid.as_deref() else { return Ok(self.certified.clone()) };
        match files.read()? {
            (found, certified) if found == *id => Ok(certified.into()),
            _ => Err(FileError::invalid(&files.certificate, format!("it is no longer for {id}"))),
        }
    }

    fn from_pem(pem: &[u8]) -> Option<Self> {
        let der =
            PrivatePkcs8KeyDer::from_pem_slice(quorate_fs::decode_text(pem).as_bytes()).ok()?;
        let pair = Zeroizing::new(KeyPair::from_pkcs8_der_and_sign_algo(&der, &PKCS_ED25519).ok()?);
        let certificate = CertificateParams::default().self_signed(&*pair).ok()?.der().clone();
        let key = key_in(&certificate)?;
        let certified =
            CertifiedKey::from_der(vec![certificate], der.into(), &crate::tls::provider()).ok()?;
        Some(Self { key, certified: Arc::new(certified), svid: None })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.key).finish()
    }
}
