//! One module a command.

pub(crate) mod admin;
pub(crate) mod agent;
pub(crate) mod audit;
pub(crate) mod backup;
pub mod bench;
pub(crate) mod client;
pub(crate) mod cluster;
pub(crate) mod cluster_file;
pub(crate) mod derive;
pub mod dev;
pub(crate) mod doctor;
pub(crate) mod grant;
mod grant_rules;
mod jwt;
pub(crate) mod key;
pub(crate) mod manual;
pub(crate) mod node;
pub(crate) mod objects;
pub(crate) mod openssl_config;
pub(crate) mod oprf;
pub(crate) mod plan;
pub(crate) mod proposal;
pub(crate) mod sign;
pub(crate) mod status;
pub(crate) mod token;
pub(crate) mod trust;
pub(crate) mod wg;
