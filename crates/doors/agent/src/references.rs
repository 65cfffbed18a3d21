//! Renewing a reference without a new token.

use quorate_agent_proto::Reference;
use quorate_client::{Home, Key};

use crate::Error;
use crate::tokens::{AccessTokens, Kind};

impl AccessTokens {
    /// `old` with the present address of the agent in `home`, if it stands for `key` and that agent
    /// still honours its token.
    pub fn keep_reference(
        home: &Home,
        key: &Key,
        old: Reference,
    ) -> Result<Option<Reference>, Error> {
        let record = match Self::of(home).find(Kind::Reference, &old.token) {
            Err(error) if error.is_absent() => return Ok(None),
            record => record?,
        };
        if record.key_id != key.version_id() || key.public_key().as_ref() != Some(&old.public_key) {
            return Ok(None);
        }
        Ok(Some(Reference { agent: crate::address(home)?, agent_uid: crate::owner(home)?, ..old }))
    }
}
