//! Figures, their spread, and how they stand against their targets.

use serde::Serialize;

use super::has_ifma;
use super::plot::{Chart, Plot};
use crate::terminal::or_dash;

#[derive(Serialize)]
pub struct Figure {
    name: String,
    unit: &'static str,
    rounds: usize,
    pub value: Spread,
    pub baseline: Option<Spread>,
    /// The ratio of the value to the baseline, round by round.
    ratio: Option<Spread>,
    /// For the ratio if there is one, and otherwise for the value.
    target: Option<Target>,
    verdict: Option<Verdict>,
    /// What a paper reports for the same, from its own machines.
    paper: Option<f64>,
    #[serde(skip)]
    pub plot: Option<Plot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    lower_quartile: f64,
    upper_quartile: f64,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Met,
    Missed,
    /// The quartiles lie on both sides of the target.
    WithinNoise,
    NotApplicable,
}

impl Figure {
    pub fn alone(name: impl ToString, unit: &'static str, samples: &[f64]) -> Self {
        Self {
            name: name.to_string(),
            unit,
            rounds: samples.len(),
            value: Spread::of(samples),
            baseline: None,
            ratio: None,
            target: None,
            verdict: None,
            paper: None,
            plot: None,
        }
    }

    /// The samples are paired by round, so that a drift in the machine's speed cancels.
    pub fn beside(
        name: impl ToString,
        unit: &'static str,
        samples: &[f64],
        baseline: &[f64],
    ) -> Self {
        let ratios: Vec<_> = samples.iter().zip(baseline).map(|(ours, base)| ours / base).collect();
        Self {
            baseline: Some(Spread::of(baseline)),
            ratio: Some(Spread::of(&ratios)),
            ..Self::alone(name, unit, samples)
        }
    }

    /// Without samples of the baseline, whose program may be missing, the figure stands alone.
    pub fn beside_any(
        name: impl ToString,
        unit: &'static str,
        samples: &[f64],
        baseline: &[f64],
    ) -> Self {
        match baseline {
            [] => Self::alone(name, unit, samples),
            _ => Self::beside(name, unit, samples, baseline),
        }
    }

    pub fn paper(self, value: impl Into<Option<f64>>) -> Self {
        Self { paper: value.into(), ..self }
    }

    pub fn plotted(self, chart: &'static Chart, line: impl ToString, x: u64) -> Self {
        Self { plot: Some(Plot { chart, line: line.to_string(), x }), ..self }
    }

    pub fn target(self, target: Target) -> Self {
        let judged = self.ratio.unwrap_or(self.value);
        let meets = |figure: f64| match target {
            Target::AtMost(limit) => figure <= limit,
            Target::AtLeast(limit) => figure >= limit,
        };
        let verdict = match (meets(judged.lower_quartile), meets(judged.upper_quartile)) {
            (true, true) => Verdict::Met,
            (false, false) => Verdict::Missed,
            _ => Verdict::WithinNoise,
        };
        Self { target: Some(target), verdict: Some(verdict), ..self }
    }

    /// One target for CPUs with AVX-512 IFMA, and another for the rest.
    pub fn engine_target(self, with_ifma: Target, without: Target) -> Self {
        self.target(if has_ifma() { with_ifma } else { without })
    }

    /// A target that is set only for CPUs with AVX-512 IFMA.
    pub fn ifma_target(self, target: Target) -> Self {
        match has_ifma() {
            true => self.target(target),
            false => Self { target: Some(target), verdict: Some(Verdict::NotApplicable), ..self },
        }
    }

    pub fn heading(group: &str) -> [&str; 8] {
        [group, "unit", "measured", "baseline", "ratio", "target", "verdict", "paper"]
    }

    pub fn row(&self) -> [String; 8] {
        let unit = if self.ratio.is_some() { "" } else { self.unit };
        let target = self.target.map(|target| match target {
            Target::AtMost(limit) => format!("<= {limit} {unit}"),
            Target::AtLeast(limit) => format!(">= {limit} {unit}"),
        });
        let verdict = self.verdict.map(|verdict| match verdict {
            Verdict::Met => "met",
            Verdict::Missed => "missed",
            Verdict::WithinNoise => "within noise",
            Verdict::NotApplicable => "not applicable",
        });
        [
            self.name.clone(),
            self.unit.into(),
            self.value.to_string(),
            or_dash(self.baseline),
            or_dash(self.ratio),
            or_dash(target),
            or_dash(verdict),
            or_dash(self.paper),
        ]
    }
}

impl Spread {
    /// Takes one sample or more. Quartiles round outwards, so those of three are the extremes.
    pub fn of(samples: &[f64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self {
            median: f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]),
            lower_quartile: sorted[last / 4],
            upper_quartile: sorted[last - last / 4],
        }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { median, lower_quartile: lower, upper_quartile: upper } = self;
        let places = [1.0, 10.0, 100.0].iter().filter(|bound| median < bound).count();
        write!(f, "{median:.places$}")?;
        if lower != upper {
            write!(f, " [{lower:.places$}, {upper:.places$}]")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_neither_median_nor_quartiles() {
        let expected = Spread { median: 3.0, lower_quartile: 2.0, upper_quartile: 4.0 };
        assert_eq!(Spread::of(&[4.0, 1.0, 900.0, 3.0, 2.0]), expected);
        assert_eq!(expected.to_string(), "3.00 [2.00, 4.00]");
    }

    #[test]
    fn a_target_is_met_only_if_both_quartiles_meet_it() {
        let ratios_1_to_3 = || Figure::beside("", "", &[10.0, 40.0, 90.0], &[10.0, 20.0, 30.0]);
        let verdict = |target| ratios_1_to_3().target(target).verdict.unwrap();
        assert_eq!(verdict(Target::AtMost(3.0)), Verdict::Met);
        assert_eq!(verdict(Target::AtMost(2.5)), Verdict::WithinNoise);
        assert_eq!(verdict(Target::AtMost(0.9)), Verdict::Missed);
        assert_eq!(verdict(Target::AtLeast(1.0)), Verdict::Met);
        assert_eq!(verdict(Target::AtLeast(3.1)), Verdict::Missed);
    }
}
