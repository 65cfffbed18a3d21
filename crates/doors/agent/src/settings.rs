//! The tables of `client.toml` that open doors. Each door defines its own.

use quorate_client::{Error, Home};
use quorate_fs::FileError;
use serde::{Deserialize, Serialize};

use crate::{AwsKmsSettings, HttpSettings, KmsSettings, SshSettings, TangSettings};

/// The doors that an agent opens besides the local one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DoorSettings {
    /// Opens the HTTP door of an agent in this folder.
    pub http: Option<HttpSettings>,
    /// Each opens an ssh-agent socket.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ssh: Vec<SshSettings>,
    /// Opens the socket for Kubernetes.
    pub kms: Option<KmsSettings>,
    /// Opens the AWS KMS door.
    pub aws_kms: Option<AwsKmsSettings>,
    /// Opens the Tang door.
    pub tang: Option<TangSettings>,
}

impl DoorSettings {
    const TABLES: &[&str] = &["http", "ssh", "kms", "aws_kms", "tang"];

    /// Reads them from a home, and refuses a table that no door has.
    pub fn read(home: &Home) -> Result<Self, Error> {
        let (tables, path) = (home.settings()?.doors, home.settings_path());
        if let Some(name) = tables.keys().find(|name| !Self::TABLES.contains(&name.as_str())) {
            return Err(quorate_fs::unknown_field(&path, name).into());
        }
        // From the file again, so that an error can name its line.
        Ok(if tables.is_empty() { Self::default() } else { quorate_fs::read_toml(&path)? })
    }

    /// Replaces them in a home, and keeps its other settings.
    pub fn save(&self, home: &Home) -> Result<(), Error> {
        let mut settings = home.settings()?;
        settings.doors = toml::Table::try_from(self)
            .map_err(|error| FileError::invalid(&home.settings_path(), error))?;
        home.save_settings(&settings)
    }
}
