//! Running in production: approvals, grants, audit, backup, sealing and monitoring.

mod audit;
mod backup;
mod expiry;
mod export;
mod floods;
mod foreign_backup;
mod grants;
pub(crate) mod monitoring;
mod networks;
mod pss;
mod reload;
mod restore;
mod sealing;
mod silence;
mod slowness;
mod spiffe;
mod stale_backup;
mod swap;

pub(crate) const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
