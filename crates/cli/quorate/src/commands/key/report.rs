//! `key list` and `key show`.

use std::collections::BTreeMap;

use quorate_client::Certificate;
use quorate_client::status::SigningPath;
use quorate_client::status::{
    HsmStatus, KeyDetails, KeyStatus, ResidentStatus, SigningStatus, VersionStatus,
};
use quorate_wire::printable;

use crate::context::Context;
use crate::failure::Outcome;
use crate::terminal::{Format, or_dash, table, timestamp};

pub(super) async fn list(context: &Context, format: Format) -> Outcome {
    format.print(&context.client()?.keys().await?, |keys| table_of(keys))
}

pub(super) async fn show(context: &Context, name: &str, format: Format) -> Outcome {
    format.print(&context.client()?.key_details(name).await?, describe)
}

pub(crate) fn table_of(keys: &[KeyStatus]) -> String {
    let row = |key: &KeyStatus| {
        [
            key.name.clone(),
            key.key_type.to_string(),
            key.uses.clone(),
            format!("{} of {}", key.threshold, key.nodes.len()),
            key.state.to_string(),
            or_dash(key.epoch),
            failures_borne(key),
        ]
    };
    table(["KEY", "TYPE", "USE", "SPLIT", "STATE", "EPOCH", "CAN BEAR"], keys.iter().map(row))
}

/// Keys that are on one engine for one reason share a line.
pub(crate) fn engines_of(keys: &[KeyStatus]) -> String {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for key in keys {
        if let Some(signing) = &key.signing {
            alike.entry(("ECDSA engine", describe_engine(signing))).or_default().push(&key.name);
        }
        if let Some(resident) = &key.resident {
            alike.entry(("HSM key", describe_resident(resident))).or_default().push(&key.name);
        }
        if let Some(hsm) = &key.hsm {
            alike.entry(("HSM shares", describe_hsm(hsm))).or_default().push(&key.name);
        }
    }
    let line = |((what, engine), names): ((&str, String), Vec<&String>)| match names.len() - 1 {
        0 => format!("{what} of {}: {engine}\n", names[0]),
        more => format!("{what} of {} and {more} more: {engine}\n", names[0]),
    };
    alike.into_iter().map(line).collect()
}

fn describe_engine(SigningStatus { engine, reason, general_ready, .. }: &SigningStatus) -> String {
    let unready = !general_ready && [SigningPath::Fast, SigningPath::General].contains(engine);
    format!(
        "{engine} ({reason}){}",
        if unready { "; the general engine is not set up yet" } else { "" }
    )
}

fn describe_hsm(hsm: &HsmStatus) -> String {
    let abilities = [
        ("refresh", Some(true)),
        ("reshare", Some(hsm.can_reshare)),
        ("back up", Some(hsm.can_reshare)),
        ("recover a lost share", Some(hsm.can_recover)),
        ("rotate", hsm.can_rotate),
    ];
    let list = |verb, wanted| {
        let chosen = abilities.iter().filter(|(_, can)| *can == Some(wanted));
        let words = Vec::from_iter(chosen.map(|(word, _)| *word)).join(", ");
        if words.is_empty() { words } else { format!("; {verb} {words}") }
    };
    format!("on {}{}{}", hsm.nodes.join(","), list("can", true), list("cannot", false))
}

fn describe_resident(
    ResidentStatus { adopted, served_by, can_rotate, .. }: &ResidentStatus,
) -> String {
    let nodes = if served_by.is_empty() { "no node".into() } else { served_by.join(",") };
    let (can, cannot) = if *can_rotate { (", rotate", "") } else { ("", ", rotate") };
    let end = if *adopted { "leaves it in its tokens" } else { "destroys it" };
    format!(
        "served by {nodes}; can change nodes{can}; cannot refresh, split, back up, export{cannot}; \
         erasing {end}"
    )
}

fn failures_borne(key: &KeyStatus) -> String {
    match key.spare_nodes {
        ..0 => "(unusable)".into(),
        0 => "no more failures".into(),
        1 => "1 more failure".into(),
        spare => format!("{spare} more failures"),
    }
}

fn describe(details: &KeyDetails) -> String {
    let key = &details.status;
    let whole = if key.resident.is_some() && details.was_whole_on_nodes {
        "; it lives whole in HSMs, and passed through its nodes' memory"
    } else if key.resident.is_some() {
        "; it lives whole in HSMs"
    } else if details.was_whole_on_nodes {
        "; it has been whole on its nodes, at a threshold of 1"
    } else if details.was_whole {
        "; it was whole until it was dealt"
    } else {
        "; it has never been whole"
    };
    let is_mixed = details.was_whole && details.versions.iter().any(|it| !it.was_whole);
    let exposed = details.versions.iter().filter(|it| it.was_whole);
    let exposed = Vec::from_iter(exposed.map(|it| it.version.to_string())).join(", ");
    let whole =
        if is_mixed { format!("{whole}, but only in version {exposed}") } else { whole.into() };
    let share_size = details.share_bits.zip(details.max_share_bits);
    let others = details.versions.iter().filter(|other| other.version != key.version);
    let signing = details.signing_version.filter(|version| *version != key.version);
    let takes_over = details.versions.iter().rfind(|it| it.version == key.version);
    let takes_over = takes_over.and_then(|it| it.signs_from).filter(|_| signing.is_some());
    let certificate = |read: fn(&Certificate) -> String| {
        details.certificate.as_ref().map(|it| read(&it.certificate)).unwrap_or_default()
    };
    let is_renewed = details.certificate.as_ref().is_some_and(|it| it.renewed);
    let fields = [
        ("name", key.name.clone()),
        ("type", key.key_type.to_string()),
        ("use", key.uses.clone()),
        ("restricted to", details.restriction.clone().unwrap_or_default()),
        ("state", key.state.to_string()),
        ("erasable from", details.erasable_at.map(timestamp).unwrap_or_default()),
        ("origin", format!("{}{whole}", details.origin)),
        ("threshold", key.threshold.to_string()),
        ("nodes", key.nodes.join(",")),
        ("can bear", failures_borne(key)),
        ("engine", key.signing.as_ref().map(describe_engine).unwrap_or_default()),
        ("HSM shares", key.hsm.as_ref().map(describe_hsm).unwrap_or_default()),
        ("HSM key", key.resident.as_ref().map(describe_resident).unwrap_or_default()),
        ("HSM label", key.resident.as_ref().map(|it| printable(&it.label)).unwrap_or_default()),
        ("version", key.version.to_string()),
        ("signs from", takes_over.map(timestamp).unwrap_or_default()),
        ("signing now", signing.map(|version| format!("version {version}")).unwrap_or_default()),
        ("other versions", others.map(describe_version).collect::<Vec<_>>().join(", ")),
        ("epoch", or_dash(key.epoch)),
        ("quorum", if key.resident.is_some() { String::new() } else { details.quorum.to_string() }),
        (
            "share size",
            or_dash(share_size.map(|(bits, cap)| format!("{bits} of at most {cap} bits"))),
        ),
        (
            "certificates",
            format!("{}{}", details.certificates, if is_renewed { ", renewed" } else { "" }),
        ),
        ("subject", certificate(|it| it.subject.clone())),
        ("names", certificate(|it| it.names.join(", "))),
        ("issuer", certificate(|it| it.issuer.clone())),
        ("valid from", certificate(|it| timestamp(it.not_before))),
        ("expires", certificate(|it| timestamp(it.not_after))),
        ("written off", details.written_off.join(",")),
    ];
    let shown = fields.iter().filter(|(_, value)| !value.is_empty());
    shown.map(|(label, value)| format!("{label:16}{value}\n")).collect()
}

fn describe_version(VersionStatus { version, state, retires_at, .. }: &VersionStatus) -> String {
    let when = retires_at.map(|time| format!(" at {}", timestamp(time))).unwrap_or_default();
    format!("{version} ({state}{when})")
}
