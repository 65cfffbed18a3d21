//! The PKCS#11 module, loaded and called as another program would.

use std::path::Path;

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::Error;
use cryptoki::mechanism::eddsa::{EddsaParams, EddsaSignatureScheme};
use cryptoki::mechanism::rsa::{PkcsMgfType, PkcsPssParams};
use cryptoki::mechanism::{Mechanism, MechanismType};
use cryptoki::object::{Attribute, ObjectClass, ObjectHandle};
use cryptoki::session::UserType;
use cryptoki::slot::Slot;
use quorate_agent_proto::Pin;
use quorate_types::{Hash, PssParameters};

use crate::failure::{Failure, Outcome};
use crate::libraries::{HOW_TO_GET, PKCS11};
use crate::signature::Algorithm;

const HINT: &str = "with QUORATE_PKCS11_DEBUG=1 the module says why it fails";

#[derive(Clone)]
pub struct Module {
    library: Pkcs11,
    slot: Slot,
}

pub struct Session(cryptoki::session::Session);

impl Module {
    /// A process can do this once.
    pub fn load(path: &Path) -> Outcome<Self> {
        let hint = &format!("give the path of {PKCS11}; to get it, {HOW_TO_GET}");
        // Given a bare name, the loader would search the system's folders.
        let library = Pkcs11::new(std::path::absolute(path)?);
        let library = library.map_err(|error| Failure::new(error, hint))?;
        library.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK))?;
        // Our PIN must not go to another token, which might lock itself.
        let is_ours = library.get_library_info()?.manufacturer_id() == "Quorate";
        let slot = library.get_slots_with_token()?.pop().filter(|_| is_ours);
        let slot = slot.ok_or_else(|| Failure::new("this is another PKCS#11 module", hint))?;
        Ok(Self { library, slot })
    }

    pub fn session(&self) -> Outcome<Session> {
        Ok(Session(self.library.open_ro_session(self.slot)?))
    }

    /// All sessions are logged in for as long as one stays open.
    pub fn log_in(&self, pin: &Pin) -> Outcome<Session> {
        let session = self.session()?;
        session.0.login(UserType::User, Some(&pin.to_text().as_str().into()))?;
        Ok(session)
    }
}

impl Session {
    pub fn private_key(&self, name: &str) -> Outcome<ObjectHandle> {
        let template = [Attribute::Class(ObjectClass::PRIVATE_KEY), Attribute::Label(name.into())];
        let found = self.0.find_objects(&template)?.pop();
        found.ok_or_else(|| Failure::new(format!("the module does not list {name}"), HINT))
    }

    pub fn sign(
        &self,
        key: ObjectHandle,
        algorithm: Algorithm,
        message: &[u8],
    ) -> Outcome<Vec<u8>> {
        let mechanism = match algorithm {
            Algorithm::Rsa => Mechanism::Sha256RsaPkcs,
            Algorithm::RsaPss(PssParameters { hash, mgf_hash, salt_len }) => {
                let (hash_alg, mgf) = (identifiers(hash).0, identifiers(mgf_hash).1);
                let parameters = PkcsPssParams { hash_alg, mgf, s_len: salt_len.try_into()? };
                match hash {
                    Hash::Sha1 => Mechanism::Sha1RsaPkcsPss(parameters),
                    Hash::Sha256 => Mechanism::Sha256RsaPkcsPss(parameters),
                    Hash::Sha384 => Mechanism::Sha384RsaPkcsPss(parameters),
                    Hash::Sha512 => Mechanism::Sha512RsaPkcsPss(parameters),
                    // The library has no mechanism that hashes with it.
                    Hash::Sha224 => {
                        let mechanism = Mechanism::RsaPkcsPss(parameters);
                        return Ok(self.0.sign(&mechanism, key, &hash.digest(message))?);
                    }
                }
            }
            Algorithm::EcdsaP256 => Mechanism::EcdsaSha256,
            Algorithm::EcdsaP384 => Mechanism::EcdsaSha384,
            Algorithm::Ed25519 => Mechanism::Eddsa(EddsaParams::new(EddsaSignatureScheme::Pure)),
        };
        Ok(self.0.sign(&mechanism, key, message)?)
    }
}

fn identifiers(hash: Hash) -> (MechanismType, PkcsMgfType) {
    match hash {
        Hash::Sha1 => (MechanismType::SHA1, PkcsMgfType::MGF1_SHA1),
        Hash::Sha224 => (MechanismType::SHA224, PkcsMgfType::MGF1_SHA224),
        Hash::Sha256 => (MechanismType::SHA256, PkcsMgfType::MGF1_SHA256),
        Hash::Sha384 => (MechanismType::SHA384, PkcsMgfType::MGF1_SHA384),
        Hash::Sha512 => (MechanismType::SHA512, PkcsMgfType::MGF1_SHA512),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            // The library's own text is the standard's whole paragraph on the code.
            Error::Pkcs11(code, call) => Self::new(format!("C_{call:?} gave {code:?}"), HINT),
            other => Self::new(other, HINT),
        }
    }
}
