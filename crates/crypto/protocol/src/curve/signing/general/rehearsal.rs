//! Both sides of one multiplication with no channel between them, so that the fuzz targets and the
//! timing test can reach it. No node uses this.

use rand_chacha::ChaCha8Rng;
use rand_core::{CryptoRng, SeedableRng};

use super::base_ot::{self, Received, Receiver, Sender, Sent};
use super::extension::{self, MultiplicationId};
use super::rounds::Multiplication;
use super::vole::{self, Bob, Vole};
use crate::curve::Curve;
use crate::curve::group::{P256, P384};
use crate::curve::scalar::Scalar;

const ID: MultiplicationId = [0; 32];

/// Each step that has a secret or reads a message, and whether it accepts that message.
pub trait Rehearsal {
    /// Good messages for [`Self::transfer`], [`Self::multiply`] and [`Self::finish`].
    fn messages(&self) -> &[Vec<u8>; 3];
    /// Chooses Alice's `Δ` in a batch of base transfers, and finishes both sides of one.
    fn transfer(&self, message: &[u8]) -> bool;
    fn extend(&self, choices: &mut dyn CryptoRng) -> Vec<u8>;
    fn multiply(&self, message: &[u8]) -> bool;
    fn finish(&self, message: &[u8]) -> bool;
}

struct Parties<G: Vole> {
    sent: Sent,
    received: Received,
    inputs: [Scalar<G>; 2],
    bob: Bob<G>,
    messages: [Vec<u8>; 3],
}

/// `secrets` gives `Δ`, `β` and Alice's inputs, and `seed` all else. None unless the curve has ECDSA.
pub fn rehearse(
    curve: Curve,
    secrets: &mut dyn CryptoRng,
    seed: u64,
) -> Option<Box<dyn Rehearsal>> {
    match curve {
        Curve::P256 => Some(Box::new(Parties::<P256>::new(secrets, seed))),
        Curve::P384 => Some(Box::new(Parties::<P384>::new(secrets, seed))),
        Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 | Curve::Ed25519 => None,
    }
}

impl<G: Vole> Parties<G> {
    fn new(secrets: &mut dyn CryptoRng, seed: u64) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (sent, received) = base_ot::deal(base_ot::choices(secrets), rng);
        let inputs = [(); 2].map(|()| Scalar::random(secrets));
        let (bob, extended) = Bob::new(&sent, &ID, secrets);
        let rows = extension::receive(&received, &ID, G::TRANSFERS, &extended).passed();
        let rows = rows.expect("Bob is honest");
        let (_, corrections) = vole::multiply(&rows, *received.choices, inputs.each_ref(), rng);
        let point = G::encode(&G::mul_generator(&Scalar::random(rng)));
        let multiplied =
            [corrections, point.clone(), vec![0; 32], point.repeat(3), vec![0; Scalar::<G>::LEN]];
        let points = Sender::new(ID, rng).message.repeat(1 + 2 * base_ot::COUNT);
        Self { sent, received, inputs, bob, messages: [points, extended, multiplied.concat()] }
    }
}

impl<G: Vole> Rehearsal for Parties<G> {
    fn messages(&self) -> &[Vec<u8>; 3] {
        &self.messages
    }

    fn transfer(&self, message: &[u8]) -> bool {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let Some((senders, receivers)) = message.split_first_chunk() else { return false };
        receivers.try_into().is_ok_and(|theirs| Sender::new(ID, rng).finish(theirs).is_some())
            && Receiver::new(ID, self.received.choices.clone(), rng).finish(senders).is_some()
    }

    fn extend(&self, choices: &mut dyn CryptoRng) -> Vec<u8> {
        let (bob, message) = Bob::<G>::new(&self.sent, &ID, choices);
        std::hint::black_box(bob);
        message
    }

    fn multiply(&self, message: &[u8]) -> bool {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let is_whole = message.len() == extension::message_len(G::TRANSFERS);
        let rows = is_whole.then(|| extension::receive(&self.received, &ID, G::TRANSFERS, message));
        let multiply =
            |rows| vole::multiply(&rows, *self.received.choices, self.inputs.each_ref(), rng);
        std::hint::black_box(rows.and_then(|rows| rows.passed()).map(multiply)).is_some()
    }

    fn finish(&self, message: &[u8]) -> bool {
        let theirs = Multiplication::<G>::read(message);
        theirs.is_some_and(|theirs| self.bob.finish(&theirs.corrections).passed().is_some())
    }
}
