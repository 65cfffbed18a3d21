//! Whom a certificate is about: its subject, and its alternative names.

use std::net::IpAddr;

use der::{Tag, Tagged};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::Name;

use super::oids::ATTRIBUTES;
use crate::policy::names::is_host;
use crate::policy::{Policy, Rule, Verdict, quoted};

/// The attributes that say where a subject is and whom it belongs to, and not who it is.
const DESCRIPTIVE: [&str; 7] = ["C", "ST", "L", "street", "postalCode", "O", "OU"];

/// The names in a subject. Its other attributes are checked here.
pub(super) fn names_in(policy: &Policy, subject: &Name) -> Verdict<Vec<String>> {
    let mut names = Vec::new();
    for attribute in subject.iter() {
        let name = ATTRIBUTES.name(attribute.oid);
        let value =
            text(attribute).ok_or_else(|| format!("the subject's {name} is not plain text"))?;
        let whole = format!("{name}={value}");
        // `=` forges another attribute where a subject is printed in one line, and `:` makes a
        // group such as Kubernetes' system:masters.
        let is_harmless = DESCRIPTIVE.contains(&&*name) && !value.contains(['=', ':']);
        match &*name {
            "CN" => names.push(value.into()),
            "emailAddress" => names.push(email(value)?),
            _ if is_harmless && !policy.has(Rule::Subject) => {}
            _ if policy.lists(Rule::Subject, &whole) => {}
            _ => return Err(format!("{} is not in {}", quoted(&whole), Rule::Subject)),
        }
    }
    Ok(names)
}

/// An alternative name as text. It must have its kind's form, so as to fit only that kind's patterns.
pub(super) fn alternative(name: &GeneralName) -> Verdict<String> {
    let formed = |text: &str, is_sound: bool, what| match is_sound {
        true => Ok(text.into()),
        false => Err(format!("{} is not {what}, so it fits none of --names", quoted(text))),
    };
    match name {
        GeneralName::DnsName(host) => formed(host.as_str(), is_host(host.as_str()), "a DNS name"),
        GeneralName::Rfc822Name(address) => email(address.as_str()),
        GeneralName::UniformResourceIdentifier(uri) => {
            let is_uri = uri.as_str().contains(':') && uri.as_str().parse::<IpAddr>().is_err();
            formed(uri.as_str(), is_uri, "a URI")
        }
        GeneralName::IpAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes.as_bytes()).map(IpAddr::from);
            let address = v4.or(<[u8; 16]>::try_from(bytes.as_bytes()).map(IpAddr::from));
            Ok(address.or(Err("an IP address has neither 4 nor 16 bytes"))?.to_string())
        }
        GeneralName::OtherName(_)
        | GeneralName::DirectoryName(_)
        | GeneralName::EdiPartyName(_)
        | GeneralName::RegisteredId(_) => {
            Err("only a host, an IP address, an email address or a URI can fit --names".into())
        }
    }
}

fn email(text: &str) -> Verdict<String> {
    match text.contains('@') && !text.contains(':') {
        true => Ok(text.into()),
        false => {
            Err(format!("{} is not an email address, so it fits none of --names", quoted(text)))
        }
    }
}

fn text(attribute: &AttributeTypeAndValue) -> Option<&str> {
    let text = str::from_utf8(attribute.value.value()).ok()?;
    let is_text = match attribute.value.tag() {
        Tag::Utf8String => true,
        Tag::PrintableString | Tag::Ia5String | Tag::TeletexString => text.is_ascii(),
        _ => false,
    };
    (is_text && !text.contains(char::is_control)).then_some(text)
}
