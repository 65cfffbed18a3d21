//! What the doors that encrypt and decrypt ask of the nodes, for all waiting callers at once.

use std::sync::Arc;

use quorate_client::envelope::{DataKey, Wrap};
use quorate_client::{Client, Error, Key};

use crate::batches::Batches;

/// `F` is the door's own error.
pub(crate) struct Storage<F> {
    client: Client,
    confirmations: Arc<Batches<(), (), F>>,
    unwraps: Arc<Batches<Wrap, Result<DataKey, Error>, F>>,
}

impl<F: Clone + From<Error> + Send + 'static> Storage<F> {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, confirmations: Batches::new(), unwraps: Batches::new() }
    }

    /// Hears from a quorum of the key's nodes, so that nothing is encrypted to a version that is gone.
    pub(crate) async fn confirm(&self, key: &Key) -> Result<(), F> {
        let (client, name) = (self.client.clone(), key.name().to_owned());
        let ask = move |callers: Vec<()>| {
            let (client, name) = (client.clone(), name.clone());
            async move { client.current_key(&name).await.map(|_| callers) }
        };
        self.confirmations.submit(key.id(), vec![()], ask).await.map(drop)
    }

    /// A wrap names its own key, so the door must first check that its caller may use that one.
    pub(crate) async fn unwrap(&self, wrap: &Wrap) -> Result<DataKey, F> {
        let client = self.client.clone();
        let ask = move |wraps: Vec<Wrap>| {
            let client = client.clone();
            async move { client.unwrap(&wraps.iter().collect::<Vec<_>>()).await }
        };
        let mut keys =
            self.unwraps.submit(wrap.version().key_id(), vec![wrap.clone()], ask).await?;
        Ok(keys.remove(0)?)
    }
}
