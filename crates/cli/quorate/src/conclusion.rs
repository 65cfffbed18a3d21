//! How a command that changes something ends: changed, unchanged, or proposed.

use std::collections::BTreeMap;

use quorate_client::Error;
use quorate_client::admin::Admin;
use serde::Serialize;
use serde_json::Value;
use tracing::info;

use crate::failure::Outcome;
use crate::terminal::Format;

/// What a command has to say once it has succeeded.
#[derive(Default)]
pub(crate) struct Done {
    /// For standard error, if anything changed.
    message: String,
    /// For standard output, whether or not anything changed.
    output: String,
    /// What `--json` prints in its place.
    fields: BTreeMap<&'static str, Value>,
}

#[derive(Serialize)]
struct Report {
    result: Verdict,
    #[serde(flatten)]
    fields: BTreeMap<&'static str, Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Changed,
    Unchanged,
    Proposed,
}

impl Done {
    pub(crate) fn saying(message: impl ToString) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    /// A line for another command to take, and its name in JSON.
    pub(crate) fn printing(self, name: &'static str, line: impl ToString) -> Self {
        Self { output: line.to_string() + "\n", ..self }.with(name, line.to_string())
    }

    /// A field that only JSON has.
    pub(crate) fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.fields.insert(name, value.into());
        self
    }
}

impl From<()> for Done {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl Format {
    /// Ends an admin's command. A proposal that it does not wait for is a success.
    pub(crate) fn conclude(
        self,
        admin: &Admin,
        outcome: Result<impl Into<Done>, Error>,
    ) -> Outcome {
        match outcome {
            Ok(done) => self.conclude_locally(admin.has_changed_anything(), done.into()),
            Err(Error::Proposed(id)) => self.conclude_proposal(&id, Done::default()),
            Err(error) => Err(error.into()),
        }
    }

    /// As [`Self::conclude`], with a message for when anything changed.
    pub(crate) fn conclude_saying(
        self,
        admin: &Admin,
        outcome: Result<(), Error>,
        message: impl ToString,
    ) -> Outcome {
        self.conclude(admin, outcome.map(|()| Done::saying(message)))
    }

    pub(crate) fn conclude_proposal(self, id: &str, done: Done) -> Outcome {
        info!(
            "proposed; once others have run `quorate proposal approve {id}`, repeat this command"
        );
        self.print_verdict(Verdict::Proposed, done.printing("proposal", id))
    }

    /// Ends a command that knows for itself whether it `has_changed` anything.
    pub(crate) fn conclude_locally(self, has_changed: bool, done: Done) -> Outcome {
        if !has_changed {
            info!("unchanged");
        } else if !done.message.is_empty() {
            info!("{}", done.message);
        }
        self.print_verdict(if has_changed { Verdict::Changed } else { Verdict::Unchanged }, done)
    }

    fn print_verdict(self, result: Verdict, Done { output, fields, .. }: Done) -> Outcome {
        match self.is_json() {
            true => self.print(&Report { result, fields }, |_| String::new()),
            false => Ok(crate::streams::print(output)?),
        }
    }
}
