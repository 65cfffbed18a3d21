//! The provider inside real programs, with a stand-in for the agent that holds the whole key.

mod agent;
mod commands;
mod curves;
mod haproxy;
mod host;
mod loading;
mod newest;
mod nginx;
mod old_hosts;
mod pss;
mod server;
mod signing;
mod site;
mod tls;
