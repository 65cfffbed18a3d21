//! What a restricted grant lets its client sign: a pure function of the message and the clock.
//!
//! `docs/operate/restricted-grants.md` states the rules. Each kind of message has a module that
//! reads it strictly, and refuses whatever it does not understand.

mod check;
mod disguise;
mod fields;
mod issuance;
mod jwt;
mod life;
mod names;
mod rules;
mod scheme;
mod ssh;
mod tls;
mod words;
mod x509;

pub use self::issuance::{Issuance, Kind};
pub use self::rules::{BadRule, Policy, Rule};
pub use self::scheme::Scheme;

/// The error is the rule that a message breaks, in words for its sender.
type Verdict<T = ()> = Result<T, String>;

fn require(holds: bool, rule: &str) -> Verdict {
    holds.then_some(()).ok_or_else(|| rule.into())
}

/// A caller's text, short enough to leave room for the rule that it breaks.
fn quoted(text: &str) -> String {
    format!("`{}`", String::from_iter(text.chars().flat_map(char::escape_default).take(100)))
}
