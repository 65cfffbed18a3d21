//! Sorts what a file holds into keys, certificates and things that are mistaken for keys.

use std::rc::Rc;

use pem::Pem;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Tag, Tagged};
use x509_parser::prelude::{FromDer, X509Certificate, X509CertificationRequest};
use zeroize::Zeroizing;

use crate::budget::Budget;
use crate::decrypt::{self, Password};
use crate::error::DAMAGED_KEY;
use crate::wrapping::{self, JsonParts};
use crate::{
    Error, MAX_COPIES, PrivateKey, age, armor, ber, foreign, jwk, microsoft, pfx, ssh, wireguard,
};

/// A cloud's JSON in base64, in a Kubernetes secret in JSON, has three.
const MAX_WRAPPINGS: usize = 4;

type Ders = Vec<Vec<u8>>;

pub(crate) struct Contents<'a> {
    password: Option<&'a [u8]>,
    /// Shared with the files inside this one.
    budget: Rc<Budget>,
    /// An error stands for a key that is readable but of no use.
    keys: Vec<Result<PrivateKey, Error>>,
    public_keys: Ders,
    certificates: Ders,
    /// Whether a key stood inside a file of another kind.
    pub(crate) is_embedded: bool,
    /// What to say if there turns out to be no key.
    instead: Error,
}

impl<'a> Contents<'a> {
    pub(crate) fn read(bytes: &[u8], password: Option<&'a [u8]>) -> Result<Self, Error> {
        let (mut contents, text) = (Self::new(password, Rc::default()), armor::text(bytes)?);
        let outcome = contents.add_file(bytes, &text, MAX_WRAPPINGS);
        if contents.keys.is_empty()
            && matches!(outcome, Ok(()) | Err(Error::Damaged(_) | Error::Truncated))
            && let Some(foreign) = foreign::recognise(bytes, &text)
        {
            contents.instead = foreign;
            return match outcome {
                Ok(()) => Ok(contents),
                Err(_) => Err(contents.instead),
            };
        }
        outcome.map(|()| contents)
    }

    /// The one key, and all certificates.
    pub(crate) fn into_key(mut self) -> Result<(PrivateKey, Ders), Error> {
        self.keys.dedup_by(|a, b| matches!((a, b), (Ok(a), Ok(b)) if a.is_copy_of(b)));
        match self.keys.pop() {
            Some(_) if !self.keys.is_empty() => Err(Error::SeveralKeys),
            Some(key) => Ok((key?, self.certificates)),
            None if matches!(self.instead, Error::Foreign { .. }) => Err(self.instead),
            None if !self.certificates.is_empty() => Err(Error::Certificate),
            None if !self.public_keys.is_empty() => Err(Error::PublicKey),
            None => Err(self.instead),
        }
    }

    /// All `SubjectPublicKeyInfo`s and all certificates, if there is no private key.
    pub(crate) fn into_public(self) -> Result<(Ders, Ders), Error> {
        match self.keys.first() {
            None => Ok((self.public_keys, self.certificates)),
            Some(_) => Err(Error::PrivateKey),
        }
    }

    /// All certificates, whatever else there is.
    pub(crate) fn into_certificates(self) -> Result<Ders, Error> {
        match self.instead {
            _ if !self.certificates.is_empty() => Ok(self.certificates),
            Error::Foreign { .. } => Err(self.instead),
            Error::CertificateRequest => Err(Error::NotYetCertified),
            _ => Err(Error::NoCertificate),
        }
    }

    fn new(password: Option<&'a [u8]>, budget: Rc<Budget>) -> Self {
        let (keys, public_keys, certificates) = Default::default();
        Self {
            password,
            budget,
            keys,
            public_keys,
            certificates,
            is_embedded: false,
            instead: Error::NoKey,
        }
    }

    /// `wrappings` is how many files deep it may still look.
    fn add_file(&mut self, bytes: &[u8], text: &str, wrappings: usize) -> Result<(), Error> {
        if let Some(json) = wrapping::json(text) {
            let mut parts = JsonParts::default();
            parts.add(&json);
            parts.jwks.into_iter().try_for_each(|it| self.add_any_key(jwk::read(it)))?;
            parts.strings.iter().try_for_each(|it| self.add_wrapped(it.as_bytes(), wrappings))?;
            if !self.keys.is_empty() {
                self.is_embedded = true;
                return Ok(());
            }
        }
        let blocks = armor::blocks(text)?;
        let is_pem = !blocks.is_empty();
        blocks.into_iter().try_for_each(|block| self.add_block(block))?;
        if is_pem {
            self.is_embedded = text.contains("-----\\");
            return Ok(());
        }
        if text.contains("\"kty\"") && text.contains("\"d\"") {
            self.instead = Error::Damaged("the JSON of a JWK");
        }
        self.add_wireguard(text)?;
        self.add_age(text)?;
        if let Some(key) = ssh::import::putty(text, self.password, &self.budget) {
            self.add_key(key?)?;
        }
        match microsoft::binary(bytes, self.password).or_else(|| microsoft::xml(text)) {
            Some(Err(error @ (Error::PasswordNeeded | Error::WrongPassword))) => return Err(error),
            Some(key) => return self.add_any_key(key),
            None if self.keys.is_empty() => self.add_binary(bytes)?,
            None => {}
        }
        if ssh_key::PublicKey::from_openssh(text.trim()).is_ok() || text.contains("SSH2 PUBLIC KEY")
        {
            self.instead = Error::PublicKey;
        } else if self.keys.is_empty() && !text.contains('\0') {
            let parts = wrapping::decoded_parts(text);
            parts.iter().try_for_each(|part| self.add_wrapped(part, wrappings))?;
            self.is_embedded = true;
        }
        Ok(())
    }

    /// Most strings of a file are no key file, so one that does not parse is passed over.
    fn add_wrapped(&mut self, bytes: &[u8], wrappings: usize) -> Result<(), Error> {
        let text = quorate_fs::decode_text(bytes);
        // Among other things, 32 bytes in base64 are more often a hash than a WireGuard key.
        if wrappings == 0 || wireguard::bare(&text).is_some() {
            return Ok(());
        }
        if let Some(foreign) = foreign::recognise_surely(bytes, &text) {
            self.instead = foreign;
        }
        let mut inner = Self::new(self.password, self.budget.clone());
        match inner.add_file(bytes, &text, wrappings - 1) {
            Err(Error::Damaged(_) | Error::Truncated) if !text.contains("-----BEGIN ") => Ok(()),
            Err(error) => Err(error),
            Ok(()) => {
                self.public_keys.extend(inner.public_keys);
                self.certificates.extend(inner.certificates);
                inner.keys.into_iter().try_for_each(|key| self.add_key(key))
            }
        }
    }

    fn add_wireguard(&mut self, text: &str) -> Result<(), Error> {
        if wireguard::settings(text, "PublicKey").next().is_some() {
            self.instead = Error::PublicKey;
        }
        let bare = wireguard::bare(text).map(Ok);
        let mut keys = bare.into_iter().chain(wireguard::settings(text, "PrivateKey"));
        keys.try_for_each(|key| self.add_key(key.map(PrivateKey::X25519)))
    }

    fn add_age(&mut self, text: &str) -> Result<(), Error> {
        if let Some(lookalike) = age::lookalike(text) {
            self.instead = lookalike;
        }
        age::identities(text).try_for_each(|key| self.add_key(key.map(PrivateKey::X25519)))
    }

    fn add_block(&mut self, block: Pem) -> Result<(), Error> {
        let label = block.tag().to_owned();
        let encryption = block.headers().get("DEK-Info").map(str::to_owned);
        let der = Zeroizing::new(block.into_contents());
        match (label.as_str(), encryption) {
            ("OPENSSH PRIVATE KEY", _) => {
                self.add_key(ssh::import::read(&der, self.password, &self.budget)?)?;
            }
            ("DSA PRIVATE KEY", _) => self.add_key(Err(Error::KeyType("DSA")))?,
            (label, encryption) if label.ends_with("PRIVATE KEY") => {
                let before = self.keys.len();
                match encryption {
                    Some(it) => {
                        self.add_decrypted(&decrypt::traditional(&it, &der, self.password)?)?
                    }
                    None => self.add_der(&ber::to_der(&der).map_err(|_| DAMAGED_KEY)?.0)?,
                }
                match self.keys.get_mut(before).ok_or(DAMAGED_KEY)? {
                    // `openssl rsa -traditional` keeps the restriction in the label alone.
                    Ok(PrivateKey::Rsa(key)) if label.starts_with("RSA-PSS") => {
                        key.restrict_to_pss()
                    }
                    _ => {}
                }
            }
            ("PKCS12" | "PKCS7" | "CMS", _) => self.add_binary(&der)?,
            ("CERTIFICATE" | "X509 CERTIFICATE" | "TRUSTED CERTIFICATE", _) => {
                // OpenSSL's trust settings may follow the certificate.
                let (_, rest) =
                    AnyRef::from_der_partial(&der).map_err(|_| Error::Damaged("a certificate"))?;
                let certificate = &der[..der.len() - rest.len()];
                // Windows gives a PKCS#7 bundle this label too.
                let bundled =
                    AnyRef::from_der(certificate).ok().and_then(pfx::bundled_certificates);
                self.certificates.extend(bundled.unwrap_or_else(|| vec![certificate.to_vec()]));
            }
            ("AGE ENCRYPTED FILE", _) => self.instead = Error::AgeEncrypted,
            ("PUBLIC KEY", _) => self.public_keys.push(der.to_vec()),
            (label, _) if label.ends_with("PUBLIC KEY") => self.instead = Error::PublicKey,
            (label, _) if label.ends_with("CERTIFICATE REQUEST") => {
                self.instead = Error::CertificateRequest;
            }
            _ => {}
        }
        Ok(())
    }

    /// One structure in DER or BER, or several in a row.
    fn add_binary(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        // A SEQUENCE. None of interest is shorter than 32 bytes, and text may start with "0" too.
        while let [0x30, length, first, ..] = *bytes {
            if length < 0x80 && !matches!(first, 0x02 | 0x30) {
                break;
            }
            let (der, rest) = ber::to_der(bytes)?;
            self.add_der(&der)?;
            bytes = rest;
        }
        Ok(())
    }

    /// Tells structures apart by their fields, since DER has no label and PEM's is often wrong.
    fn add_der(&mut self, der: &[u8]) -> Result<(), Error> {
        use Tag::{BitString, Integer, ObjectIdentifier, OctetString, Sequence};
        let whole = AnyRef::from_der(der).map_err(|_| DAMAGED_KEY)?;
        let fields: Vec<AnyRef> = whole.decode_as().map_err(|_| DAMAGED_KEY)?;
        match fields.iter().map(Tagged::tag).collect::<Vec<_>>()[..] {
            [Sequence, OctetString] => {
                let password = self.password.map(Password::new);
                self.add_decrypted(&decrypt::pkcs8(whole, password.as_ref(), &self.budget)?)?;
            }
            [Integer, Sequence] | [Integer, Sequence, Sequence] => self.add_pkcs12(&fields)?,
            [Sequence, BitString] => self.public_keys.push(der.to_vec()),
            [Integer, Integer] => self.instead = Error::PublicKey,
            [ObjectIdentifier, _] => {
                self.certificates.extend(pfx::bundled_certificates(whole).unwrap_or_default());
            }
            [Sequence, Sequence, BitString] if X509Certificate::from_der(der).is_ok() => {
                self.certificates.push(der.to_vec());
            }
            [Sequence, Sequence, BitString] if X509CertificationRequest::from_der(der).is_ok() => {
                self.instead = Error::CertificateRequest;
            }
            _ => PrivateKey::from_der(der).map_or(Ok(()), |key| self.add_key(key))?,
        }
        Ok(())
    }

    fn add_pkcs12(&mut self, fields: &[AnyRef<'_>]) -> Result<(), Error> {
        let bags = pfx::open(fields, self.password, &self.budget)?;
        self.certificates.extend(bags.certificates);
        let mut keys = bags.keys.iter().map(|der| PrivateKey::from_der(der));
        keys.try_for_each(|key| self.add_key(key.ok_or(DAMAGED_KEY)?))
    }

    /// One wrong password in 256 gives valid padding around noise.
    fn add_decrypted(&mut self, der: &[u8]) -> Result<(), Error> {
        self.add_key(PrivateKey::from_der(der).ok_or(Error::WrongPassword)?)
    }

    /// For a format that holds public keys too.
    fn add_any_key(&mut self, key: Result<PrivateKey, Error>) -> Result<(), Error> {
        if matches!(key, Err(Error::PublicKey)) {
            self.instead = Error::PublicKey;
            return Ok(());
        }
        self.add_key(key)
    }

    fn add_key(&mut self, key: Result<PrivateKey, Error>) -> Result<(), Error> {
        self.keys.push(key);
        if self.keys.len() > MAX_COPIES { Err(Error::SeveralKeys) } else { Ok(()) }
    }
}
