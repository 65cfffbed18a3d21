//! Refreshing (Herzberg, Jarecki, Krawczyk and Yung, Crypto 1995) and resharing (Wong, Wang and
//! Wing, "Verifiable Secret Redistribution for Archive Systems", 2002).
//!
//! A dealing is a version byte, the witnesses of [`Group::commit`], and the commitments from the
//! lowest coefficient up. A refresh leaves out the constant, so it cannot be anything but zero.

use std::marker::PhantomData;

use rand_core::CryptoRng;

use super::commitments::{Commitments, Split, split};
use super::confined::{self, Held};
use super::generation::Pedersen;
use super::group::{Group, in_group};
use super::product::Product;
use super::sharing::{Sharing, VERSION, Value, after_version, write_public};
use super::{Curve, recovery};
use crate::interpolation::{check_index, dealers};
use crate::scheme::{Confinement, Dealing, Generation, Invalid, Multiplication, Scheme, Step};
use crate::{Secret, Shape};

impl Scheme for Curve {
    /// This alone looks for torsion in `public`. Later sharings come from checked dealings.
    fn shape(&self, public: &[u8]) -> Result<Shape, Invalid> {
        in_group!(self, G => {
            let sharing = Sharing::<G>::read(public)?;
            sharing.checked_points().map(|_| sharing.shape)
        })
    }

    fn check_share(&self, public: &[u8], index: u8, share: &Secret) -> Result<(), Invalid> {
        in_group!(self, G => {
            let sharing = Sharing::<G>::read(public)?;
            sharing.points()?.check(sharing.shape, index, share)
        })
    }

    fn check_own_share(&self, public: &[u8], index: u8, share: &Secret) -> Result<(), Invalid> {
        in_group!(self, G => {
            let sharing = Sharing::<G>::read(public)?;
            let (mut points, Held { anchor, value }) = (sharing.points()?, Held::<G>::read(share)?);
            if let Some(anchor) = anchor {
                points.0[0] = G::add(&points.0[0], &G::negate(&anchor));
            }
            points.check(sharing.shape, index, &value.to_secret())
        })
    }

    fn deal(
        &self,
        step: Step,
        public: &[u8],
        share: &Secret,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealing, Invalid> {
        in_group!(self, G => Resharing::<G>::new(step, public)?.deal(share, rng))
    }

    fn check_dealing(
        &self,
        step: Step,
        public: &[u8],
        dealer: u8,
        commitments: &[u8],
    ) -> Result<(), Invalid> {
        in_group!(self, G => Resharing::<G>::new(step, public)?.check_dealing(dealer, commitments))
    }

    fn check_sub_share(
        &self,
        step: Step,
        public: &[u8],
        commitments: &[u8],
        recipient: u8,
        sub_share: &Secret,
    ) -> Result<(), Invalid> {
        in_group!(self, G => {
            Resharing::<G>::new(step, public)?.check_sub_share(commitments, recipient, sub_share)
        })
    }

    fn next_public(
        &self,
        step: Step,
        public: &[u8],
        commitments: &[(u8, &[u8])],
    ) -> Result<Vec<u8>, Invalid> {
        in_group!(self, G => Resharing::<G>::new(step, public)?.next_public(commitments))
    }

    fn next_share(
        &self,
        step: Step,
        public: &[u8],
        share: Option<&Secret>,
        sub_shares: &[(u8, &Secret)],
    ) -> Result<Secret, Invalid> {
        in_group!(self, G => Resharing::<G>::new(step, public)?.next_share(share, sub_shares))
    }

    fn recovery_contribution(
        &self,
        public: &[u8],
        helper: u8,
        share: &Secret,
        helpers: &[u8],
        target: u8,
        seeds: &[(u8, &[u8; 32])],
    ) -> Result<Secret, Invalid> {
        in_group!(self, G => {
            recovery::contribution::<G>(public, helper, share, helpers, target, seeds)
        })
    }

    fn recover(&self, public: &[u8], contributions: &[&Secret]) -> Result<Secret, Invalid> {
        in_group!(self, G => recovery::recover::<G>(public, contributions))
    }

    fn confine(
        &self,
        share: &Secret,
        rng: &mut dyn CryptoRng,
    ) -> Result<Option<Confinement>, Invalid> {
        match self {
            Self::P256 => confined::confine(share, rng),
            Self::P384 | Self::X25519 | Self::Ristretto255 | Self::Gost256 | Self::Ed25519 => {
                Err(Invalid("only a P-256 share can be confined to an HSM"))
            }
        }
    }

    fn generation(&self) -> Option<&dyn Generation> {
        in_group!(self, G => Some(&Pedersen::<G>(PhantomData)))
    }

    fn multiplication(&self) -> Option<&dyn Multiplication> {
        in_group!(self, G => Some(&Product::<G>(PhantomData)))
    }
}

/// The arithmetic of one refresh or move, from the old sharing.
struct Resharing<'a, G: Group> {
    step: Step,
    old: Sharing<'a, G>,
    to: Shape,
}

impl<'a, G: Group> Resharing<'a, G> {
    fn new(step: Step, public: &'a [u8]) -> Result<Self, Invalid> {
        let old = Sharing::read(public)?;
        let to = if let Step::Reshare(to) = step { to } else { old.shape };
        Ok(Self { step, old, to })
    }

    fn deal(&self, share: &Secret, rng: &mut dyn CryptoRng) -> Result<Dealing, Invalid> {
        let constant = match self.step {
            Step::Refresh => None,
            Step::Reshare(_) => Some(Value::<G>::read(share)?.scalar),
        };
        let Split { commitments, witnesses, values: sub_shares } =
            split(constant.as_ref(), self.to, rng);
        Ok(Dealing { commitments: [vec![VERSION], witnesses, commitments].concat(), sub_shares })
    }

    fn check_dealing(&self, dealer: u8, commitments: &[u8]) -> Result<(), Invalid> {
        check_index(self.old.shape, dealer)?;
        let (witnesses, commitments) = self.read_dealing(commitments)?;
        commitments.check_witnesses(witnesses)?;
        if self.step != Step::Refresh && commitments.0[0] != self.old.points()?.at(dealer) {
            return Err(Invalid("the dealing does not hide the dealer's share"));
        }
        Ok(())
    }

    fn check_sub_share(&self, bytes: &[u8], recipient: u8, value: &Secret) -> Result<(), Invalid> {
        let (_, mut commitments) = self.read_dealing(bytes)?;
        if self.step == Step::Refresh {
            commitments.0.insert(0, G::identity());
        }
        commitments.check(self.to, recipient, value)
    }

    fn next_public(&self, dealings: &[(u8, &[u8])]) -> Result<Vec<u8>, Invalid> {
        let dealers = dealers(self.step, self.old.shape, dealings)?;
        let terms = dealings.iter().map(|(_, bytes)| Ok(self.read_dealing(bytes)?.1));
        let mut terms = terms.collect::<Result<Vec<_>, Invalid>>()?;
        let degree = self.to.threshold() - 1;
        let above_constant = match self.step {
            Step::Refresh => {
                terms.push(Commitments::read(&self.old.commitments[G::POINT_LEN..], degree)?);
                Commitments::sum(&terms, degree)
            }
            // The dealers' constants are old public shares, which interpolate to the old constant.
            Step::Reshare(_) => Commitments::interpolate(self.old.shape, &dealers, &terms, 1),
        };
        Ok(write_public::<G>(self.to, &[self.old.constant(), &above_constant.to_bytes()].concat()))
    }

    fn next_share(&self, old: Option<&Secret>, dealt: &[(u8, &Secret)]) -> Result<Secret, Invalid> {
        let dealers = dealers(self.step, self.old.shape, dealt)?;
        let values = dealt.iter().map(|(_, sub_share)| Value::<G>::read(sub_share));
        if self.step == Step::Refresh {
            let old = old.ok_or(Invalid("a refresh needs the old share"))?;
            let Held { anchor, value } = Held::read(old)?;
            let sum = Value::sum(values.chain([Ok(value)]))?;
            return Ok(confined::write::<G>(anchor.as_ref(), sum));
        }
        Value::interpolate(self.old.shape, &dealers, values)
    }

    fn read_dealing<'b>(&self, bytes: &'b [u8]) -> Result<(&'b [u8], Commitments<G>), Invalid> {
        let count = self.to.threshold() - u8::from(self.step == Step::Refresh);
        let parts = after_version(bytes)?.split_at_checked(usize::from(count) * G::WITNESS_LEN);
        let (witnesses, commitments) = parts.ok_or(Invalid("the dealing is too short"))?;
        Ok((witnesses, Commitments::read(commitments, count)?))
    }
}
