//! A policy as a set of named rules, which the command line, the cluster file and the catalog all
//! spell alike.
//!
//! The names, the spelling of values and the defaults are a stored format. None may change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::x509::oids;
use super::{Kind, names, quoted};
use crate::{ChangeError, pb};

const MAX_VALUES: usize = 1000;
const MAX_VALUE_LEN: usize = 1024;
/// Stands for an empty list, where leaving the rule out would mean its default.
pub(super) const NONE: &str = "none";

/// What a restricted grant allows. It displays in plain words, and cloning takes constant time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Policy(Arc<BTreeMap<Rule, BTreeSet<String>>>);

/// One rule of a [`Policy`]. It displays as its flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Rule {
    Only,
    Names,
    MaxLife,
    MaxStatusLife,
    MaxBackdate,
    MaxPathLen,
    Usages,
    KeyUsages,
    Extensions,
    Subject,
    SshTypes,
    SshExtensions,
    SshOptions,
    Issuer,
    Audiences,
    Claims,
}

/// Why some rules make no policy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule}: {problem}")]
pub struct BadRule {
    pub rule: Rule,
    pub problem: String,
}

impl Policy {
    /// Checks rules as a user gave them. One with no values counts as not given.
    pub fn new<S: AsRef<str>>(
        rules: impl IntoIterator<Item = (Rule, impl IntoIterator<Item = S>)>,
    ) -> Result<Self, BadRule> {
        let mut all = BTreeMap::<_, BTreeSet<_>>::new();
        for (rule, values) in rules {
            for value in values {
                let spelled = rule.spell(value.as_ref().trim()).map_err(|it| rule.bad(it))?;
                all.entry(rule).or_default().insert(spelled);
            }
        }
        let policy = Self(all.into());
        Rule::ALL.into_iter().try_for_each(|rule| policy.check_rule(rule))?;
        Ok(policy)
    }

    /// The policy that allows nothing, and only keeps other grants from a key.
    pub fn nothing() -> Self {
        Self(BTreeMap::from([(Rule::Only, [NONE.to_owned()].into())]).into())
    }

    pub fn allows(&self, kind: Kind) -> bool {
        self.0.get(&Rule::Only).is_some_and(|kinds| kinds.contains(kind.name()))
    }

    /// The kinds that it allows, as `--only` takes them.
    pub fn kinds(&self) -> String {
        self.joined(Rule::Only)
    }

    pub fn allows_nothing(&self) -> bool {
        self.0.get(&Rule::Only).is_none_or(|kinds| kinds.contains(NONE))
    }

    /// The rules that were given, from which [`Self::new`] makes this policy again.
    pub fn rules(&self) -> impl Iterator<Item = (Rule, Vec<&str>)> {
        self.0.iter().map(|(rule, values)| (*rule, values.iter().map(String::as_str).collect()))
    }

    pub(crate) fn from_wire(rules: &[pb::PolicyRule]) -> Result<Self, ChangeError> {
        let known = |name: &str| Rule::ALL.into_iter().find(|rule| rule.name() == name);
        let named = rules.iter().map(|it| Some((known(&it.name)?, &it.values)));
        let policy = named.collect::<Option<Vec<_>>>().and_then(|rules| Self::new(rules).ok());
        // What we cannot read exactly may be a later release's, and may forbid something.
        policy.filter(|policy| policy.to_wire() == rules).ok_or(ChangeError::Newer)
    }

    pub(crate) fn to_wire(&self) -> Vec<pb::PolicyRule> {
        let wire = |(rule, values): (&Rule, &BTreeSet<String>)| pb::PolicyRule {
            name: rule.name().into(),
            values: values.iter().cloned().collect(),
        };
        self.0.iter().map(wire).collect()
    }

    /// Whether the rule was given.
    pub(super) fn has(&self, rule: Rule) -> bool {
        self.0.contains_key(&rule)
    }

    /// A rule's values, or else its default.
    pub(super) fn values(&self, rule: Rule) -> impl Iterator<Item = &str> {
        let given = self.0.get(&rule);
        let default = if given.is_some() { &[] } else { rule.default() };
        given.into_iter().flatten().map(String::as_str).chain(default.iter().copied())
    }

    pub(super) fn lists(&self, rule: Rule, value: &str) -> bool {
        self.values(rule).any(|listed| listed == value)
    }

    pub(super) fn joined(&self, rule: Rule) -> String {
        Vec::from_iter(self.values(rule)).join(",")
    }

    /// The span that a rule sets, or 0 if there is none.
    pub(super) fn seconds(&self, rule: Rule) -> u64 {
        let span = self.values(rule).find_map(|span| humantime::parse_duration(span).ok());
        span.unwrap_or_default().as_secs()
    }

    fn check_rule(&self, rule: Rule) -> Result<(), BadRule> {
        let (bounded, needing) = rule.kinds();
        let Some(values) = self.0.get(&rule) else {
            return match needing.iter().find(|kind| self.allows(**kind)) {
                Some(kind) => Err(rule.bad(format!("a grant for {kind} needs it"))),
                None if rule == Rule::Only => Err(rule.bad("the other rules need it")),
                None => Ok(()),
            };
        };
        let may_be_none = matches!(rule, Rule::Only | Rule::SshExtensions);
        if rule != Rule::Only && !bounded.iter().any(|kind| self.allows(*kind)) {
            let kinds = Vec::from_iter(bounded.iter().map(|kind| kind.name())).join(", ");
            Err(rule.bad(format!("it is only for {kinds}")))
        } else if values.len() > 1 && rule.is_single() {
            Err(rule.bad("it takes one value"))
        } else if values.len() > 1 && may_be_none && values.contains(NONE) {
            Err(rule.bad("`none` stands alone"))
        } else if values.len() > MAX_VALUES {
            Err(rule.bad("it takes at most 1,000 values"))
        } else {
            Ok(())
        }
    }
}

impl Rule {
    pub const ALL: [Self; 16] = [
        Self::Only,
        Self::Names,
        Self::MaxLife,
        Self::MaxStatusLife,
        Self::MaxBackdate,
        Self::MaxPathLen,
        Self::Usages,
        Self::KeyUsages,
        Self::Extensions,
        Self::Subject,
        Self::SshTypes,
        Self::SshExtensions,
        Self::SshOptions,
        Self::Issuer,
        Self::Audiences,
        Self::Claims,
    ];

    /// Its flag without the dashes, and its field in a cluster file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Only => "only",
            Self::Names => "names",
            Self::MaxLife => "max-life",
            Self::MaxStatusLife => "max-status-life",
            Self::MaxBackdate => "max-backdate",
            Self::MaxPathLen => "max-path-len",
            Self::Usages => "usages",
            Self::KeyUsages => "key-usages",
            Self::Extensions => "extensions",
            Self::Subject => "subject",
            Self::SshTypes => "ssh-types",
            Self::SshExtensions => "ssh-extensions",
            Self::SshOptions => "ssh-options",
            Self::Issuer => "issuer",
            Self::Audiences => "audiences",
            Self::Claims => "claims",
        }
    }

    /// Whether it takes one value, and not a list.
    pub fn is_single(self) -> bool {
        use Rule::{Issuer, MaxBackdate, MaxLife, MaxPathLen, MaxStatusLife};
        matches!(self, MaxLife | MaxStatusLife | MaxBackdate | MaxPathLen | Issuer)
    }

    /// Whether commas separate its values. Elsewhere they are part of one.
    pub fn splits_at_commas(self) -> bool {
        !self.is_single() && !matches!(self, Self::Subject | Self::SshOptions)
    }

    /// The kinds that it bounds, and those that cannot do without it.
    fn kinds(self) -> (&'static [Kind], &'static [Kind]) {
        use Kind::{Crl, Jwt, Ocsp, Ssh, X509};
        match self {
            Self::Only => (&[], &[]),
            Self::Names => (&[X509, Ssh, Jwt], &[X509, Ssh]),
            Self::MaxLife => (&[X509, Crl, Ocsp, Ssh, Jwt], &[X509, Ssh, Jwt]),
            Self::MaxStatusLife => (&[Crl, Ocsp], &[]),
            Self::MaxBackdate => (&[X509, Crl, Ocsp, Ssh, Jwt], &[]),
            Self::MaxPathLen | Self::Usages | Self::KeyUsages | Self::Subject => (&[X509], &[]),
            Self::Extensions => (&[X509, Crl, Ocsp], &[]),
            Self::SshTypes | Self::SshExtensions | Self::SshOptions => (&[Ssh], &[]),
            Self::Issuer | Self::Audiences => (&[Jwt], &[Jwt]),
            Self::Claims => (&[Jwt], &[]),
        }
    }

    fn default(self) -> &'static [&'static str] {
        match self {
            Self::MaxStatusLife => &["30d"],
            Self::MaxBackdate => &["1h"],
            Self::Usages => &["clientAuth", "serverAuth"],
            Self::KeyUsages => &oids::KEY_USAGES[..oids::LEAF_KEY_USAGES],
            Self::SshTypes => &["user"],
            Self::SshExtensions => &[
                "permit-X11-forwarding",
                "permit-agent-forwarding",
                "permit-port-forwarding",
                "permit-pty",
                "permit-user-rc",
            ],
            _ => &[],
        }
    }

    /// Checks one value, and gives the form in which it is stored.
    fn spell(self, value: &str) -> Result<String, String> {
        // Approvers read a value between backquotes.
        let is_odd = |c: char| c.is_control() || c == '`';
        if value.is_empty() || value.len() > MAX_VALUE_LEN || value.contains(is_odd) {
            return Err("a value has 1 to 1,024 bytes, and no control character or `".into());
        }
        let spelled = match self {
            Self::Only => one_of(value, &[&Kind::ALL.map(Kind::name)[..], &[NONE]].concat()),
            Self::Names => names::spell(value).map_err(String::from),
            Self::MaxLife | Self::MaxStatusLife | Self::MaxBackdate => span(value),
            Self::MaxPathLen => {
                value.parse::<u8>().map(|it| it.to_string()).or(Err("expected 0 to 255".into()))
            }
            Self::Usages => oids::USAGES.spell(value),
            Self::KeyUsages => one_of(value, &oids::KEY_USAGES[..oids::LEAF_KEY_USAGES]),
            Self::Extensions => oids::EXTENSIONS.spell(value),
            Self::Subject => oids::spell_attribute(value),
            Self::SshTypes => one_of(value, &["user", "host"]),
            Self::SshExtensions => {
                Ok(one_of(value, &[self.default(), &[NONE]].concat()).unwrap_or(value.into()))
            }
            Self::SshOptions | Self::Issuer | Self::Audiences | Self::Claims => Ok(value.into()),
        };
        spelled.map_err(|problem| format!("{}: {problem}", quoted(value)))
    }

    fn bad(self, problem: impl Into<String>) -> BadRule {
        BadRule { rule: self, problem: problem.into() }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--{}", self.name())
    }
}

fn one_of(value: &str, known: &[&str]) -> Result<String, String> {
    let found = known.iter().find(|known| known.eq_ignore_ascii_case(value));
    found.map(|it| it.to_string()).ok_or_else(|| format!("expected one of {}", known.join(", ")))
}

/// In the largest unit that divides it. `M` would be a month, so letter case counts.
fn span(value: &str) -> Result<String, String> {
    let seconds = humantime::parse_duration(value).map(|span| span.as_secs()).unwrap_or_default();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')];
    let unit = units.into_iter().find(|(len, _)| seconds > 0 && seconds.is_multiple_of(*len));
    let (len, unit) = unit.ok_or("expected a span of a second or more, such as 90d or 12h")?;
    Ok(format!("{}{unit}", seconds / len))
}
