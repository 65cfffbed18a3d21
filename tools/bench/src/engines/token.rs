//! What a saturated PKCS#11 token keeps of its throughput when a node serves it to the network.

use std::time::Instant;

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, ObjectClass};
use cryptoki::session::UserType;
use cryptoki::types::AuthPin;
use quorate::failure::Outcome;
use quorate_client::KeyType;

use super::flood::Flood;
use crate::peers::softhsm::MODULE;
use crate::pkcs11::signers::{Signers, answer_orders};
use crate::report::{Figure, Section, Target};
use crate::rig::Rig;
use crate::tokens::{PIN, Tokens};
use crate::{Effort, broken};

const LABEL: &str = "bench";
const KEY: &str = "resident";
/// The first has one session with the token, and the second two.
const NODES: [&str; 2] = ["node-1", "node-2"];

pub(crate) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = &Rig::start().await?;
    let Some(mut tokens) = Tokens::make(rig, &[LABEL]).await? else {
        return Ok(Section::skipped("SoftHSM2 is not installed"));
    };
    for (node, sessions) in NODES.into_iter().zip(1..) {
        tokens.attach(node, LABEL, sessions).await?;
    }
    rig.admin
        .create_in_hsm(KEY, KeyType::Rsa { bits: 2048 }, None, &NODES.map(String::from))
        .await?;

    let (key, window, mut figures) = (rig.client.key(KEY).await?, effort.window(1500), Vec::new());
    let mut signers = Signers::default();
    for (at, name) in ["a token on one core", "a token on two cores"].into_iter().enumerate() {
        let (flood, mut program) =
            (Flood::new(rig, NODES[at])?, tokens.command(std::env::current_exe()?));
        signers.add(program.arg("--sign-in-token")).await?;
        let (mut served, mut local) = (Vec::new(), Vec::new());
        for _ in 0..effort.pick(5, 1) {
            served.push(flood.run(&key, window).await?.by_clock);
            local.push(signers.rate(window).await?);
        }
        let figure = Figure::beside(name, "/s", &served, &local);
        figures.push(if at == 0 { figure.target(Target::AtLeast(0.97)) } else { figure });
    }
    let notes = vec![
        "Token: SoftHSM2 through a node, beside processes that call C_Sign themselves.".into(),
        "It computes on the node's cores, so with none to spare it pays for the transport too."
            .into(),
    ];
    Ok(Section { figures, notes })
}

/// Signs with the token's one key, by the mechanism that a node uses, as one of [`Signers`].
pub(crate) fn serve_as_signer() -> Outcome {
    let library = Pkcs11::new(MODULE)?;
    library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK))?;
    let slot =
        library.get_slots_with_initialized_token()?.pop().ok_or_else(|| broken("no token"))?;
    let session = library.open_ro_session(slot)?;
    session.login(UserType::User, Some(&AuthPin::from(PIN)))?;
    let keys = session.find_objects(&[Attribute::Class(ObjectClass::PRIVATE_KEY)])?;
    let key = *keys.first().ok_or_else(|| broken("the token has no key"))?;
    answer_orders(std::io::stdin().lines(), |end| {
        let mut count = 0;
        while count == 0 || Instant::now() < end {
            session.sign(&Mechanism::RsaX509, key, &[1; 256])?;
            count += 1;
        }
        Ok(count)
    })
}
