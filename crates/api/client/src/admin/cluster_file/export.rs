//! Writing the catalog as a cluster file. Its order is by name, so that two exports differ only
//! where the catalogs do.

use std::fmt::Display;

use quorate_catalog::{Catalog, Key, KeyState, Policy, Reach, timestamp};
use quorate_wire::pb::Provenance;

use super::VERSION;
use super::plan::current_survey;
use crate::admin::commit::without_comment;
use crate::admin::review::grouped;
use crate::warnings::warn_of_each;
use crate::{Client, ClientString, Error};

impl Client {
    /// The text of a [`ClusterFile`](super::ClusterFile) that declares the cluster as it is. It holds
    /// no secret, and leaves out keys that are deleted or still being made.
    pub async fn export(&self) -> Result<String, Error> {
        let catalog = current_survey(&self.cluster).await?.catalog;
        warn_of_each(catalog.keys_by_name().filter_map(|key| omission(&catalog, key)));
        Ok(render(&catalog))
    }
}

fn omission(catalog: &Catalog, key: &Key) -> Option<String> {
    let name = &key.name;
    if key.state == KeyState::Pending {
        return Some(format!("{name} is left out, since it is still being made"));
    }
    is_moving(catalog, key)
        .then(|| format!("the threshold and nodes of {name} are left out, since it is moving"))
}

struct Text(String);

pub(super) fn render(catalog: &Catalog) -> String {
    let mut text =
        Text("# A Quorate cluster. `quorate apply --file FILE` puts it in force.\n".into());
    text.bare("version", VERSION).quoted("cluster", catalog.cluster);
    text.heading("[settings]")
        .bare("threshold", catalog.default_threshold)
        .quoted("refresh", humantime::format_duration(catalog.refresh_interval))
        .bare("approvals", catalog.approvals);
    if let Some(recovery) = &catalog.recovery {
        let lines: String =
            recovery.recipients.iter().map(|it| format!("    {},\n", quote(it))).collect();
        text.heading("[recovery]")
            .bare("threshold", recovery.threshold)
            .bare("recipients", format!("[\n{lines}]"));
    }
    for (name, key) in &catalog.admins {
        text.heading("[[admin]]").quoted("name", name).quoted("key", without_comment(key));
    }
    let mut clients = Vec::from_iter(&catalog.clients);
    clients.sort_by_key(|(_, client)| &client.name);
    for (identity, client) in &clients {
        let identity =
            client.spiffe_id.clone().unwrap_or_else(|| ClientString(**identity).to_string());
        text.heading("[[client]]").quoted("name", &client.name).quoted("identity", identity);
        if let Some(admin) = client.admin.as_ref().filter(|it| catalog.admins.contains_key(*it)) {
            text.quoted("admin", admin);
        }
        if client.is_suspended {
            text.bare("suspended", true);
        }
    }
    for key in catalog.keys_by_name().filter(|key| key.state == KeyState::Active) {
        text.key(catalog, key);
    }
    for (_, client) in clients {
        text.grants(catalog, client);
    }
    text.0
}

impl Text {
    fn key(&mut self, catalog: &Catalog, key: &Key) {
        self.heading("[[key]]").quoted("name", &key.name);
        self.quoted("type", key.public.key_type()).quoted("use", key.uses);
        let committee = &key.placement().committee;
        if !is_moving(catalog, key) {
            self.bare("threshold", committee.shape().threshold());
            // Without the list, the file stays true when a node is replaced.
            if committee.members().len() < catalog.nodes.len() {
                let names = catalog.node_names(committee.members().iter().copied());
                self.bare("nodes", toml::Value::from(names));
            }
        }
        if key.is_resident() {
            self.bare("hsm", true);
        }
        if matches!(key.provenance, Provenance::Imported | Provenance::Restored) {
            self.bare("imported", true);
        }
    }

    fn grants(&mut self, catalog: &Catalog, client: &quorate_catalog::Client) {
        let named = grouped(client).filter_map(|(reach, operations, terms)| {
            let scope = match reach {
                Reach::Pattern(text) => ("pattern", text),
                Reach::Key(id) => (
                    "key",
                    catalog.latest(id).filter(|it| it.state == KeyState::Active)?.name.clone(),
                ),
            };
            Some((scope, operations, terms))
        });
        let mut grants = Vec::from_iter(named);
        grants.sort_by(|a, b| a.0.cmp(&b.0));
        for ((field, scope), operations, terms) in grants {
            self.heading("[[grant]]").quoted("client", &client.name);
            self.quoted("operations", operations).quoted(field, scope);
            if let Some(time) = terms.expires_at {
                self.bare("expires", timestamp(time));
            }
            if let Some(rate) = terms.rate {
                self.quoted("rate", rate);
            }
            for (rule, values) in terms.only.iter().flat_map(Policy::rules) {
                match values[..] {
                    [value] if rule.is_single() => self.quoted(rule.name(), value),
                    _ => self.bare(rule.name(), toml::Value::from(values)),
                };
            }
        }
    }

    fn heading(&mut self, heading: &str) -> &mut Self {
        self.0 += &format!("\n{heading}\n");
        self
    }

    fn bare(&mut self, field: &str, value: impl Display) -> &mut Self {
        self.0 += &format!("{field} = {value}\n");
        self
    }

    fn quoted(&mut self, field: &str, value: impl Display) -> &mut Self {
        self.bare(field, quote(value))
    }
}

fn quote(value: impl Display) -> toml::Value {
    value.to_string().into()
}

/// Whether its versions have yet to settle in one committee.
fn is_moving(catalog: &Catalog, key: &Key) -> bool {
    let mut versions = catalog.versions(key.family);
    versions.any(|it| it.is_moving() || it.placement().committee != key.placement().committee)
}
