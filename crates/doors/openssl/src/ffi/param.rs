//! `OSSL_PARAM`: the named, typed values in which OpenSSL passes everything.

use std::ffi::{CStr, c_char, c_uint};
use std::{ptr, slice};

use super::abi;
use crate::error::{Error, Result};
use crate::operation::{Value, swap_byte_order};

/// A parameter's `data_type`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kind(c_uint);

impl Kind {
    pub(crate) const SIGNED: Self = Self(1);
    pub(crate) const UNSIGNED: Self = Self(2);
    pub(crate) const TEXT: Self = Self(4);
    pub(crate) const BYTES: Self = Self(5);
    pub(crate) const TEXT_POINTER: Self = Self(6);
}

/// `OSSL_PARAM`. `name` is a C string, or null in a terminator. `data` is null or has room for
/// `size` bytes.
#[repr(C)]
pub(crate) struct Param {
    name: *const c_char,
    kind: Kind,
    data: *mut u8,
    size: usize,
    return_size: usize,
}

impl Param {
    pub(crate) const END: Self = Self { name: ptr::null(), ..Self::describe(c"", Kind(0)) };

    /// An entry for a list of the parameters that something takes or gives.
    pub(crate) const fn describe(name: &'static CStr, kind: Kind) -> Self {
        Self { name: name.as_ptr(), kind, data: ptr::null_mut(), size: 0, return_size: usize::MAX }
    }

    /// Lends `values` to `use_list` as an array for OpenSSL to read.
    pub(super) fn with_list<T>(
        values: &[(&'static CStr, Value)],
        use_list: impl FnOnce(*const Self) -> T,
    ) -> T {
        // OpenSSL takes text to be a C string, whatever size it is told.
        let terminated: Vec<_> =
            values.iter().map(|(_, value)| [parts(value).1, &[0]].concat()).collect();
        let params = values.iter().zip(&terminated).map(|((name, value), bytes)| Self {
            data: bytes.as_ptr().cast_mut(),
            size: bytes.len() - 1,
            ..Self::describe(
                name,
                if let Value::Constant(_) = value { Kind::TEXT } else { parts(value).0 },
            )
        });
        use_list(params.chain([Self::END]).collect::<Vec<_>>().as_ptr())
    }

    /// Has `fill` give the address of one text.
    ///
    /// # Safety
    /// `fill` writes nothing there but the address of a static C string.
    pub(super) unsafe fn ask_for_constant(
        name: &'static CStr,
        fill: impl FnOnce(*mut Self) -> std::ffi::c_int,
    ) -> Option<&'static CStr> {
        let mut text: *const c_char = ptr::null();
        let param =
            Self { data: (&raw mut text).cast(), ..Self::describe(name, Kind::TEXT_POINTER) };
        let is_filled = fill([param, Self::END].as_mut_ptr()) == 1 && !text.is_null();
        // SAFETY: the caller's promise.
        is_filled.then(|| unsafe { CStr::from_ptr(text) })
    }

    /// # Safety
    /// `first` is null or a parameter array that outlives `'a`.
    pub(super) unsafe fn list<'a>(first: *const Self) -> &'a [Self] {
        // SAFETY: such an array ends with a null name.
        unsafe { abi::entries(first, |param| param.name.is_null()) }
    }

    /// Fills in each parameter for which `value_of` has a value.
    ///
    /// # Safety
    /// `first` is null or a parameter array that may be written, data included.
    pub(super) unsafe fn answer(
        first: *mut Self,
        value_of: impl Fn(&Self) -> Result<Option<Value>>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        for i in 0..unsafe { Self::list(first) }.len() {
            // SAFETY: `i` is within the array, and nothing else borrows it.
            let param = unsafe { &mut *first.add(i) };
            if let Some(value) = value_of(param)? {
                param.write(&value)?;
            }
        }
        Ok(())
    }

    pub(crate) fn name(&self) -> &CStr {
        // SAFETY: the type's invariant.
        if self.name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.name) } }
    }

    pub(crate) fn is_text(&self) -> bool {
        self.kind == Kind::TEXT
    }

    pub(crate) fn text(&self) -> Result<String> {
        if !self.is_text() || self.data.is_null() {
            return Err(self.unfit());
        }
        // SAFETY: within `size`. Reading stops at a NUL, as the rest may be uninitialised.
        let bytes = (0..self.size).map(|i| unsafe { self.data.add(i).read() });
        String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).map_err(|_| self.unfit())
    }

    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        if self.kind == Kind::BYTES { Ok(self.data()) } else { Err(self.unfit()) }
    }

    /// Reads an integer of any width, as one that OpenSSL made from text is no wider than its
    /// value.
    pub(crate) fn integer<T: TryFrom<i128>>(&self) -> Result<T> {
        if !matches!(self.kind, Kind::SIGNED | Kind::UNSIGNED) || self.data().is_empty() {
            return Err(self.unfit());
        }
        let big_endian = swap_byte_order(self.data().to_vec());
        let sign = -i128::from(self.kind == Kind::SIGNED && big_endian[0] >= 0x80);
        let push = |value: i128, &byte: &u8| Some(value.checked_mul(256)? | i128::from(byte));
        let value = big_endian.iter().try_fold(sign, push);
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| self.unfit())
    }

    /// Reads a parameter that comes as text or as an integer, which is then given in decimal.
    pub(crate) fn text_or_integer(&self) -> Result<String> {
        if self.is_text() { self.text() } else { Ok(self.integer::<i128>()?.to_string()) }
    }

    pub(super) fn value(&self) -> Option<Value> {
        match self.kind {
            Kind::UNSIGNED => Some(Value::number(&swap_byte_order(self.data().to_vec()))),
            Kind::TEXT => self.text().ok().map(Value::Text),
            Kind::BYTES => Some(Value::Bytes(self.data().to_vec())),
            _ => None,
        }
    }

    fn data(&self) -> &[u8] {
        // SAFETY: the type's invariant.
        unsafe { abi::array(self.data, self.size) }
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        let (kind, bytes) = parts(value);
        let signed = kind == Kind::UNSIGNED && self.kind == Kind::SIGNED;
        if kind != self.kind && !signed {
            return Err(self.unfit());
        }
        let big_endian = cfg!(target_endian = "big");
        let top_byte = if big_endian { bytes.first() } else { bytes.last() };
        let sign_byte = signed && top_byte.is_some_and(|&byte| byte >= 0x80);
        self.return_size = bytes.len() + usize::from(sign_byte);
        if self.data.is_null() {
            return Ok(());
        }
        if let Value::Constant(text) = value {
            // SAFETY: a parameter of this kind has room for a pointer, whatever its size says.
            unsafe { self.data.cast::<*const c_char>().write_unaligned(text.as_ptr()) };
            return Ok(());
        }
        if self.size < self.return_size {
            return Err(self.unfit());
        }
        // Zeros end a text and widen a number.
        // SAFETY: the type's invariant; the bytes are initialised before they are borrowed.
        let room = unsafe {
            self.data.write_bytes(0, self.size);
            slice::from_raw_parts_mut(self.data, self.size)
        };
        let is_number = kind == Kind::UNSIGNED;
        let start = if is_number && big_endian { room.len() - bytes.len() } else { 0 };
        room[start..][..bytes.len()].copy_from_slice(bytes);
        if is_number {
            self.return_size = self.size;
        }
        Ok(())
    }

    fn unfit(&self) -> Error {
        Error::invalid(format!("the parameter {:?} has the wrong type, size or value", self.name()))
    }
}

fn parts(value: &Value) -> (Kind, &[u8]) {
    match value {
        Value::Number(bytes) => (Kind::UNSIGNED, bytes),
        Value::Text(text) => (Kind::TEXT, text.as_bytes()),
        Value::Bytes(bytes) => (Kind::BYTES, bytes),
        Value::Constant(text) => (Kind::TEXT_POINTER, text.to_bytes()),
    }
}
