//! Looks for timing leaks in the kernels, in DKLs23, with a whole RSA key and in RSA unpadding.
//! `make leakage` runs it, and `docs/design/testing.md` gives the method.

mod dudect;
mod ecdsa;
mod kernels;
mod unpadding;
mod whole;

use std::process::ExitCode;
use std::time::Duration;

use quorate_math::Engine;

use self::dudect::Trials;

fn main() -> ExitCode {
    let Ok(seconds @ 1..) = std::env::args().nth(1).map_or(Ok(20), |text| text.parse()) else {
        eprintln!("error: expected the seconds for each test, as a whole number");
        return ExitCode::FAILURE;
    };
    let mut trials = Trials::new(Duration::from_secs(seconds));
    for engine in Engine::available() {
        kernels::rsa(&mut trials, engine);
        kernels::rsa_check(&mut trials, engine);
        kernels::p256(&mut trials, engine);
        kernels::curve25519(&mut trials, engine);
    }
    ecdsa::all(&mut trials);
    whole::all(&mut trials);
    unpadding::all(&mut trials);
    trials.verdict()
}
