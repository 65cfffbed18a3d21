//! The requests that have yet to be written to one node.
//!
//! Each belongs to its caller, and the queue only points to it. So what a caller has asked is freed
//! when it leaves, however slow the node is.

use std::pin::Pin;
use std::sync::{Mutex, Weak};
use std::task::{Context, Poll};

use futures_util::Stream;
use quorate_protocol::curve::signing::Bytes;
use quorate_wire::requests::Rest;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

/// Requests that are ready are written together, until they have this many bytes.
const BATCH_LEN: usize = 32 << 10;

/// One encoded request, as its caller holds it.
pub(crate) struct Outgoing {
    /// Taken when the request's turn comes.
    unsent: Mutex<Option<Unsent>>,
    /// The message of its attachment.
    message: Option<Bytes>,
}

struct Unsent {
    head: Vec<u8>,
    rest: Option<Rest>,
    _room: OwnedSemaphorePermit,
}

/// A place in the queue.
pub(crate) enum Queued {
    /// The request with this id, unless its caller has left.
    Asked(u64, Weak<Outgoing>),
    /// A short request that nobody waits for.
    Told(Vec<u8>),
}

/// The bytes of a stream of requests. It ends when the queue has no more senders.
pub(crate) struct Outbox {
    queue: mpsc::Receiver<Queued>,
    /// The request that is partly written.
    begun: Option<(Weak<Outgoing>, Rest)>,
    /// Gets the id of each request that is left out, since no reply to it will come.
    note_skipped: Box<dyn Fn(u64) + Send>,
}

impl Outgoing {
    /// `room` is given back when the request is written or dropped.
    pub(crate) fn new(
        (head, rest): (Vec<u8>, Option<Rest>),
        message: Option<Bytes>,
        room: OwnedSemaphorePermit,
    ) -> Self {
        Self { unsent: Mutex::new(Some(Unsent { head, rest, _room: room })), message }
    }

    fn take(&self) -> Option<Unsent> {
        self.unsent.lock().unwrap().take()
    }
}

impl Outbox {
    pub(crate) fn new(
        queue: mpsc::Receiver<Queued>,
        note_skipped: impl Fn(u64) + Send + 'static,
    ) -> Self {
        Self { queue, begun: None, note_skipped: Box::new(note_skipped) }
    }

    fn begin(&mut self, queued: Queued, out: &mut Vec<u8>) {
        match queued {
            Queued::Asked(id, request) => match request.upgrade().and_then(|it| it.take()) {
                Some(Unsent { head, rest, .. }) => {
                    out.extend_from_slice(&head);
                    self.begun = rest.map(|rest| (request, rest));
                }
                None => (self.note_skipped)(id),
            },
            Queued::Told(bytes) => out.extend_from_slice(&bytes),
        }
    }
}

impl Stream for Outbox {
    type Item = Vec<u8>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Vec<u8>>> {
        let (this, mut out) = (self.get_mut(), Vec::new());
        while out.len() < BATCH_LEN {
            if let Some((request, rest)) = this.begun.take() {
                let held = request.upgrade();
                let message = held.as_ref().and_then(|it| it.message.as_deref());
                this.begun = rest.write_piece(message, &mut out).map(|rest| (request, rest));
                continue;
            }
            match this.queue.poll_recv(context) {
                Poll::Ready(Some(queued)) => this.begin(queued, &mut out),
                Poll::Ready(None) if out.is_empty() => return Poll::Ready(None),
                Poll::Pending if out.is_empty() => return Poll::Pending,
                Poll::Ready(None) | Poll::Pending => break,
            }
        }
        Poll::Ready(Some(out))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::StreamExt;
    use prost::Message;
    use quorate_types::Hash;
    use quorate_wire::pb::UseRequest;
    use quorate_wire::requests::{Attachment, encode};
    use tokio::sync::Semaphore;

    use super::*;

    #[tokio::test]
    async fn a_request_whose_caller_has_left_is_skipped_or_else_names_no_key() {
        let (sender, queue) = mpsc::channel(3);
        let (skip, mut skipped) = mpsc::unbounded_channel();
        let mut outbox = Outbox::new(queue, move |id| skip.send(id).unwrap());
        let attachment = Attachment::whole_message(vec![7; 1 << 20].into(), Hash::Sha256);
        let room = Arc::new(Semaphore::new(3));
        let [begun, queued, _kept] = [1, 2, 3].map(|id| {
            let request = UseRequest { id, key: vec![1; 16], ..UseRequest::default() };
            let request = Arc::new(Outgoing::new(
                encode(request, Some(&attachment)),
                Some(attachment.message().clone()),
                room.clone().try_acquire_owned().unwrap(),
            ));
            assert!(sender.try_send(Queued::Asked(id, Arc::downgrade(&request))).is_ok());
            request
        });

        let mut bytes = outbox.next().await.unwrap();
        assert!(bytes.len() < 128 << 10, "the message is copied in pieces");
        drop((begun, queued, sender));
        while let Some(more) = outbox.next().await {
            bytes.extend_from_slice(&more);
        }
        let (first, last) = bytes.split_at(bytes.len() / 2);
        let [first, last] = [first, last].map(|it| UseRequest::decode(&it[5..]).unwrap());
        assert_eq!((first.id, first.key), (1, Vec::new()));
        assert_eq!(skipped.try_recv(), Ok(2));
        assert_eq!((last.id, last.key), (3, vec![1; 16]));
        assert!(last.message.unwrap().bytes.iter().all(|byte| *byte == 7));
    }
}
