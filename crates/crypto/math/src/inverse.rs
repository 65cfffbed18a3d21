//! Variable-time inversion by division steps: Bernstein and Yang, "Fast constant-time gcd
//! computation and modular inversion" (2019), section 8.
//!
//! Neither AWS-LC nor `crypto-bigint` has an inversion that is cheap beside a signature. This one
//! lets the remainders shrink and the cofactors grow, and divides by the power of two only once.

use zeroize::Zeroizing;

use crate::words::{self, Words};

/// Steps in a batch and bits in a limb: the most that lets a batch's matrix fit in `i64`.
const BITS: usize = 62;
const MASK: i64 = (1 << BITS) - 1;

/// Limbs, least significant first. The last carries the sign and the others are in `0..=MASK`.
type Signed = Zeroizing<Vec<i64>>;
/// The effect of some division steps. The magnitudes in each row add up to at most `2^BITS`.
type Matrix = [[i64; 2]; 2];

/// The inverse of `value`, which is below the odd `modulus`.
pub(crate) fn invert(value: &[u64], modulus: &[u64]) -> Option<Words> {
    let n = to_limbs(modulus);
    let (mut f, mut g) = (n.clone(), to_limbs(value));
    let (mut d, mut e) = (small(0, 2 * n.len()), small(1, 2 * n.len()));
    let (mut delta, mut batches) = (1, 0);

    // With k steps taken, d·value ≡ 2^k·f and e·value ≡ 2^k·g.
    while g.iter().any(|&limb| limb != 0) {
        let matrix = division_steps(&mut delta, f[0], g[0]);
        transform::<true>(matrix, &mut f, &mut g);
        transform::<false>(matrix, &mut d, &mut e);
        batches += 1;
    }

    // Now f is the gcd, up to sign.
    let [sign @ (1 | -1)] = f[..] else { return None };
    transform::<false>([[sign, 0], [0, 0]], &mut d, &mut e);

    // d·value + c·N = 2^k for a c with |c| + |d| ≤ 2^k, so -2^k < d ≤ 2^k. Adding less than 2^k·N
    // and dividing by 2^k therefore lands in 0..=N, and an inverse is not N.
    let factor = words::montgomery_factor(modulus[0]) as i64;
    let len = d.len().max(n.len());
    widen(&mut d, len);
    for _ in 0..batches {
        montgomery_step(&mut d, &n, factor);
    }
    Some(words::pack(d.iter().map(|&limb| limb as u64), BITS, modulus.len()))
}

/// Takes `BITS` steps, which the low limbs decide, and returns `2^BITS` times their matrix.
fn division_steps(delta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
    let [[mut u, mut v], [mut q, mut r]]: Matrix = [[1, 0], [0, 1]];
    let mut left = BITS as i64;
    loop {
        let halvings = i64::from((g | 1 << left).trailing_zeros());
        (g, u, v) = (g >> halvings, u << halvings, v << halvings);
        *delta += halvings;
        left -= halvings;
        if left == 0 {
            return [[u, v], [q, r]];
        }
        if *delta > 0 {
            (*delta, f, g) = (-*delta, g, f.wrapping_neg());
            (u, v, q, r) = (q, r, -u, -v);
        }
        // The next 1 - δ steps cannot swap, so one multiple of f does the additions of them all.
        // f·(f² - 2) is -1/f modulo 2^6.
        let steps = (1 - *delta).min(left).min(6);
        let multiple = f.wrapping_mul(f).wrapping_sub(2).wrapping_mul(f.wrapping_mul(g));
        let multiple = multiple & ((1 << steps) - 1);
        g = g.wrapping_add(multiple.wrapping_mul(f));
        (q, r) = (q + multiple * u, r + multiple * v);
    }
}

/// Multiplies a pair of one length by `matrix`. `DIVIDE` drops the low limbs, which must be zero.
fn transform<const DIVIDE: bool>(matrix: Matrix, a: &mut Signed, b: &mut Signed) {
    let mut carries = [0i128; 2];
    for (a, b) in a.iter_mut().zip(b.iter_mut()) {
        let sums = [0, 1].map(|row| {
            let [x, y] = matrix[row];
            carries[row].wrapping_add(product(x, *a)).wrapping_add(product(y, *b))
        });
        [*a, *b] = sums.map(|sum| sum as i64 & MASK);
        carries = sums.map(|sum| sum >> BITS);
    }
    for (number, carry) in [&mut *a, &mut *b].into_iter().zip(carries) {
        if DIVIDE {
            number.remove(0);
        }
        number.push(carry as i64);
    }
    while a.len() > 1 && [&a, &b].iter().all(|number| matches!(number.last(), Some(0 | -1))) {
        for number in [&mut *a, &mut *b] {
            let sign = number.pop().unwrap_or(0);
            let top = number.len() - 1;
            number[top] |= sign << BITS;
        }
    }
}

/// Divides by `2^BITS` modulo `n`, which is no longer than `number`.
fn montgomery_step(number: &mut [i64], n: &[i64], factor: i64) {
    let multiple = number[0].wrapping_mul(factor) & MASK;
    let mut carry = (i128::from(number[0]) + product(multiple, n[0])) >> BITS;
    for index in 1..number.len() {
        let term = product(multiple, n.get(index).copied().unwrap_or(0));
        let sum = carry.wrapping_add(term.wrapping_add(number[index].into()));
        (number[index - 1], carry) = (sum as i64 & MASK, sum >> BITS);
    }
    number[number.len() - 1] = carry as i64;
}

fn widen(number: &mut Signed, len: usize) {
    for top in number.len() - 1..len - 1 {
        let sign = number[top] >> BITS;
        number[top] &= MASK;
        number.push(sign);
    }
}

fn product(a: i64, b: i64) -> i128 {
    i128::from(a).wrapping_mul(b.into())
}

fn to_limbs(words: &[u64]) -> Signed {
    let starts = (0..64 * words.len()).step_by(BITS);
    Zeroizing::new(starts.map(|start| words::field(words, start, BITS) as i64).collect())
}

fn small(value: i64, capacity: usize) -> Signed {
    let mut limbs = Vec::with_capacity(capacity);
    limbs.push(value);
    Zeroizing::new(limbs)
}
