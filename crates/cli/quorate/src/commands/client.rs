use quorate_client::status::{Access, ClientInfo, GrantInfo};
use quorate_client::{ClientString, Invitation, SpiffeId};

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::Outcome;
use crate::terminal::{Format, or_dash, table, timestamp};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make an identity in QUORATE_HOME, and print the string for an admin
    Init(Format),
    /// Enrol a client, and print its invitation
    Add {
        name: String,
        /// What `client init` printed, or a SPIFFE ID
        #[arg(value_parser = identity)]
        identity: Identity,
        #[command(flatten)]
        format: Format,
    },
    /// Fetch the cluster's description into QUORATE_HOME
    Join {
        invitation: Invitation,
        /// Leave the cluster that the folder belongs to, as after a restore
        #[arg(long)]
        switch: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List the clients and their grants
    List(Format),
    /// End a client's access
    Revoke {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Put a client's grants out of force at once; this never takes more than one admin
    Suspend {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Undo that
    Resume {
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Clone)]
pub(crate) enum Identity {
    Key(ClientString),
    Workload(SpiffeId),
}

fn identity(text: &str) -> Result<Identity, String> {
    match text.contains("://") {
        true => text.trim().parse().map(Identity::Workload).map_err(String::from),
        false => text.parse().map(Identity::Key).map_err(|error| error.to_string()),
    }
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Init(format) => {
            let home = context.home()?;
            let is_new = home.client_string().is_err();
            format.conclude_locally(is_new, Done::default().printing("identity", home.init()?))
        }
        Command::Add { name, identity, format } => {
            let admin = context.admin()?;
            let invitation = match identity {
                Identity::Key(key) => admin.enrol_client(&name, key).await,
                Identity::Workload(id) => admin.enrol_workload(&name, &id).await,
            };
            format.conclude(&admin, invitation.map(|it| Done::default().printing("invitation", it)))
        }
        Command::Join { invitation, switch, format } => {
            let home = context.home()?;
            let is_new = !home.has_cluster() || switch;
            let name = if switch {
                home.switch(&invitation).await?
            } else {
                home.join(&invitation).await?
            };
            format.conclude_locally(
                is_new,
                Done::saying(format!("joined as {name}")).with("name", name),
            )
        }
        Command::Suspend { name, format } => {
            let (admin, message) = (context.admin()?, format!("every node has suspended {name}"));
            format.conclude_saying(&admin, admin.suspend_client(&name).await, message)
        }
        Command::Resume { name, format } => {
            let admin = context.admin()?;
            format.conclude(&admin, admin.resume_client(&name).await)
        }
        Command::List(format) => {
            let Access { clients, .. } = context.client()?.access().await?;
            format.print(&clients, |clients| {
                table(
                    ["CLIENT", "KEY", "MAY", "UNTIL", "RATE", "ONLY"],
                    clients.iter().flat_map(rows),
                )
            })
        }
        Command::Revoke { name, format } => {
            let (admin, message) = (context.admin()?, format!("every node has revoked {name}"));
            format.conclude_saying(&admin, admin.revoke_client(&name).await, message)
        }
    }
}

fn rows(client: &ClientInfo) -> Vec<[String; 6]> {
    let name = format!("{}{}", client.name, if client.suspended { " (suspended)" } else { "" });
    let row = |grant: &GrantInfo| {
        let (key, until) =
            (grant.key.as_deref().unwrap_or("(all)"), or_dash(grant.expires_at.map(timestamp)));
        [
            name.clone(),
            key.into(),
            grant.operations.clone(),
            until,
            or_dash(grant.rate.as_ref()),
            or_dash(grant.only.as_ref()),
        ]
    };
    match &client.grants[..] {
        [] => vec![[&name, "-", "-", "-", "-", "-"].map(str::to_owned)],
        grants => grants.iter().map(row).collect(),
    }
}
