//! Many multiples of one public point, from a table for each digit, which spares every doubling.
//!
//! AWS-LC has such tables only for the generator. The formula here is complete, so no scalar is a
//! special case.

use std::array;
use std::hint::black_box;
use std::sync::LazyLock;

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use super::field::Element;
use super::{Point, PointError, UNCOMPRESSED, reduce_scalar, to_words};
use crate::words;

const WINDOW: usize = 6;
const MAX_DIGIT: usize = 1 << (WINDOW - 1);
/// The digits that 256 bits and a carry take.
const DIGITS: usize = 257usize.div_ceil(WINDOW);
/// The points that share one inversion.
const GROUP_LEN: usize = MAX_DIGIT;
/// More than the frames below [`mul_base`] take, in which products and digits are left.
const STACK_BYTES: usize = 64 * 1024;
/// The curve's coefficient `b` (SP 800-186, 3.2.1.3), in Montgomery form.
const B: Element = Element([
    0xd89c_df62_29c4_bddf,
    0xacf0_05cd_7884_3090,
    0xe5a2_20ab_f721_2ed6,
    0xdc30_061d_0487_4834,
]);

/// `x` and `y`. The identity has none, and is given as zeros.
type Affine = [Element; 2];

/// `X`, `Y` and `Z`, where `x = X/Z` and `y = Y/Z`.
#[derive(Clone, Copy)]
struct Projective([Element; 3]);

/// Tables of a public point's multiples, which take 88 kB.
// Entry `j` of table `i` is `(j + 1)·2^(WINDOW·i)` times the point.
pub struct Comb(Vec<[Affine; MAX_DIGIT]>);

/// `point` must be on the curve. A zero scalar gives 65 zero bytes.
pub(crate) fn mul_base(
    point: &[u8; 65],
    scalars: &[&[u8; 32]],
) -> Vec<Result<[u8; 65], PointError>> {
    let (comb, mut products) = (Comb::of_encoded(point), Vec::with_capacity(scalars.len()));
    scalars.chunks(GROUP_LEN).for_each(|group| comb.append_products(group, &mut products));
    zeroize::zeroize_stack::<STACK_BYTES>();
    products
}

impl Comb {
    /// None for the identity.
    pub fn new(point: &Point) -> Option<Self> {
        point.encode().as_ref().map(Self::of_encoded)
    }

    /// Whether `a·G + b·P` has an `x` coordinate that is below the order and congruent to `x`.
    ///
    /// Time depends on all of them.
    pub fn sum_has_x_public(&self, a: &[u8; 32], b: &[u8; 32], x: &[u8; 32]) -> bool {
        static GENERATOR: LazyLock<Comb> =
            LazyLock::new(|| Comb::new(&Point::generator()).expect("it is not the identity"));
        let terms = GENERATOR.terms_public(a).chain(self.terms_public(b));
        let Projective([scaled, _, z]) = terms.fold(Projective::IDENTITY, Projective::plus);
        (!is_zero(z) & is_zero(scaled - Element::from_words(*reduce_scalar(x)) * z)).into()
    }

    fn of_encoded(point: &[u8; 65]) -> Self {
        let mut base =
            array::from_fn(|at| Element::from_words(to_words(&point[1..].as_chunks().0[at])));
        let table = |_| {
            let mut sum = Projective::IDENTITY;
            let table = normalize(array::from_fn(|_| {
                sum = sum.plus(base);
                sum
            }));
            [base] = normalize([sum.plus(table[MAX_DIGIT - 1])]);
            table
        };
        Self((0..DIGITS).map(table).collect())
    }

    #[inline(never)]
    fn append_products(&self, scalars: &[&[u8; 32]], out: &mut Vec<Result<[u8; 65], PointError>>) {
        let products: [_; GROUP_LEN] = array::from_fn(|at| {
            scalars.get(at).map_or(Projective::IDENTITY, |scalar| self.multiply(scalar))
        });
        for [x, y] in &normalize(products)[..scalars.len()] {
            // The curve has odd order, so only the identity has a `y` of zero.
            let mut sec1 = [u8::conditional_select(&UNCOMPRESSED, &0, is_zero(*y)); 65];
            sec1[1..33].copy_from_slice(&x.to_be_bytes());
            sec1[33..].copy_from_slice(&y.to_be_bytes());
            out.push(Ok(sec1));
        }
    }

    fn multiply(&self, scalar: &[u8; 32]) -> Projective {
        let mut sum = Projective::IDENTITY;
        for (table, (magnitude, is_negative)) in self.0.iter().zip(digits(scalar)) {
            let [x, y] = look_up(table, magnitude);
            let term = select([x, y], [x, Element::ZERO - y], is_negative);
            sum = Projective(select(sum.plus(term).0, sum.0, magnitude.ct_eq(&0)));
        }
        sum
    }

    /// The entries that add up to this multiple of the point.
    fn terms_public(&self, scalar: &[u8; 32]) -> impl Iterator<Item = Affine> {
        self.0.iter().zip(digits(scalar)).filter_map(|(table, (magnitude, is_negative))| {
            let [x, y] = table[usize::from(magnitude.checked_sub(1)?)];
            Some(select([x, y], [x, Element::ZERO - y], is_negative))
        })
    }
}

/// Each digit's magnitude, and whether it is negative, lowest first. A window above [`MAX_DIGIT`]
/// becomes a negative digit, and carries one into the next.
fn digits(scalar: &[u8; 32]) -> impl Iterator<Item = (u8, Choice)> + use<> {
    let (scalar, mut carry) = (reduce_scalar(scalar), 0);
    (0..DIGITS).map(move |position| {
        let window = words::field(&scalar[..], WINDOW * position, WINDOW) as u8 + carry;
        carry = (window + MAX_DIGIT as u8 - 1) >> WINDOW;
        let is_negative = Choice::from(carry);
        (u8::conditional_select(&window, &((1 << WINDOW) - window), is_negative), is_negative)
    })
}

impl Projective {
    const IDENTITY: Self = Self([Element::ZERO, Element::ONE, Element::ZERO]);

    /// Adds any point but the identity (Renes, Costello and Batina, *Complete addition formulas for
    /// prime order elliptic curves*, 2016, algorithm 5).
    fn plus(self, [x2, y2]: Affine) -> Self {
        let [x1, y1, z1] = self.0;
        let triple = |it: Element| it + it + it;
        let (xx, yy, z3) = (x1 * x2, y1 * y2, triple(z1));
        let xy = (x1 + y1) * (x2 + y2) - (xx + yy);
        let (yz, xz) = (y2 * z1 + y1, x2 * z1 + x1);
        let u = triple(xz - B * z1);
        let (v, w) = (triple(B * xz - z3 - xx), triple(xx) - z3);
        let (sum, difference) = (yy + u, yy - u);
        Self([sum * xy - yz * v, sum * difference + w * v, difference * yz + xy * w])
    }
}

/// Entry `digit - 1`, or zeros. It reads every entry, and hides all masks from the compiler at once.
fn look_up(table: &[Affine; MAX_DIGIT], digit: u8) -> Affine {
    let mut masks = [0; MAX_DIGIT];
    for (multiple, mask) in (1..).zip(&mut masks) {
        *mask = (i64::from(digit ^ multiple) - 1) >> 63;
    }
    let mut found = [Element::ZERO; 2];
    for (entry, mask) in table.iter().zip(black_box(masks)) {
        for (found, coordinate) in found.iter_mut().zip(entry) {
            found.0 = array::from_fn(|at| found.0[at] | coordinate.0[at] & mask as u64);
        }
    }
    found
}

/// Divides each point by its `Z`, with one inversion for all (Montgomery's trick).
fn normalize<const N: usize>(points: [Projective; N]) -> [Affine; N] {
    let divisors = points.map(|Projective([.., z])| select([z], [Element::ONE], is_zero(z))[0]);
    let mut product = Element::ONE;
    let earlier = divisors.map(|z| {
        let earlier = product;
        product = product * z;
        earlier
    });
    let (mut inverse, mut affine) = (product.invert(), [[Element::ZERO; 2]; N]);
    for at in (0..N).rev() {
        let ([x, y, z], factor) = (points[at].0, inverse * earlier[at]);
        affine[at] = select([x * factor, y * factor], [Element::ZERO; 2], is_zero(z));
        inverse = inverse * divisors[at];
    }
    affine
}

fn is_zero(Element([a, b, c, d]): Element) -> Choice {
    (a | b | c | d).ct_eq(&0)
}

fn select<const N: usize>(
    mut old: [Element; N],
    new: [Element; N],
    is_new: Choice,
) -> [Element; N] {
    for (old, new) in old.iter_mut().zip(new) {
        old.0.iter_mut().zip(new.0).for_each(|(old, new)| old.conditional_assign(&new, is_new));
    }
    old
}
