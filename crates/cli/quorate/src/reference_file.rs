//! Reads a reference file as servers do.

use std::path::Path;

use quorate_agent_proto::{Error, Reference};

use crate::failure::{Failure, Outcome};
use crate::streams;

pub(crate) const REWRITE: &str = "write one with `quorate key reference NAME --out FILE`";

/// Takes the first reference, whatever certificates and other text there are.
pub(crate) fn read(file: &Path) -> Outcome<Reference> {
    let blocks = quorate_keyfile::read_blocks(&streams::read_secret(file)?)?;
    let mut references = blocks.iter().map(|der| Reference::from_der(der));
    let found = references.find(|outcome| !matches!(outcome, Err(Error::NotReference)));
    found.unwrap_or(Err(Error::NotReference)).map_err(|error| Failure::new(error, REWRITE))
}
