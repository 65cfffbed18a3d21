//! Signing with SoftHSM2, in another process, since only the environment can name its folder.

use std::path::Path;

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::Attribute;
use cryptoki::session::{Session, UserType};
use cryptoki::types::AuthPin;
use pkcs8::der::Encode;
use quorate::failure::Outcome;
use quorate::streams;
use x509_cert::der::oid::db::rfc5912::SECP_256_R_1;

use super::numbers_from;
use crate::usage::cpu_for_each;
use crate::{Effort, broken, openssl};

pub(crate) const MODULE: &str = "/usr/lib/softhsm/libsofthsm2.so";

/// Microseconds for an RSA-2048 signature and an ECDSA one, if SoftHSM2 is installed.
pub(super) async fn times(effort: Effort) -> Outcome<Option<[f64; 2]>> {
    if !Path::new(MODULE).exists() {
        return Ok(None);
    }
    let dir = tempfile::tempdir()?;
    let settings = dir.path().join("softhsm2.conf");
    std::fs::write(&settings, format!("directories.tokendir = {}\n", dir.path().display()))?;
    let mut command = openssl::stock(std::env::current_exe()?);
    command.arg("--time-softhsm").args(effort.pick(None, Some("--quick")));
    Ok(Some(numbers_from(command.env("SOFTHSM2_CONF", settings)).await?))
}

pub(crate) fn print_times(effort: Effort) -> Outcome {
    let session = fresh_token()?;
    let rsa = [Attribute::ModulusBits(2048.into()), Attribute::PublicExponent(vec![1, 0, 1])];
    let p256 = [Attribute::EcParams(SECP_256_R_1.to_der().map_err(broken)?)];
    for (generate, public, sign) in [
        (Mechanism::RsaPkcsKeyPairGen, &rsa[..], Mechanism::Sha256RsaPkcs),
        (Mechanism::EccKeyPairGen, &p256, Mechanism::Ecdsa),
    ] {
        let private = [Attribute::Token(true), Attribute::Sign(true)];
        let (_, key) = session.generate_key_pair(&generate, public, &private)?;
        let time = cpu_for_each(effort.window(500), || Ok(session.sign(&sign, key, &[1; 32])?))?;
        streams::print(format!("{time}\n"))?;
    }
    Ok(())
}

fn fresh_token() -> Outcome<Session> {
    let (library, pin) = (Pkcs11::new(MODULE)?, AuthPin::from("quorate bench"));
    library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK))?;
    // One empty slot is always there. A second would hold someone's token.
    let [slot] = library.get_all_slots()?[..] else {
        return Err(broken("SoftHSM2's folder is not empty"));
    };
    library.init_token(slot, &pin, "bench")?;
    let session = library.open_rw_session(slot)?;
    session.login(UserType::So, Some(&pin))?;
    session.init_pin(&pin)?;
    session.logout()?;
    session.login(UserType::User, Some(&pin))?;
    Ok(session)
}
