//! What the module learns of its host at `C_Initialize`.

#[derive(Clone)]
pub(crate) struct Host {
    /// Whether the reason for a failure goes to standard error.
    pub(crate) explains: bool,
    /// An agent's address that takes the place of a PIN's.
    pub(crate) socket: Option<Vec<u8>>,
    /// Whether a key that is neither RSA nor EC would make the host give up on all the others.
    pub(crate) knows_few_types: bool,
}
