//! What providers' own tools did, in words. Each provider has a shape for each tool, and adds new ones often.

use serde_json::Value;

use crate::{emitter::Emitter, media::Media, settings::ProviderTool};

/// The members that hold a result's content, in the order that they are shown.
const CONTENT: [&str; 19] = [
    "title",
    "filename",
    "url",
    "text",
    "data",
    "stdout",
    "stderr",
    "logs",
    "output",
    "tool_name",
    "error_code",
    "content",
    "source",
    "results",
    "tool_references",
    "message",
    "json",
    "stdOut",
    "stdErr",
];

/// The text in a result of any shape, a line for each piece. Ids and encrypted data are left out.
pub(super) fn text(result: &Value) -> String {
    fn collect<'a>(value: &'a Value, lines: &mut Vec<&'a str>) {
        match value {
            Value::String(text) if !text.is_empty() && !text.starts_with("data:") => {
                lines.push(text)
            }
            Value::Array(items) => items.iter().for_each(|item| collect(item, lines)),
            Value::Object(_) if value["type"] != "base64" => {
                CONTENT.iter().for_each(|key| collect(&value[key], lines))
            }
            _ => {}
        }
    }
    let mut lines = Vec::new();
    collect(result, &mut lines);
    lines.join("\n")
}

/// Our name for the tool that a provider calls `name`, or its own if we have none.
pub(super) fn tool_name(name: &str) -> &str {
    let tool = match name {
        "search" | "browser_search" | "browser.search" | "GOOGLE_SEARCH_WEB" | "nova_grounding" => {
            ProviderTool::WebSearch
        }
        "visit" | "browser.open" | "URL_CONTEXT" => ProviderTool::WebFetch,
        "python" | "nova_code_interpreter" | "code_interpreter" => ProviderTool::CodeExecution,
        _ if name.ends_with("_code_execution") => ProviderTool::CodeExecution,
        _ => return name,
    };
    tool.name()
}

/// A string that has something in it.
pub(super) fn string(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// A call's input as JSON, whether it came as an object or as text.
pub(super) fn arguments(input: &Value) -> String {
    match input {
        Value::Null => "{}".to_owned(),
        Value::String(json) if json.trim_start().starts_with('{') => json.clone(),
        input => input.to_string(),
    }
}

/// Emits the media at `url`, which is a `data:` URL as a rule.
pub(super) fn emit_image(url: &str, out: &mut Emitter) {
    match url.strip_prefix("data:").and_then(|url| url.split_once(";base64,")) {
        Some((kind, data)) => out.media(Media::from_base64(kind, data)),
        None if url.starts_with("http") => out.media(Media::from_url("image/png", url)),
        None => {}
    }
}
