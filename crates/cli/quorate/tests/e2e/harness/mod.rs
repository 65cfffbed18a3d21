//! Starts clusters and servers on loopback, and runs commands against them.

mod cluster;
mod kubernetes;
pub(crate) mod manual;
mod network;
mod nginx;
mod shell;
pub(crate) mod site;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::kubernetes::ControlPlane;
pub(crate) use self::network::{NameServer, Switch};
pub(crate) use quorate_testkit::eventually;

pub(crate) use self::nginx::Nginx;
pub(crate) use self::shell::{Daemon, Shell, free_port};
