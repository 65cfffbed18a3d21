//! [`Simd`] on the real instructions.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::hint::black_box;
use std::mem::{MaybeUninit, transmute};

use super::simd::{LIMB_BITS, Line, Simd};
use crate::vector::{Vectors, intrinsics};

/// Proof that the CPU and the operating system support AVX-512 F and IFMA.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(crate) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma");
        present.then_some(Self(()))
    }
}

impl Vectors for Avx512 {
    type Vector = __m512i;
    type Line = Line;

    #[inline(always)]
    fn run(self, kernel: impl FnOnce()) {
        #[target_feature(enable = "avx512f,avx512ifma")]
        fn entry_point(kernel: impl FnOnce()) {
            // Without an aligned local the stack is not aligned, and spills straddle cache lines.
            black_box(&MaybeUninit::<Line>::uninit());
            kernel();
        }
        // SAFETY: `self` exists only if `detect` found the features.
        unsafe { entry_point(kernel) }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> __m512i {
        // SAFETY: both types are 64 bytes, of which any pattern is valid.
        unsafe { transmute::<Line, __m512i>(*line) }
    }

    #[inline(always)]
    fn store(self, vector: __m512i) -> Line {
        // SAFETY: both types are 64 bytes, of which any pattern is valid.
        unsafe { transmute::<__m512i, Line>(vector) }
    }

    #[inline(always)]
    fn hidden_equal(self, a: __m512i, b: __m512i) -> __m512i {
        self.opaque(self.keep(self.equal(a, b), self.splat(u64::MAX)))
    }

    intrinsics! {
        fn splat(value: u64) -> __m512i = _mm512_set1_epi64(value as i64);
        fn add(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi64(a, b);
        fn and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        fn or(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        fn select(mask: __m512i, a: __m512i, b: __m512i) -> __m512i =
            _mm512_ternarylogic_epi64::<0xca>(mask, a, b);
    }
}

impl Simd for Avx512 {
    #[inline(always)]
    fn shift_left<const BITS: u32>(self, a: __m512i) -> __m512i {
        // SAFETY: `self` exists only if `detect` found the features.
        unsafe { _mm512_slli_epi64::<BITS>(a) }
    }

    #[inline(always)]
    fn shift_right<const BITS: u32>(self, a: __m512i) -> __m512i {
        // SAFETY: `self` exists only if `detect` found the features.
        unsafe { _mm512_srai_epi64::<BITS>(a) }
    }

    intrinsics! {
        fn sub(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi64(a, b);
        fn carry(a: __m512i) -> __m512i = _mm512_srli_epi64::<{ LIMB_BITS as u32 }>(a);
        fn add_low(sum: __m512i, a: __m512i, b: __m512i) -> __m512i =
            _mm512_madd52lo_epu64(sum, a, b);
        fn add_high(sum: __m512i, a: __m512i, b: __m512i) -> __m512i =
            _mm512_madd52hi_epu64(sum, a, b);
        fn permute(low: __m512i, high: __m512i, indexes: __m512i) -> __m512i =
            _mm512_permutex2var_epi64(low, indexes, high);
        fn keep(mask: u8, a: __m512i) -> __m512i = _mm512_maskz_mov_epi64(mask, a);
        fn equal(a: __m512i, b: __m512i) -> u8 = _mm512_cmpeq_epu64_mask(a, b);
        fn greater(a: __m512i, b: __m512i) -> u8 = _mm512_cmpgt_epu64_mask(a, b);
        fn opaque(a: __m512i) -> __m512i = hide(a);
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn hide(mut vector: __m512i) -> __m512i {
    // SAFETY: the assembly is only a comment.
    unsafe {
        asm!("/* {} */", inout(zmm_reg) vector, options(pure, nomem, nostack, preserves_flags))
    };
    vector
}
