//! What `make package` builds, installed as `docs/operate/install.md` says.

mod alerts;
mod dashboard;
mod deb;
mod helm;
mod host;
mod tarball;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../packaging");
const PAGE: &str = include_str!("../../../../../../docs/operate/install.md");
