//! Signing that this node holds the shares which one admin's change pins or settles.

use quorate_catalog::OwnShares;
use quorate_wire::{pb, unix_time};
use tonic::Status;

use crate::Node;
use crate::resident::Holdings;

pub(super) fn give(node: &Node, change: &pb::Change) -> Result<pb::Attestation, Status> {
    let (catalog, shares) = (node.catalog.current(), node.epochs.shares());
    if change.cluster != catalog.cluster.0 || change.previous != catalog.head.0 {
        return Err(Status::aborted("the change does not follow this node's catalog"));
    }
    let shares = Holdings(&shares, &node.pool);
    let is_true = |action| {
        let keys = catalog.finished_by(action).into_iter();
        let mut own = keys.filter(|key| key.placement().committee.contains(node.me));
        own.all(|key| {
            shares.bear_out(action, key) == Some(true) && key.is_timely(action, unix_time())
        })
    };
    if !change.kinds().all(is_true) {
        return Err(Status::failed_precondition("this node cannot bear the change out"));
    }
    Ok(pb::Attestation {
        node: node.me.to_vec(),
        signature: node.identity.sign(&change.statement()),
    })
}
