//! 128 oblivious transfers of random keys, on ristretto255: figures 3 and 6 of "Batching Base
//! Oblivious Transfers" (McQuoid, Rosulek and Roy, 2021).

use aws_lc_rs::digest::{SHA512, digest};
use curve25519_dalek::RistrettoPoint;
use rand_core::CryptoRng;
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use crate::Transcript;
use crate::curve::group::{Group, Ristretto255 as G};
use crate::curve::scalar::Scalar;

/// How many there are, which is the security level in bits.
pub(super) const COUNT: usize = 128;
pub(super) const SENDER_LEN: usize = G::POINT_LEN;
pub(super) const RECEIVER_LEN: usize = COUNT * 2 * G::POINT_LEN;

pub(super) type Key = [u8; 32];
/// Names the pair and the batch's direction.
pub(super) type BatchId = [u8; 32];

type Point = <G as Group>::Point;

/// The sender, once it has sent `A`.
pub(super) struct Sender {
    id: BatchId,
    secret: Scalar<G>,
    pub message: Vec<u8>,
}

/// The receiver, once it has sent each `(s_0, s_1)`.
pub(super) struct Receiver {
    id: BatchId,
    choices: Zeroizing<u128>,
    secrets: Vec<Scalar<G>>,
    pub message: Vec<u8>,
}

/// The sender's result: both keys of each transfer.
pub(super) struct Sent(pub Zeroizing<Vec<[Key; 2]>>);

/// The receiver's result: its choices `Δ`, from the lowest bit up, and the key that each chose.
pub(super) struct Received {
    pub choices: Zeroizing<u128>,
    pub keys: Zeroizing<Vec<Key>>,
}

impl Sender {
    pub(super) fn new(id: BatchId, rng: &mut dyn CryptoRng) -> Self {
        let secret = Scalar::random(rng);
        Self { id, message: G::encode(&G::mul_generator(&secret)), secret }
    }

    /// Also gives the hash of the batch's messages.
    pub(super) fn finish(self, theirs: &[u8; RECEIVER_LEN]) -> Option<(Sent, [u8; 32])> {
        let transcript = transcript(&self.id, &self.message, theirs);
        let mut keys = Zeroizing::new(Vec::with_capacity(COUNT));
        for (index, both) in theirs.as_chunks::<32>().0.chunks(2).enumerate() {
            let key = |choice: u8| {
                let [chosen, other] = [choice, 1 - choice].map(|at| &both[usize::from(at)]);
                let point = G::add(&read(chosen)?, &hash(&self.id, index, choice, other));
                let shared = (!G::is_identity(&point)).then(|| G::mul(&point, &self.secret))?;
                Some(key(&transcript, index, choice, G::secret(&shared).expose()))
            };
            keys.push([key(0)?, key(1)?]);
        }
        Some((Sent(keys), transcript))
    }
}

impl Receiver {
    pub(super) fn new(id: BatchId, choices: Zeroizing<u128>, rng: &mut dyn CryptoRng) -> Self {
        let secrets: Vec<_> = (0..COUNT).map(|_| Scalar::random(rng)).collect();
        let mut message = Vec::with_capacity(RECEIVER_LEN);
        for (index, secret) in secrets.iter().enumerate() {
            let (choice, mut uniform) = (bit(*choices, index), [0; 64]);
            rng.fill_bytes(&mut uniform);
            let mut other = RistrettoPoint::from_uniform_bytes(&uniform).compress().to_bytes();
            let chosen = *G::mul_generator(secret) - *hash(&id, index, choice, &other);
            let mut chosen = chosen.compress().to_bytes();
            for (first, second) in chosen.iter_mut().zip(&mut other) {
                u8::conditional_swap(first, second, Choice::from(choice));
            }
            message.extend([chosen, other].as_flattened());
        }
        Self { id, choices, secrets, message }
    }

    /// Also gives the hash of the batch's messages.
    pub(super) fn finish(self, theirs: &[u8; SENDER_LEN]) -> Option<(Received, [u8; 32])> {
        let transcript = transcript(&self.id, theirs, &self.message);
        let shared = G::multiples(&read(theirs)?, &self.secrets);
        let keys = shared.iter().enumerate().map(|(index, shared)| {
            key(&transcript, index, bit(*self.choices, index), shared.expose())
        });
        let keys = Zeroizing::new(keys.collect());
        Some((Received { choices: self.choices, keys }, transcript))
    }
}

/// A random `Δ`.
pub(super) fn choices(rng: &mut dyn CryptoRng) -> Zeroizing<u128> {
    Zeroizing::new(u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64()))
}

/// Both sides' results from a trusted dealer, which is far quicker. It is for tests.
pub(super) fn deal(choices: Zeroizing<u128>, rng: &mut dyn CryptoRng) -> (Sent, Received) {
    let mut both = Zeroizing::new(vec![[Key::default(); 2]; COUNT]);
    rng.fill_bytes(both.as_flattened_mut().as_flattened_mut());
    let keys = both.iter().enumerate().map(|(at, two)| two[usize::from(bit(*choices, at))]);
    let keys = Zeroizing::new(keys.collect());
    (Sent(both), Received { choices, keys })
}

pub(super) fn bit(bits: u128, index: usize) -> u8 {
    (bits >> index) as u8 & 1
}

fn read(bytes: &[u8]) -> Option<Point> {
    G::decode(bytes).filter(|point| !G::is_identity(point))
}

/// `H_choice`.
fn hash(id: &BatchId, index: usize, choice: u8, point: &[u8]) -> Point {
    let input = Transcript::new("quorate base ot point v1").bytes(id).number(index as u64);
    let uniform = digest(&SHA512, &input.bytes([choice]).bytes(point).finish());
    let uniform = uniform.as_ref().try_into().expect("SHA-512 gives 64 bytes");
    RistrettoPoint::from_uniform_bytes(uniform).into()
}

fn transcript(id: &BatchId, senders: &[u8], receivers: &[u8]) -> [u8; 32] {
    Transcript::new("quorate base ot v1").bytes(id).bytes(senders).bytes(receivers).finish()
}

fn key(transcript: &[u8; 32], index: usize, choice: u8, shared: &[u8]) -> Key {
    let input = Transcript::new("quorate base ot key v1").bytes(transcript).number(index as u64);
    input.bytes([choice]).bytes(shared).finish()
}

#[cfg(test)]
pub(super) mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;

    const ID: BatchId = [1; 32];

    fn parties() -> (Sender, Receiver) {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        (Sender::new(ID, rng), Receiver::new(ID, choices(rng), rng))
    }

    pub(in super::super) fn transfer() -> (Sent, Received) {
        let (sender, receiver) = parties();
        let (to_receiver, to_sender) = (sender.message.clone(), receiver.message.clone());
        let (sent, transcript) = sender.finish(&to_sender.try_into().unwrap()).unwrap();
        let (received, same) = receiver.finish(&to_receiver.try_into().unwrap()).unwrap();
        assert_eq!(transcript, same);
        (sent, received)
    }

    #[test]
    fn the_receiver_has_the_key_that_it_chose_and_all_keys_differ() {
        let (Sent(both), Received { choices, keys }) = transfer();
        assert!((32..96).contains(&choices.count_ones()));
        for (index, key) in keys.iter().enumerate() {
            assert_eq!(*key, both[index][usize::from(bit(*choices, index))]);
        }
        assert_eq!(std::collections::BTreeSet::from_iter(both.as_flattened()).len(), 2 * COUNT);
    }

    #[test]
    fn what_is_no_point_or_would_give_a_known_key_is_refused() {
        let other = parties().1.message[32..64].to_vec();
        let cancelling = G::encode(&G::negate(&hash(&ID, 0, 0, &other)));
        for bad in [vec![0; 32], vec![0xff; 32], cancelling] {
            let (sender, Receiver { mut message, .. }) = parties();
            message[..32].copy_from_slice(&bad);
            assert!(sender.finish(&message.try_into().unwrap()).is_none());
        }
        for bad in [[0; 32], [0xff; 32]] {
            assert!(parties().1.finish(&bad).is_none());
        }
    }

    #[test]
    fn a_receiver_that_repeats_itself_gets_unrelated_keys() {
        let (sender, Receiver { message, .. }) = parties();
        let repeated = message[..32].repeat(2 * COUNT).try_into().unwrap();
        let (Sent(both), _) = sender.finish(&repeated).unwrap();
        assert_eq!(std::collections::BTreeSet::from_iter(both.as_flattened()).len(), 2 * COUNT);
    }
}
