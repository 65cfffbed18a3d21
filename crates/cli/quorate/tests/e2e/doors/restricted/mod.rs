//! Stock programs under restricted grants, which begin while the agent runs.

mod issuing;
mod traffic;

const NAMES: &str = "--names";
const DIGEST: &str = "no bare digest";
