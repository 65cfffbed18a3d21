use std::time::Duration;

use futures_util::future::OptionFuture;
use quorate_agent::{AccessTokens, AwsCredentials, TokenInfo};
use quorate_agent_proto::Address;
use quorate_client::{Home, Key};
use quorate_wire::{printable, unix_time};
use tracing::{info, warn};

use super::key::parse_timeout;
use crate::context::Context;
use crate::failure::Outcome;
use crate::streams;
use crate::terminal::{Format, or_dash, parse_time, table, timestamp};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new bearer token for the agent's HTTP door
    Create {
        /// The key that it is for
        #[arg(long, value_name = "NAME", required_unless_present = "all_keys")]
        key: Option<String>,
        /// Every key that the agent may use, present and future
        #[arg(long, conflicts_with = "key")]
        all_keys: bool,
        /// When it ends: a date or time in UTC, or a span from now such as 30d [default: never]
        #[arg(long, value_name = "TIME", value_parser = parse_expiry)]
        expires: Option<u64>,
        /// A note for `token list`
        #[arg(long, default_value = "HTTP door", value_name = "TEXT")]
        label: String,
    },
    /// Print a new PIN for the PKCS#11 module
    Pin(PinArgs),
    /// Print new credentials for the AWS KMS door, as variables
    Aws(AwsArgs),
    /// List the tokens that this host's agent honours
    List(Format),
    /// Make a bearer token, a PIN, AWS credentials or a reference file useless, at once
    Revoke { id: String },
}

#[derive(clap::Args)]
struct Keys {
    /// The keys that it is for
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    #[arg(required_unless_present = "all_keys")]
    key: Vec<String>,
    /// Every key that the agent may use, present and future
    #[arg(long, conflicts_with = "key")]
    all_keys: bool,
}

#[derive(clap::Args)]
pub(crate) struct AwsArgs {
    #[command(flatten)]
    keys: Keys,
    /// When it ends: a date or time in UTC, or a span from now such as 30d [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_expiry)]
    expires: Option<u64>,
    /// A note for `token list`
    #[arg(long, default_value = "AWS KMS door", value_name = "TEXT")]
    label: String,
}

#[derive(clap::Args)]
pub(crate) struct PinArgs {
    #[command(flatten)]
    keys: Keys,
    /// How long a program waits for each answer, from 100ms to 60s
    #[arg(long, default_value = "5s", value_parser = parse_timeout, value_name = "TIME")]
    timeout: Duration,
    /// A note for `token list`
    #[arg(long, default_value = "PKCS#11", value_name = "TEXT")]
    label: String,
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    let tokens = AccessTokens::of(&context.agent()?);
    match command {
        Command::Create { key, expires, label, .. } => {
            let client = context.client()?;
            let key =
                OptionFuture::from(key.as_ref().map(|name| client.key(name))).await.transpose()?;
            let (token, id) = tokens.issue_bearer_until(key.as_ref(), &label, expires)?;
            info!("made the token {id}, which cannot be shown again");
            Ok(streams::print(format!("{}\n", *token))?)
        }
        Command::Pin(args) => print_pin(context, args).await,
        Command::Aws(AwsArgs { keys, expires, label }) => {
            let (keys, agent) = (keys.find(context).await?, context.agent()?);
            let (credentials, id) =
                quorate_agent::issue_aws_credentials(&agent, keys.as_deref(), &label, expires)?;
            info!("made the credentials {id}, which cannot be shown again");
            warn_of_missing_grants(&agent, keys)?;
            let AwsCredentials { access_key_id: id, secret_access_key: secret, .. } = credentials;
            let variables = format!("AWS_ACCESS_KEY_ID={id}\nAWS_SECRET_ACCESS_KEY={}\n", *secret);
            Ok(streams::print(variables)?)
        }
        Command::List(format) => format.print(&tokens.list()?, |tokens| {
            table(["ID", "KEY", "MADE", "FOR", "EXPIRES"], tokens.iter().map(row))
        }),
        Command::Revoke { id } => Ok(tokens.revoke(&id)?),
    }
}

async fn print_pin(context: &Context, args: PinArgs) -> Outcome {
    let (keys, agent) = (args.keys.find(context).await?, context.agent()?);
    let (pin, id) = quorate_agent::issue_pin(&agent, keys.as_deref(), &args.label, args.timeout)?;
    info!("made the PIN {id}, which cannot be shown again");
    if let path @ Address::Path(_) = quorate_agent::address(&agent)? {
        info!("a program in another network namespace also needs QUORATE_PKCS11_SOCKET={path}");
    }
    warn_of_missing_grants(&agent, keys)?;
    Ok(streams::print(format!("{}\n", *pin.to_text()))?)
}

impl Keys {
    /// `None` for all keys.
    async fn find(&self, context: &Context) -> Outcome<Option<Vec<Key>>> {
        let (client, mut keys) = (context.client()?, Vec::new());
        for name in &self.key {
            keys.push(client.key(name).await?);
        }
        Ok((!self.all_keys).then_some(keys))
    }
}

fn warn_of_missing_grants(agent: &Home, keys: Option<Vec<Key>>) -> Outcome {
    for key in keys.iter().flatten() {
        let (name, withheld) = (key.name(), key.withheld_from(agent.client_string()?));
        if !withheld.is_empty() {
            warn!(
                "this host's agent has no grant to {withheld} with {name}; see `quorate grant add`"
            );
        }
    }
    Ok(())
}

fn parse_expiry(text: &str) -> Result<u64, &'static str> {
    // The end of the year 9999, which a token's file can still hold.
    let time = parse_time(text, u64::saturating_add)?.min(253_402_300_799);
    (time > unix_time()).then_some(time).ok_or("that time is in the past")
}

fn row(token: &TokenInfo) -> [String; 5] {
    let version = token.key_version.filter(|version| *version > 1);
    [
        token.id.clone(),
        printable(&token.key) + &version.map(|it| format!("@{it}")).unwrap_or_default(),
        timestamp(token.unix_time),
        printable(&token.label),
        or_dash(token.expires_at.map(timestamp)),
    ]
}
