//! Stock programs under restricted grants, which begin while the agent runs.

mod issuing;
mod traffic;

const NAMES: &str = "--names";
/// In the words of both the agent and the nodes, either of which may be the first to refuse one.
const DIGEST: &str = "digest";
