//! The links that both doors share: the agent, the token, the key and the nodes.

use quorate_agent_proto::{
    Client, Error, KeyInfo, KeyQuery, Operation, Pin, Refusal, RefusalKind, Whole, sign,
};
use quorate_wire::printable;
use zeroize::Zeroizing;

use super::report::Report;
use crate::failure::{Failure, Outcome};
use crate::signature::Algorithm;

/// A message to sign, and the key to verify it with.
pub(super) struct Challenge {
    pub(super) algorithm: Algorithm,
    pub(super) message: Vec<u8>,
    public_key: Vec<u8>,
}

/// The keys of the token in `pin` that match `query`, and that the agent has a grant to use.
pub(super) fn search(report: &mut Report, pin: &Pin, query: KeyQuery) -> Outcome<Vec<KeyInfo>> {
    let client = Client::new();
    // The first call also brings the agent up to date.
    let found = client.find_keys(pin, KeyQuery::Nothing).and_then(|_| client.find_keys(pin, query));
    if matches!(found, Ok(_) | Err(Error::Refused(_))) {
        let (address, uid) = (&pin.agent, pin.agent_uid);
        report.pass("agent", format!("answers at {address} as uid {uid}"));
    }
    let page = found.map_err(|error| match error {
        Error::Refused(refusal) => {
            let hint = "`quorate token list` shows those that the agent honours; make a new \
                        reference file or PIN on this host";
            report.blame("token", Failure::new(printable(&refusal.message), hint))
        }
        other => report.blame("agent", unreachable(other)),
    })?;
    report.pass("token", "is honoured");
    Ok(page.keys)
}

/// `what` is the key that [`search`] did not find. An agent that the nodes do not answer knows of no
/// new key, and says why only when it is asked to use one, so `call` does that.
pub(super) fn blame_key(
    report: &mut Report,
    what: &str,
    call: impl FnOnce(Operation) -> Result<Zeroizing<Vec<u8>>, Error>,
) -> Failure {
    if let Err(Error::Refused(refusal)) = call(Operation::DeriveBatch { peers: Vec::new() })
        && (refusal.kind == RefusalKind::Unavailable || is_not_enrolled(&refusal))
    {
        return blame_refusal(report, &refusal);
    }
    let failure = Failure::new(
        format!("the agent offers {what}"),
        "check with `quorate key list` that the key is not deleted, with `quorate token list` that \
         the token is for it, and with `quorate client list` that the agent is enrolled, is not \
         suspended and has a grant to use it",
    );
    report.blame("key", failure)
}

fn blame_refusal(report: &mut Report, refusal: &Refusal) -> Failure {
    if is_not_enrolled(refusal) {
        return blame_enrolment(report);
    }
    let text = printable(&refusal.message);
    let parts = text.split_once("; hint: ");
    let (message, hint) = parts.unwrap_or((&text, "`quorate status` shows the nodes"));
    report.blame("nodes", Failure::new(message, hint))
}

fn blame_enrolment(report: &mut Report) -> Failure {
    let failure = Failure::new(
        "the nodes do not know the agent: it has been revoked, or its SVID is no longer accepted",
        "`quorate client list` shows who is enrolled; to enrol it again, give an admin what \
         `quorate client init` prints in its folder, for `quorate client add`, and renew its grants",
    );
    report.blame("enrolment", failure)
}

/// Whether the nodes do not know the agent. On the socket, this has the same kind as a missing
/// grant.
fn is_not_enrolled(refusal: &Refusal) -> bool {
    refusal.message.starts_with(&quorate_client::Error::NotEnrolled.to_string())
}

/// Has the nodes sign through `call`. Gives `None` for a key that does not sign, or whose grant
/// allows no test message.
pub(super) fn try_nodes(
    report: &mut Report,
    key: &KeyInfo,
    call: impl Fn(Operation) -> Result<Zeroizing<Vec<u8>>, Error>,
) -> Outcome<Option<Challenge>> {
    let uses =
        [(key.uses.sign, "sign"), (key.uses.decrypt, "decrypt"), (key.uses.derive, "derive")];
    let uses: Vec<_> = uses.iter().filter(|(is_granted, _)| *is_granted).map(|it| it.1).collect();
    report.pass("key", format!("the agent may {} with {}", uses.join(" and "), key.name));
    let Some(algorithm) = Algorithm::of(&key.public_key).filter(|_| key.uses.sign) else {
        report.skip("nodes", "only signing is tried");
        return Ok(None);
    };
    let challenge =
        Challenge { algorithm, message: test_message(), public_key: key.public_key.clone() };
    let whole = Whole { hash: algorithm.hash(), message: &challenge.message };
    let signature = match sign(algorithm.operation(whole.message), Some(whole), call) {
        Ok(signature) => signature,
        Err(Error::Refused(refusal)) if refusal.is_by_restricted_grant() => {
            report.skip("nodes", "they answer, but the restricted grant allows no test message");
            return Ok(None);
        }
        Err(Error::Refused(refusal)) => return Err(blame_refusal(report, &refusal)),
        Err(other) => return Err(report.blame("agent", unreachable(other))),
    };
    report.check("nodes", challenge.verify(&algorithm.encode(&signature)))?;
    report.pass("nodes", "made a signature that verifies");
    Ok(Some(challenge))
}

/// A TLS 1.2 key exchange (RFC 8422, section 5.4), so that a grant for TLS alone can be tested too.
/// No handshake has these random values, so its signature is of no use to anyone.
fn test_message() -> Vec<u8> {
    const NAMED_CURVE_X25519: [u8; 4] = [3, 0, 29, 32];
    let [client_random, server_random, point]: [[u8; 32]; 3] = rand::random();
    [&client_random[..], &server_random, &NAMED_CURVE_X25519, &point].concat()
}

impl Challenge {
    pub(super) fn verify(&self, signature: &[u8]) -> Outcome {
        let is_valid = self.algorithm.verifies(&self.public_key, &self.message, signature);
        let hint = "check that the agent and the libraries are from one release";
        is_valid.then_some(()).ok_or_else(|| Failure::new("the signature does not verify", hint))
    }
}

fn unreachable(error: Error) -> Failure {
    let hint = match error {
        Error::Unreachable { .. } => {
            "start it with `quorate agent run`; an @name is reached only in the agent's network \
             namespace, and a path only by users who may open it"
        }
        Error::WrongPeer { .. } => {
            "run the agent as the owner of its folder, and stop whatever else has its address"
        }
        _ => "read the agent's log, and restart it if it is stuck or from another release",
    };
    Failure::new(error, hint)
}
