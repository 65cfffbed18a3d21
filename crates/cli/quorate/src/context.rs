//! Who is calling: the home folder and the admin's key.

use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_agent::DoorSettings;
use quorate_client::admin::Admin;
use quorate_client::{Client, Home, Signer};

use crate::failure::{Failure, Outcome};
use crate::terminal::{self, Consent};

#[derive(clap::Args)]
#[command(next_help_heading = "Identity")]
pub(crate) struct Context {
    /// The folder with your identity and the cluster's description [default: ~/.config/quorate]
    #[arg(long, env = "QUORATE_HOME", global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    /// The SSH key that signs changes: a private key, or a .pub whose key is in ssh-agent
    #[arg(long, env = "QUORATE_ADMIN_KEY", global = true, value_name = "FILE")]
    admin_key: Option<PathBuf>,
    /// How long other admins have to approve, where a change takes several [default: 4h]
    #[arg(long, global = true, value_name = "TIME", value_parser = humantime::parse_duration)]
    proposal_expiry: Option<Duration>,
    /// Where a change takes several admins, print the id of its proposal and exit
    #[arg(long, global = true)]
    no_wait: bool,
}

impl Context {
    pub(crate) fn home(&self) -> Outcome<Home> {
        let dir = self.home.clone().or_else(|| Some(std::env::home_dir()?.join(".config/quorate")));
        let dir = dir.ok_or_else(|| Failure::new("there is no home folder", "set QUORATE_HOME"))?;
        checked(Home::new(dir))
    }

    /// The folder of the agent that serves this host.
    pub(crate) fn agent(&self) -> Outcome<Home> {
        checked(self.home()?.agent()?)
    }

    pub(crate) fn client(&self) -> Outcome<Client> {
        Ok(Client::open(&self.home()?)?)
    }

    pub(crate) fn admin(&self) -> Outcome<Admin> {
        self.admin_of(&self.client()?)
    }

    pub(crate) fn admin_with(&self, consent: Consent) -> Outcome<Admin> {
        Ok(self.admin()?.with_operator(consent))
    }

    pub(crate) fn admin_of(&self, client: &Client) -> Outcome<Admin> {
        let admin =
            Admin::new(client, open_signer(&self.admin_key()?)?).with_operator(Consent::NONE);
        let admin = if self.no_wait { admin.without_waiting() } else { admin };
        Ok(match self.proposal_expiry {
            Some(life) => admin.with_proposal_life(life),
            None => admin,
        })
    }

    pub(crate) fn admin_key(&self) -> Outcome<PathBuf> {
        let home = self.home()?;
        let remembered = home.settings()?.admin_key.map(|path| home.dir().join(path));
        self.admin_key.clone().or(remembered).ok_or_else(|| {
            Failure::new(
                "this command needs an admin's SSH key",
                "pass --admin-key FILE, or set `admin_key` in client.toml under QUORATE_HOME",
            )
        })
    }
}

/// Refuses a mistyped table in `client.toml`, which the client alone would take for a door's.
fn checked(home: Home) -> Outcome<Home> {
    if home.settings_path().exists() {
        DoorSettings::read(&home)?;
    }
    Ok(home)
}

pub(crate) fn open_signer(path: &Path) -> Outcome<Signer> {
    Ok(Signer::open(path, || {
        terminal::ask_secret(&format!("Passphrase for {}: ", path.display()))
    })?)
}
