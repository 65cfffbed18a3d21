//! The keys that requests are signed with.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::S3Error;
use super::profile::Profile;
use super::variable;

/// Keys are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// Settings of a profile that the AWS CLI turns into keys, by signing in or assuming a role.
const FOR_THE_CLI: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// Where the credentials for S3 may come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credentials {
    /// `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or else a profile in `~/.aws`.
    Environment,
    /// Failing those, the role of this machine or container, from the cloud's metadata service.
    Cloud,
}

pub(super) enum Provider {
    Fixed(Arc<AwsCredential>),
    Process(Box<Mutex<Process>>),
    Cloud(AwsCredentialProvider),
}

/// A program that prints keys in the form of `credential_process`.
pub(super) struct Process {
    command: Command,
    /// What to call it in an error, since its arguments may be secret.
    label: String,
    /// A failure is kept too, so that a tree does not run the program for each object.
    last: Option<Result<Lease, S3Error>>,
}

type Lease = (Arc<AwsCredential>, Option<SystemTime>);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<chrono::DateTime<chrono::Utc>>,
}

impl Provider {
    pub(super) fn find(profile: &Profile, allowed: Credentials) -> Result<Self, S3Error> {
        let name = &profile.name;
        if let Some(keys) = fixed(|name| variable(&name.to_ascii_uppercase()), "the environment")? {
            return Ok(keys);
        }
        if FOR_THE_CLI.iter().any(|setting| profile.get(setting).is_some()) {
            let mut command = Command::new("aws");
            command.args(["configure", "export-credentials", "--format=process"]);
            command.arg(format!("--profile={name}"));
            if allowed == Credentials::Environment {
                command.env("AWS_EC2_METADATA_DISABLED", "true");
            }
            let label = format!("`aws configure export-credentials` for the profile {name}");
            return Ok(Self::process(command, label));
        }
        if let Some(keys) = fixed(|name| profile.get(name), &format!("the profile {name}"))? {
            return Ok(keys);
        }
        if let Some(line) = profile.get("credential_process") {
            let mut command = Command::new("sh");
            command.args(["-c", &line]);
            let label = format!("the credential_process of the profile {name}");
            return Ok(Self::process(command, label));
        }
        match allowed {
            Credentials::Cloud => {
                let builder = AmazonS3Builder::from_env().with_bucket_name("unused");
                let store = builder.with_allow_http(true).build().map_err(no_role)?;
                Ok(Self::Cloud(store.credentials().clone()))
            }
            Credentials::Environment => Err(S3Error::Fatal(
                format!(
                    "there are no credentials for S3, in the environment or the profile {name}"
                ),
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or add \
                 --cloud-credentials to ask this machine's metadata service",
            )),
        }
    }

    pub(super) async fn get(&self) -> Result<Arc<AwsCredential>, S3Error> {
        match self {
            Self::Fixed(keys) => Ok(keys.clone()),
            Self::Cloud(provider) => provider.get_credential().await.map_err(no_role),
            Self::Process(process) => {
                let mut process = process.lock().await;
                let lease = match process.last.take() {
                    Some(Ok((_, Some(end)))) if end < SystemTime::now() + RENEWAL_MARGIN => {
                        process.run().await
                    }
                    Some(lease) => lease,
                    None => process.run().await,
                };
                process.last.insert(lease).clone().map(|(keys, _)| keys)
            }
        }
    }

    fn process(command: Command, label: String) -> Self {
        Self::Process(Box::new(Mutex::new(Process { command, label, last: None })))
    }
}

impl Process {
    async fn run(&mut self) -> Result<Lease, S3Error> {
        let advice = "run it by hand; a profile with a role or SSO needs version 2 of the AWS CLI";
        let failed = |how: String| S3Error::Fatal(format!("{} {how}", self.label), advice);
        // Standard input may be the data to encrypt.
        let command = self.command.stdin(Stdio::null()).stdout(Stdio::piped());
        let output = async { command.spawn()?.wait_with_output().await };
        let output = output.await.map_err(|error| failed(format!("did not start: {error}")))?;
        if !output.status.success() {
            return Err(failed(format!("ended with {}", output.status)));
        }
        let printed: Printed = serde_json::from_slice(&output.stdout)
            .map_err(|_| failed("printed no credentials".into()))?;
        let Printed { access_key_id, secret_access_key, session_token, expiration } = printed;
        let keys = checked(access_key_id, secret_access_key, session_token, &self.label)?;
        Ok((keys, expiration.map(Into::into)))
    }
}

/// The keys that `get` finds in `source`, by their names in a profile.
fn fixed(get: impl Fn(&str) -> Option<String>, source: &str) -> Result<Option<Provider>, S3Error> {
    match (get("aws_access_key_id"), get("aws_secret_access_key")) {
        (Some(id), Some(secret)) => {
            checked(id, secret, get("aws_session_token"), source).map(Provider::Fixed).map(Some)
        }
        (None, None) => Ok(None),
        _ => Err(S3Error::Fatal(
            format!("{source} has only one of the access key's id and its secret"),
            "give both; in a profile, indent them alike",
        )),
    }
}

fn checked(
    key_id: String,
    secret_key: String,
    token: Option<String>,
    source: &str,
) -> Result<Arc<AwsCredential>, S3Error> {
    let token = token.filter(|token| !token.is_empty());
    let is_plain = |text: &String| text.bytes().all(|it| it.is_ascii_graphic() && it != b'"');
    if !is_plain(&key_id) || !token.iter().all(is_plain) {
        let problem = format!("the credentials from {source} hold a space, a quote or the like");
        return Err(S3Error::Fatal(problem, "copy them again, with no quotes"));
    }
    Ok(Arc::new(AwsCredential { key_id, secret_key, token }))
}

fn no_role(error: object_store::Error) -> S3Error {
    let advice = "give this machine a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    S3Error::Fatal(format!("the cloud gave no credentials: {error}"), advice)
}
