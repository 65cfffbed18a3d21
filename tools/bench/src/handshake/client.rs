//! A TLS client that does as little as it can, since its own time flatters the ratio.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
};

use crate::broken;

/// The last of a crowd waits for all the others.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Client(pub(crate) Arc<ClientConfig>);

impl Client {
    pub(crate) fn new(certificate: CertificateDer<'static>) -> Outcome<Self> {
        let kx_groups = vec![aws_lc_rs::kx_group::X25519];
        let provider = CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() };
        let pin = Pin { certificate, algorithms: provider.signature_verification_algorithms };
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(broken)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(pin))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        Ok(Self(config.into()))
    }

    /// Has `clients` threads each make at least one handshake, and more until `end`. Gives the time
    /// of each.
    pub(super) fn crowd(
        &self,
        server: SocketAddr,
        clients: u16,
        end: Instant,
    ) -> io::Result<Vec<Duration>> {
        let repeat = || {
            let mut waits = Vec::new();
            while waits.is_empty() || Instant::now() < end {
                waits.push(self.handshake(server)?);
            }
            Ok(waits)
        };
        std::thread::scope(|scope| {
            let running: Vec<_> = (0..clients).map(|_| scope.spawn(repeat)).collect();
            let ended = running.into_iter().map(|it| it.join().expect("a client does not panic"));
            Ok(ended.collect::<io::Result<Vec<_>>>()?.concat())
        })
    }

    pub(super) fn handshake(&self, server: SocketAddr) -> io::Result<Duration> {
        // This makes the key share and the ClientHello, before the clock starts.
        let tls = ClientConnection::new(self.0.clone(), server.ip().into());
        let mut tls = tls.map_err(io::Error::other)?;
        let started = Instant::now();
        let mut socket = TcpStream::connect(server)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(READ_TIMEOUT))?;
        while tls.is_handshaking() || tls.wants_write() {
            tls.complete_io(&mut socket)?;
        }
        let elapsed = started.elapsed();

        // Waits for the server to hang up, so that none of its work falls into the next handshake.
        tls.send_close_notify();
        tls.write_tls(&mut socket)?;
        socket.read_to_end(&mut Vec::new())?;
        Ok(elapsed)
    }
}

#[derive(Debug)]
struct Pin {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verified = (*certificate == self.certificate).then(ServerCertVerified::assertion);
        verified.ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _certificate: &CertificateDer<'_>,
        _signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![
            SignatureScheme::RSA_PSS_SHA256,
            SignatureScheme::ECDSA_NISTP256_SHA256,
            SignatureScheme::ED25519,
        ]
    }
}
