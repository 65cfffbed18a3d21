//! AWS-LC's points on NIST's curves.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::{NonNull, null, null_mut};

use aws_lc_sys as sys;

use super::{OUT_OF_MEMORY, view};
use crate::nist::{P256, P384};

/// A curve that AWS-LC has built in.
pub(crate) trait Named {
    /// A static group.
    fn group() -> *const sys::EC_GROUP;
}

impl Named for P256 {
    fn group() -> *const sys::EC_GROUP {
        // SAFETY: the call has no preconditions.
        unsafe { sys::EC_group_p256() }
    }
}

impl Named for P384 {
    fn group() -> *const sys::EC_GROUP {
        // SAFETY: the call has no preconditions.
        unsafe { sys::EC_group_p384() }
    }
}

/// A point in Jacobian coordinates, which AWS-LC wipes as it frees them.
pub(crate) struct EcPoint<C: Named>(NonNull<sys::EC_POINT>, PhantomData<C>);

// SAFETY: the point is owned, tied to no thread, and written to only through `&mut self`.
unsafe impl<C: Named> Send for EcPoint<C> {}
// SAFETY: as above.
unsafe impl<C: Named> Sync for EcPoint<C> {}

impl<C: Named> EcPoint<C> {
    pub(crate) fn identity() -> Self {
        sys::init();
        // SAFETY: the group is static. A new point is the identity.
        Self(
            NonNull::new(unsafe { sys::EC_POINT_new(C::group()) }).expect(OUT_OF_MEMORY),
            PhantomData,
        )
    }

    pub(crate) fn generator() -> Self {
        // SAFETY: the group and its generator are static.
        Self::written_by(|out| unsafe {
            sys::EC_POINT_copy(out, sys::EC_GROUP_get0_generator(C::group()))
        })
    }

    /// Takes every form of SEC 1, the identity and the hybrid form too.
    pub(crate) fn decode(sec1: &[u8]) -> Option<Self> {
        let point = Self::identity();
        // SAFETY: every pointer is live for the call, and the length is that of the bytes.
        let status = unsafe {
            sys::EC_POINT_oct2point(
                C::group(),
                point.as_ptr(),
                sec1.as_ptr(),
                sec1.len(),
                null_mut(),
            )
        };
        if status != 1 {
            // SAFETY: the call has no preconditions. Other users of AWS-LC share this queue.
            unsafe { sys::ERR_clear_error() };
            return None;
        }
        Some(point)
    }

    /// The uncompressed form, at the start of a buffer that is long enough.
    pub(crate) fn encode<'a>(&self, sec1: &'a mut [u8]) -> Option<&'a [u8]> {
        if self.is_identity() {
            return None;
        }
        let form = sys::point_conversion_form_t::POINT_CONVERSION_UNCOMPRESSED;
        // SAFETY: every pointer is live for the call, and the length is that of the buffer.
        let len = unsafe {
            let (out, len) = (sec1.as_mut_ptr(), sec1.len());
            sys::EC_POINT_point2oct(C::group(), self.as_ptr(), form, out, len, null_mut())
        };
        assert!(len > 0, "{FAILED}");
        Some(&sec1[..len])
    }

    /// Constant-time for a scalar below the order.
    pub(crate) fn mul_generator(scalar: &[u64]) -> Self {
        // SAFETY: every pointer is live for the call, and only `out` is written to.
        Self::written_by(|out| unsafe {
            sys::EC_POINT_mul(C::group(), out, &view(scalar).0, null(), null(), null_mut())
        })
    }

    /// Constant-time for a scalar below the order.
    pub(crate) fn mul(&self, scalar: &[u64]) -> Self {
        // SAFETY: every pointer is live for the call, and only `out` is written to.
        Self::written_by(|out| unsafe {
            sys::EC_POINT_mul(C::group(), out, null(), self.as_ptr(), &view(scalar).0, null_mut())
        })
    }

    pub(crate) fn add(&mut self, other: &Self) {
        let this = self.as_ptr();
        // SAFETY: both points are live, and AWS-LC lets the result be an operand.
        check(unsafe { sys::EC_POINT_add(C::group(), this, this, other.as_ptr(), null_mut()) });
    }

    pub(crate) fn double(&mut self) {
        // SAFETY: the point is live, and AWS-LC lets the result be the operand.
        check(unsafe { sys::EC_POINT_dbl(C::group(), self.as_ptr(), self.as_ptr(), null_mut()) });
    }

    pub(crate) fn negate(&mut self) {
        // SAFETY: the point is live.
        check(unsafe { sys::EC_POINT_invert(C::group(), self.as_ptr(), null_mut()) });
    }

    pub(crate) fn is_identity(&self) -> bool {
        // SAFETY: the point is live.
        unsafe { sys::EC_POINT_is_at_infinity(C::group(), self.as_ptr()) == 1 }
    }

    fn written_by(operation: impl FnOnce(*mut sys::EC_POINT) -> c_int) -> Self {
        let point = Self::identity();
        check(operation(point.as_ptr()));
        point
    }

    fn as_ptr(&self) -> *mut sys::EC_POINT {
        self.0.as_ptr()
    }
}

impl EcPoint<P256> {
    pub(crate) fn hash(domain: &[u8], message: &[u8]) -> Self {
        // SAFETY: every pointer is live for the call, and each length is that of its bytes.
        Self::written_by(|out| unsafe {
            sys::EC_hash_to_curve_p256_xmd_sha256_sswu(
                P256::group(),
                out,
                domain.as_ptr(),
                domain.len(),
                message.as_ptr(),
                message.len(),
            )
        })
    }
}

impl<C: Named> Clone for EcPoint<C> {
    fn clone(&self) -> Self {
        // SAFETY: both points are live.
        Self::written_by(|out| unsafe { sys::EC_POINT_copy(out, self.as_ptr()) })
    }
}

impl<C: Named> PartialEq for EcPoint<C> {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both points are live.
        unsafe { sys::EC_POINT_cmp(C::group(), self.as_ptr(), other.as_ptr(), null_mut()) == 0 }
    }
}

impl<C: Named> Eq for EcPoint<C> {}

impl<C: Named> Drop for EcPoint<C> {
    fn drop(&mut self) {
        // SAFETY: the point came from `EC_POINT_new` and is freed only here.
        unsafe { sys::EC_POINT_free(self.as_ptr()) }
    }
}

const FAILED: &str = "AWS-LC ran out of memory or found a fault in its own result";

fn check(status: c_int) {
    assert!(status == 1, "{FAILED}");
}
