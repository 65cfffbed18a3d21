//! Key agreement (section 5.13).

use cryptoki_sys::*;
use quorate_agent_proto::Operation;

use crate::mechanism::{Mechanism, Parameters};
use crate::secret::Secret;
use crate::template::Template;
use crate::{Result, state};

pub(crate) fn derive(
    session: CK_SESSION_HANDLE,
    (mechanism, parameters): (&Mechanism, Parameters),
    key: CK_OBJECT_HANDLE,
    template: &Template,
) -> Result<CK_OBJECT_HANDLE> {
    let (key, agent) = state::with(|state| Ok((state.private_key(key)?, state.user()?)))?;
    mechanism.check(&key, CKF_DERIVE)?;
    let Parameters::Ecdh { kdf: CKD_NULL, has_shared_data: false, peer } = parameters else {
        return Err(CKR_MECHANISM_PARAM_INVALID);
    };
    let peer = key.peer(&peer).ok_or(CKR_MECHANISM_PARAM_INVALID)?;
    let secret = Secret::new(template, key.output_len())?;

    let request = Operation::Derive { peer, ukm: None };
    let secret =
        secret.with_value(&agent.perform(&key, request, None, CKR_MECHANISM_PARAM_INVALID)?);
    state::with(|state| {
        // Meanwhile another thread may have closed the session or logged out.
        state.session(session).or(Err(CKR_SESSION_CLOSED))?;
        state.user()?;
        state.objects.add_secret(session, secret)
    })
}
