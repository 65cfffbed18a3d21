use quorate_client::Client;
use quorate_client::admin::{Ending, Operator, Progress, Proposal};
use tracing::info;

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{Consent, Format, timestamp};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the proposals that wait, in plain words
    List(Format),
    /// Read a proposal and sign it; the last approval puts it in force
    Approve {
        /// As the proposer or `proposal list` gives it
        id: String,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// End a proposal for good, whoever made it
    Cancel {
        id: String,
        #[command(flatten)]
        format: Format,
    },
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    let client = context.client()?;
    match command {
        Command::List(format) => format.print(&client.proposals().await?, |all| match &all[..] {
            [] => "no proposals\n".into(),
            all => all.iter().map(describe).collect::<Vec<_>>().join("\n"),
        }),
        Command::Approve { id, consent, format } => {
            let admin = context.admin_of(&client)?;
            let Some(proposal) = find_unless(&client, &id, Ending::InForce).await? else {
                return format.conclude_locally(false, Done::default().with("missing", 0));
            };
            info!("{}", describe(&proposal));
            consent.consent("approve all of that")?;
            let say = |progress| match progress {
                Progress::InForce => Done::saying("the change is in force").with("missing", 0),
                Progress::Waiting(more) => {
                    Done::saying(format!("approved; it needs {more} more")).with("missing", more)
                }
            };
            format.conclude(&admin, admin.approve(&proposal).await.map(say))
        }
        Command::Cancel { id, format } => {
            let admin = context.admin_of(&client)?;
            let Some(proposal) = find_unless(&client, &id, Ending::Cancelled).await? else {
                client.confirm_restrictions().await?;
                return format.conclude_locally(false, Done::default());
            };
            admin.cancel(&proposal).await?;
            let message = match find(&client, &id).await {
                Ok(Some(rest)) => {
                    format!(
                        "took back your approval; that of {} stands",
                        rest.approved_by.join(", ")
                    )
                }
                _ => "cancelled the proposal".into(),
            };
            format.conclude_locally(true, Done::saying(message))
        }
    }
}

/// Finds a waiting proposal. Only the whole id will do, since an admin could grind out another
/// proposal that starts alike.
async fn find(client: &Client, id: &str) -> Outcome<Option<Proposal>> {
    Ok(client.proposals().await?.into_iter().find(|it| it.id.eq_ignore_ascii_case(id.trim())))
}

/// Gives none only for a proposal that has come to the very end that the command is after.
async fn find_unless(client: &Client, id: &str, wanted: Ending) -> Outcome<Option<Proposal>> {
    match find(client, id).await? {
        None if client.proposal_ending(id) != Some(wanted) => Err(Failure::new(
            "no proposal with that id waits: it is mistyped, or has taken effect, expired, been \
             cancelled or been made void by a later change",
            "`quorate proposal list` shows those that do",
        )),
        found => Ok(found),
    }
}

fn describe(Proposal { id, actions, approved_by, needed, expires_at, .. }: &Proposal) -> String {
    let (by, until) = (approved_by.join(", "), timestamp(*expires_at));
    let actions: String = actions.iter().map(|action| format!("  {action}\n")).collect();
    format!("proposal {id}\napproved by {by}; takes {needed} admins; expires at {until}\n{actions}")
}
