//! The patterns of `--names`, and the names that fit them.
//!
//! A wildcard stands only for plain ASCII labels, so no NUL, separator or look-alike letter can hide
//! in what it matches.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Policy, Rule, Verdict, quoted};

/// Where a name stands, which decides how it is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usage {
    /// In an X.509 certificate. Hosts ignore case, and may start with a wildcard.
    X509,
    SshHost,
    /// An SSH user or a token's subject, which is compared as it is.
    Account,
}

impl Policy {
    pub(super) fn check_name(&self, name: &str, usage: Usage) -> Verdict {
        match self.values(Rule::Names).any(|pattern| fits(pattern, name, usage)) {
            true => Ok(()),
            false => Err(format!("the name {} fits none of {}", quoted(name), Rule::Names)),
        }
    }
}

/// Checks a pattern, and gives the form in which it is stored.
pub(super) fn spell(pattern: &str) -> Result<String, &'static str> {
    let (start, _) = pattern.split_once('/').unwrap_or((pattern, ""));
    if let Ok(address) = pattern.parse::<IpAddr>() {
        return Ok(address.to_canonical().to_string());
    } else if start.parse::<IpAddr>().is_ok() {
        let range = pattern.parse::<IpNet>().or(Err("a range of addresses is like 10.0.0.0/8"))?;
        return Ok(range.trunc().to_string());
    } else if !pattern.is_ascii() {
        return Err("a name is in ASCII, and an international one in its xn-- form");
    } else if !pattern.contains(' ') && (pattern.starts_with('.') || pattern.ends_with('.')) {
        return Err("a name has no dot at either end; **.example.com is all below that domain");
    } else if !pattern.contains('*') {
        return Ok(pattern.into());
    }
    let Parts { scheme, user, host, path } = Parts::of(pattern);
    if host.rsplit('.').find(|label| *label != "*").is_some_and(is_number) {
        return Err("a range of addresses is like 10.0.0.0/8");
    }
    let is_sound = !scheme.is_some_and(|scheme| scheme.contains('*'))
        && are_sound(user.into_iter())
        && are_sound(host.rsplit('.'))
        && are_sound(path.into_iter().flat_map(|path| path.split('/')));
    is_sound.then(|| pattern.into()).ok_or(
        "* stands for one whole label; only the first label, or the last part of a path, may be ** \
         or end in *",
    )
}

/// Whether each part is literal or `*`, except that the last may be `**` or end in `*`.
fn are_sound<'a>(parts: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    parts.rev().enumerate().all(|(from_last, part)| match part.strip_suffix('*') {
        Some("") => true,
        Some(start) => from_last == 0 && (start == "*" || !start.contains('*')),
        None => !part.is_empty() && !part.contains('*'),
    })
}

/// `scheme://host/path`, `user@host`, or just a host.
struct Parts<'a> {
    scheme: Option<&'a str>,
    user: Option<&'a str>,
    host: &'a str,
    path: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Self {
        let bare = |host| Self { scheme: None, user: None, host, path: None };
        match (text.split_once("://"), text.split_once('@')) {
            (Some((scheme, rest)), _) => {
                let (host, path) = rest.split_once('/').unzip();
                Self { scheme: Some(scheme), path, ..bare(host.unwrap_or(rest)) }
            }
            (None, Some((user, host))) => Self { user: Some(user), ..bare(host) },
            (None, None) => bare(text),
        }
    }
}

fn fits(pattern: &str, name: &str, usage: Usage) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        let range = pattern.parse().or_else(|_| pattern.parse::<IpAddr>().map(IpNet::from));
        return range.is_ok_and(|range| range.contains(&address.to_canonical()));
    }
    let (wanted, found) = (Parts::of(pattern), Parts::of(name));
    let fold = |host: &str| match usage {
        Usage::X509 | Usage::SshHost => host.to_ascii_lowercase(),
        Usage::Account => host.into(),
    };
    // A wildcard certificate is good for just the hosts that a leading `*` would match.
    let may_be_wild =
        usage == Usage::X509 && (pattern.starts_with("*.") || pattern.starts_with("**"));
    let host = match name.strip_prefix("*.") {
        Some(_) if may_be_wild && found.user.is_none() => found.host.replacen('*', "x", 1),
        _ => found.host.into(),
    };
    // Resolvers read 0x7f.1 and the like as addresses.
    let is_address = usage != Usage::Account
        && wanted.host.contains('*')
        && host.rsplit('.').next().is_some_and(is_number);
    let segments = |path: Option<_>| path.into_iter().flat_map(|path| str::split(path, '/'));
    !is_address
        && wanted.scheme == found.scheme
        && parts_fit(wanted.user.into_iter(), found.user.into_iter(), is_segment)
        && parts_fit(fold(wanted.host).rsplit('.'), fold(&host).rsplit('.'), is_label)
        && parts_fit(segments(wanted.path), segments(found.path), is_segment)
}

fn parts_fit<'a, 'b>(
    patterns: impl Iterator<Item = &'a str>,
    mut parts: impl Iterator<Item = &'b str>,
    is_plain: fn(&str) -> bool,
) -> bool {
    for pattern in patterns {
        let fits = parts.next().is_some_and(|part| match pattern.strip_suffix('*') {
            Some("*") => is_plain(part) && parts.by_ref().all(is_plain),
            Some(start) => is_plain(part) && part.starts_with(start),
            None => part == pattern,
        });
        if !fits {
            return false;
        }
    }
    parts.next().is_none()
}

/// Whether this has the form of a DNS name, with or without a leading wildcard.
pub(super) fn is_host(name: &str) -> bool {
    name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label)
}

fn is_label(label: &str) -> bool {
    label.len() <= 63 && is_word(label, b"-_")
}

fn is_segment(segment: &str) -> bool {
    is_word(segment, b"-_.+~")
}

fn is_word(text: &str, marks: &[u8]) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
}

fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x").or(label.strip_prefix("0X")) {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}
