//! [`Floats`] on the real instructions.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;
use std::ops::Range;

use super::floats::{Floats, Line, Sums, TILE};
use super::rows;
use crate::vector::{Vectors, intrinsics};

/// Proof that the CPU and the operating system support AVX2 and FMA.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

impl Vectors for Avx2 {
    type Vector = __m256d;
    type Line = Line;

    #[inline(always)]
    fn run(self, kernel: impl FnOnce()) {
        #[target_feature(enable = "avx2,fma")]
        fn entry_point(kernel: impl FnOnce()) {
            kernel();
        }
        // SAFETY: `self` exists only if `detect` found the features.
        unsafe { entry_point(kernel) }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> __m256d {
        // SAFETY: both types are 32 bytes, of which any pattern is valid.
        unsafe { transmute::<Line, __m256d>(*line) }
    }

    #[inline(always)]
    fn store(self, vector: __m256d) -> Line {
        // SAFETY: both types are 32 bytes, of which any pattern is valid.
        unsafe { transmute::<__m256d, Line>(vector) }
    }

    intrinsics! {
        fn splat(value: u64) -> __m256d = _mm256_set1_pd(f64::from_bits(value));
        fn and(a: __m256d, b: __m256d) -> __m256d = _mm256_and_pd(a, b);
        fn or(a: __m256d, b: __m256d) -> __m256d = _mm256_or_pd(a, b);
        fn add(a: __m256d, b: __m256d) -> __m256d =
            _mm256_castsi256_pd(_mm256_add_epi64(_mm256_castpd_si256(a), _mm256_castpd_si256(b)));
        fn select(mask: __m256d, a: __m256d, b: __m256d) -> __m256d =
            _mm256_or_pd(_mm256_and_pd(mask, a), _mm256_andnot_pd(mask, b));
        fn hidden_equal(a: __m256d, b: __m256d) -> __m256d = equal(a, b);
    }
}

impl Floats for Avx2 {
    #[inline(always)]
    fn repeat(self, lanes: &[u64]) -> __m256d {
        self.load(&match *lanes {
            [a] => Line([a, a, a, a]),
            [a, b] => Line([a, b, a, b]),
            [a, b, c, d] => Line([a, b, c, d]),
            _ => unreachable!("the lanes do not fill a vector"),
        })
    }

    intrinsics! {
        fn shift_up(below: __m256d, vector: __m256d, lanes: usize) -> __m256d = {
            let middle = _mm256_permute2f128_pd::<0x21>(below, vector);
            match lanes {
                0 => vector,
                1 => _mm256_shuffle_pd::<0b0101>(middle, vector),
                2 => middle,
                3 => _mm256_shuffle_pd::<0b0101>(below, middle),
                _ => below,
            }
        };
        fn rounded_sum(a: __m256d, b: __m256d) -> __m256d = _mm256_add_pd(a, b);
        fn sum(a: __m256d, b: __m256d) -> __m256d = _mm256_add_pd(a, b);
        fn difference(a: __m256d, b: __m256d) -> __m256d = _mm256_sub_pd(a, b);
        fn product(a: __m256d, b: __m256d) -> __m256d = _mm256_mul_pd(a, b);
        fn mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d = _mm256_fmadd_pd(a, b, c);
    }

    #[inline(always)]
    fn add_row<const STRIDE: usize>(
        self,
        sums: &mut Sums<__m256d>,
        which: Range<usize>,
        factor: __m256d,
        lines: &[Line],
    ) {
        if which.is_empty() {
            return;
        }
        assert!(STRIDE * (which.len() - 1) < lines.len());
        let origin = lines.as_ptr().wrapping_sub(STRIDE * which.start);
        macro_rules! each {
            ($($i:literal)*) => {$(
                if which.contains(&$i) {
                    // SAFETY: `self` exists only if `detect` found the features, and the assertion
                    // covers the line that is read.
                    (sums.high[$i], sums.low[$i]) = unsafe {
                        rows::add_product::<STRIDE, $i>(sums.high[$i], sums.low[$i], factor, origin)
                    };
                }
            )*};
        }
        each!(0 1 2 3 4 5);
    }

    #[inline(always)]
    fn add_rows<const N: usize, const STRIDE: usize, const STEP: isize>(
        self,
        sums: &mut Sums<__m256d>,
        factors: &[[u64; N]],
        lines: &[Line],
    ) {
        let Some(last) = factors.len().checked_sub(1) else { return };
        let furthest = STEP.unsigned_abs() * last;
        assert!(furthest + STRIDE * (TILE - 1) < lines.len());
        let first = lines.as_ptr().wrapping_add(if STEP < 0 { furthest } else { 0 });
        // SAFETY: `self` exists only if `detect` found the features, `factors` is not empty, and the
        // assertion covers every row.
        unsafe { rows::add_products::<N, STRIDE, STEP>(sums, factors, first) }
    }
}

/// In assembly, so that the optimiser does not know the result for a mask.
#[inline]
#[target_feature(enable = "avx2")]
fn equal(mut a: __m256d, b: __m256d) -> __m256d {
    // SAFETY: the instruction is part of AVX2, and touches only these registers.
    unsafe {
        asm!(
            "vpcmpeqq {0}, {0}, {1}",
            inout(ymm_reg) a,
            in(ymm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    a
}
