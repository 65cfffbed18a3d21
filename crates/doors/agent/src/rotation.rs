//! Signing while a key is rotated.

use quorate_client::Key;

/// The `outcome` of signing with `key`, or of `again` if that failed and the key's name now stands for
/// another version. The nodes' refusal may be how this agent has learned of the rotation.
pub(crate) async fn retry_if_rotated<T, E, F: Future<Output = Result<T, E>>>(
    key: &Key,
    outcome: Result<T, E>,
    again: impl FnOnce() -> F,
) -> Result<T, E> {
    if outcome.is_err() && !key.is_current() { again().await } else { outcome }
}
