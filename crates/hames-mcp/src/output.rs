//! A server's results as a model reads them. Whatever has no known form is passed on as JSON.

use hames_kernel::ToolOutput;
use hames_protocol::{Content, Media, Message, Part, Role};
use serde_json::Value;

use crate::wire::{field, is_error, items};

/// A structured result is also the output's `details`.
pub(crate) fn of_call(result: &Value) -> ToolOutput {
    let details = field(result, &["structuredContent", "structured_content"]).clone();
    let is_protocol_key = |key: &String| {
        matches!(
            &**key,
            "content"
                | "structuredContent"
                | "structured_content"
                | "isError"
                | "is_error"
                | "resultType"
                | "_meta"
        )
    };
    let blocks = match result.as_object() {
        Some(fields) if fields.is_empty() || fields.keys().any(is_protocol_key) => {
            field(result, &["content", "toolResult"])
        }
        Some(fields) => fields.get("toolResult").unwrap_or(result),
        None => result,
    };
    let mut content: Vec<_> = items(blocks).iter().flat_map(of_block).collect();
    if !details.is_null() && !content.iter().any(|piece| repeats(piece, &details)) {
        content.push(Content::text(details.to_string()));
    }
    ToolOutput { content, details, is_error: is_error(result), ..Default::default() }
}

pub(crate) fn of_resources(result: &Value) -> ToolOutput {
    ToolOutput {
        content: items(&result["contents"]).iter().flat_map(of_resource).collect(),
        ..Default::default()
    }
}

pub(crate) fn of_prompt(result: &Value) -> Vec<Message> {
    let message = |message: &Value| {
        let role = if message["role"] == "assistant" { Role::Assistant } else { Role::User };
        let parts = items(&message["content"]).iter().flat_map(of_block).map(|piece| match piece {
            Content::Media(media) => Part::Media(media),
            text => Part::text(Content::join_text(&[text])),
        });
        Message::new(role, parts)
    };
    items(&result["messages"]).iter().map(message).collect()
}

fn of_resource(resource: &Value) -> Vec<Content> {
    let content = match (&resource["text"], resource["blob"].as_str()) {
        (Value::Null, Some(blob)) => of_bytes(resource, blob),
        (Value::Null, None) => return vec![as_text(resource)],
        (text, _) => as_text(text),
    };
    let heading = resource["uri"].as_str().map(|uri| Content::text(format!("Resource {uri}:")));
    heading.into_iter().chain([content]).collect()
}

fn of_block(block: &Value) -> Vec<Content> {
    let text = |key| block[key].as_str();
    let piece = match (text("type"), text("data"), text("uri")) {
        _ if block.is_null() => return Vec::new(),
        (Some("text") | None, ..) if block.get("text").is_some() => as_text(&block["text"]),
        (Some("image" | "audio"), Some(data), _) => of_bytes(block, data),
        (Some("resource"), ..) => return of_resource(block.get("resource").unwrap_or(block)),
        (Some("resource_link"), _, Some(uri)) => {
            let name = text("name").map(|name| format!(" ({name})")).unwrap_or_default();
            let about = text("description").map(|text| format!(": {text}")).unwrap_or_default();
            Content::text(format!("Link to resource {uri}{name}{about}"))
        }
        _ => as_text(block),
    };
    vec![piece]
}

fn as_text(value: &Value) -> Content {
    match value {
        Value::String(text) => Content::text(text),
        other => Content::text(other.to_string()),
    }
}

/// Servers mislabel images, and a provider refuses every request that holds one, so the bytes decide.
fn of_bytes(holder: &Value, data: &str) -> Content {
    let url = data.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let label = field(holder, &["mimeType", "mime_type"]).as_str().or(url.map(|(kind, _)| kind));
    let kind = label.unwrap_or(if holder["type"] == "image" {
        "image/*"
    } else {
        "application/octet-stream"
    });
    let base64: String = url.map_or(data, |(_, data)| data).split_ascii_whitespace().collect();
    if let Some(image) = Media::image_from_base64(base64.as_str()) {
        return Content::Media(image);
    }
    let media = Media::from_base64(kind, base64);
    let is_text = kind.starts_with("text/") || kind.ends_with("json") || kind.ends_with("xml");
    match media.bytes().filter(|_| is_text).and_then(|bytes| String::from_utf8(bytes).ok()) {
        Some(text) => Content::text(text),
        None if media.is_image() => {
            Content::text(format!("[Left out: a `{kind}` that is no PNG, JPEG, GIF or WebP file.]"))
        }
        None => Content::Media(media),
    }
}

/// Whether `piece` already says what `structured` does. SDKs wrap a plain result in an object of one field.
fn repeats(piece: &Content, structured: &Value) -> bool {
    let Content::Text { text } = piece else { return false };
    let parsed = serde_json::from_str::<Value>(text).ok();
    let wrapped =
        structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    let says = |value: &Value| value == text || parsed.as_ref() == Some(value);
    says(structured) || wrapped.is_some_and(says)
}
