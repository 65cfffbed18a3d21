//! Encrypt, Decrypt, ReEncrypt and data keys. A ciphertext is an object of a storage key, or else
//! bare RSA-OAEP.

use aws_lc_rs::rsa::{self, OaepPublicEncryptingKey, PublicEncryptingKey};
use quorate_client::{DecryptPadding, Error, Hash, Operations};
use rand::Rng;
use serde_json::json;
use zeroize::Zeroizing;

use super::caller::{Caller, Found};
use super::context::Context;
use super::failure::{Failure, Kind, Outcome};
use super::names::Resource;
use super::reply::blob;
use super::request::{Decrypt, Encrypt, GenerateDataKey, ReEncrypt};
use super::spec::{self, EncryptionAlgorithm};
use crate::object::{self, Object};

type Storage = crate::storage::Storage<Failure>;

/// A key, with an algorithm and a context that suit it.
struct Cipher<'a> {
    found: Found<'a>,
    algorithm: EncryptionAlgorithm,
    context: Vec<u8>,
}

/// A ciphertext, with the cipher that it is for.
struct Sealed<'a> {
    cipher: Cipher<'a>,
    bytes: &'a [u8],
    object: Option<Object<'a>>,
}

pub(super) async fn encrypt(storage: &Storage, caller: &Caller<'_>, request: Encrypt) -> Outcome {
    let found = confirmed(storage, caller, &request.key_id).await?;
    let cipher = Cipher::new(found, request.encryption_algorithm, &request.encryption_context)?;
    let ciphertext = cipher.seal(&request.plaintext)?;
    cipher.found.end_dry_run(request.dry_run, None)?;
    Ok(json!({
        "CiphertextBlob": blob(&ciphertext),
        "KeyId": cipher.found.arn(),
        "EncryptionAlgorithm": cipher.algorithm,
    }))
}

pub(super) async fn decrypt(storage: &Storage, caller: &Caller<'_>, request: Decrypt) -> Outcome {
    let Decrypt { key_id, ciphertext_blob, encryption_algorithm, encryption_context, .. } =
        &request;
    let (key_id, algorithm) = (key_id.as_deref(), *encryption_algorithm);
    let sealed =
        Sealed::read(caller, ciphertext_blob, key_id, algorithm, encryption_context).await?;
    let (plaintext, arn) = sealed.open(storage, caller, request.dry_run).await?;
    Ok(json!({
        "Plaintext": blob(&plaintext),
        "KeyId": arn,
        "EncryptionAlgorithm": sealed.cipher.algorithm,
    }))
}

pub(super) async fn re_encrypt(
    storage: &Storage,
    caller: &Caller<'_>,
    request: ReEncrypt,
) -> Outcome {
    let source = Sealed::read(
        caller,
        &request.ciphertext_blob,
        request.source_key_id.as_deref(),
        request.source_encryption_algorithm,
        &request.source_encryption_context,
    )
    .await?;
    let destination = Cipher::new(
        confirmed(storage, caller, &request.destination_key_id).await?,
        request.destination_encryption_algorithm,
        &request.destination_encryption_context,
    )?;
    let (plaintext, source_arn) = source.open(storage, caller, request.dry_run).await?;
    Ok(json!({
        "CiphertextBlob": blob(&destination.seal(&plaintext)?),
        "SourceKeyId": source_arn,
        "SourceEncryptionAlgorithm": source.cipher.algorithm,
        "KeyId": destination.found.arn(),
        "DestinationEncryptionAlgorithm": destination.algorithm,
    }))
}

pub(super) async fn generate_data_key(
    storage: &Storage,
    caller: &Caller<'_>,
    request: GenerateDataKey,
    reveals: bool,
) -> Outcome {
    let len = match (request.key_spec.as_deref(), request.number_of_bytes) {
        (Some("AES_128"), None) => 16,
        (Some("AES_256"), None) => 32,
        (None, Some(len @ 1..=1024)) => len,
        _ => {
            let why = "give either a KeySpec of AES_128 or AES_256, or a NumberOfBytes up to 1024";
            return Err(Failure::invalid(why));
        }
    };
    let found = confirmed(storage, caller, &request.key_id).await?;
    let cipher = Cipher::new(found, None, &request.encryption_context)?;
    cipher.found.end_dry_run(request.dry_run, None)?;
    let mut plaintext = Zeroizing::new(vec![0; len]);
    rand::rng().fill_bytes(&mut plaintext);
    let ciphertext = cipher.seal(&plaintext)?;
    let mut reply = json!({ "CiphertextBlob": blob(&ciphertext), "KeyId": cipher.found.arn() });
    if reveals {
        reply["Plaintext"] = blob(&plaintext);
    }
    Ok(reply)
}

/// The key as a quorum of its nodes knows it, so that nothing is encrypted to a version that is gone.
async fn confirmed<'a>(
    storage: &Storage,
    caller: &Caller<'a>,
    key_id: &'a str,
) -> Outcome<Found<'a>> {
    let found = caller.find(key_id).await?;
    storage.confirm(&found.key).await?;
    caller.find_at(found.place, found.resource).await
}

impl<'a> Cipher<'a> {
    fn new(
        found: Found<'a>,
        algorithm: Option<EncryptionAlgorithm>,
        context: &Context,
    ) -> Outcome<Self> {
        let algorithm = algorithm.unwrap_or(EncryptionAlgorithm::Symmetric);
        if !spec::encryption_algorithms(&found.key).contains(&algorithm) {
            return Err(found.unfit_for(&format!("encryption with {}", json!(algorithm))));
        } else if algorithm != EncryptionAlgorithm::Symmetric && !context.0.is_empty() {
            return Err(Failure::invalid("an RSA key takes no encryption context"));
        }
        Ok(Self { found, algorithm, context: context.encode() })
    }

    fn seal(&self, plaintext: &[u8]) -> Outcome<Vec<u8>> {
        let key = &self.found.key;
        let oaep = match self.algorithm {
            EncryptionAlgorithm::Symmetric => {
                return Ok(object::encrypt(key, plaintext, &self.context)?);
            }
            EncryptionAlgorithm::OaepSha1 => &rsa::OAEP_SHA1_MGF1SHA1,
            EncryptionAlgorithm::OaepSha256 => &rsa::OAEP_SHA256_MGF1SHA256,
        };
        let public = PublicEncryptingKey::from_der(&key.public_key().unwrap_or_default()).ok();
        let public = public.and_then(|public| OaepPublicEncryptingKey::new(public).ok());
        let public = public.ok_or_else(|| self.found.unfit_for("encryption"))?;
        let mut ciphertext = vec![0; public.ciphertext_size()];
        public.encrypt(oaep, plaintext, &mut ciphertext, None).map_err(|_| {
            let max = public.max_plaintext_size(oaep);
            Failure::invalid(format!("this key and algorithm encrypt at most {max} bytes"))
        })?;
        Ok(ciphertext)
    }
}

impl<'a> Sealed<'a> {
    async fn read(
        caller: &Caller<'a>,
        bytes: &'a [u8],
        key_id: Option<&'a str>,
        algorithm: Option<EncryptionAlgorithm>,
        context: &Context,
    ) -> Outcome<Self> {
        let is_object = algorithm.is_none_or(|it| it == EncryptionAlgorithm::Symmetric);
        let object = is_object.then(|| Object::parse(bytes).map_err(Failure::from));
        let found = match (key_id, &object) {
            (Some(key_id), _) => caller.find(key_id).await?,
            (None, Some(object)) => {
                let version = object.as_ref().map_err(Failure::clone)?.wrap.version();
                let found = caller.find_at(caller.place, Resource::Id(version.key_id())).await;
                found.map_err(|failure| match failure.kind {
                    Kind::NotFound => Error::ForeignKey(version.name().into()).into(),
                    _ => failure,
                })?
            }
            (None, None) => return Err(Failure::invalid("an RSA ciphertext needs its key's id")),
        };
        // A key that does not fit the algorithm explains more than a ciphertext that does not.
        let (cipher, object) = (Cipher::new(found, algorithm, context)?, object.transpose()?);
        // A wrap names its own key, and the credentials were checked only for the one that was found.
        if object.as_ref().is_some_and(|it| it.wrap.version().key_id() != cipher.found.key.id()) {
            return Err(Failure::new(Kind::IncorrectKey, "the ciphertext is for another key"));
        }
        Ok(Self { cipher, bytes, object })
    }

    /// The plaintext, and the ARN of the key that has opened it.
    async fn open(
        &self,
        storage: &Storage,
        caller: &Caller<'a>,
        dry_run: Option<bool>,
    ) -> Outcome<(Zeroizing<Vec<u8>>, String)> {
        let Cipher { found, algorithm, context } = &self.cipher;
        let wanted = if self.object.is_some() { Operations::STORAGE } else { Operations::DECRYPT };
        found.end_dry_run(dry_run, Some(wanted))?;
        if let Some(object) = &self.object {
            let plaintext = object.decrypt(&storage.unwrap(&object.wrap).await?, context)?;
            return Ok((plaintext, found.arn()));
        }
        let hash =
            if *algorithm == EncryptionAlgorithm::OaepSha1 { Hash::Sha1 } else { Hash::Sha256 };
        let padding = DecryptPadding::Oaep { hash, mgf_hash: hash, label: Vec::new() };
        let mut tried = Vec::new();
        for is_last_round in [false, true] {
            if is_last_round {
                // Another agent may have encrypted to a version that this one has yet to hear of.
                Box::pin(caller.client.catch_up()).await?;
            }
            for version in caller.versions(found) {
                if tried.contains(&version.key.version_id()) {
                    continue;
                }
                tried.push(version.key.version_id());
                let outcome = Box::pin(version.key.decrypt(self.bytes, &padding)).await;
                match outcome.map_err(Failure::from) {
                    Err(failure) if failure.kind == Kind::InvalidCiphertext => {}
                    outcome => return Ok((outcome?.expose().to_vec().into(), version.arn())),
                }
            }
        }
        let why =
            "the ciphertext is damaged, or for another key or algorithm, or a retired version";
        Err(Failure::new(Kind::InvalidCiphertext, why))
    }
}
