//! One message and its blocks.

use hames_protocol::{Dialect, Media, Part, ToolCall, ToolResult};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::server::{
    history::{Entry, Speaker, seal},
    read::{contents, is_name, object, parse, required},
    refusal::{Refusal, ensure},
    signature::Signature,
};

const IMAGES: &str = "png jpeg gif webp";
const DOCUMENTS: &str = "pdf csv doc docx xls xlsx html txt md";
const VIDEOS: &str = "mkv mov mp4 webm flv mpeg mpg wmv three_gp";
const MAX_IMAGE_BYTES: usize = 5 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WireMessage<'a> {
    role: &'a str,
    #[serde(borrow)]
    content: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Block<'a> {
    Text(String),
    #[serde(borrow)]
    Json(&'a RawValue),
    Image(File),
    Document(File),
    Video(File),
    ToolUse {
        tool_use_id: String,
        name: String,
        input: &'a RawValue,
        r#type: Option<String>,
    },
    ToolResult {
        tool_use_id: String,
        content: Vec<&'a RawValue>,
        status: Option<Status>,
        r#type: Option<String>,
    },
    ReasoningContent(Reasoning),
    CachePoint(IgnoredAny),
    #[serde(alias = "guardContent", alias = "citationsContent", alias = "searchResult")]
    Audio(IgnoredAny),
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Status {
    Success,
    Error,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Reasoning {
    ReasoningText { text: String, signature: Option<String> },
    RedactedContent(String),
}

#[derive(Deserialize)]
struct File {
    format: String,
    name: Option<String>,
    source: FileSource,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum FileSource {
    Bytes(String),
    #[serde(alias = "text", alias = "content")]
    S3Location(IgnoredAny),
}

pub(super) fn entry(raw: &RawValue) -> Result<Entry, Refusal> {
    let message: WireMessage<'_> = parse(raw)?;
    let speaker = match message.role {
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        _ => {
            return Err(Refusal::invalid(
                "role: Member must satisfy enum value set: [user, assistant]",
            ));
        }
    };
    let parts = parts(&message.content)?;
    ensure!(
        !parts.is_empty(),
        "The content field in the Message object is empty. Add a ContentBlock object and try again."
    );
    for part in &parts {
        let allowed = match part {
            Part::ToolCall(_) | Part::Thinking { .. } => speaker == Speaker::Assistant,
            Part::ToolResult(_) | Part::Media(_) => speaker == Speaker::User,
            _ => true,
        };
        ensure!(allowed, "`{}` messages cannot contain this type of block", message.role);
    }
    Ok(Entry { cache_markers: message.content.len() - parts.len(), ..Entry::new(speaker, parts) })
}

/// Every block but the cache points.
fn parts(blocks: &[&RawValue]) -> Result<Vec<Part>, Refusal> {
    blocks.iter().filter_map(|raw| part(raw).transpose()).collect()
}

fn part(raw: &RawValue) -> Result<Option<Part>, Refusal> {
    let opaque = || Part::Sealed(seal(raw.get()));
    Ok(Some(match parse(raw)? {
        Block::CachePoint(_) => return Ok(None),
        Block::Text(text) => {
            ensure!(
                !text.trim().is_empty(),
                "The text field in the ContentBlock object is blank. Add text to the text field, and try again."
            );
            Part::text(text)
        }
        Block::Json(value) => Part::text(value.get()),
        Block::Image(file) => file.read("image", IMAGES)?.unwrap_or_else(opaque),
        Block::Video(file) => file.read("video", VIDEOS)?.unwrap_or_else(opaque),
        Block::Document(file) => {
            let name = required(file.name.as_ref(), "document.name")?;
            ensure!(
                is_name(name, b" -()[]", 200) && !name.contains("  "),
                "The document file name can only contain alphanumeric characters, whitespace characters, hyphens, \
                 parentheses, and square brackets. The name can't contain more than one consecutive whitespace character."
            );
            file.read("application", DOCUMENTS)?.unwrap_or_else(opaque)
        }
        Block::ToolUse { r#type: Some(kind), .. } if kind == "server_tool_use" => opaque(),
        Block::ToolResult { r#type: Some(_), .. } | Block::Audio(_) => opaque(),
        Block::ToolUse { tool_use_id, name, input, .. } => {
            ensure!(
                is_name(&name, b"_-", 64),
                "toolUse.name: Member must satisfy regular expression pattern: [a-zA-Z0-9_-]+"
            );
            Part::ToolCall(ToolCall::new(
                call_id(tool_use_id)?,
                name,
                object(input, "toolUse.input")?,
            ))
        }
        Block::ToolResult { tool_use_id, content, status, .. } => {
            ensure!(!content.is_empty(), "The content field in the toolResult block is empty.");
            let (call_id, is_error) = (call_id(tool_use_id)?, status == Some(Status::Error));
            Part::ToolResult(ToolResult { call_id, content: contents(parts(&content)?), is_error })
        }
        Block::ReasoningContent(Reasoning::RedactedContent(data)) => {
            Part::Thinking { text: String::new(), sealed: Some(seal(data)) }
        }
        Block::ReasoningContent(Reasoning::ReasoningText { text, signature }) => {
            let signature = required(signature, "thinking.signature")?;
            ensure!(
                Signature::fits(&signature, Dialect::Bedrock, &text),
                "Invalid `signature` in `thinking` block"
            );
            Part::Thinking { text, sealed: Some(seal(signature)) }
        }
    }))
}

fn call_id(id: String) -> Result<String, Refusal> {
    ensure!(
        is_name(&id, b"_.:-", 64),
        "toolUseId: Member must satisfy regular expression pattern: [a-zA-Z0-9_.:-]+"
    );
    Ok(id)
}

impl File {
    /// `None` if the data is not in the request.
    fn read(self, kind: &str, formats: &str) -> Result<Option<Part>, Refusal> {
        let Self { format, name, source } = self;
        ensure!(
            formats.split(' ').any(|it| it == format),
            "format: Member must satisfy enum value set: [{formats}]"
        );
        let FileSource::Bytes(data) = source else { return Ok(None) };
        ensure!(
            !data.is_empty(),
            "source.bytes: Member must have length greater than or equal to 1"
        );
        ensure!(
            kind != "image" || data.len() <= MAX_IMAGE_BYTES,
            "image exceeds 5 MB maximum: {} bytes > {MAX_IMAGE_BYTES} bytes",
            data.len()
        );
        let media = Media::from_base64(format!("{kind}/{format}"), data);
        Ok(Some(Part::Media(name.into_iter().fold(media, Media::named))))
    }
}
