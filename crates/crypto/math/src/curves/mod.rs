//! Multiplications on curves, one to each lane of a vector [`Field`](field::Field), each with its
//! own secret scalar.

pub(crate) mod edwards;
pub(crate) mod field;
mod ladder;
pub(crate) mod p256;
mod stored;

/// More than the frames of a multiplication take, in which points and digits are left.
const STACK_BYTES: usize = 32 * 1024;

/// Declares each test for the fields modulo `$prime` of both instruction sets.
#[cfg(test)]
macro_rules! on_each_field {
    ($prime:ident: $($test:ident),* $(,)?) => {
        on_each_field!($prime, ifma, Ifma, Simd, Avx512: $($test)*);
        on_each_field!($prime, fma, Fma, Floats, Avx2: $($test)*);
    };
    ($prime:ident, $module:ident, $engine:ident, $vectors:ident, $cpu:ident: $($test:ident)*) => {
        mod $module {
            use crate::curves::field::{Modulo, $prime};
            use crate::$module::model::Model;

            $(fn $test(s: impl crate::$module::$vectors) {
                super::$test(Modulo($prime, crate::$module::$engine(s)));
            })*
            crate::vector::model::on_model_and_cpu!(crate::$module::$cpu: $($test),*);
        }
    };
}
#[cfg(test)]
use on_each_field;
