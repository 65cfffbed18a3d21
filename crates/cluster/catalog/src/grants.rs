//! What each client may do, until when, and how often.

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use imbl::OrdMap;
use quorate_protocol::KeyId;
use wildmatch::WildMatch;

use super::{Catalog, Key, Operations, Policy};
use crate::IdentityKey;
use crate::pb::{self, Operation};

/// The most grants by pattern for one client, counting each operation apart.
pub const MAX_PATTERNS: usize = 1000;
/// The pattern of a grant on all keys.
pub const ALL_KEYS: &str = "*";

/// An enrolled client and its grants.
#[derive(Clone, Debug)]
pub struct Client {
    pub name: String,
    pub spiffe_id: Option<String>,
    pub is_suspended: bool,
    /// The admin whose home it is.
    pub admin: Option<String>,
    /// Whether it has ever had a restricted grant. If not, the data path looks for none.
    pub(super) was_restricted: bool,
    pub(super) keys: OrdMap<(KeyId, Operation), Terms>,
    pub(super) patterns: OrdMap<(String, Operation), (WildMatch, Terms)>,
}

/// The keys that a grant covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    Pattern(String),
    Key(KeyId),
}

/// The conditions of a grant.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Terms {
    /// A Unix time, by each node's clock.
    pub expires_at: Option<u64>,
    pub rate: Option<Rate>,
    /// What alone may be signed, if the grant is restricted.
    pub only: Option<Policy>,
}

/// So many uses in so many seconds, which may all come at once. Reads and prints as `100/s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rate {
    pub uses: NonZeroU32,
    pub seconds: NonZeroU32,
}

impl Catalog {
    /// What `caller` may do at the Unix time `now` with a key or one of its versions: nothing, if it is a node.
    pub fn granted(&self, caller: IdentityKey, key: KeyId, now: u64) -> Operations {
        let Some(key) = self.keys.get(&key).or_else(|| self.latest(key)) else {
            return Operations::default();
        };
        let is_granted =
            |operation: &Operation| self.grant_for(caller, key, *operation, now).is_some();
        Operations::ALL
            .iter()
            .filter(is_granted)
            .map(Operations::of)
            .fold(Operations::default(), Operations::with)
    }

    /// The latest version of each key that `reach` [covers](Reach::covers), in the order of names.
    pub fn covered_by(&self, reach: &Reach) -> Vec<&Key> {
        let keys = match reach {
            Reach::Key(family) => Vec::from_iter(self.latest(*family)),
            Reach::Pattern(text) => {
                let start = text.split(['*', '?']).next().unwrap_or_default();
                let names = self.key_names_from(start).take_while(|name| name.starts_with(start));
                let pattern = WildMatch::new(text);
                let fitting = names.filter(|name| pattern.matches(name));
                Vec::from_iter(fitting.filter_map(|name| self.key_named(name)))
            }
        };
        keys.into_iter().map(|key| &**key).collect()
    }

    /// The grant that lets `caller` lend keys of its own, if one is in force.
    pub fn grant_to_lend(&self, caller: IdentityKey, now: u64) -> Option<(Reach, Terms)> {
        let client = self.clients.get(&caller).filter(|client| !client.is_suspended)?;
        let (text, terms) = client.patterns_for("", Operation::Lend, now).next()?;
        Some((Reach::Pattern(text.into()), terms.clone()))
    }

    /// The grant in force that lets `caller` do this: the one on the key itself, or else the
    /// pattern that spells out most. A restricted grant [overrules](Self::overrules) the others.
    pub fn grant_for(
        &self,
        caller: IdentityKey,
        key: &Key,
        operation: Operation,
        now: u64,
    ) -> Option<(Reach, Terms)> {
        let client = self.clients.get(&caller).filter(|client| !client.is_suspended)?;
        let is_live = |terms: &Terms| !terms.has_expired(now) && !terms.is_fence();
        let grant = match self.ruling(client, key, operation) {
            Some(ruling) => ruling.filter(|(_, terms)| is_live(terms)),
            None => client.closest(key, operation, is_live),
        };
        grant.map(|(reach, terms)| (reach, terms.clone()))
    }
}

impl Client {
    /// Of the grants whose terms `count`, the one on the key itself, or else the pattern that spells
    /// out most.
    pub(super) fn closest(
        &self,
        key: &Key,
        operation: Operation,
        count: impl Fn(&Terms) -> bool,
    ) -> Option<(Reach, &Terms)> {
        let own = self.keys.get(&(key.family, operation)).filter(|terms| count(terms));
        own.map(|terms| (Reach::Key(key.family), terms)).or_else(|| {
            let spelled = |text: &str| text.chars().filter(|c| !matches!(c, '*' | '?')).count();
            let best = self.fitting(&key.name, operation, count).max_by_key(|it| spelled(it.0));
            best.map(|(text, terms)| (Reach::Pattern(text.into()), terms))
        })
    }

    /// Expired ones too.
    pub fn grants(&self) -> impl Iterator<Item = (Reach, Operation, Terms)> {
        let keys = self.keys.iter().map(|((key, may), it)| (Reach::Key(*key), *may, it.clone()));
        let patterns = self.patterns.iter();
        patterns
            .map(|((text, may), (_, terms))| (Reach::Pattern(text.clone()), *may, terms.clone()))
            .chain(keys)
    }

    /// Expired or not.
    pub fn terms(&self, reach: &Reach, operation: Operation) -> Option<Terms> {
        match reach {
            Reach::Key(key) => self.keys.get(&(*key, operation)).cloned(),
            Reach::Pattern(text) => Some(self.patterns.get(&(text.clone(), operation))?.1.clone()),
        }
    }

    /// The grants in force whose patterns fit `name`.
    pub fn patterns_for(
        &self,
        name: &str,
        operation: Operation,
        now: u64,
    ) -> impl Iterator<Item = (&str, &Terms)> {
        self.fitting(name, operation, move |terms| !terms.has_expired(now))
    }

    fn fitting(
        &self,
        name: &str,
        operation: Operation,
        count: impl Fn(&Terms) -> bool,
    ) -> impl Iterator<Item = (&str, &Terms)> {
        let fitting = self.patterns.iter().filter(move |((_, may), (pattern, terms))| {
            *may == operation && count(terms) && pattern.matches(name)
        });
        fitting.map(|((text, _), (_, terms))| (&**text, terms))
    }
}

impl Terms {
    /// Terms with an optional end, as a Unix time, and an optional rate.
    pub fn new(expires_at: Option<u64>, rate: Option<Rate>) -> Self {
        Self { expires_at, rate, only: None }
    }

    /// The terms of a grant that allows nothing, and keeps the client's other grants from its keys.
    pub fn fence() -> Self {
        Self { only: Some(Policy::nothing()), ..Self::default() }
    }

    /// Whether the grant is restricted to nothing.
    pub fn is_fence(&self) -> bool {
        self.only.as_ref().is_some_and(Policy::allows_nothing)
    }

    /// The earlier expiry, the slower rate, and the policy of either. Two that differ leave nothing.
    #[must_use]
    pub fn stricter(&self, other: &Self) -> Self {
        let differ = self.only.as_ref().zip(other.only.as_ref()).is_some_and(|(a, b)| a != b);
        if self.is_fence() {
            return self.clone();
        } else if differ || other.is_fence() {
            return Self::fence();
        }
        let pace = |a: &Rate, b: &Rate| u64::from(a.uses.get()) * u64::from(b.seconds.get());
        let rates = self.rate.into_iter().chain(other.rate);
        Self {
            expires_at: self.expires_at.into_iter().chain(other.expires_at).min(),
            rate: rates.min_by(|a, b| (pace(a, b), a.uses).cmp(&(pace(b, a), b.uses))),
            only: self.only.clone().or(other.only.clone()),
        }
    }

    /// Whether a grant on these terms may take a right away. It may if it replaces `earlier` terms
    /// with any but the same until later, or may overrule another grant by a restriction, or by a
    /// rate that is closer to the key.
    pub fn may_narrow(&self, earlier: Option<&Self>, has_grants: bool) -> bool {
        let end = |terms: &Self| terms.expires_at.unwrap_or(u64::MAX);
        let tightens = |earlier: &Self| {
            (self.rate, &self.only) != (earlier.rate, &earlier.only) || end(self) < end(earlier)
        };
        let overrules = self.only.is_some() || (self.rate.is_some() && earlier.is_none());
        (overrules && has_grants) || (*self != Self::default() && earlier.is_some_and(tightens))
    }

    /// Whether the grant has ended, by the Unix time `now`.
    pub fn has_expired(&self, now: u64) -> bool {
        self.expires_at.is_some_and(|time| now >= time)
    }
}

impl Reach {
    /// Whether a grant with this reach applies to `key`.
    pub fn covers(&self, key: &Key) -> bool {
        match self {
            Self::Key(family) => *family == key.family,
            Self::Pattern(text) => Self::fits(text, &key.name),
        }
    }

    /// Whether `name` matches a pattern with `*` and `?`.
    pub fn fits(pattern: &str, name: &str) -> bool {
        WildMatch::new(pattern).matches(name)
    }
}

impl pb::Grant {
    /// The wire form of a grant.
    pub fn new(client: IdentityKey, reach: Reach, operations: Operations, terms: Terms) -> Self {
        let scope = match reach {
            Reach::Key(key) => pb::grant::Scope::Key(key.to_vec()),
            Reach::Pattern(text) if text == ALL_KEYS => {
                pb::grant::Scope::AllKeys(pb::Everything {})
            }
            Reach::Pattern(text) => pb::grant::Scope::Pattern(text),
        };
        let rate = |rate: Rate| pb::Rate { uses: rate.uses.get(), seconds: rate.seconds.get() };
        Self {
            client: client.to_vec(),
            scope: Some(scope),
            operations: operations.to_wire(),
            expires_at: terms.expires_at,
            rate: terms.rate.map(rate),
            policy: terms.only.as_ref().map(Policy::to_wire).unwrap_or_default(),
        }
    }
}

impl Rate {
    /// The time over which the uses are counted.
    pub fn period(self) -> Duration {
        Duration::from_secs(self.seconds.get().into())
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = humantime::format_duration(self.period()).to_string();
        let unit = period.strip_prefix('1').filter(|unit| unit.chars().all(char::is_alphabetic));
        write!(f, "{}/{}", self.uses, unit.unwrap_or(&period))
    }
}

impl std::str::FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (uses, period) = text.split_once('/')?;
            let period = period.trim().to_lowercase();
            let one = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
            let period = humantime::parse_duration(&format!("{one}{period}")).ok()?;
            let seconds =
                u32::try_from(period.as_secs()).ok().filter(|_| period.subsec_nanos() == 0);
            Some(Self { uses: uses.trim().parse().ok()?, seconds: seconds?.try_into().ok()? })
        };
        read().ok_or("expected a count and a period of whole seconds, such as 100/s or 500/10min")
    }
}
