//! The driver's tools, for clients that have no agent loop of their own.

use serde_json::{Value, json};

use crate::contract::{Log, blob_text, brief};

/// Each tool's name, description and schema.
pub(crate) fn specs() -> [(&'static str, &'static str, Value); 6] {
    let object = |kind: &str, names: &[&str]| {
        let properties: serde_json::Map<_, _> =
            names.iter().map(|name| (name.to_string(), json!({"type": kind}))).collect();
        json!({"type": "object", "properties": properties, "required": names})
    };
    [
        ("add", "Adds two integers.", object("integer", &["a", "b"])),
        ("blob", "Returns that many bytes of text.", object("integer", &["bytes"])),
        ("sleep", "Waits for that many milliseconds.", object("integer", &["ms"])),
        ("fail", "Always fails.", object("", &[])),
        ("boom", "Always panics.", object("", &[])),
        (
            "write_note",
            "Writes a note and returns its length in bytes.",
            object("string", &["path", "content"]),
        ),
    ]
}

/// Runs one of the tools that the workloads call.
pub(crate) fn run(name: &str, input: &Value, log: &Log) -> String {
    let number = |key: &str| input[key].as_u64().unwrap_or_default();
    let text = |key: &str| input[key].as_str().unwrap_or_default();
    let (args, result) = match name {
        "add" => (input.clone(), (number("a") + number("b")).to_string()),
        "blob" => (input.clone(), blob_text(number("bytes") as usize)),
        "write_note" => {
            let args = json!({"path": brief(text("path")), "content": brief(text("content"))});
            (args, text("content").len().to_string())
        }
        _ => return format!("`{name}` is not part of any workload"),
    };
    log.add(name, args);
    result
}
