//! The agent's own tools. Python cells, skills and MCP tools come from the library.

pub(crate) mod bash;
pub(crate) mod change;
pub(crate) mod files;
pub(crate) mod search;

/// The most text that a read or a command gives the model.
const MAX_RESULT_BYTES: usize = 30_000;

/// At most `limit` bytes of `line`, with a mark if there was more.
pub(crate) fn clipped(line: &str, limit: usize) -> String {
    let mark = if line.len() > limit { "…" } else { "" };
    format!("{}{mark}", &line[..line.floor_char_boundary(limit)])
}
