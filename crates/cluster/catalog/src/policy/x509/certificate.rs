//! X.509 certificates, up to their signature (RFC 5280, 4).

use std::collections::HashSet;

use der::asn1::{BitStringRef, Ia5StringRef, ObjectIdentifier};
use x509_cert::ext::pkix::name::{DistributionPointName, GeneralName};
use x509_cert::ext::pkix::{
    AuthorityInfoAccessSyntax, AuthorityKeyIdentifier, BasicConstraints, CrlDistributionPoints,
    NameConstraints, SubjectKeyIdentifier,
};
use x509_cert::{TbsCertificate, Version};

use super::oids::{KEY_USAGES, USAGES};
use super::{check_algorithm, extensions, serial, strict, subject};
use crate::policy::names::Usage;
use crate::policy::{Issuance, Kind, Policy, Rule, Scheme, Verdict, require};

const MAX_NAMES: usize = 1000;
/// The extensions that we read, and that need no listing.
const USUAL: [&str; 12] = [
    "basicConstraints",
    "keyUsage",
    "extendedKeyUsage",
    "subjectAltName",
    "subjectKeyIdentifier",
    "authorityKeyIdentifier",
    "authorityInfoAccess",
    "crlDistributionPoints",
    "nameConstraints",
    "tlsfeature",
    "nsCertType",
    "nsComment",
];

pub(crate) fn check(
    policy: &Policy,
    message: &[u8],
    scheme: Scheme,
    now: u64,
) -> Verdict<Issuance> {
    let it: TbsCertificate = strict(message, "the certificate")?;
    check_algorithm(it.signature(), scheme)?;
    let has_ids = it.issuer_unique_id().is_some() || it.subject_unique_id().is_some();
    require(!has_ids, "it has a unique identifier, which RFC 5280 forbids")?;
    require(it.extensions().is_none() || it.version() == Version::V3, "extensions need version 3")?;

    let all = extensions(policy, it.extensions(), &USUAL)?;
    let find = |wanted: &str| all.iter().find(|(name, _)| name == wanted).map(|(_, value)| *value);
    let path_len = check_authority(policy, find("basicConstraints"))?;
    check_key_usages(policy, find("keyUsage"), path_len.is_some())?;
    check_usages(policy, find("extendedKeyUsage"))?;
    all.iter().try_for_each(|(name, value)| check_other(name, value))?;

    let mut names = subject::names_in(policy, it.subject())?;
    let alternatives = find("subjectAltName").map(|value| strict(value, "subjectAltName"));
    let alternatives: Vec<GeneralName> = alternatives.transpose()?.unwrap_or_default();
    for name in &alternatives {
        names.push(subject::alternative(name)?);
    }
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    require(!names.is_empty(), "it has no name, so it is not bound to --names")?;
    require(names.len() <= MAX_NAMES, "it has more than 1,000 names")?;
    names.iter().try_for_each(|name| policy.check_name(name, Usage::X509))?;

    let [start, end] = [it.validity().not_before, it.validity().not_after]
        .map(|it| it.to_unix_duration().as_secs());
    policy.check_life(Rule::MaxLife, start, end, now)?;
    Ok(Issuance {
        serial: Some(serial(it.serial_number())?),
        names,
        subject: Some(it.subject().to_string()),
        note: path_len.map(|len| format!("CA with path length {len}")),
        ..Issuance::new(Kind::X509, message, Some(start), Some(end))
    })
}

/// The path length, if the certificate is a CA's.
fn check_authority(policy: &Policy, value: Option<&[u8]>) -> Verdict<Option<u8>> {
    let Some(value) = value else { return Ok(None) };
    let BasicConstraints { ca, path_len_constraint: len } = strict(value, "basicConstraints")?;
    let (rule, most) = (Rule::MaxPathLen, policy.joined(Rule::MaxPathLen).parse::<u8>().ok());
    match (ca, len, most) {
        (false, None, _) => Ok(None),
        (false, Some(_), _) => Err("it has a path length, and is no CA".into()),
        (true, _, None) => Err(format!("it is a CA certificate, and the grant has no {rule}")),
        (true, Some(len), Some(most)) if len <= most => Ok(Some(len)),
        (true, _, Some(most)) => Err(format!("a CA needs a path length within {rule} {most}")),
    }
}

/// Some verifiers take `keyCertSign` alone to make a CA.
fn check_key_usages(policy: &Policy, value: Option<&[u8]>, is_ca: bool) -> Verdict {
    let Some(value) = value else { return check_may_lack(policy, Rule::KeyUsages) };
    let bits = set_bits(value, "keyUsage")?;
    require(!bits.is_empty(), "its keyUsage is empty")?;
    for usage in bits.into_iter().map(|bit| *KEY_USAGES.get(bit).unwrap_or(&"of no name")) {
        match usage {
            "keyCertSign" | "cRLSign" if is_ca => {}
            "keyCertSign" | "cRLSign" => return Err(format!("only a CA may have {usage}")),
            _ if policy.lists(Rule::KeyUsages, usage) => {}
            _ => return Err(format!("the key usage {usage} is not in {}", Rule::KeyUsages)),
        }
    }
    Ok(())
}

fn check_usages(policy: &Policy, value: Option<&[u8]>) -> Verdict {
    let Some(value) = value else { return check_may_lack(policy, Rule::Usages) };
    let usages: Vec<ObjectIdentifier> = strict(value, "extendedKeyUsage")?;
    require(!usages.is_empty(), "its extendedKeyUsage is empty")?;
    match usages.into_iter().map(|it| USAGES.name(it)).find(|it| !policy.lists(Rule::Usages, it)) {
        Some(usage) => Err(format!("the usage {usage} is not in {}", Rule::Usages)),
        None => Ok(()),
    }
}

/// A certificate that states no usage has all of them, which a grant that lists some does not mean.
fn check_may_lack(policy: &Policy, rule: Rule) -> Verdict {
    match policy.has(rule) {
        true => Err(format!("it must state usages from {rule} {}", policy.joined(rule))),
        false => Ok(()),
    }
}

/// The extensions that give no right, so long as they hold what they should.
fn check_other(name: &str, value: &[u8]) -> Verdict {
    let is_uri = |name: &GeneralName| matches!(name, GeneralName::UniformResourceIdentifier(_));
    match name {
        "subjectKeyIdentifier" => strict::<SubjectKeyIdentifier>(value, name).map(drop),
        "authorityKeyIdentifier" => strict::<AuthorityKeyIdentifier>(value, name).map(drop),
        "nameConstraints" => strict::<NameConstraints>(value, name).map(drop),
        "tlsfeature" => strict::<Vec<u16>>(value, name).map(drop),
        "nsComment" => strict::<Ia5StringRef<'_>>(value, name).map(drop),
        // Its other bits make OpenSSL accept a CA.
        "nsCertType" => require(
            set_bits(value, name)?.iter().all(|bit| *bit < 2),
            "nsCertType may only be client or server",
        ),
        "authorityInfoAccess" => {
            let AuthorityInfoAccessSyntax(places) = strict(value, name)?;
            let are_uris = places.iter().all(|it| is_uri(&it.access_location));
            require(are_uris, "authorityInfoAccess may hold only URIs")
        }
        // Another issuer of CRLs would put the certificate beyond this CA's revocation.
        "crlDistributionPoints" => {
            let CrlDistributionPoints(points) = strict(value, name)?;
            let are_uris = points.iter().all(|it| match &it.distribution_point {
                Some(DistributionPointName::FullName(names)) => {
                    names.iter().all(is_uri) && it.crl_issuer.is_none() && it.reasons.is_none()
                }
                _ => false,
            });
            require(are_uris, "crlDistributionPoints may hold only URIs")
        }
        _ => Ok(()),
    }
}

/// The numbers of the bits that are set, unused ones too, since a verifier may not mask those.
fn set_bits(value: &[u8], name: &str) -> Verdict<Vec<usize>> {
    let bytes = strict::<BitStringRef<'_>>(value, name)?.raw_bytes();
    Ok((0..bytes.len() * 8).filter(|bit| bytes[bit / 8] & (0x80 >> (bit % 8)) != 0).collect())
}
