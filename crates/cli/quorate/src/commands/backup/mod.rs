//! `recovery`, `backup` and `restore`.

mod export;
mod output;

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use quorate_backup::{Count, Opened};
use quorate_client::admin::{Restored, Restoring};
use quorate_client::envelope::UpdateToken;
use quorate_client::status::{Access, RecoveryInfo};
use quorate_client::{Archive, Identities};
use quorate_fs::At;
use quorate_objects::Irreplaceable;
use serde::Serialize;
use tracing::{info, warn};

use super::key::PlacingFlags;
use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::{Consent, Format, table, timestamp};

/// Above 100,000 of the largest RSA keys on three nodes, or 10,000 on sixteen.
const MAX_BACKUP_LEN: u64 = 2 << 30;

#[derive(clap::Subcommand)]
pub(crate) enum Recovery {
    /// Name the age recipients of the backups that are made from now on
    Set {
        /// How many of them must come together
        #[arg(long, value_name = "M")]
        threshold: u8,
        #[arg(required = true, value_name = "AGE_RECIPIENT")]
        recipients: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show them
    Show(Format),
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Backup {
    #[command(subcommand)]
    command: Option<BackupCommand>,
    /// [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Make do with a threshold of shares while nodes are down, and replace no file
    #[arg(long)]
    partial: bool,
}

#[derive(clap::Subcommand)]
enum BackupCommand {
    /// Check a backup and list its keys, with no cluster; with identities, check every share
    Check {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        format: Format,
    },
    /// Write one private key, whole, with no cluster
    Export(export::Export),
}

#[derive(clap::Args)]
struct Source {
    /// The backup [default: standard input]
    #[arg(long = "in", value_name = "FILE")]
    input: Option<PathBuf>,
    /// A recipient's age identity file; repeat it for each
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    /// Refuse it unless it has this fingerprint, which `backup` printed
    #[arg(long, value_name = "FINGERPRINT")]
    expect: Option<String>,
}

#[derive(clap::Args)]
struct UpdateTokenArgs {
    /// A file from a `key rotate` since the backup, which adds that version; repeat it for each
    #[arg(long, value_name = "FILE")]
    token: Vec<PathBuf>,
}

#[derive(clap::Args)]
#[command(
    mut_arg("identity", |arg| arg.required(true)),
    mut_arg("expect", |arg| arg.required(true)),
    mut_arg("threshold", |arg| arg.help("How many nodes it takes to use each key [default: as many as before]")),
    mut_arg("nodes", |arg| arg.help("The nodes that hold the keys [default: all]")),
)]
pub(crate) struct Restore {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    tokens: UpdateTokenArgs,
    /// Restore only this key, even if it was erased here; repeat it for each
    #[arg(long, value_name = "NAME")]
    key: Vec<String>,
    /// Leave out clients and grants
    #[arg(long)]
    keys_only: bool,
    /// Let the backup's recipients open this cluster's backups, which hold all of its keys
    #[arg(long)]
    recipients: bool,
    /// Trust the backup's SPIFFE authorities, in the domains that this cluster does not use
    #[arg(long)]
    trust_bundles: bool,
    #[command(flatten)]
    placing: PlacingFlags,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    cluster: String,
    fingerprint: String,
    made_at: u64,
    threshold: u32,
    recipients: Vec<String>,
    /// Whether each share was decrypted and checked.
    opened: bool,
    /// Whether some version has fewer than `min(n, 2k-1)` shares.
    partial: bool,
    versions: Vec<Version>,
    left_out: Vec<LeftOut>,
}

/// A version that the backup lacks, since HSMs hold it.
#[derive(Serialize)]
struct LeftOut {
    name: String,
    version: u32,
    /// Only a whole key has one.
    label: Option<String>,
}

#[derive(Serialize)]
struct Version {
    name: String,
    version: u32,
    #[serde(rename = "type")]
    key_type: quorate_types::KeyType,
    certificates: usize,
    shares: usize,
    threshold: u8,
}

pub(crate) async fn recovery(context: &Context, command: Recovery) -> Outcome {
    match command {
        Recovery::Set { threshold, recipients, format } => {
            let admin = context.admin()?;
            let message = format!(
                "any {threshold} of these {} can open the backups that are made from now on",
                recipients.len()
            );
            format.conclude_saying(
                &admin,
                admin.set_recovery(threshold, &recipients).await,
                message,
            )
        }
        Recovery::Show(format) => {
            let Access { recovery, .. } = context.client()?.access().await?;
            let RecoveryInfo { threshold, recipients, .. } =
                recovery.as_ref().ok_or(quorate_backup::Error::NoRecipients)?;
            format.print(&recovery, |_| keyholders(*threshold, recipients))
        }
    }
}

pub(crate) async fn backup(context: &Context, Backup { command, out, partial }: Backup) -> Outcome {
    match command {
        Some(BackupCommand::Check { source, format }) => {
            return format.print(&check(&source)?, describe);
        }
        Some(BackupCommand::Export(args)) => return export::export(&args),
        None if out.is_none() && std::io::stdout().is_terminal() => {
            return Err(Failure::usage("a backup is not text", "give --out FILE"));
        }
        None => {}
    }
    let (client, out) = (context.client()?, out.as_deref());
    let archive = if partial { client.partial_backup().await? } else { client.backup().await? };
    if partial {
        output::write_new(out, &archive.to_bytes(), "a partial backup")?;
    } else {
        output::check_replaceable(out, &archive)?;
        streams::output_over(Irreplaceable::Backup, out, &archive.to_bytes())?;
    }
    if !output::keeps_nothing(out) {
        client.record_backup(&archive).await;
    }
    info!(
        "backed up {} version(s) of keys; note down the fingerprint {}",
        archive.versions().count(),
        archive.catalog().head
    );
    Ok(())
}

pub(crate) async fn restore(context: &Context, args: Restore) -> Outcome {
    let (admin, (archive, identities)) = (context.admin_with(args.consent)?, args.source.read()?);
    let mut what = Restoring::default();
    (what.keys, what.placing, what.keys_only) = (args.key, args.placing.into(), args.keys_only);
    (what.recipients, what.trust_bundles) = (args.recipients, args.trust_bundles);
    what.tokens = args.tokens.read()?;
    let fingerprint = args.source.expect.unwrap_or_default();
    let say = |restored: Restored| {
        restored.access.iter().for_each(|action| info!("done: {action}"));
        // Said even of none, since a restore that brings nothing back is news.
        info!("restored {} version(s) of keys", restored.versions.len());
        Done::default().with("versions", restored.versions.len())
    };
    let restored = admin.restore(&archive, &fingerprint, &identities, &what).await;
    args.format.conclude(&admin, restored.map(say))
}

impl Source {
    fn read(&self) -> Outcome<(Archive, Identities)> {
        let mut identities = Identities::default();
        let about = |path: &Path, error| Failure::from(error).about(path.display());
        for path in &self.identity {
            identities.read(&streams::read_secret(path)?).map_err(|error| about(path, error))?;
        }
        let ((reader, name), mut bytes) = (streams::input(self.input.as_deref())?, Vec::new());
        if reader.take(MAX_BACKUP_LEN).read_to_end(&mut bytes).at(name)? as u64 == MAX_BACKUP_LEN {
            return Err(Failure::new("a backup is shorter than 2 GiB", "check the path")
                .about(name.display()));
        }
        let archive = Archive::from_bytes(&bytes).map_err(|error| about(name, error))?;
        Ok((archive, identities))
    }
}

impl UpdateTokenArgs {
    fn read(&self) -> Outcome<Vec<UpdateToken>> {
        let read = |path: &PathBuf| {
            let tokens = UpdateToken::from_text(&*streams::read_secret(path)?);
            tokens.map_err(|error| Failure::from(error).about(path.display()))
        };
        Ok(self.token.iter().map(read).collect::<Outcome<Vec<_>>>()?.concat())
    }
}

fn check(source: &Source) -> Outcome<Report> {
    let (archive, identities) = source.read()?;
    source.expect.iter().try_for_each(|expected| archive.check_fingerprint(expected))?;
    let (catalog, opened) = (archive.catalog(), !source.identity.is_empty());
    if opened {
        warn_of_wrong_shares(&archive, &archive.open(&identities)?);
    }
    let versions = archive.versions().map(|key| {
        let Count { shares, threshold, .. } = archive.count(key);
        let (name, key_type) = (key.name.clone(), key.public.key_type());
        Version {
            name,
            version: key.version,
            key_type,
            certificates: key.certificates.len(),
            shares,
            threshold,
        }
    });
    let left_out = archive.left_out().map(|key| LeftOut {
        name: key.name.clone(),
        version: key.version,
        label: key.hsm_label.clone(),
    });
    let recovery = catalog.recovery.as_deref().cloned().unwrap_or_default();
    Ok(Report {
        cluster: catalog.cluster.to_string(),
        fingerprint: catalog.head.to_string(),
        made_at: archive.unix_time,
        threshold: recovery.threshold,
        recipients: recovery.recipients,
        opened,
        partial: archive.short_versions().next().is_some(),
        versions: versions.collect(),
        left_out: left_out.collect(),
    })
}

fn warn_of_wrong_shares(archive: &Archive, opened: &Opened) {
    for name in archive.catalog().node_names(opened.spoiled_by.iter().copied()) {
        warn!("{name} put wrong shares in the backup; the others are enough");
    }
}

fn describe(report: &Report) -> String {
    let row = |it: &Version| {
        let shares = format!("{} ({} needed)", it.shares, it.threshold);
        [
            it.name.clone(),
            it.version.to_string(),
            it.key_type.to_string(),
            it.certificates.to_string(),
            shares,
        ]
    };
    let lack = |LeftOut { name, version, label }: &LeftOut| {
        let label =
            label.as_ref().map(|it| format!(" under the label `{}`", quorate_wire::printable(it)));
        format!(
            "it lacks version {version} of {name}, which is in HSMs{}\n",
            label.unwrap_or_default()
        )
    };
    let lacks: String = report.left_out.iter().map(lack).collect();
    format!(
        "cluster {}, backed up at {}{}\nfingerprint {}\n{}\n{}\n{lacks}{}\n",
        report.cluster,
        timestamp(report.made_at),
        if report.partial { ", from too few nodes to survive a wrong share" } else { "" },
        report.fingerprint,
        keyholders(report.threshold, &report.recipients),
        table(
            ["KEY", "VERSION", "TYPE", "CERTIFICATES", "SHARES"],
            report.versions.iter().map(row)
        ),
        match report.opened {
            true => "enough shares of each decrypt and are right",
            false =>
                "the file is whole and signed by its nodes; add --identity to check the shares themselves",
        }
    )
}

fn keyholders(threshold: u32, recipients: &[String]) -> String {
    let lines: String = recipients.iter().map(|recipient| format!("  {recipient}\n")).collect();
    format!("any {threshold} of these open it:\n{lines}")
}
