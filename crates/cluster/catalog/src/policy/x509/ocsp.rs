//! The signed part of an OCSP response (RFC 6960, 4.2.1). It names no signature algorithm.

use der::asn1::{GeneralizedTime, Null, OctetString};
use der::{Choice, Sequence};
use x509_cert::AlgorithmIdentifier;
use x509_cert::ext::Extensions;
use x509_cert::ext::pkix::CrlReason;
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;

use super::crl::USUAL_IN_ENTRY;
use super::{extensions, serial, strict};
use crate::policy::{Issuance, Kind, Policy, Verdict, require};

const MAX_RESPONSES: usize = 100;

/// DER leaves out the version, since there is only the default.
#[derive(Sequence)]
struct ResponseData {
    responder: ResponderId,
    produced_at: GeneralizedTime,
    responses: Vec<SingleResponse>,
    #[asn1(context_specific = "1", tag_mode = "EXPLICIT", optional = "true")]
    extensions: Option<Extensions>,
}

#[derive(Choice)]
enum ResponderId {
    #[asn1(context_specific = "1", tag_mode = "EXPLICIT", constructed = "true")]
    ByName(Name),
    #[asn1(context_specific = "2", tag_mode = "EXPLICIT", constructed = "true")]
    ByKey(OctetString),
}

#[derive(Sequence)]
struct SingleResponse {
    id: CertId,
    status: CertStatus,
    this_update: GeneralizedTime,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT", optional = "true")]
    next_update: Option<GeneralizedTime>,
    #[asn1(context_specific = "1", tag_mode = "EXPLICIT", optional = "true")]
    extensions: Option<Extensions>,
}

#[derive(Sequence)]
struct CertId {
    hash: AlgorithmIdentifier,
    issuer_name_hash: OctetString,
    issuer_key_hash: OctetString,
    serial: SerialNumber,
}

#[derive(Choice)]
enum CertStatus {
    #[asn1(context_specific = "0", tag_mode = "IMPLICIT")]
    Good(Null),
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", constructed = "true")]
    Revoked(RevokedInfo),
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT")]
    Unknown(Null),
}

#[derive(Sequence)]
struct RevokedInfo {
    time: GeneralizedTime,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT", optional = "true")]
    reason: Option<CrlReason>,
}

pub(crate) fn check(policy: &Policy, message: &[u8], now: u64) -> Verdict<Issuance> {
    let it: ResponseData = strict(message, "the OCSP response")?;
    let seconds = |time: GeneralizedTime| time.to_unix_duration().as_secs();
    let count = it.responses.len();
    require((1..=MAX_RESPONSES).contains(&count), "it must be about 1 to 100 certificates")?;
    extensions(policy, it.extensions.as_ref(), &["nonce"])?;
    policy.check_start(seconds(it.produced_at), now)?;

    let (limit, mut names) = (policy.status_limit(), Vec::new());
    for one in &it.responses {
        extensions(policy, one.extensions.as_ref(), &USUAL_IN_ENTRY)?;
        // Verifiers take a response with no end to be good for ever.
        let endless =
            || format!("it needs a nextUpdate within {limit}, as from `openssl ocsp -ndays`");
        let end = seconds(one.next_update.ok_or_else(endless)?);
        policy.check_life(limit, seconds(one.this_update), end, now)?;
        let status = match one.status {
            CertStatus::Good(_) => "good",
            CertStatus::Revoked(_) => "revoked",
            CertStatus::Unknown(_) => "unknown",
        };
        names.push(format!("{}={status}", serial(&one.id.serial)?));
    }
    let end = it.responses.iter().filter_map(|one| one.next_update.map(seconds)).max();
    Ok(Issuance { names, ..Issuance::new(Kind::Ocsp, message, Some(seconds(it.produced_at)), end) })
}
