//! OpenSSH certificates, up to their signature, as OpenSSH's `PROTOCOL.certkeys` lays them out.

use std::collections::BTreeMap;

use quorate_types::Curve;
use ssh_key::{HashAlg, PublicKey};

use super::fields::Fields;
use super::names::Usage;
use super::rules::NONE;
use super::scheme::OTHER_ALGORITHM;
use super::{Issuance, Kind, Policy, Rule, Scheme, Verdict, quoted, require};

const SUFFIX: &str = "-cert-v01@openssh.com";
/// OpenSSH's own limit.
const MAX_PRINCIPALS: usize = 256;
/// The critical options that OpenSSH knows. Each only takes rights away.
const OPTIONS: [&str; 3] = ["force-command", "source-address", "verify-required"];

struct Certificate<'a> {
    /// The certified key's, as `ssh-keygen -l` prints it.
    fingerprint: String,
    serial: u64,
    is_host: bool,
    key_id: &'a str,
    principals: Vec<&'a str>,
    valid_after: u64,
    valid_before: u64,
    options: BTreeMap<&'a str, &'a str>,
    extensions: BTreeMap<&'a str, &'a str>,
    signer_type: &'a str,
}

pub(super) fn is_certificate(message: &[u8]) -> bool {
    text(&mut Fields(message)).is_some_and(|name| name.ends_with(SUFFIX))
}

pub(super) fn check(
    policy: &Policy,
    message: &[u8],
    scheme: Scheme,
    now: u64,
) -> Verdict<Issuance> {
    let it = read(message)
        .ok_or("the SSH certificate is malformed, repeats an option or has an unknown key type")?;
    let signer_type = match scheme {
        Scheme::Pkcs1(_) => Some("ssh-rsa"),
        Scheme::Ecdsa(Curve::P256, _) => Some("ecdsa-sha2-nistp256"),
        Scheme::Ecdsa(Curve::P384, _) => Some("ecdsa-sha2-nistp384"),
        Scheme::Ed25519 => Some("ssh-ed25519"),
        Scheme::Pss(_) | Scheme::Ecdsa(..) => None,
    };
    require(signer_type == Some(it.signer_type) && scheme.is_usual(), OTHER_ALGORITHM)?;

    let (kind, usage) =
        if it.is_host { ("host", Usage::SshHost) } else { ("user", Usage::Account) };
    if !policy.lists(Rule::SshTypes, kind) {
        return Err(format!("it is a {kind} certificate, which {} leaves out", Rule::SshTypes));
    }
    require(!it.principals.is_empty(), "it has no principal, so it is not bound to --names")?;
    require(it.principals.len() <= MAX_PRINCIPALS, "it has more than 256 principals")?;
    it.principals.iter().try_for_each(|name| policy.check_name(name, usage))?;
    policy.check_life(Rule::MaxLife, it.valid_after, it.valid_before, now)?;
    check_options(policy, &it)?;
    Ok(Issuance {
        serial: Some(it.serial.to_string()),
        names: it.principals.into_iter().map(String::from).collect(),
        subject: Some(it.key_id.into()),
        note: Some(format!("{kind} key {}", it.fingerprint)),
        ..Issuance::new(Kind::Ssh, message, Some(it.valid_after), Some(it.valid_before))
    })
}

fn check_options(policy: &Policy, it: &Certificate<'_>) -> Verdict {
    let mut others = it.options.clone();
    for required in policy.values(Rule::SshOptions) {
        let (name, value) = required.split_once('=').unwrap_or((required, ""));
        if others.remove(name) != Some(value) {
            return Err(format!("it lacks {}, of {}", quoted(required), Rule::SshOptions));
        }
    }
    if let Some(name) = others.keys().find(|name| !OPTIONS.contains(name)) {
        return Err(format!("the option {} is not in {}", quoted(name), Rule::SshOptions));
    }
    for (name, value) in &it.extensions {
        let whole = if value.is_empty() { name.to_string() } else { format!("{name}={value}") };
        if whole == NONE || !policy.lists(Rule::SshExtensions, &whole) {
            return Err(format!(
                "the extension {} is not in {}",
                quoted(&whole),
                Rule::SshExtensions
            ));
        }
    }
    Ok(())
}

fn read(message: &[u8]) -> Option<Certificate<'_>> {
    let fields = &mut Fields(message);
    let (key_type, _nonce) = (text(fields)?.strip_suffix(SUFFIX)?, string(fields)?);
    let fingerprint = read_key(key_type, fields)?;
    let (serial, kind) = (fields.number(8)?, fields.number(4)?);
    let (key_id, mut names) = (text(fields)?, Fields(string(fields)?));
    let mut principals = Vec::new();
    while !names.is_done() {
        principals.push(text(&mut names)?);
    }
    let (valid_after, valid_before) = (fields.number(8)?, fields.number(8)?);
    let (options, extensions) = (pairs(string(fields)?)?, pairs(string(fields)?)?);
    let (reserved, signer) = (string(fields)?, &mut Fields(string(fields)?));
    let signer_type = text(signer)?;
    read_key(signer_type, signer)?;
    let is_sound =
        matches!(kind, 1 | 2) && reserved.is_empty() && signer.is_done() && fields.is_done();
    is_sound.then_some(Certificate {
        fingerprint,
        serial,
        is_host: kind == 2,
        key_id,
        principals,
        valid_after,
        valid_before,
        options,
        extensions,
        signer_type,
    })
}

/// Reads a public key's fields, and gives its fingerprint. They must be as OpenSSH would write
/// them, or a KRL with that fingerprint would not revoke the key.
fn read_key(key_type: &str, fields: &mut Fields<'_>) -> Option<String> {
    let (count, domain) = match key_type {
        "ssh-ed25519" => (1, ""),
        "ssh-rsa" | "ecdsa-sha2-nistp256" | "ecdsa-sha2-nistp384" | "ecdsa-sha2-nistp521" => {
            (2, "")
        }
        "sk-ssh-ed25519" => (2, "@openssh.com"),
        "sk-ecdsa-sha2-nistp256" => (3, "@openssh.com"),
        _ => return None,
    };
    let (name, start) = ([key_type, domain].concat(), fields.0);
    (0..count).try_for_each(|_| string(fields).map(drop))?;
    let key = &start[..start.len() - fields.0.len()];
    let blob = [&(name.len() as u32).to_be_bytes(), name.as_bytes(), key].concat();
    let key = PublicKey::from_bytes(&blob).ok()?;
    let application = (key.key_data().sk_ed25519().map(|key| key.application()))
        .or(key.key_data().sk_ecdsa_p256().map(|key| key.application()));
    let is_canonical = key.to_bytes().ok()? == blob && !application.unwrap_or("").contains('\0');
    is_canonical.then(|| key.fingerprint(HashAlg::Sha256).to_string())
}

/// Options or extensions. One with no value has an empty one here.
fn pairs(bytes: &[u8]) -> Option<BTreeMap<&str, &str>> {
    let (mut fields, mut all) = (Fields(bytes), BTreeMap::new());
    while !fields.is_done() {
        let (name, mut data) = (text(&mut fields)?, Fields(string(&mut fields)?));
        let value = if data.is_done() { "" } else { text(&mut data)? };
        if !data.is_done() || name.contains('=') || all.insert(name, value).is_some() {
            return None;
        }
    }
    Some(all)
}

fn string<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    fields.counted(4)
}

/// OpenSSH drops a final NUL, so it would read another name than we do.
fn text<'a>(fields: &mut Fields<'a>) -> Option<&'a str> {
    str::from_utf8(string(fields)?).ok().filter(|text| !text.contains(char::is_control))
}
