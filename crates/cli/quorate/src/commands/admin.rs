use std::path::PathBuf;

use quorate_client::status::{Access, AdminInfo};

use crate::context::Context;
use crate::failure::Outcome;
use crate::streams;
use crate::terminal::{Format, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Let another SSH key sign changes
    Add {
        name: String,
        /// The key's .pub file
        public_key: PathBuf,
        /// A client that is this admin's home, beside one of the same name
        #[arg(long = "client", value_name = "CLIENT")]
        homes: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List the admins
    List(Format),
    /// End an admin's authority, and revoke its homes
    Remove {
        name: String,
        #[command(flatten)]
        format: Format,
    },
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Add { name, public_key, homes, format } => {
            let key = streams::read_secret(&public_key)?;
            let admin = context.admin()?;
            format.conclude(&admin, admin.add_admin_with_homes(&name, &key, &homes).await)
        }
        Command::List(format) => {
            let Access { admins, approvals, .. } = context.client()?.access().await?;
            let row = |admin: &AdminInfo| {
                [admin.name.clone(), admin.fingerprint.clone(), admin.homes.join(",")]
            };
            format.print(&admins, |admins| {
                let rule = format!("a change takes {approvals} of them\n");
                table(["ADMIN", "KEY", "HOMES"], admins.iter().map(row)) + &rule
            })
        }
        Command::Remove { name, format } => {
            let admin = context.admin()?;
            format.conclude(&admin, admin.remove_admin(&name).await)
        }
    }
}
