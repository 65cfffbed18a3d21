//! One profile of `~/.aws/config` and `~/.aws/credentials`, as the AWS CLI reads them.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use configparser::ini::Ini;

use super::variable;
use crate::error::{At, Cause, Error};

type Section = HashMap<String, String>;

pub(super) struct Profile {
    pub(super) name: String,
    /// A nested setting has its parent's name in front, as in `s3.endpoint_url`.
    settings: Section,
}

impl Profile {
    /// Reads the profile that `AWS_PROFILE` names, which must exist, or else the default one.
    pub(super) fn load() -> Result<Self, Cause> {
        let named = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let name = named.clone().unwrap_or("default".into());
        let mut config = read("AWS_CONFIG_FILE", "config")?;
        let sections = [
            config.remove("default").filter(|_| name == "default"),
            config.remove(&format!("profile {name}")),
            read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?.remove(&name),
        ];
        if named.is_some() && name != "default" && sections.iter().all(Option::is_none) {
            return Err(Cause::refused(
                format!("there is no AWS profile named {name:?}"),
                "check AWS_PROFILE; a section is [profile NAME] in ~/.aws/config, and [NAME] in \
                 ~/.aws/credentials",
            ));
        }
        let mut settings: Section = sections.into_iter().flatten().flatten().collect();
        if let Some(services) = settings.get("services") {
            let missing = format!("the AWS config file has no section [services {services}]");
            let section = config.remove(&format!("services {services}"));
            settings.extend(section.ok_or(Cause::refused(missing, "add it"))?);
        }
        Ok(Self { name, settings })
    }

    pub(super) fn get(&self, setting: &str) -> Option<String> {
        self.settings.get(setting).filter(|value| !value.is_empty()).cloned()
    }
}

/// The sections of the file that `variable_name` names, or else of `~/.aws/{name}`.
fn read(variable_name: &str, name: &str) -> Result<HashMap<String, Section>, Error> {
    let named = variable(variable_name);
    let path = expand_home(&named.clone().unwrap_or(format!("~/.aws/{name}")));
    let bytes = match std::fs::read(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Vec::new()
        }
        // A service may be kept out of the home folder.
        Err(error) if error.kind() == ErrorKind::PermissionDenied && named.is_none() => Vec::new(),
        bytes => bytes.at(path.display())?,
    };
    parse(&quorate_fs::decode_text(&bytes)).at(path.display())
}

pub(super) fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn parse(text: &str) -> Result<HashMap<String, Section>, Cause> {
    if text.contains('\0') {
        return Err(Cause::refused("it is not text in UTF-8", "save it as UTF-8"));
    }
    let mut ini = Ini::new_cs();
    ini.set_default_section("");
    ini.set_multiline(true);
    ini.set_inline_comment_symbols(Some(&[]));
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let sections = ini.read(text);
    let sections = sections.map_err(|problem| Cause::refused(problem, "correct that line"))?;
    let title = |title: &str| {
        title.split_whitespace().collect::<Vec<_>>().join(" ").replace(['"', '\''], "")
    };
    Ok(sections.into_iter().map(|(name, settings)| (title(&name), flatten(settings))).collect())
}

fn flatten(settings: HashMap<String, Option<String>>) -> Section {
    let mut flat = Section::new();
    for (name, value) in settings {
        let (name, value) = (name.to_ascii_lowercase(), value.unwrap_or_default());
        let (first, nested) = value.split_once('\n').unwrap_or((&value, ""));
        for (inner, value) in nested.lines().filter_map(|line| line.split_once('=')) {
            flat.insert(format!("{name}.{}", inner.trim()), without_comment(value).into());
        }
        let first = if name == "credential_process" { first } else { without_comment(first) };
        flat.insert(name, first.into());
    }
    flat
}

/// A secret may hold `#` or `;`, so only one that follows a space starts a comment.
fn without_comment(value: &str) -> &str {
    let start = [" #", " ;", "\t#", "\t;"].iter().filter_map(|mark| value.find(mark)).min();
    value[..start.unwrap_or(value.len())].trim()
}
