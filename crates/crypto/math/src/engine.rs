use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

#[cfg(target_arch = "x86_64")]
use crate::fma::{Avx2, Fma};
#[cfg(target_arch = "x86_64")]
use crate::ifma::{Avx512, Ifma};
use crate::p256::{Point, PointError, Product, comb};
use crate::{Exponent, Modulus, Residue, curve25519};
#[cfg(target_arch = "x86_64")]
use crate::{
    curves::{
        self,
        field::{Modulo, Prime256, Prime25519},
    },
    modexp::{self, Kernels, binary::PublicPowers},
};

/// Fewer do not repay the cost of building the tables for their point.
const MIN_SCALARS_FOR_TABLES: usize = 64;

/// Fewer do not repay the setting up of a pass for a short exponent. Only IFMA has lanes enough.
const MIN_PUBLIC_POWERS: usize = 5;

/// Names, with commas between them, of vector engines to treat as missing from the CPU.
const MASK_VARIABLE: &str = "QUORATE_MASK_ENGINES";

/// The vector engines that this CPU has, fastest first, and whether each is retired.
static VECTOR_ENGINES: LazyLock<Vec<(Engine, AtomicBool)>> = LazyLock::new(|| {
    let mask = std::env::var(MASK_VARIABLE).unwrap_or_default();
    Engine::unmasked(&mask).map(|engine| (engine, AtomicBool::new(false))).collect()
});

/// One exponentiation. `base` must belong to `modulus`.
#[derive(Clone, Copy, Debug)]
pub struct Power<'a> {
    pub modulus: &'a Modulus,
    pub base: &'a Residue,
    pub exponent: &'a Exponent,
}

/// An implementation of constant-time exponentiation and of products on curves that this CPU can run.
#[derive(Clone, Copy, Debug)]
pub struct Engine(Kind);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Ifma(Avx512),
    #[cfg(target_arch = "x86_64")]
    Fma(Avx2),
}

impl Engine {
    /// The fastest engine for this CPU.
    pub fn detect() -> Self {
        Self::available().next().expect("the portable engine is always there")
    }

    /// Every engine for this CPU that is neither masked nor retired, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let in_use = VECTOR_ENGINES.iter().filter(|(_, retired)| !retired.load(Ordering::Relaxed));
        in_use.map(|&(engine, _)| engine).chain([Self::portable()])
    }

    /// Keeps [`Self::detect`] from choosing this engine again, unless it is the portable one.
    pub fn retire(self) {
        for (engine, retired) in VECTOR_ENGINES.iter() {
            retired.fetch_or(engine.name() == self.name(), Ordering::Relaxed);
        }
    }

    /// The vector engines of this CPU that `mask` does not name.
    pub(crate) fn unmasked(mask: &str) -> impl Iterator<Item = Self> {
        let kinds: [Option<Kind>; _] = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Kind::Ifma),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Kind::Fma),
        ];
        let engines = kinds.into_iter().flatten().map(Self);
        engines.filter(|engine| mask.split(',').all(|name| name.trim() != engine.name()))
    }

    /// AWS-LC and `curve25519-dalek`, which run everywhere.
    pub fn portable() -> Self {
        Self(Kind::Portable)
    }

    /// The name that `status` and the benchmark show.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "aws-lc",
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(_) => "avx512-ifma",
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(_) => "avx2-fma",
        }
    }

    /// How many waiting jobs are worth passing to [`Engine::pow`], or to a curve, at once.
    pub fn lanes(self) -> usize {
        self.widths()[0]
    }

    /// The numbers of powers that have a kernel of their own, from the most down.
    ///
    /// [`Engine::pow`] makes up other numbers from these.
    pub fn widths(self) -> &'static [usize] {
        match self.0 {
            Kind::Portable => &[1],
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(_) => Ifma::<Avx512>::WIDTHS,
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(_) => Fma::<Avx2>::WIDTHS,
        }
    }

    /// The [`Self::widths`] of which each costs less for an RSA share than the next.
    pub fn share_widths(self) -> &'static [usize] {
        match self.0 {
            Kind::Portable => &[1],
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(_) => Ifma::<Avx512>::SHARE_WIDTHS,
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(_) => Fma::<Avx2>::SHARE_WIDTHS,
        }
    }

    /// Computes every power, of any mix of sizes, and returns them in the order given.
    ///
    /// # Panics
    ///
    /// If a base belongs to another modulus than its job's.
    pub fn pow(self, jobs: &[Power<'_>]) -> Vec<Residue> {
        match self.kind_for_this_thread() {
            Kind::Portable => jobs.iter().map(Power::on_aws_lc).collect(),
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(cpu) => modexp::pow(Ifma(cpu), jobs),
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(cpu) => modexp::pow(Fma(cpu), jobs),
        }
    }

    /// The product of each base to its public exponent. Time never depends on a base.
    ///
    /// # Panics
    ///
    /// If a base belongs to another modulus.
    pub fn product_public(self, modulus: &Modulus, terms: &[(&Residue, u64)]) -> Residue {
        let (bases, exponents): (Vec<_>, Vec<_>) = terms.iter().copied().unzip();
        self.products_public(modulus, 1, &[&bases], &exponents).remove(0)
    }

    /// Raises every base to one public exponent, in lanes if there are enough. Time never depends
    /// on a base.
    ///
    /// # Panics
    ///
    /// If a base belongs to another modulus.
    pub fn pow_public(self, modulus: &Modulus, bases: &[&Residue], exponent: u64) -> Vec<Residue> {
        let bases = Vec::from_iter(bases.iter().map(std::slice::from_ref));
        let pass = |bases: &[_]| {
            let engine = if bases.len() < MIN_PUBLIC_POWERS { Self::portable() } else { self };
            engine.products_public(modulus, self.lanes(), bases, &[exponent])
        };
        bases.chunks(self.lanes()).flat_map(pass).collect()
    }

    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn products_public(
        self,
        modulus: &Modulus,
        width: usize,
        bases: &[&[&Residue]],
        exponents: &[u64],
    ) -> Vec<Residue> {
        #[cfg(target_arch = "x86_64")]
        let powers = PublicPowers { modulus, bases, exponents };
        let on_vectors = match self.kind_for_this_thread() {
            Kind::Portable => None,
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(cpu) => modexp::products(Ifma(cpu), width, powers),
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(cpu) => modexp::products(Fma(cpu), width, powers),
        };
        let on_aws_lc = |bases: &&[&Residue]| {
            let terms = bases.iter().zip(exponents);
            let powers = terms.map(|(base, it)| modulus.pow_public(base, &it.to_be_bytes()));
            powers.reduce(|a, b| modulus.mul(&a, &b)).unwrap_or_else(|| modulus.one())
        };
        on_vectors.unwrap_or_else(|| bases.iter().map(on_aws_lc).collect())
    }

    /// Decodes, validates, multiplies and encodes every point, in the order given.
    ///
    /// A bad point fails alone. A zero scalar gives 65 zero bytes.
    pub fn p256_mul(self, jobs: &[Product<'_>]) -> Vec<Result<[u8; 65], PointError>> {
        match self.kind_for_this_thread() {
            Kind::Portable => jobs.iter().map(Product::on_aws_lc).collect(),
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(cpu) => curves::p256::mul(Modulo(Prime256, Ifma(cpu)), jobs),
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(cpu) => curves::p256::mul(Modulo(Prime256, Fma(cpu)), jobs),
        }
    }

    /// Decodes, multiplies and encodes every point, in the order given.
    ///
    /// A point fails alone if it is not the canonical encoding of one, or is the identity of `group`.
    pub fn curve25519_mul(
        self,
        group: curve25519::Group,
        jobs: &[curve25519::Product<'_>],
    ) -> Vec<Option<[u8; 32]>> {
        match self.kind_for_this_thread() {
            Kind::Portable => jobs.iter().map(|job| job.on_dalek(group)).collect(),
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(cpu) => curves::edwards::mul(Modulo(Prime25519, Ifma(cpu)), group, jobs),
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(cpu) => curves::edwards::mul(Modulo(Prime25519, Fma(cpu)), group, jobs),
        }
    }

    /// Many multiples of one public point other than the identity, encoded as by [`Self::p256_mul`].
    pub fn p256_mul_base(
        self,
        base: &Point,
        scalars: &[&[u8; 32]],
    ) -> Vec<Result<[u8; 65], PointError>> {
        let point = &base.encode().expect("the base is not the identity");
        let wants_tables = scalars.len() >= MIN_SCALARS_FOR_TABLES;
        match self.kind_for_this_thread() {
            #[cfg(target_arch = "x86_64")]
            Kind::Ifma(cpu) if wants_tables => {
                curves::p256::mul_base(Modulo(Prime256, Ifma(cpu)), point, scalars)
            }
            // AWS-LC's own table beats all but IFMA.
            _ if *base == Point::generator() => {
                let product = |scalar| Point::mul_generator(scalar).encode().unwrap_or([0; 65]);
                scalars.iter().map(|scalar| Ok(product(scalar))).collect()
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(cpu) if wants_tables => {
                curves::p256::mul_base(Modulo(Prime256, Fma(cpu)), point, scalars)
            }
            _ if wants_tables => comb::mul_base(point, scalars),
            _ => self.p256_mul(
                &scalars.iter().map(|scalar| Product { point, scalar }).collect::<Vec<_>>(),
            ),
        }
    }

    /// The FMA kernels are exact only when rounding to nearest. Other code in the process, such as
    /// an HSM's module, may have left a thread in another mode.
    fn kind_for_this_thread(self) -> Kind {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Fma(_) if !crate::fma::rounds_to_nearest() => Kind::Portable,
            kind => kind,
        }
    }
}

impl Power<'_> {
    pub(crate) fn on_aws_lc(&self) -> Residue {
        let Self { modulus, base, exponent } = self;
        modulus.wrap(modulus.montgomery().pow_secret(modulus.words_of(base), exponent.words()))
    }
}
