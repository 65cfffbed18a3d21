//! An oracle for each prime field.

use crypto_bigint::modular::{ConstMontyForm, ConstMontyParams};
use crypto_bigint::{U256, const_monty_params};

use crate::curves::field::{Prime256, Prime25519};

const_monty_params!(
    Params25519,
    U256,
    "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed"
);

pub(crate) type Value<P> = ConstMontyForm<<P as Oracle>::Params, { U256::LIMBS }>;

pub(crate) trait Oracle {
    type Params: ConstMontyParams<{ U256::LIMBS }>;

    fn prime() -> U256 {
        Value::<Self>::MODULUS.get()
    }

    fn power_of_two(exponent: usize) -> Value<Self> {
        (0..exponent).fold(Value::<Self>::ONE, |power, _| power.double())
    }
}

impl Oracle for Prime256 {
    type Params = super::curve::Prime;
}

impl Oracle for Prime25519 {
    type Params = Params25519;
}
