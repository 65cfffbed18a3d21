use quorate_client::admin::{ListedGrant, Scope};
use quorate_client::{Client, Operations, Policy, Rate, Terms};
use quorate_wire::{printable, unix_time};

use super::grant_rules::{Rules, flags};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{Format, or_dash, parse_time, table, timestamp};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Let a client use keys; a repeat replaces the expiry, the rate and the restriction
    Add {
        #[command(flatten)]
        grant: Grant,
        /// When it ends: a date or time in UTC, or a span from now such as 90d
        #[arg(long, value_name = "TIME", value_parser = expiry)]
        expires: Option<Expiry>,
        /// How many uses each node allows in a period, such as 100/s
        #[arg(long, value_name = "COUNT/PERIOD")]
        rate: Option<Rate>,
        #[command(flatten)]
        rules: Box<Rules>,
    },
    /// List the grants, or with --key who can use that key
    List {
        /// Only the grants in force on this key, by name or by pattern
        #[arg(long, value_name = "NAME")]
        key: Option<String>,
        /// Only this client's
        #[arg(long, value_name = "NAME")]
        client: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Take that right away
    Remove(Grant),
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("scope").required(true))]
pub(crate) struct Grant {
    client: String,
    /// A list from sign,decrypt,derive,oprf,storage,unlock,refresh,backup,renew,lend
    operations: Operations,
    /// The key
    #[arg(long, value_name = "NAME", group = "scope")]
    key: Option<String>,
    /// Every key, present and future, whose name fits: * is any text, and ? one character
    #[arg(long, group = "scope")]
    pattern: Option<String>,
    /// Every key, present and future
    #[arg(long, group = "scope")]
    all_keys: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    unix_time: u64,
    /// Whether it was given as a span from now.
    is_relative: bool,
}

fn expiry(text: &str) -> Result<Expiry, &'static str> {
    let unix_time = parse_time(text, u64::saturating_add)?;
    Ok(Expiry { unix_time, is_relative: humantime::parse_duration(text).is_ok() })
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Add { grant, expires, rate, rules } => {
            add(context, grant, expires, rate, rules.policy()?).await
        }
        Command::List { key, client, format } => {
            list(&context.client()?, key, client, format).await
        }
        Command::Remove(grant) => {
            let admin = context.admin()?;
            let outcome = admin.withdraw(&grant.client, &grant.scope(), grant.operations).await;
            grant.format.conclude(&admin, outcome)
        }
    }
}

async fn add(
    context: &Context,
    grant: Grant,
    expires: Option<Expiry>,
    rate: Option<Rate>,
    only: Option<Policy>,
) -> Outcome {
    if only.is_some() && grant.operations != Operations::SIGN {
        let hint =
            "grant the other operations apart; a restricted client never decrypts with the key";
        return Err(Failure::usage("--only goes with the operation sign alone", hint));
    }
    let client = context.client()?;
    let admin = context.admin_of(&client)?;
    let mut terms = Terms::new(expires.map(|it| it.unix_time), rate);
    terms.only = only;
    if terms.has_expired(unix_time()) {
        let hint = "`quorate grant remove` ends a grant now";
        return Err(Failure::usage("--expires is in the past", hint));
    }
    if let Some(Expiry { unix_time: end, is_relative: true }) = expires {
        // Or each repeat would be a change, if only of seconds, and take an approval.
        let is_near =
            |present: &u64| (end - end.saturating_sub(unix_time()) / 100..=end).contains(present);
        let listed = client.grants().await?;
        let mut ends = listed.iter().filter(|it| grant.overlaps(it)).filter_map(|it| it.expires_at);
        terms.expires_at = ends.find(is_near).or(terms.expires_at);
    }
    let outcome =
        admin.grant_on_terms(&grant.client, &grant.scope(), grant.operations, terms).await;
    grant.format.conclude(&admin, outcome)
}

async fn list(
    cluster: &Client,
    key: Option<String>,
    client: Option<String>,
    format: Format,
) -> Outcome {
    let mut grants = match key {
        Some(key) => cluster.grants_on(&key).await?,
        None => cluster.grants().await?,
    };
    if let Some(name) = client {
        // An empty list for a mistyped name would pass for an answer.
        if cluster.access().await?.clients.iter().all(|it| it.name != name) {
            return Err(
                quorate_client::Error::Unknown { what: "client", name: printable(&name) }.into()
            );
        }
        grants.retain(|grant| grant.client == name);
    }
    let row = |grant: &ListedGrant| {
        [
            grant.client.clone(),
            grant.operations.clone(),
            or_dash(grant.key.as_ref()),
            or_dash(grant.pattern.as_ref()),
            or_dash(grant.expires_at.map(timestamp)),
            or_dash(grant.rate.as_ref()),
            grant.state.to_string(),
            or_dash(grant.only.as_ref().map(flags)),
        ]
    };
    format.print(&grants, |grants| {
        table(
            ["CLIENT", "MAY", "KEY", "PATTERN", "UNTIL", "RATE", "STATE", "ONLY"],
            grants.iter().map(row),
        )
    })
}

impl Grant {
    fn scope(&self) -> Scope {
        let (key, pattern) = (self.key.clone(), self.pattern.clone());
        key.map(Scope::Key).or(pattern.map(Scope::Pattern)).unwrap_or(Scope::AllKeys)
    }

    /// Whether `listed` is of the same client and scope, with some of the same operations.
    fn overlaps(&self, listed: &ListedGrant) -> bool {
        let pattern = self.pattern.as_deref().or(self.all_keys.then_some("*"));
        (&listed.client, &listed.key, listed.pattern.as_deref())
            == (&self.client, &self.key, pattern)
            && listed.operations.parse().is_ok_and(|theirs| self.operations.overlaps(theirs))
    }
}
