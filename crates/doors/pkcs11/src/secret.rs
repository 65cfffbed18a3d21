//! The session object that holds the result of a key agreement, for the host to read.

use std::collections::BTreeMap;

use cryptoki_sys::*;

use crate::Result;
use crate::template::{Template, Value, bytes, flag, number};

/// The flags that a template may set, and their defaults. No mechanism here uses a secret.
const FLAGS: [(CK_ATTRIBUTE_TYPE, bool); 9] = [
    (CKA_SENSITIVE, false),
    (CKA_EXTRACTABLE, true),
    (CKA_ENCRYPT, false),
    (CKA_DECRYPT, false),
    (CKA_SIGN, false),
    (CKA_VERIFY, false),
    (CKA_WRAP, false),
    (CKA_UNWRAP, false),
    (CKA_DERIVE, false),
];

pub(crate) struct Secret {
    attributes: BTreeMap<CK_ATTRIBUTE_TYPE, Value>,
    is_readable: bool,
    len: usize,
}

impl Secret {
    /// Checks the template against the length of the shared secret. The value comes later, so that
    /// a bad template costs the nodes nothing.
    pub(crate) fn new(template: &Template, shared_len: usize) -> Result<Self> {
        let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(CKK_GENERIC_SECRET);
        let len = template.number(CKA_VALUE_LEN)?.map_or(shared_len, |len| len as usize);
        let is_possible = len <= shared_len
            && matches!((key_type, len), (CKK_GENERIC_SECRET, 1..) | (CKK_AES, 16 | 24 | 32));
        if !is_possible
            || template.number(CKA_CLASS)?.is_some_and(|class| class != CKO_SECRET_KEY)
            || template.flag(CKA_TOKEN)? == Some(true)
        {
            return Err(CKR_TEMPLATE_INCONSISTENT);
        }

        let mut attributes = BTreeMap::from([
            (CKA_CLASS, number(CKO_SECRET_KEY)),
            (CKA_KEY_TYPE, number(key_type)),
            (CKA_VALUE_LEN, number(len as CK_ULONG)),
            (CKA_KEY_GEN_MECHANISM, number(CK_UNAVAILABLE_INFORMATION)),
        ]);
        attributes.extend([CKA_PRIVATE, CKA_DESTROYABLE].map(|it| (it, flag(true))));
        attributes.extend([CKA_TOKEN, CKA_MODIFIABLE, CKA_COPYABLE].map(|it| (it, flag(false))));
        let history = [CKA_LOCAL, CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE];
        attributes.extend(history.map(|it| (it, flag(false))));
        for name in [CKA_LABEL, CKA_ID] {
            attributes.insert(name, bytes(template.get(name).unwrap_or_default()));
        }
        for (attribute, default) in FLAGS {
            attributes.insert(attribute, flag(template.flag(attribute)?.unwrap_or(default)));
        }
        if !template.0.iter().all(|(attribute, _)| attributes.contains_key(attribute)) {
            return Err(CKR_ATTRIBUTE_TYPE_INVALID);
        }
        let is_readable =
            attributes[&CKA_SENSITIVE] == flag(false) && attributes[&CKA_EXTRACTABLE] == flag(true);
        Ok(Self { attributes, is_readable, len })
    }

    /// A shorter key is the end of the shared secret, as `CKM_ECDH1_DERIVE` specifies.
    pub(crate) fn with_value(mut self, shared: &[u8]) -> Self {
        // A value that can never be read is not worth keeping.
        if self.is_readable {
            self.attributes.insert(CKA_VALUE, bytes(&shared[shared.len() - self.len..]));
        }
        self
    }

    pub(crate) fn attribute(&self, attribute: CK_ATTRIBUTE_TYPE) -> Result<Value> {
        self.attributes.get(&attribute).cloned().ok_or(match attribute {
            CKA_VALUE => CKR_ATTRIBUTE_SENSITIVE,
            _ => CKR_ATTRIBUTE_TYPE_INVALID,
        })
    }
}
