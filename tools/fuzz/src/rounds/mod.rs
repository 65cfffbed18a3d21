//! Whole signatures by real signers: ECDSA's two paths, and FROST.
//!
//! An input's first three bytes choose the protocol, the bad signer, and one signature or two. The
//! rest are faults. Keys and link keys are made once, and all else for each input, so that a
//! failure repeats.

mod caller;
mod faults;
mod signers;

use std::sync::LazyLock;

use quorate_protocol::curve::Curve;

use self::faults::{Edit, Fault, Tap};
use self::signers::{Protocol, Setup, Signers};
use crate::script;

static SETUPS: LazyLock<[Setup; 8]> = LazyLock::new(|| {
    [
        Setup::new(Protocol::Fast, Curve::P256, 2),
        Setup::new(Protocol::General, Curve::P256, 2),
        Setup::new(Protocol::Frost, Curve::Ed25519, 2),
        Setup::new(Protocol::Frost, Curve::Ed25519, 3),
        Setup::new(Protocol::Fast, Curve::P256, 3),
        Setup::new(Protocol::Fast, Curve::P384, 2),
        Setup::new(Protocol::General, Curve::P256, 3),
        Setup::new(Protocol::General, Curve::P384, 2),
    ]
});
/// The first set-ups are the cheapest of each protocol.
const CHEAP_SETUPS: u8 = 3;

/// No fault here changes anything, and one changed byte makes it do so.
pub fn seeds() -> Vec<Vec<u8>> {
    let faults = script::write(&[
        Fault { tap: Tap::Body, number: 2, edit: Edit::Flip(40, vec![0; 2]) },
        Fault { tap: Tap::Body, number: 3, edit: Edit::Replay(0) },
        Fault { tap: Tap::Reply, number: 1, edit: Edit::Flip(9, vec![0; 2]) },
        Fault { tap: Tap::Request, number: 3, edit: Edit::Flip(2, vec![0; 2]) },
        Fault { tap: Tap::Body, number: 200, edit: Edit::Overwrite(0, vec![0xff; 32]) },
        Fault { tap: Tap::Reply, number: 200, edit: Edit::Resize(0) },
        Fault { tap: Tap::Extra, number: 200, edit: Edit::Replay(0) },
    ]);
    let seed = |at: u8| [&[at, at, u8::from(at < CHEAP_SETUPS)], &faults[..]].concat();
    (0..SETUPS.len() as u8).map(seed).collect()
}

/// Returns whether every signature came about.
pub fn check(bytes: &[u8]) -> bool {
    let [setup, bad, count, faults @ ..] = bytes else { return false };
    let mut signers = Signers::new(script::pick(&SETUPS[..], *setup), *bad, script::read(faults));
    signers.sign(1 + u16::from(count % 2))
}

#[cfg(test)]
mod tests {
    use quorate_protocol::curve::signing::Refusal;

    use super::*;

    /// A message that is changed after its encryption would be `Unverified`.
    #[test]
    fn faults_reach_the_protocols_own_checks() {
        let barred = Refusal::Barred(SETUPS[1].nodes[0]);
        // The last body of the fast path is a share of the openings.
        for (setup, tap, number, refusal) in [
            (0, Tap::Body, 15, Refusal::Failed),
            (1, Tap::Body, 0, barred),
            (2, Tap::Extra, 3, Refusal::Gone),
        ] {
            let edit = if tap == Tap::Body { Edit::Flip(31, vec![1]) } else { Edit::Replay(0) };
            let mut signers = Signers::new(&SETUPS[setup], 0, vec![Fault { tap, number, edit }]);
            assert!(!signers.sign(1));
            assert_eq!(signers.refusals, [refusal]);
        }
    }
}
