//! The settings, and who can open a backup.

use quorate_catalog::Action;
use quorate_wire::pb;

use super::super::Recovery;
use super::Planner;
use crate::Error;
use crate::admin::configure;

impl Planner<'_, '_> {
    pub(super) fn settings(&mut self) -> Result<(), Error> {
        let (settings, before) = (&self.plan.file.settings, self.plan.before.clone());
        if let Some(it) =
            settings.threshold.as_ref().filter(|it| it.value != before.default_threshold)
        {
            self.add(it.place, configure(Some(it.value), None), false)?;
        }
        let millis = before.refresh_interval.as_millis();
        if let Some(it) = settings.refresh.as_ref().filter(|it| it.as_millis() != millis) {
            self.add(it.place, configure(None, Some(it.value)), false)?;
        }
        if let Some(it) = settings.approvals.as_ref().filter(|it| it.value != before.approvals) {
            let action = pb::Configure { approvals: Some(it.value.into()), ..Default::default() };
            // Each lower number was once in force, or allowed by one that was.
            self.add(it.place, Action::Configure(action), it.value < before.approvals)?;
            self.plan.restricts = true;
        }
        Ok(())
    }

    pub(super) fn recovery(&mut self) -> Result<(), Error> {
        let Some(Recovery { threshold, recipients }) = &self.plan.file.recovery else {
            return Ok(());
        };
        let present = self.plan.before.recovery.as_deref().cloned().unwrap_or_default();
        let mut wanted = pb::Recovery {
            threshold: threshold.value.into(),
            recipients: recipients.value.clone(),
        };
        if wanted.threshold as usize > recipients.len() {
            return Err(threshold.place.mistake("there are fewer recipients than that"));
        }
        for extra in present.recipients.iter().filter(|it| !recipients.contains(it)) {
            if !self.prunes() {
                self.plan.notes.push(format!("only --prune would drop the recipient {extra}"));
                wanted.recipients.push(extra.clone());
            }
        }
        let new = Vec::from_iter(recipients.iter().filter(|it| !present.recipients.contains(it)));
        let counts = |it: &pb::Recovery| (it.threshold, it.recipients.len());
        if new.is_empty() && counts(&wanted) == counts(&present) {
            return Ok(());
        } else if wanted.threshold < present.threshold {
            let (from, to) = (present.threshold, wanted.threshold);
            self.plan
                .risks
                .push(format!("let {to} keyholder(s) open a backup, in place of {from}"));
        }
        let revives = new.iter().any(|it| self.past().recipients.contains(*it));
        let place = if wanted.threshold == 0 { threshold.place } else { recipients.place };
        self.plan.restricts = true;
        self.add(place, Action::SetRecovery(wanted), revives)
    }
}
