//! Finding objects (section 5.7).

use cryptoki_sys::*;

use crate::key::Key;
use crate::object::{Object, Part};
use crate::template::Template;
use crate::{Result, state};

/// Does the whole search, and leaves its results with the session.
pub(crate) fn begin(session: CK_SESSION_HANDLE, template: &Template) -> Result {
    let (agent, is_logged_in, knows_few_types) = state::with(|state| {
        if state.session(session)?.found.is_some() {
            return Err(CKR_OPERATION_ACTIVE);
        }
        let agent = state.user().ok().or_else(|| state.guest.clone());
        Ok((agent, state.user().is_ok(), state.host.knows_few_types))
    })?;
    let mut keys = match agent.zip(Object::query_for(template)).map(|(it, query)| it.find(query)) {
        // A stale PIN in the environment must not keep the host from logging in with a good one.
        Some(Err(_)) if !is_logged_in => Vec::new(),
        found => found.transpose()?.unwrap_or_default(),
    };
    keys.sort_by(|a, b| a.name.cmp(&b.name));
    let objects = keys.into_iter().filter_map(Key::new).flat_map(Object::all_of);
    let is_wanted = |it: &Object| {
        (is_logged_in || !it.is_private())
            && it.matches(template)
            && !would_mislead(it, template, knows_few_types)
    };
    let objects: Vec<_> = objects.filter(is_wanted).collect();

    state::with(|state| {
        let handles = objects.into_iter().map(|object| state.objects.handle_for(object));
        let mut found = handles.collect::<Result<Vec<_>>>()?;
        found.extend(state.objects.secrets_matching(template));
        state.session(session).or(Err(CKR_SESSION_CLOSED))?.found = Some(found.into_iter());
        Ok(())
    })
}

/// Whether to leave `object` out of a listing of its whole class. A search that names it finds it.
fn would_mislead(object: &Object, template: &Template, knows_few_types: bool) -> bool {
    let is_broad = |it| [CKA_CLASS, CKA_TOKEN, CKA_PRIVATE, CKA_CERTIFICATE_TYPE].contains(it);
    let lists_class = template.get(CKA_CLASS).is_some()
        && template.0.iter().map(|(attribute, _)| attribute).all(is_broad);
    lists_class
        && match object {
            // OpenSSH takes the key of each certificate for the user's own, so an issuer's would
            // end up in `authorized_keys`.
            Object::Token(_, Part::Certificate(1..)) => true,
            Object::Token(key, _) => knows_few_types && ![CKK_RSA, CKK_EC].contains(&key.key_type),
            Object::Session(_) => false,
        }
}

pub(crate) fn next(session: CK_SESSION_HANDLE, at_most: usize) -> Result<Vec<CK_OBJECT_HANDLE>> {
    state::with(|state| {
        let found = state.session(session)?.found.as_mut().ok_or(CKR_OPERATION_NOT_INITIALIZED)?;
        Ok(found.take(at_most).collect())
    })
}

pub(crate) fn end(session: CK_SESSION_HANDLE) -> Result {
    state::with(|state| {
        state.session(session)?.found.take().map(drop).ok_or(CKR_OPERATION_NOT_INITIALIZED)
    })
}
