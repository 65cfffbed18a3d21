//! A cluster's keys as rustls signing keys, with the feature `rustls`.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use quorate_client::{Home, tls::TlsClient};
//! use rustls::pki_types::{CertificateDer, pem::PemObject};
//! use rustls::sign::SingleCertAndKey;
//!
//! # fn example(builder: rustls::ConfigBuilder<rustls::ServerConfig, rustls::WantsVerifier>)
//! # -> Result<(), Box<dyn std::error::Error>> {
//! let chain = CertificateDer::pem_file_iter("www.crt")?.collect::<Result<_, _>>()?;
//! let key = TlsClient::open(&Home::new("/var/lib/quorate"))?.key("www")?;
//! let certified = SingleCertAndKey::from(key.certified(chain)?);
//! let config = builder.with_no_client_auth().with_cert_resolver(Arc::new(certified));
//! # Ok(())
//! # }
//! ```
//!
//! rustls cannot await a signature, so each blocks the thread of its handshake until the nodes
//! answer. Under Tokio, see [`TlsClient::offloading`].

use std::sync::{Arc, mpsc};
use std::time::Duration;

use quorate_wire::pb::Operation;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use rustls::sign::{CertifiedKey, Signer, SigningKey};
use rustls::{OtherError, SignatureAlgorithm, SignatureScheme};
use tokio::runtime::{Builder, Runtime};

use crate::{Client, Curve, Error, Hash, Home, Key, KeyType, SignInput, SignPadding};

/// A [`Client`] with threads of its own, so that any thread may block on it, in a runtime or not.
/// Clones and keys share them.
#[derive(Clone, Debug)]
pub struct TlsClient {
    client: Client,
    threads: Arc<Threads>,
    offloads: bool,
}

impl TlsClient {
    /// Reads `home`, as [`Client::open`] does.
    ///
    /// # Panics
    ///
    /// If the system cannot start a thread.
    pub fn open(home: &Home) -> Result<Self, Error> {
        let runtime = Builder::new_multi_thread().thread_name("quorate-tls").enable_all().build();
        let threads = Threads(Some(runtime.expect("the system can start threads")));
        let client = {
            let _inside = threads.runtime().enter();
            Client::open(home)?
        };
        Ok(Self { client, threads: Arc::new(threads), offloads: false })
    }

    /// Waits in [`tokio::task::block_in_place`], so that a handshake delays no other task, and many
    /// can be signed at once. Use it only where that is allowed: on a multi-threaded runtime, outside
    /// any `LocalSet`.
    #[must_use]
    pub fn offloading(self) -> Self {
        Self { offloads: true, ..self }
    }

    /// Finds a key that signs, as [`Client::key`] does, and blocks meanwhile.
    pub fn key(&self, name: &str) -> Result<TlsKey, Error> {
        let (client, name) = (self.client.clone(), name.to_owned());
        let key = self.wait(async move { client.key(&name).await })?;
        let (algorithm, schemes) = key.usable_for(Operation::Sign, schemes_of(&key))?;
        Ok(TlsKey { client: self.clone(), key, algorithm, schemes })
    }

    fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.threads.runtime().spawn(async move { _ = sender.send(work.await) });
        let receive = || receiver.recv().expect("the client does not panic");
        if self.offloads { tokio::task::block_in_place(receive) } else { receive() }
    }
}

/// An RSA, P-256, P-384 or Ed25519 key, for either side of a handshake.
///
/// A failed signature reaches rustls as [`rustls::Error::Other`], which holds the [`Error`].
#[derive(Clone, Debug)]
pub struct TlsKey {
    client: TlsClient,
    key: Key,
    algorithm: SignatureAlgorithm,
    schemes: &'static [Scheme],
}

impl TlsKey {
    /// Pairs `chain` with the version of this key that its first certificate is for, and fails if
    /// there is none, or it is retired.
    pub fn certified(
        &self,
        chain: Vec<CertificateDer<'static>>,
    ) -> Result<CertifiedKey, rustls::Error> {
        let pair =
            |key: Key| CertifiedKey::new(chain.clone(), Arc::new(Self { key, ..self.clone() }));
        let find = || {
            let catalog = self.key.cluster.catalog();
            let versions = catalog.pinned_versions(self.key.facts.family);
            let mut versions =
                versions.map(|facts| Key { facts: facts.clone(), ..self.key.clone() });
            versions.find(|key| pair(key.clone()).keys_match().is_ok())
        };
        // The certificate may be for a version that this client has yet to hear of.
        let found = find().or_else(|| {
            let client = self.client.client.clone();
            self.client.wait(async move { client.catch_up().await }).ok().and_then(|()| find())
        });
        let key = found.unwrap_or_else(|| self.key.clone());
        if key.is_retired() {
            return Err(OtherError(Arc::new(key.retired(false))).into());
        }
        let certified = pair(key);
        certified.keys_match().map(|()| certified)
    }

    /// Another version of this key, as [`Key::at_version`] finds it.
    pub fn at_version(&self, version: u32) -> Result<Self, Error> {
        let key = self.key.clone();
        let key = self.client.wait(async move { key.at_version(version).await })?;
        Ok(Self { key, ..self.clone() })
    }

    /// As [`Key::with_timeout`].
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { key: self.key.with_timeout(timeout), ..self }
    }
}

impl SigningKey for TlsKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let scheme = *self.schemes.iter().find(|scheme| offered.contains(&scheme.0))?;
        Some(Box::new(SchemeSigner { key: self.clone(), scheme }))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        self.key.public_key().map(Into::into)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.algorithm
    }
}

#[derive(Debug)]
struct SchemeSigner {
    key: TlsKey,
    scheme: Scheme,
}

impl Signer for SchemeSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let (key, message, (_, hash, padding)) =
            (self.key.key.clone(), message.to_vec(), self.scheme);
        let sign = async move { key.sign_any(SignInput::Message(&message), hash, padding).await };
        let signature = self.key.client.wait(sign).map_err(|error| OtherError(Arc::new(error)))?;
        Ok(signature.into_x509())
    }

    fn scheme(&self) -> SignatureScheme {
        self.scheme.0
    }
}

/// A scheme of TLS, and the arguments with which [`Key::sign_any`] follows it.
type Scheme = (SignatureScheme, Hash, SignPadding);

/// Most preferred first. PSS leads, since TLS 1.3 allows PKCS#1 v1.5 only in certificates.
fn schemes_of(key: &Key) -> Option<(SignatureAlgorithm, &'static [Scheme])> {
    use Hash::{Sha256, Sha384, Sha512};
    use SignPadding::{Pkcs1, Pss};
    use SignatureAlgorithm::{ECDSA, ED25519, RSA};
    use SignatureScheme as Tls;

    const RSA_SCHEMES: &[Scheme] = &[
        (Tls::RSA_PSS_SHA256, Sha256, Pss { salt_len: 32 }),
        (Tls::RSA_PSS_SHA384, Sha384, Pss { salt_len: 48 }),
        (Tls::RSA_PSS_SHA512, Sha512, Pss { salt_len: 64 }),
        (Tls::RSA_PKCS1_SHA256, Sha256, Pkcs1),
        (Tls::RSA_PKCS1_SHA384, Sha384, Pkcs1),
        (Tls::RSA_PKCS1_SHA512, Sha512, Pkcs1),
    ];
    match key.key_type() {
        // rustls lacks the `rsa_pss_pss` schemes, and peers accept no others from such a key.
        KeyType::Rsa { .. } if key.restriction().is_pss() => None,
        KeyType::Rsa { .. } => Some((RSA, RSA_SCHEMES)),
        KeyType::Curve(curve) => match curve {
            Curve::P256 => Some((ECDSA, &[(Tls::ECDSA_NISTP256_SHA256, Sha256, Pkcs1)])),
            Curve::P384 => Some((ECDSA, &[(Tls::ECDSA_NISTP384_SHA384, Sha384, Pkcs1)])),
            Curve::Ed25519 => Some((ED25519, &[(Tls::ED25519, Sha512, Pkcs1)])),
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => None,
        },
    }
}

/// A runtime that may be dropped inside another, where a bare one would panic.
#[derive(Debug)]
struct Threads(Option<Runtime>);

impl Threads {
    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("only drop takes the runtime")
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
