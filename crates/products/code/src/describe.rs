//! A call in a few words, for any surface.

use hames::{Call, ToolOutput};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    text::clipped,
    tools::{bash::Command, files::Applied},
};

/// The field that says most about a call of one of the agent's own tools.
fn subject(call: &Call) -> Option<&str> {
    let field = match &*call.name {
        "read" | "write" | "edit" => "path",
        "grep" | "glob" => "pattern",
        "bash" => "command",
        "execute" => "code",
        "search" => "task",
        _ => return None,
    };
    call.input.get(field).and_then(Value::as_str)
}

fn name(call: &Call) -> &str {
    match Command::of(call) {
        Some(command) if command.outside_sandbox => "bash, OUTSIDE THE SANDBOX",
        _ => &call.name,
    }
}

/// One line.
pub(crate) fn title(call: &Call) -> String {
    let subject = subject(call).map_or_else(|| call.input.to_string(), String::from);
    format!("{}: {}", name(call), clipped(&subject.trim().replace('\n', " ⏎ "), 120))
}

/// All of it, as an approval must show.
pub(crate) fn in_full(call: &Call) -> String {
    let subject = subject(call).map_or_else(|| format!("{:#}", call.input), String::from);
    let separator = if subject.contains('\n') { "\n" } else { " " };
    format!("{}:{separator}{subject}", name(call))
}

/// The diff that a call of `write` or `edit` made.
pub(crate) fn diff_of(output: &ToolOutput) -> Option<String> {
    Applied::deserialize(&output.details).ok().map(|applied| applied.diff)
}
