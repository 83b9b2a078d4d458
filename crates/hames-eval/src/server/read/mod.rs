//! Requests as each service reads them, and the rules that it holds them to.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod openai;
mod responses;
mod schema;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

pub(super) use gemini::is_early as is_early_gemini;
use hames_protocol::{
    Content, Dialect, Effort, ErrorKind, Media, Part, Request, ToolChoice, ToolSpec,
};
pub(super) use responses::AFTER_REASONING;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    history::{History, Source, Speaker, digest},
    refusal::{Refusal, ensure},
    route::Route,
    write::Draft,
};

/// A request that broke no rule.
pub(super) struct Asked {
    pub(super) request: Request,
    pub(super) history: History,
    pub(super) draft: Draft,
}

impl Asked {
    /// One request extends another if its digests begin with the other's.
    pub(super) fn digests(&self) -> Vec<u64> {
        let mut digests = vec![digest(&self.draft.model), root_digest(&self.request)];
        self.history.entries.iter().for_each(|entry| digests.extend_from_slice(&entry.digests));
        digests
    }
}

fn root_digest(request: &Request) -> u64 {
    let tools = request.tools.iter().map(|tool| (tool.name(), tool.description(), tool.schema()));
    digest((&request.system, tools.collect::<Vec<_>>()))
}

pub(super) fn max_body_bytes(dialect: Dialect) -> usize {
    match dialect {
        Dialect::Anthropic => 128_000_000,
        Dialect::Gemini | Dialect::Bedrock => 20 << 20,
        _ => 512_000_000,
    }
}

pub(super) fn read(route: Route<'_>, source: &Source<'_>) -> Result<Asked, Refusal> {
    let (asked, max_images) = match route.dialect {
        Dialect::Anthropic => (anthropic::read(route, source)?, 600),
        Dialect::Bedrock => (bedrock::read(route, source)?, 600),
        Dialect::OpenAiResponses => (responses::read(route.vendor, source)?, 1500),
        Dialect::Gemini => (gemini::read(route, source)?, 3600),
        _ => (chat::read(route.vendor, source)?, 1500),
    };
    let images: usize = asked.history.entries.iter().map(|entry| entry.images.len()).sum();
    ensure!(images <= max_images, "Too many images: {images}, and the maximum is {max_images}");
    if route.vendor == "alternating" {
        check_alternation(&asked.history)?;
    }
    let mut names = HashSet::new();
    for tool in asked.request.tools.iter() {
        ensure!(names.insert(tool.name()), "tools: Tool names must be unique: `{}`", tool.name());
    }
    if let ToolChoice::Tool(name) = &asked.request.settings.tool_choice {
        ensure!(names.contains(name.as_str()), "tool_choice: Tool '{name}' not found in tools");
    }
    Ok(asked)
}

/// The rule of Mistral's and Gemma's chat templates, which llama.cpp reports as a 500. Calls and results do not count.
fn check_alternation(history: &History) -> Result<(), Refusal> {
    let spoken = history.entries.iter().filter(|entry| {
        let message = &entry.message;
        entry.speaker != Speaker::System
            && message.tool_calls().count() + message.tool_results().count() == 0
    });
    if spoken.enumerate().all(|(at, entry)| (entry.speaker == Speaker::User) == (at % 2 == 0)) {
        return Ok(());
    }
    let words = "After the optional system message, conversation roles must alternate user/assistant/user/assistant/...";
    Err(Refusal::new(ErrorKind::Server, words))
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, Refusal> {
    Ok(serde_json::from_str(raw.get())?)
}

/// Content is a string or a list in most places.
enum Either<'a> {
    Text(String),
    List(Vec<&'a RawValue>),
}

fn either(raw: Option<&RawValue>) -> Result<Either<'_>, Refusal> {
    match raw {
        Some(raw) if raw.get().starts_with('"') => parse(raw).map(Either::Text),
        Some(raw) => parse(raw).map(Either::List),
        None => Ok(Either::List(Vec::new())),
    }
}

fn required<T>(value: Option<T>, field: &str) -> Result<T, Refusal> {
    value.ok_or_else(|| Refusal::invalid(format!("{field}: Field required")))
}

/// The text of a JSON object, as it was sent.
fn object(raw: &RawValue, field: &str) -> Result<Arc<str>, Refusal> {
    ensure!(raw.get().starts_with('{'), "{field}: Input should be a valid dictionary");
    // A raw value is not checked for lone surrogates.
    if raw.get().contains("\\u") {
        parse::<Value>(raw)?;
    }
    Ok(raw.get().into())
}

fn is_name(name: &str, also: &[u8], longest: usize) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || also.contains(&byte);
    (1..=longest).contains(&name.len()) && name.bytes().all(allowed)
}

fn tool(name: String, description: Option<String>, schema: Option<Value>) -> ToolSpec {
    ToolSpec::new(name, description.unwrap_or_default(), schema.unwrap_or_default())
}

fn media(media_type: &str, data: &str, accepted: &[&str]) -> Result<Part, Refusal> {
    ensure!(
        accepted.iter().any(|accepted| media_type.starts_with(accepted)),
        "media_type: `{media_type}` is not supported; it should be one of {accepted:?}"
    );
    let base64 = !data.is_empty() && !data.contains(' ') && !data.contains(':');
    ensure!(base64 && data.is_ascii(), "data: invalid base64 data");
    Ok(Part::Media(Media::from_base64(media_type, data)))
}

/// Parts as the content of a result. Those with no neutral form are left out.
fn contents(parts: Vec<Part>) -> Vec<Content> {
    let contents = parts.into_iter().filter_map(|part| match part {
        Part::Text { text, .. } => Some(Content::Text { text }),
        Part::Media(media) => Some(Content::Media(media)),
        _ => None,
    });
    contents.collect()
}

fn effort(name: Option<&str>) -> Option<Effort> {
    serde_json::from_value(name?.to_ascii_lowercase().into()).ok()
}

fn temperature(value: Option<f64>, highest: f64) -> Result<Option<f64>, Refusal> {
    let in_range = value.is_none_or(|value| (0.0..=highest).contains(&value));
    ensure!(in_range, "temperature: range: 0..{highest}");
    Ok(value)
}

/// Refuses a top-level field that is in none of the space-separated `lists`.
fn only_fields(body: &str, lists: &[&str]) -> Result<(), Refusal> {
    for field in serde_json::from_str::<BTreeMap<String, IgnoredAny>>(body)?.keys() {
        let known = lists.iter().flat_map(|list| list.split(' ')).any(|known| known == field);
        ensure!(known, "{field}: Extra inputs are not permitted");
    }
    Ok(())
}
