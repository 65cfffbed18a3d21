//! Looks for timing leaks in the kernels, in DKLs23 and in RSA unpadding. `make leakage` runs it, and
//! `docs/design/testing.md` gives the method.

mod dudect;
mod ecdsa;
mod kernels;
mod unpadding;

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
        kernels::p256(&mut trials, engine);
        kernels::curve25519(&mut trials, engine);
    }
    ecdsa::all(&mut trials);
    unpadding::all(&mut trials);
    trials.verdict()
}
