//! The agent's own tools. Python cells, skills and MCP tools come from the library.

pub(crate) mod bash;
pub(crate) mod change;
pub(crate) mod files;
pub(crate) mod search;

/// The most text that a read or a command gives the model.
const MAX_RESULT_BYTES: usize = 30_000;
