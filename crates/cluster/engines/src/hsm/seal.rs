//! Sealing a short secret under an AES key that is born in the token and never leaves it.
//!
//! ```text
//! "quorate-hsm-seal 1\n"  the key's CKA_ID:16  nonce:12  AES-256-GCM, with the first line as AAD
//! ```

use std::time::Duration;

use cryptoki::mechanism::Mechanism;
use cryptoki::mechanism::aead::GcmParams;
use cryptoki::object::{Attribute, ObjectClass};
use zeroize::Zeroizing;

use super::{Hsm, HsmError, guarded};

const HEADER: &[u8] = b"quorate-hsm-seal 1\n";
const LABEL: &str = "quorate-seal";
const LOGIN_PAUSES_MS: [u64; 3] = [100, 200, 400];

type Id = [u8; 16];
type Nonce = [u8; 12];

impl Hsm {
    /// Makes a key in the token, and returns what [`Self::unseal`] has been seen to open.
    pub fn seal(&self, secret: &[u8]) -> Result<Vec<u8>, HsmError> {
        self.await_login()?;
        let plaintext = Zeroizing::new(secret.to_vec());
        let sealed = self.call(move |connection| {
            let (id, mut nonce): (Id, Nonce) = rand::random();
            let own = [
                Attribute::Token(true),
                Attribute::ValueLen(32.into()),
                Attribute::Encrypt(true),
                Attribute::Decrypt(true),
                Attribute::Wrap(false),
                Attribute::Unwrap(false),
            ];
            let (session, template) =
                (&connection.session, [&own[..], &guarded(&id, LABEL)].concat());
            let key = session.generate_key(&Mechanism::AesKeyGen, &template)?;
            // Some tokens write a nonce of their own over ours.
            let ciphertext = session.encrypt(&gcm(&mut nonce)?, key, &plaintext)?;
            Ok([HEADER, &id, &nonce, &ciphertext].concat())
        })?;
        if *self.unseal(&sealed)? == secret { Ok(sealed) } else { Err(HsmError::Wrong) }
    }

    /// Opens what this HSM sealed.
    pub fn unseal(&self, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, HsmError> {
        let parse = || {
            let (id, rest): (&Id, _) = sealed.strip_prefix(HEADER)?.split_first_chunk()?;
            let (nonce, ciphertext): (&Nonce, _) = rest.split_first_chunk()?;
            Some((*id, *nonce, ciphertext.to_vec()))
        };
        let (id, nonce, ciphertext) = parse().ok_or(HsmError::BadSeal)?;
        self.await_login()?;
        self.call(move |connection| {
            let (key, mut nonce) = (connection.find(ObjectClass::SECRET_KEY, &id)?, nonce);
            Ok(Zeroizing::new(connection.session.decrypt(&gcm(&mut nonce)?, key, &ciphertext)?))
        })
    }

    /// A node cannot start without this token, so it outwaits a short absence, such as SoftHSM2's
    /// while another process logs in.
    fn await_login(&self) -> Result<(), HsmError> {
        let log_in = || self.call(|_| Ok(()));
        for pause in LOGIN_PAUSES_MS.map(Duration::from_millis) {
            match log_in() {
                Err(error) if error.compared_no_pin() => std::thread::sleep(pause),
                outcome => return outcome,
            }
            self.on_thread(self.timeout(), |worker| worker.login.module().map(|it| it.restart()))?;
        }
        log_in()
    }
}

fn gcm(nonce: &mut Nonce) -> Result<Mechanism<'_>, HsmError> {
    Ok(Mechanism::AesGcm(GcmParams::new(nonce, HEADER, 128.into())?))
}
