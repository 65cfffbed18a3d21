//! A door's TLS, from the settings `certificate` and `key`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_client::Home;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// For a door that carries secrets, and so may go without TLS only on loopback.
pub(crate) fn unless_loopback(
    home: &Home,
    address: SocketAddr,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
) -> Result<Option<TlsAcceptor>, String> {
    let within = |path| home.dir().join(path);
    match (certificate.map(within), key.map(within)) {
        (Some(certificate), Some(key)) => acceptor(&certificate, &key).map(Some),
        (None, None) if address.ip().is_loopback() => Ok(None),
        (None, None) => Err(format!("{address} is not loopback, so it needs TLS")),
        _ => Err("TLS takes both `certificate` and `key`".into()),
    }
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let about = |path: &Path, why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let read = |path| quorate_fs::read_text(path).map_err(|error| error.to_string());
    let text = read(certificate)?;
    let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(|error| about(certificate, &error))?;
    // The parser's own message may quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes());
    let private = private.map_err(|_| about(key, &"it holds no private key"))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    Ok(Arc::new(config.map_err(|error| about(certificate, &error))?).into())
}
