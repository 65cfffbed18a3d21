//! The rig's HTTP door, with TLS.

use quorate::failure::Outcome;
use quorate_agent::DoorSettings;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustix::process::Signal;
use tokio_rustls::TlsConnector;

use super::Server;
use crate::host::with_retries;
use crate::rig::Rig;
use crate::{broken, handshake};

/// Gives the door a self-signed certificate on P-256, after which it takes only TLS. The connector
/// makes a full handshake each time.
pub(crate) async fn require_tls(rig: &Rig) -> Outcome<TlsConnector> {
    let pair = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?;
    let signed = CertificateParams::default().self_signed(&pair).map_err(broken)?;
    let (certificate, key) = (rig.path("door.crt"), rig.path("door.key"));
    quorate_fs::write(&certificate, signed.pem().as_bytes(), quorate_fs::PUBLIC)?;
    quorate_fs::write(&key, pair.serialize_pem().as_bytes(), quorate_fs::PRIVATE)?;
    let agent = rig.cluster.home().agent()?;
    let mut settings = DoorSettings::read(&agent)?;
    let http = settings.http.as_mut().expect("a rig has the door");
    (http.certificate, http.key) = (Some(certificate), Some(key));
    settings.save(&agent)?;
    rig.agent.signal(Signal::HUP)?;

    let tls = TlsConnector::from(handshake::Client::new(signed.der().clone())?.0);
    let page = Server::door_of(rig).page("openapi.json").over(Some(&tls));
    with_retries(async || page.once().await).await?;
    Ok(tls)
}
