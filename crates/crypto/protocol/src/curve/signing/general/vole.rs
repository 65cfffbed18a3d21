//! Multiplying two of Alice's numbers by a random one of Bob's: the random vector OLE of DKLs23,
//! Protocol 5.2. Step numbers are those of `docs/design/dkls23.md`.

use std::array::from_fn;
use std::sync::LazyLock;

use rand_core::CryptoRng;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::base_ot::Sent;
use super::expander::{Block, Expander, GROUP};
use super::extension::{self, Chosen, MultiplicationId, Rows};
use super::pairs::Unchecked;
use crate::Transcript;
use crate::curve::group::{Group, P256, P384};
use crate::curve::modular::Modular;
use crate::curve::scalar::Scalar;
use crate::curve::signing::ecdsa::Ecdsa;

/// A curve's parameters for multiplying.
pub(in crate::curve::signing) trait Vole: Ecdsa {
    /// `ξ`: 256 more transfers than the order has bits. The threat model says why.
    const TRANSFERS: usize = 8 * Scalar::<Self>::LEN + 256;

    /// A public random number for each transfer.
    fn gadget() -> &'static [Self::Number];
}

impl Vole for P256 {
    fn gadget() -> &'static [Self::Number] {
        static GADGET: LazyLock<Vec<<P256 as Group>::Number>> = LazyLock::new(gadget::<P256>);
        &GADGET
    }
}

impl Vole for P384 {
    fn gadget() -> &'static [Self::Number] {
        static GADGET: LazyLock<Vec<<P384 as Group>::Number>> = LazyLock::new(gadget::<P384>);
        &GADGET
    }
}

/// A number for each of Alice's two inputs, and one for her mask.
type Row<G> = [<G as Group>::Number; 3];

/// Bob, once he has extended the transfers.
pub(super) struct Bob<G: Vole> {
    chosen: Chosen,
    /// `χ`.
    pub factor: Scalar<G>,
}

/// Alice's message, in which every number is below the order.
pub(super) struct Corrections<'a, G: Vole> {
    /// Each `ã_j`, and their encoding.
    rows: Vec<Row<G>>,
    encoded: &'a [u8],
    /// `η` and `μ`.
    response: G::Number,
    hash: &'a [u8; 32],
}

impl<G: Vole> Bob<G> {
    /// Steps 1 to 4.
    pub(super) fn new(
        sent: &Sent,
        id: &MultiplicationId,
        rng: &mut dyn CryptoRng,
    ) -> (Self, Vec<u8>) {
        let (chosen, message) = extension::extend(sent, id, G::TRANSFERS, rng);
        let terms = G::gadget().iter().enumerate().map(|(row, g)| g.times_bit(chosen.choice(row)));
        let factor = Scalar(terms.fold(G::Number::ZERO, Modular::plus));
        (Self { chosen, factor }, message)
    }

    /// Step 9: his shares of the two products.
    pub(super) fn finish(&self, theirs: &Corrections<'_, G>) -> Unchecked<[Scalar<G>; 2]> {
        let mut own = pads::<G>(&self.chosen.rows, 0);
        for (index, (row, correction)) in own.iter_mut().zip(&theirs.rows).enumerate() {
            let choice = self.chosen.choice(index);
            *row = from_fn(|at| row[at].plus(correction[at].times_bit(choice)));
        }
        let check = Check::<G>::new(&self.chosen.rows.transcript, theirs.encoded);
        let folded = own.iter().enumerate().map(|(index, row)| {
            check.fold(row).minus(theirs.response.times_bit(self.chosen.choice(index)))
        });
        let holds = check.hash(folded).ct_eq(theirs.hash);
        Unchecked::new(weigh::<G>(&own), holds)
    }
}

/// Steps 6 to 8: Alice's shares of the two products, and her message.
pub(super) fn multiply<G: Vole>(
    rows: &Rows,
    delta: u128,
    [first, second]: [&Scalar<G>; 2],
    rng: &mut dyn CryptoRng,
) -> ([Scalar<G>; 2], Vec<u8>) {
    let inputs = Zeroizing::new([first.0, second.0, Scalar::<G>::random(rng).0]);
    let (own, others) = (pads::<G>(rows, 0), pads::<G>(rows, delta));
    let mut message = vec![0; Corrections::<G>::LEN];
    let (encoded, tail) = message.split_at_mut(Corrections::<G>::ROWS_LEN);
    for ((zero, one), out) in own.iter().zip(&*others).zip(encoded.chunks_mut(3 * G::Number::LEN)) {
        for (at, out) in out.chunks_mut(G::Number::LEN).enumerate() {
            zero[at].minus(one[at]).plus(inputs[at]).write_montgomery(out);
        }
    }
    let check = Check::<G>::new(&rows.transcript, encoded);
    let (response, hash) = tail.split_at_mut(G::Number::LEN);
    check.fold(&inputs).write_montgomery(response);
    hash.copy_from_slice(&check.hash(own.iter().map(|row| check.fold(row))));
    (weigh::<G>(&own).map(|sum| -&sum), message)
}

impl<'a, G: Vole> Corrections<'a, G> {
    const ROWS_LEN: usize = G::TRANSFERS * 3 * G::Number::LEN;
    pub(super) const LEN: usize = Self::ROWS_LEN + G::Number::LEN + 32;

    pub(super) fn read(message: &'a [u8]) -> Option<Self> {
        let (encoded, tail) = message.split_at_checked(Self::ROWS_LEN)?;
        let (response, hash) = tail.split_last_chunk()?;
        let mut rows = vec![[G::Number::ZERO; 3]; G::TRANSFERS];
        for (number, bytes) in
            rows.as_flattened_mut().iter_mut().zip(encoded.chunks(G::Number::LEN))
        {
            *number = Modular::from_montgomery(bytes)?;
        }
        Some(Self { rows, encoded, response: Modular::from_montgomery(response)?, hash })
    }
}

/// Three uniform numbers from each row of the transfers, after adding `offset` to it.
fn pads<G: Vole>(Rows { rows, transcript }: &Rows, offset: u128) -> Zeroizing<Vec<Row<G>>> {
    let seed = Transcript::new("quorate vole pads v1").bytes(transcript).finish();
    let (mut expander, blocks) = (Expander::new(&seed), G::Number::LEN / size_of::<Block>() + 1);
    let mut stream = Zeroizing::new(vec![Block::default(); GROUP * 3 * blocks]);
    let mut pads = Zeroizing::new(vec![[G::Number::ZERO; 3]; rows.len()]);
    for (first, pads) in (0..).step_by(GROUP).zip(pads.chunks_mut(GROUP)) {
        let stream = &mut stream[..pads.len() * 3 * blocks];
        expander.fill(first, |index| (rows[index] ^ offset).to_le_bytes(), stream, 3 * blocks);
        for (pad, stream) in pads.as_flattened_mut().iter_mut().zip(stream.chunks(blocks)) {
            let (low, high) = stream.split_at(blocks - 1);
            *pad = Modular::from_uniform(low.as_flattened(), u128::from_le_bytes(high[0]));
        }
    }
    pads
}

/// The check of step 8, that Alice used the same inputs in every row.
struct Check<G: Vole> {
    seed: [u8; 32],
    challenges: [G::Number; 2],
}

impl<G: Vole> Check<G> {
    fn new(transcript: &[u8; 32], corrections: &[u8]) -> Self {
        let seed = Transcript::new("quorate vole check v1").bytes(transcript);
        let seed = seed.bytes(corrections).finish();
        Self { seed, challenges: [1, 2].map(|at| Scalar::<G>::derive(b"theta", &seed, &[at]).0) }
    }

    /// `θ`.
    fn fold(&self, [first, second, mask]: &Row<G>) -> G::Number {
        G::Number::dot([(self.challenges[0], *first), (self.challenges[1], *second)]).plus(*mask)
    }

    /// `μ`.
    fn hash(&self, folded: impl Iterator<Item = G::Number>) -> [u8; 32] {
        let mut encoded = Zeroizing::new(vec![0; G::TRANSFERS * G::Number::LEN]);
        folded
            .zip(encoded.chunks_mut(G::Number::LEN))
            .for_each(|(it, out)| it.write_montgomery(out));
        Transcript::new("quorate vole response v1").bytes(self.seed).bytes(&*encoded).finish()
    }
}

/// `Σ g_j·row_j`, for each input.
fn weigh<G: Vole>(rows: &[Row<G>]) -> [Scalar<G>; 2] {
    [0, 1]
        .map(|at| Scalar(Modular::dot(G::gadget().iter().zip(rows).map(|(g, row)| (*g, row[at])))))
}

fn gadget<G: Vole>() -> Vec<G::Number> {
    let name = G::CURVE.name().as_bytes();
    let number = |row: u32| Scalar::<G>::derive(b"quorate gadget v1", name, &row.to_be_bytes()).0;
    (0..G::TRANSFERS as u32).map(number).collect()
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;
    use crate::curve::signing::general::base_ot::tests::transfer;

    /// A multiplication up to Alice's message.
    struct Run<G: Vole> {
        bob: Bob<G>,
        alices: Rows,
        inputs: [Scalar<G>; 2],
        shares: [Scalar<G>; 2],
        message: Vec<u8>,
    }

    fn run<G: Vole>() -> Run<G> {
        let ((sent, received), rng) = (transfer(), &mut ChaCha8Rng::seed_from_u64(0));
        let (bob, message) = Bob::<G>::new(&sent, &[0; 32], rng);
        let alices =
            extension::receive(&received, &[0; 32], G::TRANSFERS, &message).passed().unwrap();
        let inputs = [(); 2].map(|()| Scalar::random(rng));
        let (shares, message) = multiply(&alices, *received.choices, inputs.each_ref(), rng);
        Run { bob, alices, inputs, shares, message }
    }

    fn finish<G: Vole>(bob: &Bob<G>, message: &[u8]) -> Option<[Scalar<G>; 2]> {
        bob.finish(&Corrections::read(message).unwrap()).passed()
    }

    fn shift<G: Vole>(message: &mut [u8], number: usize, by: G::Number) {
        let bytes = &mut message[number * G::Number::LEN..][..G::Number::LEN];
        G::Number::from_montgomery(bytes).unwrap().plus(by).write_montgomery(bytes);
    }

    #[test]
    fn the_shares_add_up_to_the_products() {
        fn check<G: Vole>(transfers: usize) {
            let Run { bob, inputs, shares, message, .. } = run::<G>();
            let bobs = finish(&bob, &message).unwrap();
            assert!((0..2).all(|at| &shares[at] + &bobs[at] == &inputs[at] * &bob.factor));
            assert_eq!(bob.chosen.rows.rows.len(), transfers);
        }
        check::<P256>(512);
        check::<P384>(640);
    }

    /// Alice uses another input in one row, and responds as if she had not.
    #[test]
    fn a_row_of_other_inputs_passes_only_if_bob_ignores_it() {
        let Run { bob, alices, inputs, message, .. } = run::<P256>();
        let own = pads::<P256>(&alices, 0);
        let honest = Corrections::<P256>::read(&message).unwrap();
        let known = Check::<P256>::new(&alices.transcript, honest.encoded);
        let mask = honest.response - known.fold(&[inputs[0].0, inputs[1].0, Modular::ZERO]);
        for row in 0..24 {
            let mut message = message.clone();
            shift::<P256>(&mut message, 3 * row + row % 3, Modular::R);
            let (encoded, tail) = message.split_at_mut(Corrections::<P256>::ROWS_LEN);
            let check = Check::<P256>::new(&alices.transcript, encoded);
            check.fold(&[inputs[0].0, inputs[1].0, mask]).write_montgomery(tail);
            tail[32..].copy_from_slice(&check.hash(own.iter().map(|row| check.fold(row))));
            assert_eq!(finish(&bob, &message).is_none(), bob.chosen.choice(row) == 1, "{row}");
        }
    }

    /// If `θ` were known first, an error in the mask could cancel one in an input.
    #[test]
    fn the_challenges_depend_on_the_corrections_and_on_the_transfers() {
        let Run { bob, alices, mut message, .. } = run::<P256>();
        let encoded = &message[..Corrections::<P256>::ROWS_LEN];
        let known = Check::<P256>::new(&alices.transcript, encoded).challenges;
        assert!(known != Check::<P256>::new(&[0; 32], encoded).challenges);
        let row = (0..).find(|row| bob.chosen.choice(*row) == 1).unwrap();
        shift::<P256>(&mut message, 3 * row, Scalar::<P256>::from_public(1).0);
        shift::<P256>(&mut message, 3 * row + 2, -known[0]);
        assert!(finish(&bob, &message).is_none());
    }

    #[test]
    fn a_pad_is_reduced_from_all_of_its_bits() {
        fn check<G: Vole>() {
            let (radix, rng) = (Scalar::<G>(G::Number::R), &mut ChaCha8Rng::seed_from_u64(0));
            let order = (-&Scalar::<G>::from_public(1)).to_le().to_vec();
            let order = [&[order[0] + 1], &order[1..]].concat();
            let random = Scalar::<G>::random(rng).to_le().to_vec();
            for low in [vec![0; G::Number::LEN], vec![0xff; G::Number::LEN], order, random] {
                for high in [0, 1, u128::MAX] {
                    let whole = &Scalar::reduce_le(&high.to_le_bytes()) * &radix;
                    let pad = Scalar(G::Number::from_uniform(&low, high));
                    assert!(&(&pad * &radix) * &radix == &whole + &Scalar::reduce_le(&low));
                }
            }
        }
        check::<P256>();
        check::<P384>();
    }
}
