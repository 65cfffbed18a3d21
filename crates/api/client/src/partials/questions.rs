//! What one attempt has asked of which node, and who is still to answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_audit::Salt;
use quorate_catalog::{Catalog, Key};
use quorate_protocol::NodeId;
use quorate_wire::pb::UseRequest;
use quorate_wire::requests::Attachment;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Call;
use crate::channel::{Answer, Asked, NodeChannel, Traffic, Waiter};
use crate::whole::Whole;

/// The requests of one attempt, and the nodes that it can still ask.
pub(super) struct Questions<'a> {
    call: &'a Call<'a>,
    salt: Salt,
    message: Option<Attachment>,
    channels: BTreeMap<NodeId, Arc<NodeChannel>>,
    /// The nodes that have not been asked yet, the best last.
    spares: Vec<NodeId>,
    asked: Vec<(Question, Progress)>,
    /// They are withdrawn when the attempt ends.
    requests: Vec<Asked>,
    sender: mpsc::UnboundedSender<(usize, Answer)>,
    answers: mpsc::UnboundedReceiver<(usize, Answer)>,
}

/// One request for a partial result.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Question {
    pub(super) node: NodeId,
    /// Empty for the node's latest.
    pub(super) sharing: Vec<u8>,
    pub(super) prove: bool,
}

/// Where one question stands. A late one may still be answered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Awaited,
    Late,
    Answered,
}

impl<'a> Questions<'a> {
    pub(super) fn new(call: &'a Call<'a>, catalog: &Catalog, key: &Key, salt: Salt) -> Self {
        let holders = call.key.cluster.ranked_holders(Traffic::Partials, catalog, key);
        let spares = Vec::from_iter(holders.iter().rev().map(|(id, _)| *id));
        let channels = BTreeMap::from_iter(holders);
        let (sender, answers) = mpsc::unbounded_channel();
        let message = call.key.disclose(call.whole, catalog).map(Whole::attach);
        let (asked, requests) = (Vec::new(), Vec::new());
        Self { call, salt, message, channels, spares, asked, requests, sender, answers }
    }

    /// Asks, unless this very question has been asked before.
    pub(super) fn ask(&mut self, question: Question) {
        let is_new = self.asked.iter().all(|(asked, _)| *asked != question);
        let Some(channel) = self.channels.get(&question.node).filter(|_| is_new) else { return };
        let request = UseRequest {
            id: 0,
            key: self.call.key.facts.id.to_vec(),
            sharing: question.sharing.clone(),
            timeout_ms: (self.call.deadline - Instant::now()).as_millis() as u32,
            prove: question.prove,
            input: Some(self.call.input.clone()),
            loan: None,
            audit_salt: self.salt.into(),
            message: None,
        };
        let waiter = Waiter { question: self.asked.len(), answers: self.sender.clone() };
        self.requests.extend(channel.ask(request, self.message.as_ref(), waiter));
        self.spares.retain(|spare| *spare != question.node);
        self.asked.push((question, Progress::Awaited));
    }

    /// Asks spares until `wanted` nodes are awaited, late ones not counted.
    pub(super) fn top_up(&mut self, wanted: usize) {
        while self.nodes_with(|progress| progress == Progress::Awaited).len() < wanted
            && let Some(node) = self.spares.pop()
        {
            self.ask(Question { node, sharing: Vec::new(), prove: false });
        }
    }

    pub(super) async fn next_answer(&mut self) -> (Question, Answer) {
        let (number, answer) = self.answers.recv().await.expect("we hold a sender");
        let (question, progress) = &mut self.asked[number];
        *progress = Progress::Answered;
        (question.clone(), answer)
    }

    pub(super) fn mark_late(&mut self) {
        for (question, progress) in &mut self.asked {
            if *progress == Progress::Awaited {
                *progress = Progress::Late;
                self.channels[&question.node].note_late();
            }
        }
    }

    pub(super) fn count(&self) -> usize {
        self.asked.len()
    }

    pub(super) fn has_spares(&self) -> bool {
        !self.spares.is_empty()
    }

    pub(super) fn is_owed_a_proof(&self) -> bool {
        let mut open = self.asked.iter().filter(|(_, progress)| *progress != Progress::Answered);
        open.any(|(question, _)| question.prove)
    }

    /// The nodes that owe an answer, late or not.
    pub(super) fn pending(&self) -> BTreeSet<NodeId> {
        self.nodes_with(|progress| progress != Progress::Answered)
    }

    pub(super) fn channels(&self) -> &BTreeMap<NodeId, Arc<NodeChannel>> {
        &self.channels
    }

    fn nodes_with(&self, wanted: impl Fn(Progress) -> bool) -> BTreeSet<NodeId> {
        let chosen = self.asked.iter().filter(|(_, progress)| wanted(*progress));
        chosen.map(|(question, _)| question.node).collect()
    }
}
