//! Debian's programs on split keys, configured as `docs/guide/servers.md` says.

mod acme;
mod config;
mod curl;
mod host;
mod mail;
mod recipe;
mod server;
mod web;
