//! The portable engine, and the only module that calls AWS-LC.
//!
//! AWS-LC's running time follows the *width* of a `BIGNUM`, which may include leading zeros. Every
//! number here is a fixed-width view of words that Rust owns, so no width depends on a value, and
//! no result is allocated or copied on the C side.
#![allow(unsafe_code)]

mod point;

use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem;
use std::num::NonZeroU64;
use std::ptr::NonNull;

use aws_lc_sys as sys;

pub(crate) use self::point::{EcPoint, Named};
use crate::words::{self, Words};

#[cfg(not(target_pointer_width = "64"))]
compile_error!("quorate-math needs a 64-bit target");

/// Arithmetic modulo one odd `N`, with `R = 2^(64·width)`.
///
/// Operands are `width` words long and below `N`, unless a method says otherwise.
pub(crate) struct Montgomery {
    context: NonNull<sys::BN_MONT_CTX>,
    width: usize,
}

// SAFETY: the context is owned, tied to no thread, and never written to after `new`.
unsafe impl Send for Montgomery {}
// SAFETY: as above.
unsafe impl Sync for Montgomery {}

impl Montgomery {
    /// The top word of `modulus` must not be zero.
    pub(crate) fn new(modulus: &[u64]) -> Self {
        // Without this call a static link may drop the code that detects the CPU's features.
        sys::init();
        let pool = Pool::new();
        // SAFETY: both arguments are live, and AWS-LC copies the modulus.
        let context = unsafe { sys::BN_MONT_CTX_new_consttime(&view(modulus).0, pool.as_ptr()) };
        Self { context: NonNull::new(context).expect(OUT_OF_MEMORY), width: modulus.len() }
    }

    /// `a·R`.
    pub(crate) fn to_form(&self, a: &[u64]) -> Words {
        let mut scaled = words::zero(self.width);
        self.times_r(&mut scaled, a, &Pool::new());
        scaled
    }

    /// `a·b/R`.
    pub(crate) fn mul_by_form(&self, a: &[u64], b: &[u64]) -> Words {
        let mut product = words::zero(self.width);
        self.product_over_r(&mut product, a, b, &Pool::new());
        product
    }

    /// Reduces a number of any length by Horner's rule in base `R`.
    pub(crate) fn reduce(&self, value: &[u64]) -> Words {
        let pool = Pool::new();
        let (mut pair, mut scaled) = (words::zero(2 * self.width), words::zero(self.width));
        // The upper half holds the remainder so far, which keeps the pair below `N·R`.
        let digits = value.chunks_exact(self.width);
        // A digit of fewer words than the modulus is its own remainder.
        pair[self.width..][..digits.remainder().len()].copy_from_slice(digits.remainder());
        for digit in digits.rev() {
            pair[..self.width].copy_from_slice(digit);
            self.over_r(&mut scaled, &pair, &pool);
            self.times_r(&mut pair[self.width..], &scaled, &pool);
        }
        scaled.copy_from_slice(&pair[self.width..]);
        scaled
    }

    /// Square-and-multiply, which branches on the exponent.
    pub(crate) fn pow_short(&self, base: &[u64], exponent: NonZeroU64) -> Words {
        if exponent.get() == 1 {
            return Words::new(base.into());
        }
        let pool = Pool::new();
        let (mut scaled, mut spare) = (words::zero(self.width), words::zero(self.width));
        self.times_r(&mut scaled, base, &pool);
        let mut power = scaled.clone();
        for bit in (0..exponent.ilog2()).rev() {
            self.product_over_r(&mut spare, &power, &power, &pool);
            match (exponent.get() >> bit & 1 == 1, bit) {
                // A last factor that is not scaled by `R` also leaves Montgomery form.
                (true, 0) => self.product_over_r(&mut power, &spare, base, &pool),
                (false, 0) => self.over_r(&mut power, &spare, &pool),
                (true, _) => self.product_over_r(&mut power, &spare, &scaled, &pool),
                (false, _) => mem::swap(&mut power, &mut spare),
            }
        }
        power
    }

    /// Time depends on the number of words in `exponent`, which may be any.
    pub(crate) fn pow_secret(&self, base: &[u64], exponent: &[u64]) -> Words {
        let (pool, context) = (Pool::new(), self.context.as_ptr());
        let (base, exponent) = (view(base), view(exponent));
        let mut power = words::zero(self.width);
        // SAFETY: every pointer is live for the call, and only `out` and the pool are written to.
        write(&mut power, |out| unsafe {
            let modulus = &raw const (*context).N;
            sys::BN_mod_exp_mont_consttime(
                out,
                &base.0,
                &exponent.0,
                modulus,
                pool.as_ptr(),
                context,
            )
        });
        power
    }

    fn product_over_r(&self, out: &mut [u64], a: &[u64], b: &[u64], pool: &Pool) {
        let (a, b) = (view(a), view(b));
        // SAFETY: every pointer is live for the call, and only `out` and the pool are written to.
        write(out, |out| unsafe {
            sys::BN_mod_mul_montgomery(out, &a.0, &b.0, self.context.as_ptr(), pool.as_ptr())
        });
    }

    fn times_r(&self, out: &mut [u64], a: &[u64], pool: &Pool) {
        let a = view(a);
        // SAFETY: every pointer is live for the call, and only `out` and the pool are written to.
        write(out, |out| unsafe {
            sys::BN_to_montgomery(out, &a.0, self.context.as_ptr(), pool.as_ptr())
        });
    }

    /// `a` may be anything below `N·R`.
    fn over_r(&self, out: &mut [u64], a: &[u64], pool: &Pool) {
        let a = view(a);
        // SAFETY: every pointer is live for the call, and only `out` and the pool are written to.
        write(out, |out| unsafe {
            sys::BN_from_montgomery(out, &a.0, self.context.as_ptr(), pool.as_ptr())
        });
    }
}

impl Drop for Montgomery {
    fn drop(&mut self) {
        // SAFETY: the context came from `BN_MONT_CTX_new_consttime` and is freed only here.
        unsafe { sys::BN_MONT_CTX_free(self.context.as_ptr()) }
    }
}

pub(crate) fn random<const LEN: usize>() -> [u8; LEN] {
    let mut bytes = [0; LEN];
    // SAFETY: the length is that of the buffer. It aborts rather than fail.
    unsafe { sys::RAND_bytes(bytes.as_mut_ptr(), LEN) };
    bytes
}

/// Operands are in range by construction, which leaves AWS-LC one way to fail.
const OUT_OF_MEMORY: &str = "AWS-LC ran out of memory";

/// A read-only `BIGNUM` over borrowed words.
struct View<'a>(sys::BIGNUM, PhantomData<&'a [u64]>);

fn view(words: &[u64]) -> View<'_> {
    View(borrowed(words.as_ptr().cast_mut(), words.len()), PhantomData)
}

/// Lets `operation` put its result straight into `out`.
fn write(out: &mut [u64], operation: impl FnOnce(&mut sys::BIGNUM) -> c_int) {
    let mut result = sys::BIGNUM { width: 0, ..borrowed(out.as_mut_ptr(), out.len()) };
    assert!(operation(&mut result) == 1, "{OUT_OF_MEMORY}");
    out[result.width as usize..].fill(0);
}

/// The static flag makes AWS-LC fail where it would otherwise grow or free the words.
fn borrowed(words: *mut u64, len: usize) -> sys::BIGNUM {
    let width = c_int::try_from(len).expect("a number is shorter than 16 GiB");
    sys::BIGNUM { d: words, width, dmax: width, neg: 0, flags: sys::BN_FLG_STATIC_DATA }
}

/// AWS-LC's temporaries. It wipes them as it frees them, so a pool lasts for one operation.
struct Pool(NonNull<sys::BN_CTX>);

impl Pool {
    fn new() -> Self {
        // SAFETY: the call has no preconditions.
        Self(NonNull::new(unsafe { sys::BN_CTX_new() }).expect(OUT_OF_MEMORY))
    }

    fn as_ptr(&self) -> *mut sys::BN_CTX {
        self.0.as_ptr()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool came from `BN_CTX_new` and is freed only here.
        unsafe { sys::BN_CTX_free(self.as_ptr()) }
    }
}
