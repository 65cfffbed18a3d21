//! Points from and to bytes, as in RFC 8032 (5.1.2 and 5.1.3) and RFC 9496 (4.3.1 and 4.3.2).
//!
//! Decoding reads public bytes. Encoding takes a time that does not depend on the point.

use std::array;
use std::hint::black_box;

use super::point::Extended;
use crate::curves::field::{Field, MAX_LANES, Plain};
use crate::curves::stored::{
    ONE, append, difference, export, import, is_zero, product, select, sum,
};
use crate::vector::VectorLine;

/// A square root of -1.
const I: Plain =
    [0xc4ee_1b27_4a0e_a0b0, 0x2f43_1806_ad2f_e478, 0x2b4d_0099_3dfb_d7a7, 0x2b83_2480_4fc1_df0b];
/// `1/√(-1 - d)`.
const ROTATION: Plain =
    [0x99c8_fdaa_805d_40ea, 0x9d2f_1617_5a41_72be, 0x16c2_7b91_fe01_d840, 0x786c_8905_cfaf_fca2];

pub(super) type Flags = [bool; MAX_LANES];

/// The constants that the encodings need, in a field's form.
pub(super) struct Codec<F: Field> {
    f: F,
    pub(super) d: F::Stored,
    one: F::Stored,
    i: F::Stored,
}

impl<F: Field> Codec<F> {
    pub(super) fn new(f: F) -> Self {
        let [one, i] = [ONE, I].map(|number| import(f, |_| number));
        Self { f, d: super::point::coefficient(f), one, i }
    }

    /// The points with these `y` and signs of `x`, and whether each exists.
    pub(super) fn decode_edwards(&self, y: F::Stored, is_odd: Flags) -> (Extended<F>, Flags) {
        let &Self { f, ref d, ref one, .. } = self;
        let y2 = product(f, &y, &y);
        let (x, exists) =
            self.root_of_ratio(&difference(f, &y2, one), &sum(f, &product(f, d, &y2), one));
        let found = self.is_odd(&x);
        let x = self.negate_when(array::from_fn(|lane| found[lane] != is_odd[lane]), &x);
        ([x, y, *one, product(f, &x, &y)], exists)
    }

    pub(super) fn encode_edwards(&self, [x, y, z, _]: &Extended<F>) -> [Plain; MAX_LANES] {
        let f = self.f;
        // `p - 2` is `(p - 5)/8` followed by the bits 011.
        let inverse = append(f, &self.root_power(z), 3, &append(f, z, 1, z));
        let mut encoded = export(f, &product(f, y, &inverse));
        for (words, is_odd) in encoded.iter_mut().zip(self.is_odd(&product(f, x, &inverse))) {
            words[3] |= u64::from(is_odd) << 63;
        }
        encoded
    }

    /// The elements for these even `s`, and whether each exists.
    pub(super) fn decode_ristretto(&self, s: F::Stored) -> (Extended<F>, Flags) {
        let &Self { f, ref d, ref one, .. } = self;
        let mul = |a: &F::Stored, b: &F::Stored| product(f, a, b);
        let ss = mul(&s, &s);
        let (u1, u2) = (difference(f, one, &ss), sum(f, one, &ss));
        let u2_squared = mul(&u2, &u2);
        let v = self.negative(&sum(f, &mul(d, &mul(&u1, &u1)), &u2_squared));
        let (root, is_square) = self.root_of_ratio(one, &mul(&v, &u2_squared));
        let over_x = mul(&root, &u2);
        let x = self.absolute(&mul(&sum(f, &s, &s), &over_x));
        let y = mul(&u1, &mul(&mul(&root, &over_x), &v));
        let t = mul(&x, &y);
        let (is_odd, no_y) = (self.is_odd(&t), is_zero(f, &y));
        ([x, y, *one, t], array::from_fn(|lane| is_square[lane] && !is_odd[lane] && !no_y[lane]))
    }

    pub(super) fn encode_ristretto(&self, [x, y, z, t]: &Extended<F>) -> [Plain; MAX_LANES] {
        let f = self.f;
        let mul = |a: &F::Stored, b: &F::Stored| product(f, a, b);
        let (u1, u2) = (mul(&sum(f, z, y), &difference(f, z, y)), mul(x, y));
        let (root, _) = self.root_of_ratio(&self.one, &mul(&u1, &mul(&u2, &u2)));
        let (first, second) = (mul(&root, &u1), mul(&root, &u2));
        let over_z = mul(&mul(&first, &second), t);
        let rotates = &mask::<F>(self.is_odd(&mul(t, &over_z)));
        let (x, y) =
            (select(f, rotates, &mul(y, &self.i), x), select(f, rotates, &mul(x, &self.i), y));
        let factor = select(f, rotates, &mul(&first, &import(f, |_| ROTATION)), &second);
        let y = self.negate_when(self.is_odd(&mul(&x, &over_z)), &y);
        export(f, &self.absolute(&mul(&factor, &difference(f, z, &y))))
    }

    /// Either square root of `u/v`, and whether there is one.
    fn root_of_ratio(&self, u: &F::Stored, v: &F::Stored) -> (F::Stored, Flags) {
        let f = self.f;
        let root = product(f, u, &self.root_power(&product(f, u, v)));
        let found = append(f, &root, 1, v);
        let is_right = is_zero(f, &difference(f, &found, u));
        let is_opposite = is_zero(f, &sum(f, &found, u));
        let root = select(f, &mask::<F>(is_opposite), &product(f, &root, &self.i), &root);
        (root, array::from_fn(|lane| is_right[lane] | is_opposite[lane]))
    }

    /// The power `(p - 5)/8`, whose bits are 250 ones, a zero and a one.
    fn root_power(&self, a: &F::Stored) -> F::Stored {
        let f = self.f;
        let doubled = |ones: &F::Stored, count| append(f, ones, count, ones);
        let ones_5 = append(f, &doubled(&doubled(a, 1), 2), 1, a);
        let ones_25 = append(f, &doubled(&doubled(&ones_5, 5), 10), 5, &ones_5);
        let ones_125 = append(f, &doubled(&doubled(&ones_25, 25), 50), 25, &ones_25);
        append(f, &doubled(&ones_125, 125), 2, a)
    }

    /// The RFCs call an odd number negative.
    fn is_odd(&self, a: &F::Stored) -> Flags {
        export(self.f, a).map(|words| words[0] & 1 == 1)
    }

    fn absolute(&self, a: &F::Stored) -> F::Stored {
        self.negate_when(self.is_odd(a), a)
    }

    fn negate_when(&self, flags: Flags, a: &F::Stored) -> F::Stored {
        select(self.f, &mask::<F>(flags), &self.negative(a), a)
    }

    fn negative(&self, a: &F::Stored) -> F::Stored {
        difference(self.f, &F::Stored::default(), a)
    }
}

fn mask<F: Field>(flags: Flags) -> F::Line {
    let mut line = F::Line::default();
    for (lane, flag) in line.lanes_mut().iter_mut().zip(flags) {
        // Hidden, so that the optimiser cannot turn the mask into a branch.
        *lane = black_box(u64::from(flag)).wrapping_neg();
    }
    line
}
