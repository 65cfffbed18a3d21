//! The names and dates in a certificate.

use std::net::IpAddr;

use quorate_wire::printable;
use serde::Serialize;
use x509_parser::nom::Parser;
use x509_parser::prelude::{ASN1Time, GeneralName, X509Certificate, X509CertificateParser};

/// What a certificate says. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    /// The alternative names, as `key csr --san` takes them.
    pub names: Vec<String>,
    /// A Unix time.
    pub not_before: u64,
    /// A Unix time.
    pub not_after: u64,
}

/// When a certificate begins and ends. Of two, the greater is the more recent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dates {
    pub(crate) not_before: u64,
    pub(crate) not_after: u64,
}

impl Certificate {
    /// `None` if `der` is no certificate.
    pub fn read(der: &[u8]) -> Option<Self> {
        let certificate = parse(der)?;
        let Dates { not_before, not_after } = Dates::of(&certificate);
        let names = alternative_names(&certificate).unwrap_or_default();
        Some(Self {
            subject: printable(&certificate.subject().to_string()),
            issuer: printable(&certificate.issuer().to_string()),
            names: names.iter().map(|name| printable(name)).collect(),
            not_before,
            not_after,
        })
    }
}

impl Dates {
    pub(crate) fn of(certificate: &X509Certificate<'_>) -> Self {
        let unix = |time: ASN1Time| time.timestamp().try_into().unwrap_or(0);
        let validity = certificate.validity();
        Self { not_before: unix(validity.not_before), not_after: unix(validity.not_after) }
    }

    /// Leaves the extensions unparsed, since every `status` reads the dates of every chain.
    pub(crate) fn read(der: &[u8]) -> Option<Self> {
        let mut parser = X509CertificateParser::new().with_deep_parse_extensions(false);
        Some(Self::of(&parser.parse(der).ok()?.1))
    }
}

/// When each certificate of a chain begins and ends. Of two lists, the greater is the more recent:
/// by the leaf, and then by each issuer in turn.
pub(crate) fn dates_of(chain: &[Vec<u8>]) -> Option<Vec<u64>> {
    let both = |der: &Vec<u8>| Dates::read(der).map(|it| [it.not_before, it.not_after]);
    Some(chain.iter().map(both).collect::<Option<Vec<_>>>()?.concat())
}

/// Refuses trailing bytes, which no signature covers.
pub(crate) fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    let (rest, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    rest.is_empty().then_some(certificate)
}

/// `None` if the extension is malformed or repeated.
pub(crate) fn alternative_names(certificate: &X509Certificate<'_>) -> Option<Vec<String>> {
    let spell = |name: &GeneralName<'_>| match name {
        // A host has no colon, so the prefix keeps a malformed one from passing for another kind.
        GeneralName::DNSName(host) if host.contains(':') || host.parse::<IpAddr>().is_ok() => {
            format!("DNS:{host}")
        }
        GeneralName::DNSName(host) => host.to_ascii_lowercase(),
        GeneralName::IPAddress(bytes) if let Ok(v4) = <[u8; 4]>::try_from(*bytes) => {
            IpAddr::from(v4).to_string()
        }
        GeneralName::IPAddress(bytes) if let Ok(v6) = <[u8; 16]>::try_from(*bytes) => {
            IpAddr::from(v6).to_string()
        }
        GeneralName::RFC822Name(address) => format!("email:{address}"),
        GeneralName::URI(address) => format!("URI:{address}"),
        GeneralName::OtherName(kind, value) => format!("other:{kind}:{}", hex::encode(value)),
        other => format!("other:{other:?}"),
    };
    let extension = certificate.subject_alternative_name().ok()?;
    Some(extension.iter().flat_map(|it| &it.value.general_names).map(spell).collect())
}
