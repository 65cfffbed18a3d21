//! What a token is asked to compute with a whole key, and how its answer is verified.

use cryptoki::error::{Error, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::ObjectHandle;
use cryptoki::session::Session;
use quorate_catalog::{Key, Operations, PublicKey};
use quorate_math::nist::{self, P256, P384, Point};
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::signing::Message;
use quorate_protocol::rsa::Block;
use quorate_types::RsaRestriction;

use crate::hsm::error::Unfit;
use crate::hsm::{HsmError, ecdh};

/// One use of a whole key.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Sign(&'a Block),
    Decrypt(&'a Block),
    Ecdsa(&'a Message),
    /// One encoded point.
    Multiply(&'a [u8]),
}

/// An order for the token, and what turns its answer into the result if that is right.
pub(super) struct Challenge<'a> {
    pub(super) order: Order,
    pub(super) verify: Verifier<'a>,
}

type Verifier<'a> = Box<dyn Fn(&[u8]) -> Option<Vec<u8>> + 'a>;

/// All that the token sees of a use.
pub(super) enum Order {
    Sign(Vec<u8>),
    Decrypt(Vec<u8>),
    Ecdsa(Vec<u8>),
    /// The answer is the `x` of each point's product.
    Derive([Vec<u8>; 2]),
}

impl<'a> Challenge<'a> {
    /// `None` if the input does not suit the key.
    pub(super) fn new(public: &'a PublicKey, input: Input<'a>) -> Option<Self> {
        let root = |order: fn(Vec<u8>) -> Order, block: &'a Block| {
            let key = public.as_rsa()?;
            let verify = move |answer: &[u8]| {
                // Some tokens leave out leading zeros.
                let zeros = vec![0; key.byte_len().checked_sub(answer.len())?];
                Some(key.accept_root(block, 0, &[&zeros, answer].concat())?.into_bytes())
            };
            Some(Self { order: order(block.to_bytes()), verify: Box::new(verify) })
        };
        match input {
            Input::Sign(block) => root(Order::Sign, block),
            Input::Decrypt(block) => root(Order::Decrypt, block),
            Input::Ecdsa(message) => Some(Self {
                order: Order::Ecdsa(message.bytes().to_vec()),
                verify: Box::new(move |answer| message.verifies(answer).then(|| answer.to_vec())),
            }),
            Input::Multiply(point) => match (public.curve()?, public.as_curve()?.to_raw()) {
                (Curve::P256, key) => Self::product::<P256>(&key, point, rand::random()),
                (Curve::P384, key) => Self::product::<P384>(&key, point, rand::random()),
                _ => None,
            },
        }
    }

    /// The two-point check (Jarecki, Krawczyk and Resch, CCS 2019, section 5.2). For its key `t` with
    /// the public half `T`, the token gives the `x` of `t·P` and of `t·(r·P + s·G)`. Of the two points
    /// `Q` with the first, only `t·P` has the second as the `x` of `r·Q + s·T`. Since `s` hides `r`,
    /// the token cannot make a wrong `Q` fit.
    fn product<C>(key: &[u8], point: &[u8], [r, s]: [C::Scalar; 2]) -> Option<Self>
    where
        C: nist::Curve<Encoded: AsRef<[u8]>> + 'static,
    {
        let encode = |point: &Point<C>| Some(point.encode()?.as_ref().to_vec());
        let (key, point) = (Point::<C>::decode(key).ok()?, Point::<C>::decode(point).ok()?);
        let check_point = point.mul(&r).add(&Point::mul_generator(&s));
        let order = Order::Derive([encode(&point)?, encode(&check_point)?]);
        let verify = move |answer: &[u8]| {
            let (x, check_x) = answer.split_at_checked(C::LEN)?;
            let even = Point::<C>::decode(&[&[2], x].concat()).ok()?;
            let (scaled, offset) = (even.mul(&r), key.mul(&s));
            let fits = |it: &Point<C>| {
                encode(&it.add(&offset)).is_some_and(|it| it[1..=C::LEN] == *check_x)
            };
            let candidates = [(even.negate(), scaled.negate()), (even, scaled)];
            encode(&candidates.iter().find(|(_, scaled)| fits(scaled))?.0)
        };
        Some(Self { order, verify: Box::new(verify) })
    }
}

impl Order {
    /// RSA is raw, since the node builds the padding itself and a ciphertext comes blinded.
    pub(super) fn carry_out(
        &self,
        session: &Session,
        key: ObjectHandle,
    ) -> Result<Vec<u8>, HsmError> {
        let answer = match self {
            Self::Sign(block) => session.sign(&Mechanism::RsaX509, key, block),
            Self::Decrypt(block) => session.decrypt(&Mechanism::RsaX509, key, block),
            Self::Ecdsa(digest) => session.sign(&Mechanism::Ecdsa, key, digest),
            Self::Derive([point, check_point]) => {
                let x =
                    |point| ecdh::x_of_product(session, key, point).map(Option::unwrap_or_default);
                x(point).and_then(|first| Ok([first, x(check_point)?].concat()))
            }
        };
        answer.map_err(|error| match error {
            Error::Pkcs11(code, _) if is_refusal(code) => {
                Unfit::Refused(format!("{}: {}", self.mechanism(), HsmError::from(error))).into()
            }
            _ => error.into(),
        })
    }

    fn mechanism(&self) -> &'static str {
        match self {
            Self::Sign(_) | Self::Decrypt(_) => "CKM_RSA_X_509",
            Self::Ecdsa(_) => "CKM_ECDSA",
            Self::Derive(_) => "CKM_ECDH1_DERIVE",
        }
    }
}

/// Whether the token performs each use of the key correctly, on a random input.
pub(super) fn passes_trial(
    session: &Session,
    handle: ObjectHandle,
    key: &Key,
) -> Result<bool, HsmError> {
    let passes = |input: Input<'_>| -> Result<bool, HsmError> {
        let Some(Challenge { order, verify }) = Challenge::new(&key.public, input) else {
            return Ok(false);
        };
        Ok(verify(&order.carry_out(session, handle)?).is_some())
    };
    let (signs, digest) = (key.uses.overlaps(Operations::SIGN), rand::random::<[u8; 32]>());
    match &key.public {
        PublicKey::Rsa(public) => {
            let mut number = vec![0; public.byte_len()];
            rand::fill(&mut number[1..]);
            let block = public.clone().restricted_to(RsaRestriction::None).blinded_block(&number);
            let block = block.expect("it is below the modulus");
            Ok((!signs || passes(Input::Sign(&block))?)
                && (!key.uses.overlaps(Operations::DECRYPT) || passes(Input::Decrypt(&block))?))
        }
        PublicKey::Curve(public) if signs => {
            passes(Input::Ecdsa(&Message::new(public, &digest).expect("the curve signs")))
        }
        PublicKey::Curve(public) => passes(Input::Multiply(&public.to_raw())),
        PublicKey::Unborn(_) => Ok(false),
    }
}

/// Whether the code speaks of the key or the input, so that the token's other keys are unharmed.
fn is_refusal(code: RvError) -> bool {
    matches!(
        code,
        RvError::ArgumentsBad
            | RvError::DataInvalid
            | RvError::DataLenRange
            | RvError::EncryptedDataInvalid
            | RvError::EncryptedDataLenRange
            | RvError::FunctionRejected
            | RvError::KeyFunctionNotPermitted
            | RvError::KeySizeRange
            | RvError::KeyTypeInconsistent
            | RvError::MechanismInvalid
            | RvError::MechanismParamInvalid
            | RvError::TemplateInconsistent
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: [u8; 48] = [7; 48];

    fn encoded(point: &Point<P384>) -> Vec<u8> {
        point.encode().unwrap().to_vec()
    }

    /// What the node makes of a token that adds `error` to each of its two products.
    fn result(point: &Point<P384>, error: &Point<P384>) -> Option<Vec<u8>> {
        let key = encoded(&Point::mul_generator(&KEY));
        let challenge = Challenge::product::<P384>(&key, &encoded(point), [[3; 48], [5; 48]])?;
        let Order::Derive(points) = &challenge.order else { unreachable!() };
        let product = |it: &[u8]| Point::<P384>::decode(it).unwrap().mul(&KEY).add(error);
        (challenge.verify)(
            &points.each_ref().map(|it| encoded(&product(it))[1..49].to_vec()).concat(),
        )
    }

    #[test]
    fn a_product_has_the_right_sign_and_an_error_in_both_answers_does_not_cancel() {
        let point = Point::mul_generator(&[9; 48]);
        for point in [point.negate(), point] {
            assert_eq!(result(&point, &Point::identity()), Some(encoded(&point.mul(&KEY))));
            assert_eq!(result(&point, &Point::generator()), None);
        }
    }
}
