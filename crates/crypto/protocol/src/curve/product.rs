//! Multiplying two shared numbers (Gennaro, Rabin and Rabin, "Simplified VSS and Fast-track
//! Multiparty Computations", PODC 1998), with Feldman's commitments.
//!
//! The products `s_i·ρ_i` lie on a polynomial of degree `2k-2` whose constant is `s·ρ`. Each dealer
//! shares its own, and interpolating the dealings gives a fresh sharing of degree `k-1`. A dealing
//! has the form of one in key generation, and its proof is that its constant is `ρ_i·(s_i·G)`.

use std::marker::PhantomData;

use rand_core::CryptoRng;

use super::commitments::{Commitments, Split, split};
use super::generation::{parts, read};
use super::group::Group;
use super::proof::Statement;
use super::sharing::{Sharing, VERSION, Value, write_public};
use crate::interpolation::{check_index, multipliers};
use crate::scheme::{Dealing, Factors, Invalid, Multiplication};
use crate::{Secret, Shape, Transcript};

/// Distributed multiplication in the group `G`.
pub(super) struct Product<G>(pub(super) PhantomData<G>);

impl<G: Group> Multiplication for Product<G> {
    fn deal(
        &self,
        factors: Factors<'_>,
        dealer: u8,
        [key, random]: [&Secret; 2],
        context: &[u8; 32],
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealing, Invalid> {
        let shape = Sharing::<G>::read(factors.key)?.shape;
        let own = |share| Value::<G>::read(share)?.at(shape, dealer);
        let (key, random) = (own(key)?, own(random)?);
        let Split { commitments, values: sub_shares, .. } =
            split(Some(&(&key * &random)), shape, rng);
        let proof = statement::<G>(factors, dealer, context, &commitments)?.prove(&random, rng);
        Ok(Dealing { commitments: [vec![VERSION], proof, commitments].concat(), sub_shares })
    }

    fn check_dealing(
        &self,
        factors: Factors<'_>,
        dealer: u8,
        context: &[u8; 32],
        commitments: &[u8],
    ) -> Result<(), Invalid> {
        let (proof, commitments) = parts::<G>(commitments)?;
        statement::<G>(factors, dealer, context, commitments)?.verify(proof)
    }

    fn public(&self, shape: Shape, commitments: &[(u8, &[u8])]) -> Result<Vec<u8>, Invalid> {
        let dealers = multipliers(shape, commitments)?;
        let terms = commitments.iter().map(|(_, bytes)| read::<G>(shape, bytes));
        let terms = terms.collect::<Result<Vec<_>, _>>()?;
        let product = Commitments::interpolate(shape, &dealers, &terms, 0);
        Ok(write_public::<G>(shape, &product.to_bytes()))
    }

    fn share(&self, shape: Shape, sub_shares: &[(u8, &Secret)]) -> Result<Secret, Invalid> {
        let values = sub_shares.iter().map(|(_, sub_share)| Value::<G>::read(sub_share));
        Value::interpolate(shape, &multipliers(shape, sub_shares)?, values)
    }
}

/// One `ρ_i` takes `G` to the dealer's public share of `ρ`, and `s_i·G` to the dealt constant.
fn statement<G: Group>(
    factors: Factors<'_>,
    dealer: u8,
    context: &[u8; 32],
    commitments: &[u8],
) -> Result<Statement<G>, Invalid> {
    let (key, random) = (Sharing::<G>::read(factors.key)?, Sharing::<G>::read(factors.random)?);
    if key.shape != random.shape {
        return Err(Invalid("the factors are shared among different nodes"));
    }
    check_index(key.shape, dealer)?;
    let mut dealt = Commitments::<G>::read(commitments, key.shape.threshold())?;
    dealt.check_torsion()?;

    let digest = Transcript::new("quorate curve product v1").bytes(context).number(dealer.into());
    Ok(Statement {
        digest: digest.bytes(factors.key).bytes(factors.random).bytes(commitments).finish(),
        key: random.points()?.at(dealer),
        pair: Some([key.points()?.at(dealer), dealt.0.swap_remove(0)]),
    })
}
