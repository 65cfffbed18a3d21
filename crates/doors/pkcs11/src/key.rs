//! A key of the cluster, as the agent described it.

use cryptoki_sys::*;
use pkcs8::der::asn1::{BitStringRef, OctetStringRef, UintRef};
use pkcs8::der::{Decode, Encode};
use pkcs8::{ObjectIdentifier as Oid, SubjectPublicKeyInfoRef};
use quorate_agent_proto::KeyInfo;
use quorate_types::{Curve, RsaRestriction, oid};

use crate::certificate::Fields;

pub(crate) struct Key {
    pub(crate) info: KeyInfo,
    pub(crate) key_type: CK_KEY_TYPE,
    pub(crate) public: Public,
}

/// A public key, in the form that the attributes hold.
pub(crate) enum Public {
    Rsa { modulus: Vec<u8>, exponent: Vec<u8>, restriction: RsaRestriction },
    Curve { curve: Curve, parameters: Vec<u8>, point: Vec<u8> },
}

impl Key {
    /// `None` for a type that the module does not offer.
    pub(crate) fn new(mut info: KeyInfo) -> Option<Self> {
        let spki = SubjectPublicKeyInfoRef::from_der(&info.public_key).ok()?;
        let bytes = spki.subject_public_key.as_bytes()?;
        let on_curve = |curve, name: Oid| {
            let point = OctetStringRef::new(bytes).ok()?.to_der().ok()?;
            Some(Public::Curve { curve, parameters: name.to_der().ok()?, point })
        };
        let (key_type, public) = match Curve::of_spki(&spki) {
            None => {
                let restriction = RsaRestriction::of_algorithm(spki.algorithm)?;
                let numbers: [UintRef; 2] = Vec::from_der(bytes).ok()?.try_into().ok()?;
                let [modulus, exponent] = numbers.map(|number| number.as_bytes().to_vec());
                (CKK_RSA, Public::Rsa { modulus, exponent, restriction })
            }
            Some(curve @ Curve::P256) => (CKK_EC, on_curve(curve, oid::P256)?),
            Some(curve @ Curve::P384) => (CKK_EC, on_curve(curve, oid::P384)?),
            Some(curve @ Curve::X25519) => (CKK_EC_MONTGOMERY, on_curve(curve, oid::X25519)?),
            Some(curve @ Curve::Ed25519) => (CKK_EC_EDWARDS, on_curve(curve, oid::ED25519)?),
            Some(Curve::Ristretto255 | Curve::Gost256) => return None,
        };
        let readable = info.certificates.iter().take_while(|it| Fields::of(it).is_ok()).count();
        info.certificates.truncate(readable);
        Some(Self { info, key_type, public })
    }

    /// Whether the key is for this use, one of `CKF_SIGN`, `CKF_DECRYPT` and `CKF_DERIVE`.
    pub(crate) fn allows(&self, usage: CK_FLAGS) -> bool {
        match usage {
            CKF_SIGN => self.info.uses.sign,
            CKF_DECRYPT => self.info.uses.decrypt,
            CKF_DERIVE => self.info.uses.derive,
            _ => false,
        }
    }

    pub(crate) fn restriction(&self) -> RsaRestriction {
        match self.public {
            Public::Rsa { restriction, .. } => restriction,
            Public::Curve { .. } => RsaRestriction::None,
        }
    }

    pub(crate) fn bits(&self) -> usize {
        match &self.public {
            Public::Rsa { modulus, .. } => {
                8 * modulus.len() - modulus.first().map_or(0, |top| top.leading_zeros() as usize)
            }
            Public::Curve { curve, .. } => 8 * curve.field_len(),
        }
    }

    /// The length of a signature or a shared secret, and a bound on that of a plaintext.
    pub(crate) fn output_len(&self) -> usize {
        match &self.public {
            Public::Rsa { modulus, .. } => modulus.len(),
            Public::Curve { curve, .. } if self.info.uses.sign => 2 * curve.field_len(),
            Public::Curve { curve, .. } => curve.field_len(),
        }
    }

    /// The `SubjectPublicKeyInfo` of another point on this key's curve. The agent checks the point.
    ///
    /// Hosts pass it bare or in an `OCTET STRING`. Both can start with 4, so the length decides.
    pub(crate) fn peer(&self, point: &[u8]) -> Option<Vec<u8>> {
        let Public::Curve { curve, .. } = self.public else { return None };
        let is_bare = |point: &[u8]| match self.key_type {
            CKK_EC => [1 + curve.field_len(), 1 + 2 * curve.field_len()].contains(&point.len()),
            _ => point.len() == curve.field_len(),
        };
        let point = match is_bare(point) {
            true => point,
            false => Some(<&OctetStringRef>::from_der(point).ok()?.as_bytes())
                .filter(|it| is_bare(it))?,
        };
        let ours = SubjectPublicKeyInfoRef::from_der(&self.info.public_key).ok()?;
        let subject_public_key = BitStringRef::from_bytes(point).ok()?;
        SubjectPublicKeyInfoRef { subject_public_key, ..ours }.to_der().ok()
    }
}
