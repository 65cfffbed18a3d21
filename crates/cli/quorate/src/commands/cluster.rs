use std::time::Duration;

use quorate_client::admin::{Admin, Carry, Founding};
use quorate_client::{Client, Error, JoinString};
use quorate_protocol::Shape;
use quorate_types::abridged;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::conclusion::Done;
use crate::context::{Context, open_signer};
use crate::failure::{Failure, Outcome};
use crate::terminal::{Consent, Format, MAX_LISTED};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Found a cluster from the join strings of its nodes, with --admin-key as its first admin
    Init {
        /// Four or more, so that one can be down. A node has 30s to start
        #[arg(required = true, value_name = "JOIN")]
        nodes: Vec<JoinString>,
        /// Your name as an admin and as a client
        #[arg(long, default_value = "admin")]
        name: String,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        format: Format,
    },
    /// Change the default threshold, the time between refreshes, or the admins that a change takes
    #[command(arg_required_else_help = true)]
    Set {
        #[command(flatten)]
        settings: Settings,
        /// How many admins must approve each change from now on
        #[arg(long, value_name = "M", conflicts_with_all = ["threshold", "refresh"])]
        approvals: Option<u8>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// Set how many nodes must acknowledge a refresh in a key's committee
    Quorum {
        /// Any key of the committee
        key: String,
        /// Leave it out to restore the default
        quorum: Option<u8>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// Start Raft afresh, when it has lost its majority or its leader misbehaves
    Recover {
        /// The new voters [default: up to 7 nodes that answer]
        #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
        voters: Vec<String>,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// End a fork of the catalog
    Merge {
        /// The branch to keep; without this the branches are only listed
        #[arg(long, value_name = "TIP")]
        keep: Option<String>,
        /// Distrust the other branches: drop even the keys that they created or reshared
        #[arg(long)]
        only_revocations: bool,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// How many nodes it takes to use a new key
    #[arg(long, value_name = "K")]
    pub(crate) threshold: Option<u8>,
    /// The time between refreshes, from 1s to 7d; 60s in a new cluster
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub(crate) refresh: Option<Duration>,
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Init { nodes, name, settings, format } => {
            init(context, nodes, name, settings, format).await
        }
        Command::Set { approvals: Some(needed), format, .. } => {
            let client = context.client()?;
            let admin = context.admin_of(&client)?;
            format.conclude(&admin, require_approvals(&client, &admin, needed).await)
        }
        Command::Set { settings: Settings { threshold, refresh }, consent, format, .. } => {
            let admin = context.admin_with(consent)?;
            format.conclude(&admin, admin.configure(threshold, refresh).await)
        }
        Command::Quorum { key, quorum, consent, format } => {
            let admin = context.admin_with(consent)?;
            format.conclude(&admin, admin.set_quorum(&key, quorum).await)
        }
        Command::Recover { voters, consent, format } => {
            let admin = context.admin_with(consent)?;
            let say =
                |voters: Vec<_>| Done::saying(format!("the voters are now {}", voters.join(", ")));
            format.conclude(&admin, admin.recover(&voters).await.map(say))
        }
        Command::Merge { keep, only_revocations, consent, format } => {
            let carry = if only_revocations { Carry::OnlyRevocations } else { Carry::KeysAndNodes };
            let admin = context.admin_with(consent)?;
            let merged = admin.merge(&branch_to_keep(&admin, keep).await?, carry).await;
            let warn = |dropped: Vec<_>| dropped.iter().for_each(|it| warn!("dropped: {it}"));
            format.conclude(&admin, merged.map(warn))
        }
    }
}

async fn require_approvals(client: &Client, admin: &Admin, needed: u8) -> Result<Done, Error> {
    admin.require_approvals(needed).await?;
    let admins: Vec<_> = client.access().await?.admins.into_iter().map(|it| it.name).collect();
    if needed > 1 && admins.len() == usize::from(needed) {
        warn!(
            "if one of the admins' keys is lost, nothing can be changed again; add another admin"
        );
    }
    Ok(Done::saying(format!("a change now takes {needed} of {}", admins.join(", "))))
}

async fn init(
    context: &Context,
    nodes: Vec<JoinString>,
    name: String,
    settings: Settings,
    format: Format,
) -> Outcome {
    let (home, key, count) = (context.home()?, context.admin_key()?, nodes.len());
    let mut founding = Founding::new(nodes);
    (founding.admin_name, founding.threshold) = (name, settings.threshold);
    founding.refresh_interval = settings.refresh;
    let admin = Admin::found(&home, open_signer(&key)?, &founding).await?;

    let (mut remembered, key) = (home.settings()?, std::path::absolute(key)?);
    if remembered.admin_key.replace(key.clone()) != Some(key) {
        home.save_settings(&remembered)?;
    }
    let client = Client::open(&home)?;
    if !admin.has_changed_anything() {
        warn_of_other_settings(&client, &settings).await?;
        return format.conclude_locally(false, Done::default());
    }
    await_leader(&client).await;
    let message =
        format!("founded a cluster of {count} nodes, described in {}", home.dir().display());
    format.conclude_locally(true, Done::saying(message))?;
    if let Ok(shape) = Shape::new(founding.effective_threshold().into(), count) {
        warn_of_limits(shape);
    }
    Ok(())
}

/// A repeat leaves the settings alone, since admins may have changed them since the founding.
async fn warn_of_other_settings(client: &Client, asked: &Settings) -> Outcome {
    let status = client.status().await?;
    if asked.threshold.is_some_and(|it| it != status.default_threshold)
        || asked.refresh.is_some_and(|it| it.as_secs_f64() != status.refresh_seconds)
    {
        warn!("the cluster exists, with another threshold or interval; see `quorate cluster set`");
    }
    Ok(())
}

/// The first election takes a moment, in which `status` would raise an alarm.
async fn await_leader(client: &Client) {
    let elected = async {
        while client.status().await.is_ok_and(|status| status.leader.is_none()) {
            sleep(Duration::from_millis(100)).await;
        }
    };
    let _ = timeout(Duration::from_secs(10), elected).await;
}

/// Says what keys of this shape give up, next to 2 of 4.
fn warn_of_limits(shape: Shape) {
    let (k, n) = (shape.threshold(), shape.nodes());
    if k == 1 {
        warn!("with a threshold of 1, each node holds the whole key");
    }
    if shape.default_quorum() == n {
        let loss = match k == n {
            true => "no key works, and a lost node loses them all",
            false => "keys work, but refresh pauses and no key can be created",
        };
        let k_advised = k.max(2);
        warn!(
            "{k} of {n}: with one node down, {loss}; {k_advised} of {} rides that out, so run \
             `quorate node add` before you create keys",
            2 * k_advised
        );
    }
}

async fn branch_to_keep(admin: &Admin, keep: Option<String>) -> Outcome<String> {
    let branches = admin.branches().await?;
    for branch in branches.iter().filter(|_| branches.len() > 1) {
        info!("branch {:.12}", branch.tip);
        for action in abridged(branch.actions.iter().cloned(), MAX_LISTED) {
            info!("  {action}");
        }
    }
    match (keep, &branches[..]) {
        (Some(keep), _) => Ok(keep),
        (None, [only]) => Ok(only.tip.clone()),
        (None, _) => {
            let hint = "give its hash to --keep, and add --yes if nobody is there to be asked";
            Err(Failure::new("say which of these to keep", hint))
        }
    }
}
