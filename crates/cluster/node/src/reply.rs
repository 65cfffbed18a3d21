//! Answers one request of the data path, and keeps the books on it.

use std::sync::Arc;
use std::time::Instant;

use prost::Message;
use quorate_audit::{Entry, Event, Log};
use quorate_catalog::{Issuance, Policy, Rate, Reach};
use quorate_monitor::InFlight;
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::{self, Operation, Refusal};
use tokio::sync::mpsc::OwnedPermit;
use tonic::Status;

use crate::account::Charge;
use crate::monitor::REQUESTS;

/// A reply, with the charge that counts against its caller until the connection takes it.
pub(crate) type Sent = (Result<pb::UseReply, Status>, Charge);

/// The reply that one request is owed. Its place in the caller's stream is reserved, so that a
/// worker never waits for a slow reader.
pub(crate) struct Reply {
    pub(crate) id: u64,
    pub(crate) catalog_sequence: u64,
    pub(crate) place: OwnedPermit<Sent>,
    pub(crate) charge: Charge,
    pub(crate) audit: Arc<Log>,
    pub(crate) operation: Operation,
    /// Who asks, and for which key.
    pub(crate) entry: Entry,
    pub(crate) rate: Option<(Reach, Rate)>,
    /// What alone may be signed, if the caller's grant is restricted.
    pub(crate) policy: Option<Policy>,
    /// What that policy has let through, which is logged before an answer leaves.
    pub(crate) issued: Option<Box<Issuance>>,
    pub(crate) is_use: bool,
    pub(crate) arrived: Instant,
    pub(crate) in_flight: Option<InFlight>,
}

impl Reply {
    /// Marks the request as so many uses of the key, unless the grant's rate refuses it. Of the
    /// steps of a signature, only one is a use.
    pub(crate) fn count(mut self, uses: u32) -> Option<Self> {
        self.entry.count = (uses > 1).then_some(uses.into());
        if let Some((reach, rate)) = self.rate.take()
            && !self.charge.account().spend((reach, self.operation, rate), uses, self.arrived)
        {
            self.refuse(Refusal::Limited);
            return None;
        }
        Some(Self { is_use: true, ..self })
    }

    pub(crate) fn refuse(self, refusal: Refusal) {
        self.send(Outcome::Refusal(refusal.into()), word(refusal));
    }

    /// Refuses by a rule of the caller's grant, which both the caller and the audit log are told.
    pub(crate) fn forbid(mut self, rule: String) {
        let outcome = Outcome::Refusal(Refusal::Forbidden.into());
        self.entry.detail = Some(rule.clone());
        self.record(&outcome, word(Refusal::Forbidden));
        self.deliver(outcome, rule);
    }

    /// Tells the caller what to send next, which is neither a use nor a refusal.
    pub(crate) fn prompt(self, lack: Refusal) {
        self.deliver(Outcome::Refusal(lack.into()), String::new());
    }

    /// `verdict` is for the audit log and the metrics.
    pub(crate) fn send(mut self, outcome: Outcome, verdict: &'static str) {
        if self.is_use && verdict == "ok" && self.policy.is_some() {
            if self.issued.is_some() {
                return self.once_on_record(move |reply| reply.send(outcome, verdict));
            }
            self.entry.detail = Some(Entry::RESTRICTED.into());
        }
        self.record(&outcome, verdict);
        self.deliver(outcome, String::new());
    }

    /// Logs what this use issues, if anything, and goes on. For a certificate that waits until the
    /// line is on disk, so that no crash leaves one unrecorded. `next` must not block.
    pub(crate) fn once_on_record(mut self, next: impl FnOnce(Self) + Send + 'static) {
        let is_use = self.is_use;
        let Some(issued) = self.issued.take_if(|_| is_use) else { return next(self) };
        let (log, must_last) = (self.audit.clone(), issued.kind.is_certificate());
        let entry =
            Entry { event: Event::Issue, use_id: None, issued: Some(issued), ..self.entry.clone() };
        if !must_last {
            log.record(entry);
            return next(self);
        }
        log.record_durably(entry, move |written| match written {
            Ok(()) => next(self),
            Err(why) => {
                self.entry.detail = Some(why.into());
                self.refuse(Refusal::Busy);
            }
        });
    }

    fn record(&mut self, outcome: &Outcome, verdict: &'static str) {
        if self.is_use || matches!(outcome, Outcome::Refusal(_)) {
            REQUESTS.note(self.operation.word(), verdict, self.arrived.elapsed());
            let event = if verdict == "ok" { Event::Use } else { Event::Refusal };
            let entry = std::mem::replace(&mut self.entry, Entry::new(event, "", ""));
            // A flood of refusals shares a line only if they are equal.
            let use_id = entry.use_id.filter(|_| event == Event::Use);
            self.audit.record(Entry { event, outcome: verdict.into(), use_id, ..entry });
        }
    }

    fn deliver(mut self, outcome: Outcome, rule: String) {
        let reply = pb::UseReply {
            id: self.id,
            catalog_sequence: self.catalog_sequence,
            outcome: Some(outcome),
            rule,
        };
        self.charge.raise_to(reply.encoded_len());
        self.place.send((Ok(reply), self.charge));
        drop(self.in_flight);
    }
}

pub(crate) fn word(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::Denied => "denied",
        Refusal::UnknownKey => "unknown-key",
        Refusal::WrongUse => "wrong-use",
        Refusal::Malformed | Refusal::Unspecified => "malformed",
        Refusal::NoShare => "no-share",
        Refusal::Busy => "busy",
        Refusal::Retired => "retired",
        Refusal::Limited => "limited",
        Refusal::NoEngine => "no-engine",
        Refusal::Forbidden => "forbidden",
        Refusal::NoHsmKey => "no-hsm-key",
    }
}
