//! Reports for people and scripts, and questions.

use std::io::{self, IsTerminal};
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub(crate) use quorate_catalog::timestamp;
use quorate_client::Error;
use quorate_client::admin::{Meter, Operator};
use quorate_client::error::Reason;
use serde::Serialize;
use zeroize::Zeroizing;

use crate::failure::Outcome;
use crate::{process, streams};

/// The most items of a list that a command shows beside its result.
pub(crate) const MAX_LISTED: usize = 200;

/// The `--json` of every command that reports.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    pub(crate) fn print<T: Serialize>(
        self,
        report: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Outcome {
        let rendered = match self.json {
            true => serde_json::to_string_pretty(report).map_err(io::Error::from)? + "\n",
            false => text(report),
        };
        Ok(streams::report(rendered)?)
    }
}

/// The `--yes` of every command that is hard to undo.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Consent {
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

impl Consent {
    /// No consent, for a command that has no `--yes`, since it should have nothing to ask.
    pub(crate) const NONE: Self = Self { yes: false };
    /// Consent in advance, for a command that destroys only what it has made itself.
    pub(crate) const GIVEN: Self = Self { yes: true };
}

impl Operator for Consent {
    fn consent(&self, act: &str) -> Result<(), Error> {
        if self.yes {
            return Ok(());
        } else if !io::stdin().is_terminal() {
            return Err(Error::Refused(Reason::NeedsConsent { act: act.into() }));
        }
        eprint!("This will {act}. Go on? [y/N] ");
        let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Error::Refused(Reason::Declined)),
        }
    }

    fn interrupted(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(process::interruption())
    }

    /// A line that is redrawn, if standard error is a terminal.
    fn meter(&self, activity: &'static str, total: usize) -> Meter {
        let template = "{msg}: {human_pos} of {human_len} key version(s) in {elapsed}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::new(total as u64).with_style(style).with_message(activity);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.tick();
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Box::new(move |done| bar.set_position(done as u64))
    }
}

pub(crate) fn ask_secret(prompt: &str) -> io::Result<Zeroizing<String>> {
    rpassword::prompt_password(prompt).map(Zeroizing::new)
}

/// Lines up rows in columns.
pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    // The last column may be far too long to pad.
    let widths: [usize; N] =
        std::array::from_fn(|column| if column + 1 < N { width(column) } else { 0 });
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A value that may be unknown, for a table.
pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Reads a date, a date and time in UTC, or a span. A span counts from now, in the way that `from_now` says.
pub(crate) fn parse_time(text: &str, from_now: fn(u64, u64) -> u64) -> Result<u64, &'static str> {
    if let Ok(span) = humantime::parse_duration(text) {
        return Ok(from_now(quorate_wire::unix_time(), span.as_secs()));
    }
    let text = text.trim().to_uppercase();
    let time = humantime::parse_rfc3339_weak(&text)
        .or_else(|_| humantime::parse_rfc3339(&format!("{text}T00:00:00Z")));
    let time = time.ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    time.map(|time| time.as_secs())
        .ok_or("expected a span such as 30d, or 2030-01-31 or 2030-01-31T12:00:00Z")
}
