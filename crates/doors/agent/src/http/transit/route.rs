//! Which operation a path asks for, and what that operation takes.

use axum::http::{Method, StatusCode, Uri};
use quorate_client::{Hash, Key, Operations};
use quorate_wire::printable;
use serde_json::Value;

use super::export::Export;
use super::fields::{BINDING, flag, wrong};
use super::parameters::Names;
use super::system::{Session, Status};
use super::{Failure, Outcome, signing};

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Encrypt,
    Decrypt,
    Rewrap,
    DataKey {
        reveals: bool,
    },
    /// Signing, with the hash that the path names, if it does.
    Sign(Option<Hash>),
    Verify(Option<Hash>),
    ReadKey,
    WriteKey,
    Export(Export),
}

pub(super) enum Route<'a> {
    /// What Vault tells anyone.
    Status(Status),
    Session(Session),
    /// The names that come `after` one, which is OpenBao's way of paging.
    List {
        after: &'a str,
        limit: usize,
    },
    /// With the name of its key.
    Key(Operation, &'a str),
}

pub(super) fn parse<'a>(method: &Method, uri: &'a Uri) -> Outcome<Route<'a>> {
    let segments: Vec<_> = uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
    let query = |name: &str| {
        let pairs = uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
        pairs.filter(|pair| pair.0 == name).map(|pair| pair.1).find(|value| !value.is_empty())
    };
    let verb = match method.as_str() {
        "GET" if query("list").map_or(Ok(false), |it| flag("list", it))? => "LIST",
        "PUT" => "POST",
        other => other,
    };
    let route = match (verb, segments.strip_prefix(&["v1"]).unwrap_or_default()) {
        ("GET" | "HEAD", ["sys", "health"]) => Some(Route::Status(Status::Health)),
        ("GET", ["sys", "seal-status"]) => Some(Route::Status(Status::Seal)),
        ("GET", ["sys", "leader"]) => Some(Route::Status(Status::Leader)),
        ("GET", ["sys", "init"]) => Some(Route::Status(Status::Init)),
        ("GET", ["sys", "mounts"]) => Some(Route::Session(Session::Mounts)),
        ("GET" | "POST", ["auth", "token", "lookup-self"]) => Some(Route::Session(Session::LookUp)),
        ("POST", ["auth", "token", "renew-self"]) => Some(Route::Session(Session::Renew)),
        ("LIST", ["transit", "keys"]) => {
            let limit = query("limit").map_or(Ok(0), str::parse::<isize>);
            let limit = limit.map_err(|_| wrong("limit", "a number"))?;
            let limit = if limit > 0 { limit.unsigned_abs() } else { usize::MAX };
            Some(Route::List { after: query("after").unwrap_or_default(), limit })
        }
        (_, ["transit", rest @ ..]) => on_key(verb, rest, query("format"))?,
        _ => None,
    };
    // Not 404, which Vault's clients take for an empty answer without showing why.
    route.ok_or_else(|| {
        let message = format!(
            "unsupported operation: {}; hint: /v1/transit has encrypt, decrypt, rewrap, datakey, \
             sign, verify, keys and export/public-key, and `quorate key` manages keys",
            printable(&format!("{method} {}", uri.path()))
        );
        Failure::new(StatusCode::METHOD_NOT_ALLOWED, message)
    })
}

fn on_key<'a>(verb: &str, path: &[&'a str], format: Option<&str>) -> Outcome<Option<Route<'a>>> {
    let hash = || path.get(2).map(|name| signing::hash_named(name)).transpose();
    let (operation, name) = match (verb, path) {
        ("GET", &["keys", name]) => (Operation::ReadKey, name),
        ("POST", &["keys", name]) => (Operation::WriteKey, name),
        ("POST", &["encrypt", name]) => (Operation::Encrypt, name),
        ("POST", &["decrypt", name]) => (Operation::Decrypt, name),
        ("POST", &["rewrap", name]) => (Operation::Rewrap, name),
        ("POST", &["datakey", kind @ ("plaintext" | "wrapped"), name]) => {
            (Operation::DataKey { reveals: kind == "plaintext" }, name)
        }
        ("POST", &["sign", name] | &["sign", name, _]) => (Operation::Sign(hash()?), name),
        ("POST", &["verify", name] | &["verify", name, _]) => (Operation::Verify(hash()?), name),
        ("GET", &["export", kind, name] | &["export", kind, name, _]) => {
            (Operation::Export(Export::parse(kind, path.get(3).copied(), format)?), name)
        }
        _ => return Ok(None),
    };
    Ok(Some(Route::Key(operation, name)))
}

impl Operation {
    /// As in Vault, any other gets a warning.
    pub(super) fn parameters(self) -> Names {
        const BATCH: &[&str] = &["batch_input", "reference", "partial_failure_response_code"];
        // `context` is for derived keys, of which there are none.
        const SIGNED: &[&str] = &["input", "context", "prehashed", "hash_algorithm", "algorithm"];
        const SCHEME: &[&str] = &["signature_algorithm", "salt_length", "marshaling_algorithm"];
        // These describe the key that Vault would make if there were none.
        const NEW_KEY: &[&str] = &["type", "convergent_encryption"];
        match self {
            Self::Encrypt => &[&["plaintext", "key_version"], NEW_KEY, BINDING, BATCH],
            Self::Decrypt => &[&["ciphertext"], BINDING, BATCH],
            Self::Rewrap => &[&["ciphertext", "key_version"], BINDING, BATCH],
            Self::DataKey { .. } => &[&["bits", "key_version"], BINDING],
            Self::Sign(_) => &[&["key_version"], SIGNED, SCHEME, BATCH],
            Self::Verify(_) => &[&["signature"], SIGNED, SCHEME, BATCH],
            Self::ReadKey | Self::Export(_) => &[],
            Self::WriteKey => &[&["type"]],
        }
    }

    pub(super) fn needs_latest_version(self) -> bool {
        matches!(self, Self::Encrypt | Self::Rewrap | Self::DataKey { .. })
    }

    /// The nodes check this too, but encrypting and verifying do not reach them.
    pub(super) fn check_use(self, key: &Key) -> Outcome<()> {
        let (wanted, what) = match self {
            Self::Sign(_) | Self::Verify(_) => (Operations::SIGN, "signing"),
            Self::Export(_) => (Operations::SIGN, "exporting"),
            Self::ReadKey | Self::WriteKey => {
                (Operations::SIGN.with(Operations::STORAGE), "Transit")
            }
            _ => (Operations::STORAGE, "encryption"),
        };
        if key.uses().overlaps(wanted) {
            return Ok(());
        }
        let (name, uses) = (key.name(), key.uses());
        Err(Failure::invalid(format!(
            "the key {name} is for {uses}, so {what} is unsupported; hint: Transit encrypts with \
             a key for storage, and signs with a key for sign"
        )))
    }

    /// Fills in what Vault has in the result of every item, a failed one too.
    pub(super) fn complete(self, result: &mut Value) {
        let (name, default) = match self {
            Self::Decrypt => ("plaintext", Value::from("")),
            Self::Sign(_) => ("key_version", 0.into()),
            Self::Verify(_) => ("valid", false.into()),
            _ => return,
        };
        if result.get(name).is_none() {
            result[name] = default;
        }
    }

    /// A failure to find the key, as Vault reports it for this operation.
    pub(super) fn restate(self, failure: Failure) -> Failure {
        match self {
            _ if failure.status != StatusCode::NOT_FOUND => failure,
            Self::ReadKey | Self::Export(_) => failure,
            Self::WriteKey => {
                Failure::invalid("creating a key is unsupported; hint: use `quorate key create`")
            }
            _ => Failure::invalid(failure.message),
        }
    }
}
