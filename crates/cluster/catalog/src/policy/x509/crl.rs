//! Certificate revocation lists, up to their signature (RFC 5280, 5).

use der::asn1::{AnyRef, UintRef};
use der::{Decode, Encode, Sequence, Tag};
use x509_cert::crl::RevokedCert;
use x509_cert::ext::Extensions;
use x509_cert::name::Name;
use x509_cert::time::Time;
use x509_cert::{AlgorithmIdentifier, Version};

use super::{
    GENERALIZED_TIME, SEQUENCE, UTC_TIME, check_algorithm, elements, extensions, strict, unsigned,
};
use crate::policy::{Issuance, Kind, Policy, Scheme, Verdict, require};

/// Of what is decoded at once, which then takes many times its length in memory.
const MAX_PART_LEN: usize = 64 << 10;
const MALFORMED: &str = "the CRL is not in strict DER, or has a field or an entry of over 64 KiB";
const USUAL: [&str; 7] = [
    "authorityKeyIdentifier",
    "issuerAltName",
    "crlNumber",
    "deltaCRL",
    "issuingDistributionPoint",
    "freshestCRL",
    "authorityInfoAccess",
];
pub(super) const USUAL_IN_ENTRY: [&str; 3] = ["CRLReason", "invalidityDate", "holdInstructionCode"];

/// All but the entries. `openssl ca` leaves the version out of a plain CRL.
#[derive(Sequence)]
struct TbsCertList {
    version: Option<Version>,
    signature: AlgorithmIdentifier,
    issuer: Name,
    this_update: Time,
    next_update: Option<Time>,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT", optional = "true")]
    extensions: Option<Extensions>,
}

pub(crate) fn check(
    policy: &Policy,
    message: &[u8],
    scheme: Scheme,
    now: u64,
) -> Verdict<Issuance> {
    let (rest, entries) = split(message).ok_or(MALFORMED)?;
    let it: TbsCertList = strict(&rest, "the CRL")?;
    check_algorithm(&it.signature, scheme)?;
    require(matches!(it.version, None | Some(Version::V2)), "a CRL is of version 1 or 2")?;
    let mut revoked = 0;
    for entry in elements(entries) {
        let entry = entry.filter(|entry| entry.len() <= MAX_PART_LEN).ok_or(MALFORMED)?;
        let entry: RevokedCert = strict(entry, "an entry of the CRL")?;
        revoked += 1;
        extensions(policy, entry.crl_entry_extensions.as_ref(), &USUAL_IN_ENTRY)?;
    }
    let all = extensions(policy, it.extensions.as_ref(), &USUAL)?;
    let number = all.iter().find(|(name, _)| name == "crlNumber");
    let number = number.map(|(name, value)| strict::<UintRef<'_>>(value, name)).transpose()?;
    require(number.is_none_or(|it| it.as_bytes().len() <= 20), "crlNumber has over 20 bytes")?;

    let limit = policy.status_limit();
    let end = it.next_update.ok_or_else(|| format!("it needs a nextUpdate within {limit}"))?;
    let [start, end] = [it.this_update, end].map(|it| it.to_unix_duration().as_secs());
    policy.check_life(limit, start, end, now)?;
    Ok(Issuance {
        serial: number.map(|number| unsigned(number.as_bytes())),
        note: Some(format!("{revoked} revoked")),
        ..Issuance::new(Kind::Crl, message, Some(start), Some(end))
    })
}

/// The CRL without its list of entries, which follows both times, and the content of that list.
fn split(message: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut rest, mut entries, mut tags) = (Vec::new(), &[][..], [0; 2]);
    for field in elements(AnyRef::from_der(message).ok()?.value()) {
        let field = field?;
        if field[0] == SEQUENCE && tags.iter().all(|tag| [UTC_TIME, GENERALIZED_TIME].contains(tag))
        {
            entries = AnyRef::from_der(field).ok()?.value();
        } else if rest.len() + field.len() <= MAX_PART_LEN {
            rest.extend(field);
        } else {
            return None;
        }
        tags = [tags[1], field[0]];
    }
    Some((AnyRef::new(Tag::Sequence, &rest).ok()?.to_der().ok()?, entries))
}
