//! The system's OpenSSL as a baseline on curves.

pub(super) use quorate::commands::bench::openssl::{
    SIGNING_METHOD, rsa_cost, signing_cost, stock, version,
};
use quorate::failure::Outcome;

use super::broken;

/// Microseconds of CPU for a key agreement with a whole key, averaged over a second. `algorithm`
/// is as `openssl speed` names it.
pub(super) async fn agreement_cost(algorithm: &str) -> Outcome<f64> {
    cost(algorithm, "+F5:", 2).await
}

pub(super) async fn ecdsa_cost() -> Outcome<f64> {
    cost("ecdsap256", "+F4:", 2).await
}

pub(super) async fn ed25519_cost() -> Outcome<f64> {
    cost("ed25519", "+F6:", 3).await
}

/// The line that starts with `tag` has operations a second in its `field`, after an index and the bits.
async fn cost(algorithm: &str, tag: &str, field: usize) -> Outcome<f64> {
    let output =
        stock("openssl").args(["speed", "-mr", "-seconds", "1", algorithm]).output().await?;
    let text = String::from_utf8_lossy(&output.stdout);
    let rate = text.lines().find_map(|line| line.strip_prefix(tag)?.split(':').nth(field));
    let rate = rate.and_then(|rate| rate.parse::<f64>().ok());
    Ok(1e6
        / rate
            .ok_or_else(|| broken(format!("`openssl speed` reported nothing for {algorithm}")))?)
}
