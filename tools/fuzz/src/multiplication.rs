//! What two signers say to each other in ECDSA's general path, once it has been decrypted.

use quorate_protocol::curve::Curve;
use quorate_protocol::curve::signing::{Rehearsal, rehearse};
use rand::SeedableRng;
use rand::rngs::StdRng;

thread_local! {
    static PARTIES: [(Curve, Box<dyn Rehearsal>); 2] = [Curve::P256, Curve::P384]
        .map(|curve| (curve, rehearse(curve, &mut StdRng::seed_from_u64(0), 0).unwrap()));
}

/// The first byte chooses the curve and the step.
pub fn seeds() -> Vec<Vec<u8>> {
    PARTIES.with(|all| {
        let messages = all.iter().flat_map(|(_, parties)| parties.messages());
        messages.zip(0..).map(|(message, choice)| [&[choice], &message[..]].concat()).collect()
    })
}

/// Nobody can alter an extension or its corrections without their secrets, and pass.
pub fn check(bytes: &[u8]) {
    let Some((&choice, message)) = bytes.split_first() else { return };
    PARTIES.with(|all| {
        let ((curve, parties), step) = (&all[usize::from(choice / 3 % 2)], usize::from(choice % 3));
        let good = &parties.messages()[step];
        // The points and numbers that follow the corrections are checked against other secrets.
        let unchecked = 4 * curve.point_len() + 32 + curve.point_len() / 2;
        let (is_accepted, checked) = match step {
            0 => (parties.transfer(message), 0),
            1 => (parties.multiply(message), good.len()),
            _ => (parties.finish(message), good.len() - unchecked),
        };
        assert!(is_accepted || message != good);
        assert!(
            !is_accepted || message.len() == good.len() && message[..checked] == good[..checked]
        );
    });
}
