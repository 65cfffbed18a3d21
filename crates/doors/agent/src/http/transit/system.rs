//! What clients ask about the server and their token before they use a key. The door presents
//! itself as a lone Vault that is initialised and unsealed.

use std::time::{Duration, UNIX_EPOCH};

use axum::http::header::CONNECTION;
use axum::response::{IntoResponse, Response};
use quorate_wire::unix_time;
use serde_json::{Value, json};

use super::{Failure, Outcome, reply};
use crate::http::bearer::Bearer;
use crate::http::refusal::json;

/// Clients choose features by it, so it is that of the Vault with which the tests compare.
const VERSION: &str = "2.0.0+quorate";
/// The end of the year 9999, which is as far as RFC 3339 goes.
const LAST_TIME: u64 = 253_402_300_799;

#[derive(Clone, Copy)]
pub(super) enum Status {
    Health,
    Seal,
    Leader,
    Init,
}

#[derive(Clone, Copy)]
pub(super) enum Session {
    LookUp,
    Renew,
    Mounts,
}

impl Status {
    pub(super) fn respond(self) -> Response {
        let status = match self {
            Self::Health => json!({
                "initialized": true,
                "sealed": false,
                "standby": false,
                "performance_standby": false,
                "replication_performance_mode": "disabled",
                "replication_dr_mode": "disabled",
                "replication_primary_canary_age_ms": 0,
                "server_time_utc": unix_time(),
                "version": VERSION,
                "enterprise": false,
                "cluster_name": "quorate",
                "cluster_id": "",
                "echo_duration_ms": 0,
                "clock_skew_ms": 0,
            }),
            Self::Seal => json!({
                "type": "shamir",
                "initialized": true,
                "sealed": false,
                "t": 1,
                "n": 1,
                "progress": 0,
                "nonce": "",
                "version": VERSION,
                "build_date": "",
                "migration": false,
                "cluster_name": "quorate",
                "cluster_id": "",
                "recovery_seal": false,
                "storage_type": "quorate",
            }),
            Self::Leader => json!({
                "ha_enabled": false,
                "is_self": false,
                "active_time": "0001-01-01T00:00:00Z",
                "leader_address": "",
                "leader_cluster_address": "",
                "performance_standby": false,
                "performance_standby_last_remote_wal": 0,
            }),
            Self::Init => json!({ "initialized": true }),
        };
        // The door soon drops a connection that shows no token, perhaps during its next request.
        ([(CONNECTION, "close")], json(&status)).into_response()
    }
}

impl Session {
    pub(super) fn respond(self, bearer: &Bearer, token: &str) -> Outcome<Response> {
        match self {
            Self::LookUp => Ok(reply("token", describe(bearer, token), Vec::new())),
            Self::Renew => Err(Failure::invalid("lease is not renewable")),
            Self::Mounts => {
                let config = json!({ "default_lease_ttl": 0, "max_lease_ttl": 0 });
                let mount =
                    json!({ "type": "transit", "description": "Quorate", "config": config });
                Ok(reply("system", json!({ "transit/": mount }), Vec::new()))
            }
        }
    }
}

/// `vault login` stores the `id` as its token.
fn describe(Bearer { record, .. }: &Bearer, token: &str) -> Value {
    let date = |time: u64| {
        humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(time.min(LAST_TIME))).to_string()
    };
    // A life of 0 has no end.
    let life_from = |start| record.expires_at.map_or(0, |end| end.saturating_sub(start).max(1));
    json!({
        "id": token,
        "accessor": "",
        "display_name": record.label,
        "creation_time": record.unix_time,
        "issue_time": date(record.unix_time),
        "expire_time": record.expires_at.map(date),
        "creation_ttl": life_from(record.unix_time),
        "explicit_max_ttl": life_from(record.unix_time),
        "ttl": life_from(unix_time()),
        "renewable": false,
        "policies": ["default"],
        "entity_id": "",
        "meta": null,
        "num_uses": 0,
        "orphan": true,
        "path": "auth/token/create",
        "type": "service",
    })
}
