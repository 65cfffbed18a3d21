//! Arrays of `OSSL_PARAM`, to give and to have filled.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};
use std::slice;

use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::script::pick;

pub(super) const SIGNED: u8 = 1;
pub(super) const UNSIGNED: u8 = 2;
pub(super) const TEXT: u8 = 4;
pub(super) const BYTES: u8 = 5;
pub(super) const TEXT_POINTER: u8 = 6;
const UNMODIFIED: usize = usize::MAX;

/// Every name that the provider knows, after one that it does not.
const NAMES: &[&CStr] = &[
    c"unknown",
    c"algorithm-id",
    c"bits",
    c"buildinfo",
    c"context-string",
    c"default-digest",
    c"digest",
    c"e",
    c"ecdh-cofactor-mode",
    c"encoded-pub-key",
    c"group",
    c"implicit-rejection",
    c"instance",
    c"kdf-digest",
    c"kdf-outlen",
    c"kdf-type",
    c"kdf-ukm",
    c"mandatory-digest",
    c"max-size",
    c"mgf1-digest",
    c"n",
    c"name",
    c"nonce-type",
    c"oaep-label",
    c"pad-mode",
    c"pub",
    c"saltlen",
    c"security-bits",
    c"status",
    c"tls-client-version",
    c"tls-negotiated-version",
    c"version",
];

/// `OSSL_PARAM`.
#[repr(C)]
pub(super) struct Param {
    name: *const c_char,
    kind: c_uint,
    pub(super) data: *mut u8,
    size: usize,
    return_size: usize,
}

/// A parameter for the provider to read.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Setting {
    name: u8,
    kind: u8,
    data: Option<Vec<u8>>,
}

/// A parameter for the provider to fill. Without room, it asks for the size.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Question {
    name: u8,
    kind: u8,
    room: Option<u16>,
}

impl Param {
    const END: Self =
        Self { name: null(), kind: 0, data: null_mut(), size: 0, return_size: UNMODIFIED };

    fn new(name: u8, kind: u8, data: *mut u8, size: usize) -> Self {
        Self { name: pick(NAMES, name).as_ptr(), kind: kind.into(), data, size, ..Self::END }
    }
}

impl Setting {
    pub(super) fn new(name: &CStr, kind: u8, data: impl AsRef<[u8]>) -> Self {
        Self { name: number_of(name), kind, data: Some(data.as_ref().to_vec()) }
    }
}

impl Question {
    pub(super) fn new(name: &CStr, kind: u8, room: Option<u16>) -> Self {
        Self { name: number_of(name), kind, room }
    }
}

/// Lends `call` an array, or a null pointer for an empty one.
pub(super) fn give(settings: &[Setting], call: impl FnOnce(*const Param) -> c_int) -> c_int {
    let param = |Setting { name, kind, data }: &Setting| match data {
        Some(data) => Param::new(*name, *kind, data.as_ptr().cast_mut(), data.len()),
        None => Param::new(*name, *kind, null_mut(), 0),
    };
    let params: Vec<_> = settings.iter().map(param).chain([Param::END]).collect();
    call(if settings.is_empty() { null() } else { params.as_ptr() })
}

/// Has `call` fill an array. Gives its status, and each value that it wrote.
pub(super) fn ask(
    questions: &[Question],
    call: impl FnOnce(*mut Param) -> c_int,
) -> (c_int, Vec<Vec<u8>>) {
    let (mut buffers, mut params) = (Vec::new(), Vec::new());
    for &Question { name, kind, room } in questions {
        // Such a parameter has room for a pointer, whatever its size says.
        let room = room.map(|it| if kind == TEXT_POINTER { size_of::<usize>() } else { it.into() });
        let mut buffer = Buffer::new(room);
        params.push(Param::new(name, kind, buffer.start(), buffer.room()));
        buffers.push(buffer);
    }
    params.push(Param::END);
    let status = call(params.as_mut_ptr());

    let value = |(param, buffer): (&Param, &Buffer)| {
        let is_set = param.return_size != UNMODIFIED;
        let written = buffer.written(if is_set { buffer.room() } else { 0 })?;
        let is_value = is_set && status == 1 && param.kind != c_uint::from(TEXT_POINTER);
        is_value.then(|| written.get(..param.return_size).expect("a value overflows").to_vec())
    };
    (status, params.iter().zip(&buffers).filter_map(value).collect())
}

/// The name and the data of each parameter that the provider gives.
///
/// # Safety
/// `first` starts an array, none of whose data is null.
pub(super) unsafe fn read(first: *const Param) -> Vec<(Vec<u8>, Vec<u8>)> {
    // SAFETY: the array ends with a null name, and the caller vouches for the rest.
    let entry = |at: usize| unsafe {
        let param = &*first.add(at);
        let name = (!param.name.is_null()).then(|| CStr::from_ptr(param.name))?;
        Some((name.to_bytes().to_vec(), slice::from_raw_parts(param.data, param.size).to_vec()))
    };
    (0..).map_while(entry).collect()
}

fn number_of(name: &CStr) -> u8 {
    NAMES.iter().position(|known| *known == name).unwrap() as u8
}
