//! From a PIN, through the PKCS#11 module.

use std::env::var_os;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use quorate_agent_proto::{Client, KeyQuery, Pin};
use quorate_wire::printable;
use zeroize::Zeroizing;

use super::Args;
use super::agent::{self, Challenge};
use super::report::Report;
use crate::failure::{Failure, Outcome};
use crate::libraries;
use crate::pkcs11::Module;
use crate::streams;

pub(super) fn follow(report: &mut Report, args: &Args) -> Outcome {
    let pin = report.check("PIN", read(args.pin_file.as_deref()))?;
    report.pass("PIN", "is well formed");

    let query = args.key.clone().map_or(KeyQuery::All(None), KeyQuery::Named);
    let keys = agent::search(report, &pin, query)?;
    let Some(key) = keys.iter().min_by_key(|key| (!key.uses.sign, &key.name)) else {
        let name = args.key.as_deref().map_or("for this PIN".into(), printable);
        let call = |operation| Client::new().call_with_pin(&pin, [0; 16], operation);
        return Err(agent::blame_key(report, &format!("no key {name}"), call));
    };
    let call = |operation| Client::new().call_with_pin(&pin, key.id, operation);
    let challenge = agent::try_nodes(report, key, call)?;

    let given = args.module.clone().or_else(|| var_os("QUORATE_PKCS11_MODULE").map(Into::into));
    let path = given.map_or_else(|| libraries::path(libraries::PKCS11), Ok)?;
    let deed = report.check("module", try_module(&path, &pin, &key.name, challenge))?;
    report.pass("module", format!("{} {deed}", path.display()));
    Ok(())
}

fn read(file: Option<&Path>) -> Outcome<Pin> {
    let text = match (file, var_os("QUORATE_PKCS11_PIN")) {
        (Some(file), _) => streams::read_secret(file)?,
        (None, Some(variable)) => Zeroizing::new(variable.into_vec()),
        (None, None) => {
            let hint = "give a reference file, or a PIN with --pin-file or in QUORATE_PKCS11_PIN";
            return Err(Failure::usage("none was given", hint));
        }
    };
    let hint = "give it whole and alone, or make another with `quorate token pin`";
    let pin = Pin::from_text(&text).map_err(|error| Failure::new(error, hint))?;
    let socket = var_os("QUORATE_PKCS11_SOCKET").map(OsStringExt::into_vec);
    let pin = pin.sent_to(socket.as_deref().filter(|it| !it.is_empty()));
    pin.map_err(|error| Failure::new(error, "correct QUORATE_PKCS11_SOCKET"))
}

fn try_module(
    path: &Path,
    pin: &Pin,
    name: &str,
    challenge: Option<Challenge>,
) -> Outcome<&'static str> {
    let session = Module::load(path)?.log_in(pin)?;
    let key = session.private_key(name)?;
    let Some(challenge) = challenge else { return Ok("lists the key") };
    let signature = session.sign(key, challenge.algorithm, &challenge.message)?;
    challenge.verify(&challenge.algorithm.encode(&signature))?;
    Ok("gave a signature that verifies")
}
