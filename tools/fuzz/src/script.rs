//! An input as a series of steps, so that seeds can be written as typed values.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bounds the time that one input takes.
const MAX_STEPS: usize = 64;

/// The steps up to the first that does not decode.
pub(crate) fn read<T: DeserializeOwned>(mut bytes: &[u8]) -> Vec<T> {
    let next = || {
        let (step, rest) = postcard::take_from_bytes::<T>(bytes).ok()?;
        bytes = rest;
        Some(step)
    };
    std::iter::from_fn(next).take(MAX_STEPS).collect()
}

pub(crate) fn write<T: Serialize>(steps: &[T]) -> Vec<u8> {
    steps.iter().flat_map(|step| postcard::to_stdvec(step).unwrap()).collect()
}

/// The item that a byte of the input stands for.
pub(crate) fn pick<T>(items: &[T], choice: u8) -> &T {
    &items[usize::from(choice) % items.len()]
}
