//! Making a batch of triples, and verifying each by giving up another (Lindell and Nof).

use std::sync::Arc;

use rand_core::CryptoRng;

use super::Triple;
use super::signer_set::{Header, Prepared, Round, SignerSet};
use crate::Transcript;
use crate::codec::{Array, Digest};
use crate::curve::scalar::Scalar;
use crate::curve::signing::channel::Body;
use crate::curve::signing::ecdsa::{Ecdsa, read_numbers, write_numbers};
use crate::curve::signing::{Bytes, Charge, MAX_BATCH_SIZE, MemoryQuota, Refusal, Slot};

/// One member's state while its signer set makes a batch of triples.
pub(in crate::curve::signing) struct Batch<G: Ecdsa> {
    pub signer_set: Arc<SignerSet<G>>,
    number: u32,
    size: u16,
    charge: Charge,
    /// What this member would have written to itself in the last round.
    pub own: Vec<Scalar<G>>,
    pub stage: Stage<G>,
}

/// What the member has sent. Triples are listed with each kept one before the one that checks it.
pub(in crate::curve::signing) enum Stage<G: Ecdsa> {
    Randoms { coin: Digest },
    Products { coin: Digest, commitments: Vec<Vec<u8>>, factors: Vec<Scalar<G>> },
    Coins { coin: Digest, commitments: Vec<Vec<u8>>, triples: Vec<Triple<G>> },
    Masked { challenge: Scalar<G>, triples: Vec<Triple<G>> },
    Checks { triples: Vec<Triple<G>> },
}

/// Every member's numbers, and the tail that each other member put after its own.
type Heard<G> = (Vec<Vec<Scalar<G>>>, Vec<Vec<u8>>);

impl<G: Ecdsa> Batch<G> {
    /// What one signature's triples are charged, which covers them while they are made.
    const SLOT_BYTES: usize = 32 * Scalar::<G>::LEN;

    /// Round 1 of `docs/design/signing.md`: deals random numbers, and commits to a coin.
    pub(in crate::curve::signing) fn deal(
        signer_set: Arc<SignerSet<G>>,
        number: u32,
        size: u16,
        quota: &MemoryQuota,
        rng: &mut dyn CryptoRng,
    ) -> Result<(Self, Vec<Bytes>), Refusal> {
        let mut pool = signer_set.pool.lock().unwrap();
        if number <= pool.last_batch || !(1..=MAX_BATCH_SIZE).contains(&size) {
            return Err(Refusal::Malformed);
        }
        pool.last_batch = number;
        drop(pool);

        let charge = quota.charge(usize::from(size) * Self::SLOT_BYTES)?;
        let coin = Digest::random(rng);
        let commitment = commitment(signer_set.participants.own().index, number, &coin.0);
        let stage = Stage::Randoms { coin };
        let mut batch = Self { signer_set, number, size, charge, own: Vec::new(), stage };
        let randoms: Vec<_> = (0..8 * size).map(|_| Scalar::random(rng)).collect();
        let messages = batch.share(Round::Randoms, &randoms, &commitment, rng);
        Ok((batch, messages))
    }

    /// Rounds 2 to 6. The last one stores the triples, and leaves no batch.
    pub(in crate::curve::signing) fn advance(
        mut self,
        messages: &[Bytes],
        rng: &mut dyn CryptoRng,
    ) -> Result<(Option<Self>, Vec<Bytes>), Refusal> {
        let stage = std::mem::replace(&mut self.stage, Stage::Checks { triples: Vec::new() });
        let (stage, messages) = match stage {
            // Round 2: sum the random numbers, and deal each local product.
            Stage::Randoms { coin } => {
                let (rows, commitments) = self.hear(Round::Randoms, messages, 32)?;
                let sum = |at: usize| rows.iter().map(|row| row[at].clone()).sum();
                let factors: Vec<Scalar<G>> = (0..rows[0].len()).map(sum).collect();
                let products: Vec<_> = factors.chunks(2).map(|two| &two[0] * &two[1]).collect();
                let messages = self.share(Round::Products, &products, &[], rng);
                (Stage::Products { coin, commitments, factors }, messages)
            }
            // Round 3: reduce the products' degree, and only then reveal the coin, so that every
            // error in a product is fixed before the challenge is known.
            Stage::Products { coin, commitments, factors } => {
                let (rows, _) = self.hear(Round::Products, messages, 0)?;
                let products = self.signer_set.openings.reduce(&rows);
                let triple = |(two, c): (&[Scalar<G>], _)| Triple {
                    a: two[0].clone(),
                    b: two[1].clone(),
                    c,
                };
                let triples = factors.chunks(2).zip(products).map(triple).collect();
                let messages = self.announce(Round::Coins, Vec::new(), &coin.0);
                (Stage::Coins { coin, commitments, triples }, messages)
            }
            // Round 4: derive `α`, and send shares of `ρ = α·a + f` and `σ = b + g`.
            Stage::Coins { coin, commitments, triples } => {
                let (_, coins) = self.hear(Round::Coins, messages, 32)?;
                let challenge = self.toss(coin, coins, &commitments)?;
                let mask = |[kept, spent]: &[Triple<G>; 2]| {
                    [&(&challenge * &kept.a) + &spent.a, &kept.b + &spent.b]
                };
                let masked = triples.as_chunks().0.iter().flat_map(mask).collect();
                let messages = self.announce(Round::Masked, masked, &challenge.to_be());
                (Stage::Masked { challenge, triples }, messages)
            }
            // Round 5: open `ρ` and `σ`, and send a share of each check value.
            Stage::Masked { challenge, triples } => {
                let (rows, named) = self.hear(Round::Masked, messages, Scalar::<G>::LEN)?;
                let agree = named.iter().all(|theirs| **theirs == *challenge.to_be());
                let opened = self.signer_set.openings.open(&rows).filter(|_| agree);
                let opened = opened.ok_or(Refusal::Failed)?;
                let checks = triples.as_chunks().0.iter().zip(opened.as_chunks().0);
                let checks = checks.map(|(two, opened)| check(&challenge, two, opened)).collect();
                let messages = self.announce(Round::Checks, checks, &[]);
                (Stage::Checks { triples: triples.into_iter().step_by(2).collect() }, messages)
            }
            // Round 6: keep the triples only if every check value opens to zero.
            Stage::Checks { triples } => {
                let (rows, _) = self.hear(Round::Checks, messages, 0)?;
                let opened = self.signer_set.openings.open(&rows);
                opened.filter(|all| all.iter().all(Scalar::is_zero)).ok_or(Refusal::Failed)?;
                self.store(triples);
                return Ok((None, Vec::new()));
            }
        };
        Ok((Some(Self { stage, ..self }), messages))
    }

    /// `α`, from coins that match their commitments.
    fn toss(
        &self,
        own: Digest,
        coins: Vec<Vec<u8>>,
        commitments: &[Vec<u8>],
    ) -> Result<Scalar<G>, Refusal> {
        let mut others = self.signer_set.participants.others().zip(&coins).zip(commitments);
        if !others.all(|((by, coin), made)| commitment(by.index, self.number, coin)[..] == made[..])
        {
            return Err(Refusal::Failed);
        }
        let Array(own) = own;
        let coins = self.signer_set.with_own(own.to_vec(), coins).concat();
        Ok(Scalar::derive(&self.number.to_be_bytes(), &coins, b"quorate challenge v1"))
    }

    fn store(mut self, triples: Vec<Triple<G>>) {
        let (mut triples, mut pool) = (triples.into_iter(), self.signer_set.pool.lock().unwrap());
        for index in 0..self.size {
            let [for_nonce, for_key] = [(); 2].map(|()| triples.next().expect("two for each slot"));
            let _charge = self.charge.split_off(Self::SLOT_BYTES);
            let prepared = Prepared { for_nonce, for_key, reservation: None, _charge };
            pool.slots.insert(Slot { batch: self.number, index }, prepared);
        }
    }

    fn share(
        &mut self,
        round: Round,
        secrets: &[Scalar<G>],
        tail: &[u8],
        rng: &mut dyn CryptoRng,
    ) -> Vec<Bytes> {
        let mut rows = self.signer_set.openings.deal(secrets, rng);
        self.own = rows.remove(self.signer_set.participants.me);
        let bodies: Vec<Body> = rows.iter().map(|row| write_numbers(row, tail)).collect();
        let terms = self.size.to_be_bytes();
        self.signer_set
            .seal_to_each(&self.header(round, &terms), bodies.iter().map(|body| &body[..]))
    }

    fn announce(&mut self, round: Round, shares: Vec<Scalar<G>>, tail: &[u8]) -> Vec<Bytes> {
        self.own = shares;
        let terms = self.size.to_be_bytes();
        self.signer_set.seal_to_all(&self.header(round, &terms), &write_numbers(&self.own, tail))
    }

    fn hear(
        &mut self,
        round: Round,
        messages: &[Bytes],
        tail_len: usize,
    ) -> Result<Heard<G>, Refusal> {
        let (len, terms) = (self.own.len() * Scalar::<G>::LEN, self.size.to_be_bytes());
        let bodies = self.signer_set.hear(&self.header(round, &terms), messages, len + tail_len)?;
        let rows: Option<_> = bodies.iter().map(|body| read_numbers(&body[..len])).collect();
        let rows =
            self.signer_set.with_own(std::mem::take(&mut self.own), rows.ok_or(Refusal::Failed)?);
        Ok((rows, bodies.iter().map(|body| body[len..].to_vec()).collect()))
    }

    fn header<'a>(&self, round: Round, terms: &'a [u8]) -> Header<'a> {
        Header { round, slot: Slot { batch: self.number, index: 0 }, terms }
    }
}

/// A share of `α·c - h + σ·f + ρ·g - ρ·σ`, which is `α` times the error in `c`, less that in `h`.
fn check<G: Ecdsa>(
    challenge: &Scalar<G>,
    [kept, spent]: &[Triple<G>; 2],
    [rho, sigma]: &[Scalar<G>; 2],
) -> Scalar<G> {
    let errors = &(challenge * &kept.c) - &spent.c;
    &(&errors + &(sigma * &spent.a)) + &(rho * &(&spent.b - sigma))
}

fn commitment(member: u8, batch: u32, coin: &[u8]) -> [u8; 32] {
    Transcript::new("quorate coin v1")
        .number(member.into())
        .number(batch.into())
        .bytes(coin)
        .finish()
}
