//! The private operation with a whole key: by the Chinese remainder theorem, blinded and verified.

use std::fmt;
use std::sync::Mutex;

use quorate_math::{Engine, Exponent, Factor, Power, Residue};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::primes::{self, Part};
use super::{Block, Error, PublicKey};
use crate::Secret;

/// How often a blinding factor is squared before another is drawn, as in OpenSSL.
const BLINDING_USES: u8 = 32;

/// A key with a threshold of 1, or a lent one.
pub struct WholeKey {
    key: PublicKey,
    /// The two primes, or for a key that has more, the modulus itself.
    parts: Vec<Part>,
    /// Blindings kept for reuse, at most one for each thread.
    blindings: Mutex<Vec<Blinding>>,
}

/// `r^e` and `1/r` (Kocher, Crypto 1996, section 10).
struct Blinding {
    factor: Factor,
    inverse: Factor,
    uses: u8,
}

/// One root on its way: an engine computes its [`Self::powers`].
pub struct Extraction<'a> {
    whole: &'a WholeKey,
    block: &'a Block,
    bases: Vec<Residue>,
    inverse: Factor,
}

impl WholeKey {
    /// Checks that the exponent belongs to the key, and finds the primes, for a few exponentiations.
    pub fn new(key: &PublicKey, d_be: &Secret) -> Result<Self, Error> {
        let exponent = key.private_exponent(d_be)?.to_exponent();
        let with = |parts| Self { key: key.clone(), parts, blindings: Mutex::default() };
        let split = primes::split(key, d_be.expose()).map(|parts| with(parts.into()));
        Ok(split.filter(Self::works).unwrap_or_else(|| with(vec![undivided(key, exponent)])))
    }

    /// Blinds `block`, ready for an engine.
    pub fn begin<'a>(
        &'a self,
        block: &'a Block,
        rng: &mut dyn CryptoRng,
    ) -> Result<Extraction<'a>, Error> {
        let (n, kept) = (self.key.n(), self.blindings.lock().unwrap().pop());
        let Blinding { factor, inverse, uses } = match kept {
            Some(blinding) => blinding,
            None => {
                let (factor, inverse) = self.key.blinding_pair(rng)?;
                Blinding { factor: n.factor(&factor), inverse: n.factor(&inverse), uses: 0 }
            }
        };
        if uses + 1 < BLINDING_USES {
            let (factor, inverse) = (n.square(&factor), n.square(&inverse));
            self.blindings.lock().unwrap().push(Blinding { factor, inverse, uses: uses + 1 });
        }
        Ok(Extraction {
            whole: self,
            block,
            bases: self.bases(&n.mul_by(&block.0, &factor)),
            inverse,
        })
    }

    fn bases(&self, number: &Residue) -> Vec<Residue> {
        let bytes = Zeroizing::new(number.to_be_bytes());
        self.parts.iter().map(|part| part.modulus.reduce(&bytes)).collect()
    }

    /// Whether the parts give a correct root. They do not if one's modulus is not prime.
    fn works(&self) -> bool {
        let block = &Block(self.key.base().clone());
        let (bases, inverse) = (self.bases(&block.0), one(&self.key));
        Extraction { whole: self, block, bases, inverse }.can_succeed()
    }
}

fn undivided(key: &PublicKey, exponent: Exponent) -> Part {
    Part { modulus: key.n().clone(), exponent, weight: one(key) }
}

fn one(key: &PublicKey) -> Factor {
    key.n().factor(&key.n().one())
}

impl Extraction<'_> {
    /// The exponentiations that remain, one for each part of the modulus.
    pub fn powers(&self) -> impl ExactSizeIterator<Item = Power<'_>> {
        let parts = self.whole.parts.iter().zip(&self.bases);
        parts.map(|(Part { modulus, exponent, .. }, base)| Power { modulus, base, exponent })
    }

    /// Whether the portable engine finds the root, which tells a bad engine from a bad key.
    pub fn can_succeed(&self) -> bool {
        self.finish(&Engine::portable().pow(&Vec::from_iter(self.powers()))).is_some()
    }

    /// The root, only if it is right: a wrong one would give away a prime (Boneh, DeMillo and
    /// Lipton, Eurocrypt 1997).
    pub fn finish(&self, results: &[Residue]) -> Option<Vec<u8>> {
        Self::finish_all(&[(self, results)]).remove(0)
    }

    /// As [`Self::finish`]. Neighbours with one key are verified in shared lanes.
    pub fn finish_all(jobs: &[(&Self, &[Residue])]) -> Vec<Option<Vec<u8>>> {
        let finish = |jobs: &[(&Self, &[Residue])]| {
            let roots = Vec::from_iter(jobs.iter().map(|(it, results)| it.join(results)));
            let key = &jobs[0].0.whole.key;
            let mut raised =
                key.raise_all_to_e(&Vec::from_iter(roots.iter().flatten())).into_iter();
            Vec::from_iter(roots.iter().zip(jobs).map(|(root, (it, _))| {
                let root = root.as_ref()?;
                (raised.next()? == it.block.0).then(|| root.to_be_bytes())
            }))
        };
        jobs.chunk_by(|a, b| std::ptr::eq(a.0.whole, b.0.whole)).flat_map(finish).collect()
    }

    /// Joins the parts' results and unblinds them, unverified.
    fn join(&self, results: &[Residue]) -> Option<Residue> {
        let n = self.whole.key.n();
        let term = |(part, result): (&Part, &Residue)| {
            Some(n.mul_by(&n.residue(&Zeroizing::new(result.to_be_bytes())).ok()?, &part.weight))
        };
        let mut terms = self.whole.parts.iter().zip(results).map(term);
        let first = terms.next()??;
        let blinded = terms.try_fold(first, |sum, term| Some(n.add(&sum, &term?)))?;
        Some(n.mul_by(&blinded, &self.inverse))
    }
}

impl fmt::Debug for WholeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WholeKey").finish_non_exhaustive()
    }
}
