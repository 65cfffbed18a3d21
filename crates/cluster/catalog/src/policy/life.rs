//! When a signed thing may start, and how long it may last.

use super::{Kind, Policy, Rule, Verdict, require};
use crate::{MAX_CLOCK_SKEW, timestamp};

/// The seconds by which a tool that is asked for the longest life may overshoot it, by its clock.
const GRACE: u64 = 10;

impl Policy {
    /// Checks a life against the span that `limit` sets. All times are Unix times.
    pub(super) fn check_life(&self, limit: Rule, start: u64, end: u64, now: u64) -> Verdict {
        require(start <= end, "it ends before it starts")?;
        // Tools start a life a little early, for verifiers whose clocks are behind.
        let counted_from = now.clamp(start, start.saturating_add(MAX_CLOCK_SKEW));
        if end.saturating_sub(counted_from) > self.seconds(limit).saturating_add(GRACE) {
            return Err(format!("its lifetime is longer than {limit} {}", self.joined(limit)));
        }
        self.check_start(start, now)
    }

    pub(super) fn check_start(&self, start: u64, now: u64) -> Verdict {
        let (rule, back) = (Rule::MaxBackdate, now.saturating_sub(start));
        if start.saturating_sub(now) > MAX_CLOCK_SKEW {
            Err(format!("it is dated {}, more than 5 minutes ahead", timestamp(start)))
        } else if back > self.seconds(rule).saturating_add(MAX_CLOCK_SKEW) {
            let (start, most) = (timestamp(start), self.joined(rule));
            Err(format!("it is dated {start}, further back than {rule} {most}"))
        } else {
            Ok(())
        }
    }

    /// The rule that bounds CRLs and OCSP responses. A long life for certificates is none for the
    /// word that they are not revoked.
    pub(super) fn status_limit(&self) -> Rule {
        let is_shared =
            [Kind::X509, Kind::Ssh, Kind::Jwt].into_iter().any(|kind| self.allows(kind));
        let is_longer = self.seconds(Rule::MaxLife) > self.seconds(Rule::MaxStatusLife);
        match self.has(Rule::MaxStatusLife) || !self.has(Rule::MaxLife) || (is_shared && is_longer)
        {
            true => Rule::MaxStatusLife,
            false => Rule::MaxLife,
        }
    }
}
