//! Reading a cluster file, and the mistakes that show without a cluster.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, SystemTime};

use quorate_catalog::{Operations, Policy, Rate, Rule, Terms, check_name};
use quorate_types::{Curve, KeyType};
use quorate_wire::pb;
use quorate_wire::spiffe::SpiffeId;
use toml::de::DeValue;
use toml::value::{Datetime, Offset};

use super::fields::{At, Document, Place, Table, flag, list, number, text};
use super::{
    AdminEntry, ClientEntry, ClusterFile, GrantEntry, KeyEntry, Recovery, Scope, Settings, VERSION,
};
use crate::{ClientString, Error};

const ROOT: &[&str] =
    &["version", "cluster", "settings", "recovery", "admin", "client", "key", "grant"];
const SETTINGS: &[&str] = &["threshold", "refresh", "approvals"];
const RECOVERY: &[&str] = &["threshold", "recipients"];
const ADMIN: &[&str] = &["name", "key"];
const CLIENT: &[&str] = &["name", "identity", "admin", "suspended"];
const KEY: &[&str] = &["name", "type", "use", "threshold", "nodes", "imported", "hsm"];
const GRANT: &[&str] = &["client", "operations", "key", "pattern", "expires", "rate"];

impl ClusterFile {
    /// The longest file, in bytes: room for the most keys that a cluster holds, with their grants.
    pub const MAX_LEN: usize = 64 << 20;

    /// Reads the text of a file. An error names the line and the field.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > Self::MAX_LEN {
            let problem = "a cluster file has at most 64 MiB".into();
            return Err(Error::ClusterFile { problem, hint: "check the path" });
        }
        let bytes = quorate_fs::text_or_binary(bytes);
        let grant_fields = &[GRANT, &Rule::ALL.map(Rule::name)].concat();
        let document =
            Document::parse(&bytes, &[ROOT, SETTINGS, RECOVERY, ADMIN, CLIENT, KEY, grant_fields])?;
        let root = document.root();
        let version = root.optional("version", number)?;
        if let Some(version) = version.as_ref().filter(|version| version.value != VERSION) {
            let problem = format!("this program reads only version {VERSION}");
            return Err(version.place.misfit(problem, "upgrade quorate, or correct that line"));
        }
        let root = root.only(ROOT)?;
        if version.is_none() {
            let hint = "begin the file with `version = 1`, as `quorate export` does";
            return Err(root.place.misfit("the field `version` is missing", hint));
        }
        let file = Self {
            cluster: root.optional("cluster", |it| text(it).map(str::to_lowercase))?,
            settings: root
                .table("settings", SETTINGS)?
                .map(settings)
                .transpose()?
                .unwrap_or_default(),
            recovery: root.table("recovery", RECOVERY)?.map(recovery).transpose()?,
            admins: root.each("admin", ADMIN, admin)?,
            clients: root.each("client", CLIENT, client)?,
            keys: root.each("key", KEY, key)?,
            grants: root.each("grant", grant_fields, grant)?,
        };
        file.check_unique()?;
        Ok(file)
    }

    fn check_unique(&self) -> Result<(), Error> {
        let Self { admins, clients, keys, grants, .. } = self;
        unique(admins.iter().map(|it| (&*it.name, it.name.place)))?;
        unique(admins.iter().map(|it| (it.key.key_data(), it.key.place)))?;
        unique(clients.iter().map(|it| (&*it.name, it.name.place)))?;
        unique(clients.iter().map(|it| (&it.enrolment.identity, it.enrolment.place)))?;
        unique(keys.iter().map(|it| (&*it.name, it.name.place)))?;
        unique(grants.iter().flat_map(|it| {
            it.operations
                .iter()
                .map(move |may| ((&*it.client, &*it.scope, may), it.operations.place))
        }))
    }
}

fn unique<T: Eq + Hash>(mut all: impl Iterator<Item = (T, Place)>) -> Result<(), Error> {
    let mut seen = HashMap::new();
    all.try_for_each(|(value, place)| match seen.insert(value, place.line) {
        Some(line) => Err(place.mistake(format!("this repeats line {line}"))),
        None => Ok(()),
    })
}

fn settings(table: Table<'_>) -> Result<Settings, Error> {
    Ok(Settings {
        threshold: table.optional("threshold", number)?,
        refresh: table.optional("refresh", span)?,
        approvals: table.optional("approvals", number)?,
    })
}

fn recovery(table: Table<'_>) -> Result<Recovery, Error> {
    let spell = |(text, number)| {
        quorate_backup::spell_recipient(text)
            .ok_or_else(|| quorate_backup::Error::Recipient(number).to_string())
    };
    let recipients: At<Vec<_>> =
        table.required("recipients", |it| list(it)?.into_iter().zip(1..).map(spell).collect())?;
    unique(recipients.iter().map(|it| (it, recipients.place)))
        .map_err(|_| recipients.place.mistake("a recipient is named twice"))?;
    Ok(Recovery { threshold: table.required("threshold", number)?, recipients })
}

fn admin(table: Table<'_>) -> Result<AdminEntry, Error> {
    let key =
        |it| quorate_keyfile::ssh::read_public(text(it)?.as_bytes()).map_err(|it| it.to_string());
    Ok(AdminEntry { name: table.required("name", name)?, key: table.required("key", key)? })
}

fn client(table: Table<'_>) -> Result<ClientEntry, Error> {
    let called = table.required("name", name)?;
    let enrolment = |value| {
        let (identity, spiffe_id) = match text(value)? {
            id if id.contains("://") => (id.parse::<SpiffeId>()?.identity(), id.to_owned()),
            key => (key.parse::<ClientString>().map_err(|it| it.to_string())?.0, String::new()),
        };
        let (name, identity) = (called.value.clone(), identity.to_vec());
        Ok::<_, String>(pb::EnrolClient { name, identity, spiffe_id })
    };
    Ok(ClientEntry {
        enrolment: table.required("identity", enrolment)?,
        name: called,
        admin: table.optional("admin", name)?,
        suspended: table.optional("suspended", flag)?,
    })
}

fn key(table: Table<'_>) -> Result<KeyEntry, Error> {
    let nodes = |it| list(it).map(|names| names.into_iter().map(str::to_owned).collect());
    Ok(KeyEntry {
        name: table.required("name", name)?,
        key_type: table.required("type", key_type)?,
        uses: table.optional("use", operations)?,
        threshold: table.optional("threshold", number)?,
        nodes: table.optional("nodes", nodes)?,
        imported: table.optional("imported", flag)?,
        hsm: table.optional("hsm", flag)?,
    })
}

fn grant(table: Table<'_>) -> Result<GrantEntry, Error> {
    let key = table.optional("key", |it| match text(it)?.contains(['*', '?']) {
        true => Err("a key's name has no * or ?; the field for those is `pattern`".into()),
        false => name(it).map(Scope::Key),
    })?;
    let pattern = table.optional("pattern", |it| text(it).map(|it| Scope::Pattern(it.into())))?;
    let scope = match (key, pattern) {
        (Some(scope), None) | (None, Some(scope)) => scope,
        (Some(_), Some(second)) => return Err(second.place.mistake("the grant has a `key` too")),
        (None, None) => {
            let hint = "add one; `pattern = \"*\"` stands for all keys";
            return Err(table.place.misfit("the field `key` or `pattern` is missing", hint));
        }
    };
    let rate = table.optional("rate", |it| Ok::<_, String>(text(it)?.parse::<Rate>()?))?;
    let expires = table.optional("expires", time)?;
    let mut terms = Terms::new(expires.map(|it| it.value), rate.map(|it| it.value));
    terms.only = policy(&table)?;
    Ok(GrantEntry {
        place: table.place,
        client: table.required("client", name)?,
        operations: table.required("operations", operations)?,
        scope,
        terms,
    })
}

/// The rules of a restricted grant, if the table has any.
fn policy(table: &Table<'_>) -> Result<Option<Policy>, Error> {
    let mut given = Vec::new();
    for rule in Rule::ALL {
        let values = table.optional(rule.name(), |value| match value {
            DeValue::Integer(_) => Ok(vec![number(value)?.to_string()]),
            DeValue::String(whole) if !rule.splits_at_commas() => Ok(vec![whole.to_string()]),
            _ => list(value).map(|values| values.into_iter().map(String::from).collect()),
        })?;
        given.extend(values.map(|values| (rule, values)));
    }
    let policy = || Policy::new(given.iter().map(|(rule, values)| (*rule, &values.value)));
    (!given.is_empty()).then(policy).transpose().map_err(|bad| {
        let found = given.iter().find(|(rule, _)| *rule == bad.rule);
        let lacking = Place { field: bad.rule.name(), ..table.place };
        found.map_or(lacking, |(_, values)| values.place).mistake(bad.problem)
    })
}

fn name(value: &DeValue<'_>) -> Result<String, String> {
    let (name, rule) = (
        text(value)?,
        "expected up to 253 letters, digits, dots, dashes and underscores, starting with a letter or digit",
    );
    check_name(name).map(|()| name.into()).map_err(|_| rule.into())
}

fn operations(value: &DeValue<'_>) -> Result<Operations, String> {
    list(value)?.join(",").parse()
}

fn key_type(value: &DeValue<'_>) -> Result<KeyType, String> {
    use Curve::{Ed25519, Gost256, P256, P384, Ristretto255, X25519};
    let (name, curves) =
        (text(value)?.to_lowercase(), [P256, P384, Ed25519, X25519, Ristretto255, Gost256]);
    let rsa = name.strip_prefix("rsa").and_then(|bits| bits.parse().ok());
    let curve = curves.into_iter().find(|curve| curve.name() == name);
    let expected =
        || format!("expected rsa2048, rsa3072, rsa4096, {}", curves.map(Curve::name).join(", "));
    rsa.map(|bits| KeyType::Rsa { bits }).or(curve.map(KeyType::Curve)).ok_or_else(expected)
}

fn span(value: &DeValue<'_>) -> Result<Duration, &'static str> {
    // Not in lower case, since `M` is a month.
    let span = value.as_str().and_then(|text| humantime::parse_duration(text.trim()).ok());
    span.ok_or("expected a span in quotes, such as \"60s\"")
}

/// A Unix time. A span would mean another time at each run, so the file would never be in force.
fn time(value: &DeValue<'_>) -> Result<u64, &'static str> {
    let read = || {
        let quoted = || value.as_str()?.trim().parse::<Datetime>().ok();
        let Datetime { date, time, offset } = value.as_datetime().copied().or_else(quoted)?;
        let midnight = humantime::parse_rfc3339(&format!("{}T00:00:00Z", date?)).ok()?;
        let midnight = midnight.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
        let (hour, minute, second) =
            time.map_or((0, 0, 0), |it| (it.hour, it.minute, it.second.unwrap_or(0)));
        let east = if let Some(Offset::Custom { minutes }) = offset { minutes } else { 0 };
        let minutes = i64::from(hour) * 60 + i64::from(minute) - i64::from(east);
        midnight.checked_add_signed(minutes * 60 + i64::from(second))
    };
    read().ok_or("expected a date or a time, such as 2030-01-31 or 2030-01-31T12:00:00Z")
}
