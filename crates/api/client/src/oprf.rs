//! The OPRF of RFC 9497, as its client and as its server.

use quorate_catalog::Operations;
use quorate_protocol::Secret;
use quorate_protocol::curve::{self, Exchange, Peer, Suite};
use quorate_wire::pb::Operation;
use quorate_wire::pb::use_request::Input;

use crate::{Error, Key};

/// A point that someone else has blinded, checked to be in the group.
#[derive(Clone, Debug)]
pub struct Element(Peer);

impl Key {
    /// The output of RFC 9497's base mode for `input`, of up to 65,535 bytes: 32 bytes on P-256 and
    /// 64 on ristretto255. The nodes see neither.
    pub async fn oprf(&self, input: &[u8]) -> Result<Secret, Error> {
        Ok(self.oprf_batch(&[input]).await?.remove(0))
    }

    /// As [`Self::oprf`] for 1 to 1,024 inputs, in one round trip.
    pub async fn oprf_batch(&self, inputs: &[&[u8]]) -> Result<Vec<Secret>, Error> {
        let key = self.usable_for(Operation::Oprf, self.facts.public.as_curve())?;
        let suite = Suite::of(key.curve())?;
        let exchange = self.cluster.compute(inputs.len(), || {
            let points = inputs.iter().map(|input| suite.hash_to_group(input));
            Exchange::evaluate(key, &points.collect::<Result<Vec<_>, _>>()?, &mut rand::rng())
        })?;
        let elements = self.multiply(exchange).await?;
        let outputs = inputs.iter().zip(&elements).map(|(input, it)| suite.finalize(input, it));
        Ok(outputs.collect::<Result<_, _>>()?)
    }

    /// The name of this key's suite in RFC 9497, and its public key as an element. The key must be
    /// for the OPRF or for storage.
    pub fn suite(&self) -> Result<(&'static str, Vec<u8>), Error> {
        let key = self.blind_key()?;
        Ok((Suite::of(key.curve())?.identifier(), key.to_element()))
    }

    /// Reads an element as RFC 9497 serialises it. For P-256 it may also be uncompressed.
    pub fn element(&self, bytes: &[u8]) -> Result<Element, Error> {
        Ok(Element(Peer::from_raw(self.blind_key()?.curve(), bytes, None)?))
    }

    /// RFC 9497's `BlindEvaluate` for 1 to 1,024 elements, verified. It serves storage keys too.
    pub async fn blind_evaluate(&self, elements: Vec<Element>) -> Result<Vec<Vec<u8>>, Error> {
        let points: Vec<_> = elements.into_iter().map(|Element(point)| point).collect();
        let key = self.blind_key()?;
        let exchange = self
            .cluster
            .compute(points.len(), || Exchange::proxy(key, &points, &mut rand::rng()))?;
        Ok(self.multiply(exchange).await?.iter().map(|it| it.expose().to_vec()).collect())
    }

    /// Runs an exchange with a key for the OPRF or for storage.
    pub(crate) async fn multiply(&self, exchange: Exchange) -> Result<Vec<Secret>, Error> {
        let (operation, points) = (self.blind_use(), exchange.points().to_vec());
        let input = if operation == Operation::Oprf { Input::Oprf } else { Input::Storage };
        let solved = self.solve(operation, input(points), (self.blind_key()?, &exchange)).await?;
        Ok(solved.root.into_secrets())
    }

    fn blind_key(&self) -> Result<&curve::PublicKey, Error> {
        self.usable_for(self.blind_use(), self.facts.public.as_curve())
    }

    fn blind_use(&self) -> Operation {
        if self.facts.uses == Operations::STORAGE { Operation::Storage } else { Operation::Oprf }
    }
}
