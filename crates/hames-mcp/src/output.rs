//! A server's results as a model reads them.

use hames_kernel::ToolOutput;
use hames_protocol::{Content, Media};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

/// A structured result is also the output's `details`.
pub(crate) fn of_call(result: CallToolResult) -> ToolOutput {
    let mut content: Vec<_> = result.content.into_iter().flat_map(of_block).collect();
    let details = result.structured_content.unwrap_or_default();
    if !details.is_null() && !content.iter().any(|piece| repeats(piece, &details)) {
        content.push(Content::text(details.to_string()));
    }
    ToolOutput { content, details, is_error: result.is_error == Some(true), ..Default::default() }
}

pub(crate) fn of_resource(resource: ResourceContents) -> Vec<Content> {
    match resource {
        ResourceContents::TextResourceContents { uri, text, .. } => {
            vec![Content::text(format!("Resource {uri}:")), Content::text(text)]
        }
        ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
            let kind = mime_type.unwrap_or_else(|| "application/octet-stream".into());
            vec![Content::text(format!("Resource {uri}:")), of_bytes(&kind, blob)]
        }
        other => vec![as_json(&other)],
    }
}

fn of_block(block: ContentBlock) -> Vec<Content> {
    let piece = match block {
        ContentBlock::Text(it) => Content::text(it.text),
        ContentBlock::Image(it) => of_bytes(&it.mime_type, it.data),
        ContentBlock::Audio(it) => of_bytes(&it.mime_type, it.data),
        ContentBlock::Resource(it) => return of_resource(it.resource),
        ContentBlock::ResourceLink(link) => {
            let about = link.description.map(|text| format!(": {text}")).unwrap_or_default();
            Content::text(format!("Link to resource {} ({}){about}", link.uri, link.name))
        }
        other => as_json(&other),
    };
    vec![piece]
}

/// Servers mislabel images, and a provider refuses every request that holds one, so the bytes decide.
fn of_bytes(kind: &str, base64: String) -> Content {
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

/// A kind of content that is newer than this crate.
fn as_json(content: &impl serde::Serialize) -> Content {
    Content::text(serde_json::to_string(content).unwrap_or_default())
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
