//! A policy in plain words. Admins approve what they read here, so the defaults are spelled out.

use std::fmt;

use super::{Kind, Policy, Rule};

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let allowed = Kind::ALL.into_iter().filter(|kind| self.allows(*kind));
        match &Vec::from_iter(allowed.map(|kind| self.words_for(kind)))[..] {
            [] => f.write_str("nothing"),
            clauses => f.write_str(&clauses.join("; and ")),
        }
    }
}

impl Policy {
    fn words_for(&self, kind: Kind) -> String {
        let life = |limit| {
            let (most, back) = (self.listed(limit), self.listed(Rule::MaxBackdate));
            Some(format!("valid for at most {most} and dated at most {back} back"))
        };
        let always = |words: &str, rule| Some(format!("{words} {}", self.listed(rule)));
        let given = |words: &str, rule| always(words, rule).filter(|_| self.has(rule));
        let extensions = given("also with the unread extensions", Rule::Extensions);
        let (what, details) = match kind {
            Kind::X509 => (
                "X.509 certificates",
                vec![
                    always("for the names", Rule::Names),
                    life(Rule::MaxLife),
                    given(
                        "CAs too, which can then certify ANY name, up to the path length",
                        Rule::MaxPathLen,
                    )
                    .or(Some("no CA".into())),
                    given("with the usages", Rule::Usages)
                        .or(always("with no stated usage or the usages", Rule::Usages)),
                    given("with the key usages", Rule::KeyUsages),
                    given("with no other subject attributes than", Rule::Subject)
                        .or(Some("with any place, organisation and unit in the subject".into())),
                    extensions,
                ],
            ),
            Kind::Crl => ("CRLs", vec![life(self.status_limit()), extensions]),
            Kind::Ocsp => ("OCSP responses", vec![life(self.status_limit()), extensions]),
            Kind::Ssh => (
                "SSH certificates",
                vec![
                    always("of the type", Rule::SshTypes),
                    always("for the principals", Rule::Names),
                    life(Rule::MaxLife),
                    given("always with the options", Rule::SshOptions),
                    always("with at most the extensions", Rule::SshExtensions),
                ],
            ),
            Kind::Tls => return "TLS handshakes".into(),
            Kind::Jwt => (
                "JWTs",
                vec![
                    always("from the issuer", Rule::Issuer),
                    always("for the audiences", Rule::Audiences),
                    given("about the subjects", Rule::Names).or(Some("about any subject".into())),
                    life(Rule::MaxLife),
                    given("also with any value in the claims", Rule::Claims),
                ],
            ),
        };
        format!("{what} ({})", Vec::from_iter(details.into_iter().flatten()).join("; "))
    }

    /// A value that could pass for part of the sentence stands in backquotes.
    fn listed(&self, rule: Rule) -> String {
        let shown = |value: &str| match value.contains([' ', ',', ';', '(', ')']) {
            true => format!("`{value}`"),
            false => value.into(),
        };
        Vec::from_iter(self.values(rule).map(shown)).join(", ")
    }
}
