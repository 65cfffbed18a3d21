//! Whether a chain renews the one that admins attached to a key.

use std::collections::BTreeSet;

use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{self, Decode, Tag, Tagged};
use quorate_catalog::{Key, MAX_CLOCK_SKEW};
use x509_parser::prelude::X509Certificate;

use crate::certificate::{Dates, alternative_names, dates_of, parse};

/// Several times what any public CA issues.
const MAX_CERTIFICATES: usize = 10;
const MAX_LEN: usize = 64 << 10;

/// Why a chain is no renewal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unfit {
    #[error("the key has no certificate to renew")]
    NothingToRenew,
    #[error("a renewed chain holds at most 10 certificates and 64 KiB")]
    TooLong,
    #[error("a certificate is damaged")]
    Damaged,
    #[error("the certificate is for another key")]
    OtherKey,
    #[error("the certificate has other names than the one that it would replace")]
    OtherNames,
    #[error("the certificate would make an authority of the key, or stop it being one")]
    OtherRole,
    #[error("the certificate does not lead to an issuer in the chain that an admin attached")]
    OtherIssuer,
    #[error("the certificate, or its issuer, is older than the one that it would replace")]
    Older,
    #[error("the certificate is not valid yet")]
    Early,
    #[error("the certificate, or one of its issuers, has expired")]
    Expired,
}

impl Unfit {
    /// What to try instead.
    pub fn hint(self) -> &'static str {
        match self {
            Self::NothingToRenew => {
                "an admin gives the first one, with its issuers, to `quorate key attach`"
            }
            Self::OtherIssuer => {
                "give its intermediates too; if the CA has changed them, an admin gives the new \
                 chain and the CA's root to `quorate key attach`"
            }
            Self::TooLong | Self::OtherNames | Self::OtherRole => {
                "an admin can give it to `quorate key attach`"
            }
            Self::Damaged | Self::OtherKey | Self::Older | Self::Expired => {
                "give the latest files from the CA; `quorate key show` describes the present one"
            }
            Self::Early => "check the clocks, or repeat the command once it is",
        }
    }
}

/// The chain to keep: as much of `offered` as leads to an attached issuer, and then the attached
/// chain from there on. Given that result, it returns the same.
pub(crate) fn check(key: &Key, offered: &[Vec<u8>], now: u64) -> Result<Vec<Vec<u8>>, Unfit> {
    check_size(offered)?;
    let (old, new) = (parse_all(&key.certificates)?, parse_all(offered)?);
    let old_leaf = old.first().ok_or(Unfit::NothingToRenew)?;
    let leaf = new.first().ok_or(Unfit::Damaged)?;
    let public_key = leaf.public_key().raw;
    // The attached certificate may hold the same point compressed.
    if key.public.to_spki().is_none_or(|ours| ours != public_key)
        && public_key != old_leaf.public_key().raw
    {
        return Err(Unfit::OtherKey);
    } else if leaf.is_ca() != old_leaf.is_ca() {
        return Err(Unfit::OtherRole);
    } else if !has_same_names(old_leaf, leaf).ok_or(Unfit::Damaged)? {
        return Err(Unfit::OtherNames);
    } else if Dates::of(leaf) < Dates::of(old_leaf) {
        return Err(Unfit::Older);
    } else if Dates::of(leaf).not_before > now.saturating_add(MAX_CLOCK_SKEW) {
        return Err(Unfit::Early);
    }
    if has_signed(old_leaf, old_leaf) && has_signed(old_leaf, leaf) {
        return Ok(offered[..1].to_vec());
    }
    let (last, issuer) = path(&new, &old[1..]).ok_or(Unfit::OtherIssuer)?;
    let chain = [&offered[..=last], &key.certificates[1 + issuer..]].concat();
    if dates_of(&chain) < dates_of(&key.certificates) {
        return Err(Unfit::Older);
    }
    check_size(&chain).map(|()| chain)
}

fn check_size(chain: &[Vec<u8>]) -> Result<(), Unfit> {
    let fits =
        chain.len() <= MAX_CERTIFICATES && chain.iter().map(Vec::len).sum::<usize>() <= MAX_LEN;
    fits.then_some(()).ok_or(Unfit::TooLong)
}

fn parse_all(chain: &[Vec<u8>]) -> Result<Vec<X509Certificate<'_>>, Unfit> {
    chain.iter().map(|der| parse(der).ok_or(Unfit::Damaged)).collect()
}

/// Public CAs are giving up subjects, so one that only repeats an alternative name may come and go.
fn has_same_names(old: &X509Certificate<'_>, new: &X509Certificate<'_>) -> Option<bool> {
    let names = BTreeSet::from_iter(alternative_names(new)?);
    let repeats_a_name = |text: &str| names.contains(&text.to_ascii_lowercase());
    let repeats =
        new.subject().iter_common_name().filter(|it| it.as_str().is_ok_and(repeats_a_name));
    let says_nothing_more = !new.is_ca()
        && !names.is_empty()
        && repeats.count() == new.subject().iter_attributes().count();
    let is_same_subject = new.subject().to_string() == old.subject().to_string();
    Some(
        names == BTreeSet::from_iter(alternative_names(old)?)
            && (is_same_subject || says_nothing_more),
    )
}

/// The last of `chain` that one of the `trusted` has signed, and which of them. It goes as far as it
/// can, so that an intermediate that was issued again takes the place of the attached one.
fn path(chain: &[X509Certificate<'_>], trusted: &[X509Certificate<'_>]) -> Option<(usize, usize)> {
    let mut found = None;
    for (below, certificate) in chain.iter().enumerate() {
        // Whoever may use the key can sign with it, so it never vouches for itself.
        let vouches = |issuer: &_| {
            !has_same_key(issuer, &chain[0])
                && allows_depth(issuer, below)
                && has_signed(issuer, certificate)
        };
        found = trusted.iter().position(vouches).map(|issuer| (below, issuer)).or(found);
        let is_new = |issuer: &X509Certificate<'_>| {
            !is_self_issued(issuer) && trusted.iter().all(|it| it.as_raw() != issuer.as_raw())
        };
        if !chain.get(below + 1).is_some_and(|it| is_new(it) && may_issue(it) && vouches(it)) {
            break;
        }
    }
    found
}

/// Whatever algorithm each names, and whether or not a point is compressed.
fn has_same_key(one: &X509Certificate<'_>, other: &X509Certificate<'_>) -> bool {
    let [one, other] =
        [one.public_key(), other.public_key()].map(|it| match &*it.subject_public_key.data {
            [4, point @ ..] if matches!(point.len(), 64 | 96) => &point[..point.len() / 2],
            [2 | 3, x @ ..] if matches!(x.len(), 32 | 48) => x,
            whole => whole,
        });
    one == other
}

/// Name constraints are not evaluated, so an issuer that has them counts only if admins attached it.
fn may_issue(issuer: &X509Certificate<'_>) -> bool {
    issuer.is_ca()
        && issuer.key_usage().is_ok_and(|usage| usage.is_none_or(|it| it.value.key_cert_sign()))
        && issuer.name_constraints().is_ok_and(|constraints| constraints.is_none())
}

fn allows_depth(issuer: &X509Certificate<'_>, intermediates: usize) -> bool {
    let limit =
        issuer.basic_constraints().ok().flatten().and_then(|it| it.value.path_len_constraint);
    limit.is_none_or(|limit| intermediates <= limit as usize)
}

fn is_self_issued(certificate: &X509Certificate<'_>) -> bool {
    names_as_issuer(certificate, certificate)
}

/// Names match whatever their case and string type (RFC 5280, section 7.1).
fn names_as_issuer(issuer: &X509Certificate<'_>, child: &X509Certificate<'_>) -> bool {
    issuer.subject().to_string().to_lowercase() == child.issuer().to_string().to_lowercase()
}

/// The signed part names its own algorithm, so whichever verifies it shows the issuer's consent.
fn has_signed(issuer: &X509Certificate<'_>, child: &X509Certificate<'_>) -> bool {
    let algorithms =
        rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
    let (key, signature) = (&issuer.public_key().subject_public_key.data, &child.signature_value);
    let signed = child.tbs_certificate.as_ref();
    names_as_issuer(issuer, child)
        && is_well_framed(child.as_raw()).unwrap_or(false)
        && signature.unused_bits == 0
        && algorithms.all.iter().any(|it| it.verify_signature(key, signed, &signature.data).is_ok())
}

/// No signature covers what surrounds the signed part, and the parser overlooks faults there for
/// which a verifier would refuse the certificate.
fn is_well_framed(certificate: &[u8]) -> der::Result<bool> {
    let [signed, algorithm, signature] = Vec::<AnyRef<'_>>::from_der(certificate)?[..] else {
        return Ok(false);
    };
    let fields: Vec<AnyRef<'_>> = signed.decode_as()?;
    let inner = fields.iter().find(|field| field.tag() == Tag::Sequence);
    Ok(inner == Some(&algorithm) && signature.tag() == Tag::BitString)
}
