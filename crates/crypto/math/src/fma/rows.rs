//! The innermost loop, in assembly.
//!
//! Given intrinsics, the compiler puts off the additions to the low sums until their terms spill,
//! and loads each line into a register. Either costs about a fifth of the speed.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::__m256d;

use super::floats::{Line, Sums};

/// For each sum: adds `factor` times its line to the high part, and what that rounds off to the low.
macro_rules! products {
    ($($index:literal: $high:literal $low:literal $rest:literal),*) => {concat!(
        $("vmovapd ", $rest, ", ", $high, "\n",
          "vfmadd231pd ", $high, ", {factor}, [{lines} + {stride} * ", $index, "]\n",)*
        $("vsubpd ", $rest, ", ", $rest, ", ", $high, "\n",)*
        $("vfmadd231pd ", $rest, ", {factor}, [{lines} + {stride} * ", $index, "]\n",)*
        $("vaddpd ", $low, ", ", $low, ", ", $rest, "\n",)*
    )};
}

/// Adds `factor·lines[STRIDE·INDEX]` to one sum.
///
/// # Safety
///
/// That line must be readable.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn add_product<const STRIDE: usize, const INDEX: usize>(
    mut high: __m256d,
    mut low: __m256d,
    factor: __m256d,
    lines: *const Line,
) -> (__m256d, __m256d) {
    // SAFETY: the caller vouches for the one line that is read, and only registers are written.
    unsafe {
        asm!(
            products!("{index}": "{high}" "{low}" "{rest}"),
            high = inout(ymm_reg) high,
            low = inout(ymm_reg) low,
            rest = out(ymm_reg) _,
            factor = in(ymm_reg) factor,
            lines = in(reg) lines,
            stride = const STRIDE * size_of::<Line>(),
            index = const INDEX,
            options(readonly, nostack, preserves_flags),
        );
    }
    (high, low)
}

/// Adds factor `j`, repeated to fill a vector, times `lines[STEP·j + STRIDE·i]` to sum `i`.
///
/// # Safety
///
/// There must be a factor, and all those lines must be readable.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) unsafe fn add_products<const N: usize, const STRIDE: usize, const STEP: isize>(
    Sums { high, low }: &mut Sums<__m256d>,
    factors: &[[u64; N]],
    lines: *const Line,
) {
    const { assert!(matches!(N, 1 | 2 | 4)) };
    // SAFETY: the loop reads `N` words at a time up to the end of `factors`, and the lines that the
    // caller vouches for. Only registers are written.
    unsafe {
        asm!(
            ".p2align 4",
            "2:",
            ".if {n} == 1",
            "vbroadcastsd {factor}, qword ptr [{next}]",
            ".elseif {n} == 2",
            "vbroadcastf128 {factor}, xmmword ptr [{next}]",
            ".else",
            "vmovupd {factor}, [{next}]",
            ".endif",
            products!(0: "{h0}" "{l0}" "{r0}", 1: "{h1}" "{l1}" "{r1}"),
            products!(2: "{h2}" "{l2}" "{r0}", 3: "{h3}" "{l3}" "{r1}"),
            products!(4: "{h4}" "{l4}" "{r0}", 5: "{h5}" "{l5}" "{r1}"),
            "add {lines}, {step}",
            "add {next}, 8 * {n}",
            "cmp {next}, {end}",
            "jne 2b",
            h0 = inout(ymm_reg) high[0], l0 = inout(ymm_reg) low[0],
            h1 = inout(ymm_reg) high[1], l1 = inout(ymm_reg) low[1],
            h2 = inout(ymm_reg) high[2], l2 = inout(ymm_reg) low[2],
            h3 = inout(ymm_reg) high[3], l3 = inout(ymm_reg) low[3],
            h4 = inout(ymm_reg) high[4], l4 = inout(ymm_reg) low[4],
            h5 = inout(ymm_reg) high[5], l5 = inout(ymm_reg) low[5],
            r0 = out(ymm_reg) _,
            r1 = out(ymm_reg) _,
            factor = out(ymm_reg) _,
            lines = inout(reg) lines => _,
            next = inout(reg) factors.as_ptr() => _,
            end = in(reg) factors.as_ptr_range().end,
            n = const N,
            stride = const STRIDE * size_of::<Line>(),
            step = const STEP * size_of::<Line>() as isize,
            options(readonly, nostack),
        );
    }
}
