//! The names of the three cell tools, which a script may not call.

use hames_kernel::AnyTool;

pub(crate) const EXECUTE: &str = "execute";
pub(crate) const WAIT: &str = "wait";
pub(crate) const TERMINATE: &str = "terminate";

/// Those of `tools` that a script may call.
pub(crate) fn callable(mut tools: Vec<AnyTool>) -> Vec<AnyTool> {
    tools.retain(|tool| ![EXECUTE, WAIT, TERMINATE].contains(&tool.name()));
    tools
}
