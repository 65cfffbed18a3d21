//! provider-keymgmt(7): what OpenSSL may know about a key. Usable keys come from the decoder alone.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::Arc;

use super::abi::{
    self, Callback, Dispatch, Opaque, SELECT_PRIVATE_KEY, SELECT_PUBLIC_KEY, dispatch,
};
use super::delegate::ImportedKey;
use super::provider::Provider;
use super::{Kind, Param, old_hosts};
use crate::curve::Ed25519;
use crate::error::{Error, Result};
use crate::key::{Key, Parts, part};
use crate::operation::{KeyType, Value};

pub(super) const NEW: c_int = 1;
const LOAD: c_int = 8;
pub(super) const FREE: c_int = 10;
const GET_PARAMS: c_int = 11;
const GETTABLE_PARAMS: c_int = 12;
const SET_PARAMS: c_int = 13;
const SETTABLE_PARAMS: c_int = 14;
pub(super) const QUERY_OPERATION_NAME: c_int = 20;
const HAS: c_int = 21;
const MATCH: c_int = 23;
pub(super) const IMPORT: c_int = 40;
const IMPORT_TYPES: c_int = 41;
const EXPORT: c_int = 42;
const EXPORT_TYPES: c_int = 43;
const DUP: c_int = 44;

const SELECT_KEY_PAIR: c_int = SELECT_PRIVATE_KEY | SELECT_PUBLIC_KEY;

pub(super) const fn functions<K: KeyType>() -> [Dispatch; 16] {
    dispatch![
        LOAD => load,
        FREE => free,
        DUP => duplicate,
        HAS => has,
        MATCH => matches::<K>,
        GET_PARAMS => get_params,
        GETTABLE_PARAMS => gettable_params::<K>,
        SET_PARAMS => set_params,
        SETTABLE_PARAMS => settable_params,
        QUERY_OPERATION_NAME => operation_name::<K>,
        EXPORT => export,
        EXPORT_TYPES => part_types::<K>,
        NEW => new,
        IMPORT => import::<K>,
        IMPORT_TYPES => part_types::<K>,
    ]
}

/// A key in OpenSSL's hands.
#[derive(Clone)]
pub(super) struct Object {
    provider: &'static Provider,
    content: Content,
    /// Beside the public parts of an Ed25519 key that is not ours, the key to [relay](super::relay).
    ordinary_key: Option<Arc<ImportedKey>>,
}

#[derive(Clone)]
enum Content {
    Reference(Arc<Key>),
    /// The public parts of another provider's key, good only as a peer or for comparing with ours.
    /// Early 3.0 releases match a certificate to a key this way, as they cannot export ours.
    Foreign(Vec<(&'static CStr, Value)>),
}

impl Object {
    pub(super) fn new(provider: &'static Provider, key: Key) -> Self {
        Self { provider, content: Content::Reference(Arc::new(key)), ordinary_key: None }
    }

    pub(super) fn ordinary_key(&self) -> Option<&Arc<ImportedKey>> {
        self.ordinary_key.as_ref()
    }

    pub(super) fn key(&self) -> Result<&Arc<Key>> {
        match &self.content {
            Content::Reference(key) => Ok(key),
            Content::Foreign(_) => Err(Error::invalid(
                "an ordinary key was sent here: set default_properties = \"?provider!=quorate\"",
            )),
        }
    }

    pub(super) fn public_parts(&self) -> &Parts {
        match &self.content {
            Content::Reference(key) => &key.public.parts,
            Content::Foreign(parts) => parts,
        }
    }

    fn group(&self) -> Option<&Value> {
        part(self.public_parts(), c"group")
    }

    /// What the decoder has OpenSSL pass to [`load`].
    pub(super) fn address(&self) -> [u8; size_of::<usize>()] {
        ptr::from_ref(self).expose_provenance().to_ne_bytes()
    }
}

unsafe extern "C" fn load(reference: *const u8, len: usize) -> Option<Box<Object>> {
    // SAFETY: OpenSSL passes back the bytes of `Object::address` while the decoder holds the object.
    unsafe {
        let address = usize::from_ne_bytes(abi::array(reference, len).try_into().ok()?);
        ptr::with_exposed_provenance::<Object>(address).as_ref().cloned().map(Box::new)
    }
}

extern "C" fn new(provider: &'static Provider) -> Box<Object> {
    Box::new(Object { provider, content: Content::Foreign(Vec::new()), ordinary_key: None })
}

unsafe extern "C" fn import<K: KeyType>(
    object: &mut Object,
    selection: c_int,
    params: *const Param,
) -> c_int {
    // SAFETY: OpenSSL passes a parameter array.
    let list = unsafe { Param::list(params) };
    let part = |name: &'static CStr| {
        Some((name, list.iter().find(|param| param.name() == name)?.value()?))
    };
    object.provider.status(|| {
        object.content =
            Content::Foreign(K::PARTS.iter().map(Param::name).filter_map(part).collect());
        if object.provider.relays && K::NAME == Ed25519::NAME {
            // SAFETY: the same array.
            let key = unsafe { ImportedKey::new(object.provider, K::NAME, selection, params) }?;
            object.ordinary_key = Some(key.into());
        }
        Ok(())
    })
}

extern "C" fn free(_: Option<Box<Object>>) {}

/// A copy of a reference can always be used, so a host that wants less gets none, or only the
/// curve. CMS makes its peer from that.
extern "C" fn duplicate(object: &Object, selection: c_int) -> Option<Box<Object>> {
    if selection & SELECT_KEY_PAIR == 0 {
        let content =
            Content::Foreign(Vec::from_iter(object.group().map(|group| (c"group", group.clone()))));
        return Some(Box::new(Object { content, ordinary_key: None, ..*object }));
    }
    (selection & SELECT_PRIVATE_KEY != 0).then(|| Box::new(object.clone()))
}

extern "C" fn has(object: Option<&Object>, selection: c_int) -> c_int {
    let has = |object: &Object| match object.content {
        Content::Reference(_) => true,
        Content::Foreign(_) => selection & SELECT_KEY_PAIR == 0 && object.group().is_some(),
    };
    object.is_some_and(has).into()
}

extern "C" fn matches<K: KeyType>(one: &Object, other: &Object, selection: c_int) -> c_int {
    let parameters_only = selection & SELECT_KEY_PAIR == 0;
    let same_key = || K::same_key(one.public_parts(), other.public_parts());
    (one.group() == other.group() && (parameters_only || same_key())).into()
}

/// Gives a peer its point.
unsafe extern "C" fn set_params(object: &mut Object, params: *const Param) -> c_int {
    // SAFETY: OpenSSL passes a parameter array.
    let params = unsafe { Param::list(params) };
    let Some(point) = params.iter().find(|param| param.name() == c"encoded-pub-key") else {
        return 1;
    };
    object.provider.status(|| {
        let Content::Foreign(parts) = &mut object.content else {
            return Err(Error::unsupported("changing the public key"));
        };
        parts.retain(|part| part.0 != c"pub");
        parts.push((c"pub", Value::Bytes(point.bytes()?.to_vec())));
        Ok(())
    })
}

extern "C" fn settable_params(_: Opaque) -> *const Param {
    const SETTABLE: &[Param] = &[Param::describe(c"encoded-pub-key", Kind::BYTES), Param::END];
    SETTABLE.as_ptr()
}

unsafe extern "C" fn get_params(object: &Object, params: *mut Param) -> c_int {
    let value_of = |param: &Param| match &object.content {
        // OpenSSL asks after the size of the peer that CMS makes, and needs no answer.
        Content::Foreign(parts) if object.group().is_some() => {
            Ok(part(parts, param.name()).cloned())
        }
        _ => Ok(object.key()?.get(param.name())),
    };
    // SAFETY: OpenSSL passes an array to fill.
    object.provider.status(|| unsafe { Param::answer(params, value_of) })
}

extern "C" fn gettable_params<K: KeyType>(_: Opaque) -> *const Param {
    K::GETTABLE.as_ptr()
}

extern "C" fn operation_name<K: KeyType>(_operation: c_int) -> *const c_char {
    K::OPERATION_NAME.as_ptr()
}

unsafe extern "C" fn export(
    object: &Object,
    selection: c_int,
    take: Callback,
    argument: Opaque,
) -> c_int {
    let export = || {
        // Handing over the public half instead would make a key that fails only when it is used.
        if selection & SELECT_PRIVATE_KEY != 0 && !old_hosts::is_node() {
            return Err(Error::unsupported("exporting the private key, which no machine holds"));
        }
        // SAFETY: OpenSSL's callback with its own argument.
        Ok(Param::with_list(&object.key()?.public.parts, |list| unsafe { take(list, argument) }))
    };
    object.provider.attempt(export).unwrap_or(0)
}

extern "C" fn part_types<K: KeyType>(_selection: c_int) -> *const Param {
    K::PARTS.as_ptr()
}
