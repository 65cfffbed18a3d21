//! Steps of a signature straight to a node, with none of the client library's own order.

use quorate_catalog::{Catalog, LedgerFile};
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::{Bytes, Reply, Request, Step, read_reply};
use quorate_wire::MAX_SIGN_REPLY_LEN;
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Refusal, UseReply, UseRequest, WholeMessage};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::harness::Shell;
use crate::keys::raw::{RUNTIME, dialer};

pub(super) fn catalog(shell: &Shell) -> Catalog {
    LedgerFile::read_cache(&shell.path("dev/node-1/catalog")).unwrap().catalog().clone()
}

pub(super) struct Stream {
    pub(super) node: NodeId,
    pub(super) name: String,
    pub(super) key: Vec<u8>,
    requests: mpsc::UnboundedSender<UseRequest>,
    replies: Streaming<UseReply>,
}

impl Stream {
    /// For the key `www`.
    pub(super) fn open(shell: &Shell, caller: &str, name: &str) -> Self {
        let (dialer, (requests, queue)) = (dialer(shell, caller, name), mpsc::unbounded_channel());
        let opened = RUNTIME.block_on(async {
            let mut keys = dialer.keys().await?.max_decoding_message_size(MAX_SIGN_REPLY_LEN);
            keys.sign(UnboundedReceiverStream::new(queue)).await
        });
        let catalog = catalog(shell);
        let (node, key) =
            (catalog.node_named(name).unwrap().id, catalog.key_named("www").unwrap().id);
        Self {
            node,
            name: name.into(),
            key: key.to_vec(),
            requests,
            replies: opened.unwrap().into_inner(),
        }
    }

    pub(super) fn ask(&mut self, session: u64, step: Step, messages: &[Bytes]) -> Reply {
        self.send(Request { session, step, messages: messages.to_vec() }.to_bytes());
        self.receive().unwrap()
    }

    pub(super) fn send(&self, step: Vec<u8>) {
        self.send_with(step, None);
    }

    pub(super) fn send_with(&self, step: Vec<u8>, message: Option<WholeMessage>) {
        let (key, input) = (self.key.clone(), Some(Input::Signing(step)));
        self.requests
            .send(UseRequest { key, input, message, timeout_ms: 60_000, ..Default::default() })
            .unwrap();
    }

    pub(super) fn receive(&mut self) -> Result<Reply, Refusal> {
        match RUNTIME.block_on(self.replies.message()).unwrap().unwrap().outcome.unwrap() {
            Outcome::Partial(partial) => Ok(read_reply(&partial.value).unwrap()),
            Outcome::Refusal(code) => Err(code.try_into().unwrap()),
        }
    }
}
