//! [`Vectors`] in plain Rust, so that the kernels are tested on every CPU.

use std::array::from_fn;
use std::io::Write;
use std::marker::PhantomData;

use super::{VectorLine, Vectors};

/// The `N` lanes of the line `L`. Unlike the hardware, it panics if a sum overflows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Integers<L, const N: usize>(PhantomData<L>);

// Inlining these into the unrolled kernels would only make the tests slow to compile.
impl<L: VectorLine, const N: usize> Vectors for Integers<L, N> {
    type Vector = [u64; N];
    type Line = L;

    #[inline(never)]
    fn run(self, kernel: impl FnOnce()) {
        kernel();
    }

    #[inline(never)]
    fn splat(self, value: u64) -> [u64; N] {
        [value; N]
    }

    #[inline(never)]
    fn load(self, line: &L) -> [u64; N] {
        line.lanes().try_into().unwrap()
    }

    #[inline(never)]
    fn store(self, vector: [u64; N]) -> L {
        let mut line = L::default();
        line.lanes_mut().copy_from_slice(&vector);
        line
    }

    #[inline(never)]
    fn add(self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        from_fn(|i| signed_sum(a[i], b[i]))
    }

    #[inline(never)]
    fn and(self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        from_fn(|i| a[i] & b[i])
    }

    #[inline(never)]
    fn or(self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        from_fn(|i| a[i] | b[i])
    }

    #[inline(never)]
    fn select(self, mask: [u64; N], a: [u64; N], b: [u64; N]) -> [u64; N] {
        from_fn(|i| mask[i] & a[i] | !mask[i] & b[i])
    }

    #[inline(never)]
    fn hidden_equal(self, a: [u64; N], b: [u64; N]) -> [u64; N] {
        from_fn(|i| if a[i] == b[i] { u64::MAX } else { 0 })
    }
}

pub(crate) fn signed_sum(a: u64, b: u64) -> u64 {
    (a as i64).strict_add(b as i64) as u64
}

/// Declares each test twice: on the `Model` in scope, and on `$cpu` if this machine has it.
macro_rules! on_model_and_cpu {
    ($cpu:ty: $($test:ident),* $(,)?) => {
        mod on_model {$(
            #[test]
            fn $test() {
                super::$test(super::Model::default());
            }
        )*}

        #[cfg(target_arch = "x86_64")]
        mod on_cpu {$(
            #[test]
            fn $test() {
                match <$cpu>::detect() {
                    Some(cpu) => super::$test(cpu),
                    None => $crate::vector::model::say_not_run(module_path!(), stringify!($test)),
                }
            }
        )*}
    };
}
pub(crate) use on_model_and_cpu;

/// Writes past the test harness's capture, so that a pass is not taken for a run.
pub(crate) fn say_not_run(module: &str, test: &str) {
    let notice = format!("notice: this CPU cannot run {module}::{test}, so only the model did\n");
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}
