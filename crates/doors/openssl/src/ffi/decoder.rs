//! provider-decoder(7): recognises a reference file among the DER that OpenSSL shows every decoder.

use std::ffi::c_int;

use pkcs8::der::{Decode, Encode, Header, SliceReader};
use zeroize::Zeroizing;

use super::Param;
use super::abi::{Callback, Dispatch, Opaque, SELECT_PRIVATE_KEY, dispatch};
use super::keymgmt::Object;
use super::provider::Provider;
use crate::error::Result;
use crate::key::Key;
use crate::operation::{KeyType, Value};

const CORE_BIO_READ_EX: c_int = 42;
const OBJECT_PKEY: c_int = 2;

const NEWCTX: c_int = 1;
const FREECTX: c_int = 2;
const DOES_SELECTION: c_int = 10;
const DECODE: c_int = 11;

pub(super) const fn functions<K: KeyType>() -> [Dispatch; 5] {
    dispatch![
        NEWCTX => new_context,
        FREECTX => free_context,
        DOES_SELECTION => does_selection,
        DECODE => decode::<K>,
    ]
}

extern "C" fn new_context(provider: &Provider) -> &Provider {
    provider
}

extern "C" fn free_context(_: Opaque) {}

extern "C" fn does_selection(_: Opaque, selection: c_int) -> c_int {
    (selection == 0 || selection & SELECT_PRIVATE_KEY != 0).into()
}

unsafe extern "C" fn decode<K: KeyType>(
    provider: &'static Provider,
    input: Opaque,
    _selection: c_int,
    found: Callback,
    found_argument: Opaque,
    _ask_passphrase: Opaque,
    _passphrase_argument: Opaque,
) -> c_int {
    let decode = || {
        // SAFETY: OpenSSL passes an open BIO.
        let der = unsafe { read_der(provider, input) }?.unwrap_or_default();
        // Success without a call to `found` lets the next decoder try.
        let key = Key::from_der(&der, &provider.client, provider.jobs)?;
        let Some(key) = key.filter(|key| key.public.algorithm == K::NAME) else { return Ok(1) };
        super::old_hosts::check_can_use_reference()?;
        let object = Object::new(provider, key);
        let description = [
            (c"type", Value::Number(OBJECT_PKEY.to_ne_bytes().into())),
            (c"data-type", Value::Constant(K::NAME)),
            (c"reference", Value::Bytes(object.address().into())),
        ];
        // SAFETY: OpenSSL's callback with its own argument. It loads the object before it returns.
        Ok(Param::with_list(&description, |list| unsafe { found(list, found_argument) }))
    };
    provider.attempt(decode).unwrap_or(0)
}

/// Reads one DER value of up to 64 KiB and nothing after it. It may be an ordinary private key.
///
/// # Safety
/// `input` is an open `OSSL_CORE_BIO`.
unsafe fn read_der(provider: &Provider, input: Opaque) -> Result<Option<Zeroizing<Vec<u8>>>> {
    type Read = unsafe extern "C" fn(Opaque, *mut u8, usize, &mut usize) -> c_int;
    // SAFETY: the type is that of `core_dispatch.h`.
    let read: Read = unsafe { provider.core.get(CORE_BIO_READ_EX) }?;
    let fill = |mut buffer: &mut [u8]| {
        while !buffer.is_empty() {
            let mut len = 0;
            // SAFETY: the buffer has that much room.
            let status = unsafe { read(input, buffer.as_mut_ptr(), buffer.len(), &mut len) };
            buffer = buffer.get_mut(len..).filter(|_| status == 1 && len > 0)?;
        }
        Some(())
    };
    let value = || {
        let mut start = [0; 4];
        fill(&mut start)?;
        let header = Header::decode(&mut SliceReader::new(&start).ok()?).ok()?;
        let len = usize::try_from((header.encoded_len().ok()? + header.length()).ok()?).ok()?;
        let mut der = Zeroizing::new(vec![0; len]);
        let (head, rest) = der.split_first_chunk_mut()?;
        *head = start;
        fill(rest).map(|()| der)
    };
    Ok(value())
}
