//! Clients that prove themselves with SPIFFE X.509 identity documents, which are called SVIDs.

mod constraints;
mod path;

use std::path::{Path, PathBuf};

use quorate_catalog::Catalog;
pub use quorate_catalog::SpiffeId;
use quorate_fs::FileError;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use crate::{IdentityKey, tls};

/// How a node's refusal of an SVID starts. The reason follows.
pub const REFUSAL: &str = "the SVID is refused: ";

/// The most certificates in a chain. Many more would let a stranger make the search for a path
/// costly.
const MAX_CHAIN_LEN: usize = 6;

/// What a caller showed, and proved that it has the key of.
#[derive(Clone, Debug)]
pub struct Svid {
    pub id: SpiffeId,
    chain: Vec<CertificateDer<'static>>,
}

/// Where a client's SVID is kept fresh.
#[derive(Clone, Debug)]
pub(crate) struct SvidFiles {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

/// The ID in a leaf certificate, by the rules of X509-SVID, 5.2.
pub(crate) fn id_in(certificate: &CertificateDer<'_>) -> Option<SpiffeId> {
    let (_, leaf) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let usage = leaf.key_usage().ok()?;
    if leaf.is_ca() || usage.is_some_and(|it| it.value.key_cert_sign() || it.value.crl_sign()) {
        return None;
    }
    let names = &leaf.subject_alternative_name().ok()??.value.general_names;
    match names.iter().filter(|name| matches!(name, GeneralName::URI(_))).collect::<Vec<_>>()[..] {
        [GeneralName::URI(only)] => only.parse().ok(),
        _ => None,
    }
}

impl Svid {
    pub(crate) fn of(chain: &[CertificateDer<'static>]) -> Option<Self> {
        let leaf = chain.first().filter(|_| chain.len() <= MAX_CHAIN_LEN)?;
        Some(Self { id: id_in(leaf)?, chain: chain.to_vec() })
    }

    /// Checks that it is valid now, under the authorities of its own domain.
    pub fn verify(&self, catalog: &Catalog) -> Result<IdentityKey, String> {
        let bundle = catalog.trust_bundles.get(self.id.domain());
        let authorities = bundle.ok_or("its trust domain has no bundle")?.iter();
        path::verify(self, authorities.map(|der| &der[..])).map(|()| self.id.identity())
    }
}

impl SvidFiles {
    pub(crate) fn read(&self) -> Result<(SpiffeId, CertifiedKey), FileError> {
        let invalid = |path: &Path, why: &str| FileError::invalid(path, why);
        let text = quorate_fs::read_text(&self.certificate)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|_| invalid(&self.certificate, "it holds no certificate"))?;
        let id = chain.first().and_then(id_in);
        let id =
            id.ok_or_else(|| invalid(&self.certificate, "it does not start with an X.509 SVID"))?;
        let key = PrivateKeyDer::from_pem_slice(quorate_fs::read_text(&self.key)?.as_bytes())
            .map_err(|_| invalid(&self.key, "it holds no private key"))?;
        let certified = CertifiedKey::from_der(chain, key, &tls::provider());
        Ok((id, certified.map_err(|_| invalid(&self.key, "it is not the key of the SVID"))?))
    }
}
