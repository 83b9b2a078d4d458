use std::collections::HashSet;

use hames_protocol::{
    Dialect, Effort, Message, OutputSchema, Part, Request, Role, Settings, ToolCall, ToolChoice,
    ToolResult, ToolSpec,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Asked, Either, contents, effort, either, is_name, media, object, parse, required, root_digest,
    schema, temperature, tool,
};
use crate::server::{
    history::{Entry, History, Source, Speaker, seal, sealed_data},
    refusal::{Refusal, ensure},
    route::Route,
    signature::{Chain, Signature},
    write::Draft,
};

const IMAGES: [&str; 4] = ["image/jpeg", "image/png", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: usize = 10 << 20;
const OTHER_FIELDS: &str = "metadata top_k service_tier container context_management mcp_servers \
                            inference_geo speed compaction";

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(default)]
    model: String,
    anthropic_version: Option<String>,
    max_tokens: u64,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    system: Option<&'a RawValue>,
    #[serde(default)]
    tools: Vec<Tool>,
    tool_choice: Option<Choice>,
    #[serde(default)]
    stream: bool,
    temperature: Option<f64>,
    top_p: Option<f64>,
    #[serde(default)]
    stop_sequences: Vec<String>,
    thinking: Option<Thinking>,
    #[serde(default)]
    output_config: Output,
    cache_control: Option<Value>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    description: Option<String>,
    input_schema: Option<Value>,
    /// Set for the tools that Anthropic defines.
    r#type: Option<String>,
    #[serde(default)]
    strict: bool,
    cache_control: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Choice {
    Auto,
    Any,
    None,
    Tool { name: String },
}

#[derive(Deserialize)]
struct Thinking {
    r#type: String,
    budget_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Output {
    effort: Option<String>,
    format: Option<Format>,
}

#[derive(Deserialize)]
struct Format {
    schema: Value,
}

#[derive(Deserialize)]
struct WireMessage<'a> {
    role: &'a str,
    content: &'a RawValue,
}

#[derive(Deserialize)]
struct Block<'a> {
    r#type: &'a str,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<&'a RawValue>,
    tool_use_id: Option<String>,
    content: Option<&'a RawValue>,
    #[serde(default)]
    is_error: bool,
    source: Option<&'a RawValue>,
    cache_control: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct MediaSource {
    r#type: String,
    media_type: Option<String>,
    data: Option<String>,
}

pub(super) fn read(route: Route<'_>, source: &Source<'_>) -> Result<Asked, Refusal> {
    const FIELDS: &str = "max_tokens messages system tools tool_choice stream temperature \
                          top_p stop_sequences thinking output_config cache_control";
    let own = if route.on_vertex { "anthropic_version anthropic_beta" } else { "model" };
    super::only_fields(source.text(), &[FIELDS, OTHER_FIELDS, own])?;
    let mut body: Body<'_> = serde_json::from_str(source.text())?;
    if route.on_vertex {
        required(body.anthropic_version.as_ref(), "anthropic_version")?;
        body.model = route.model.split('@').next().unwrap_or_default().into();
    }
    ensure!(!body.model.is_empty(), "model: Field required");
    let history = source.history("messages", &body.messages, entry)?;
    let mut markers = usize::from(body.cache_control.is_some())
        + body.tools.iter().filter(|tool| tool.cache_control.is_some()).count()
        + history.entries.iter().map(|entry| entry.cache_markers).sum::<usize>();
    let system = match either(body.system)? {
        Either::Text(text) => text,
        blocks => Message::new(Role::User, parts(blocks, &mut markers)?).text(),
    };
    ensure!(
        markers <= 4,
        "A maximum of 4 blocks with cache_control may be provided. Found {markers}."
    );

    let tools = std::mem::take(&mut body.tools).into_iter().map(tool_spec);
    let request = Request {
        system: system.into(),
        messages: history.messages().into(),
        tools: tools.collect::<Result<_, _>>()?,
        settings: Settings { prompt_caching: markers > 0, ..settings(&body)? },
        ..Request::default()
    };
    check_order(&history, version(&body.model))?;
    check_pairs(&request.messages)?;
    check_pixels(&history)?;
    let mut draft = Draft::new(Dialect::Anthropic, body.model, body.stream);
    draft.open_server_calls = check_server_tools(&history)?;
    draft.chain = Chain::verify(root_digest(&request), &history.entries)?;
    Ok(Asked { request, history, draft })
}

/// `(4, 6)` for `claude-sonnet-4-6`. A name with no version is held only to the rules that all models share.
fn version(model: &str) -> Option<(u8, u8)> {
    let mut numbers =
        model.strip_prefix("claude-")?.split('-').filter_map(|word| word.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

fn tool_spec(wire: Tool) -> Result<ToolSpec, Refusal> {
    ensure!(
        is_name(&wire.name, b"_-", 128),
        "tools.custom.name: String should match pattern '^[a-zA-Z0-9_-]{{1,128}}$'"
    );
    if wire.r#type.is_none_or(|kind| kind == "custom") {
        let input = required(wire.input_schema.as_ref(), "tools.custom.input_schema")?;
        schema::object_root(input)?;
        if wire.strict {
            schema::anthropic_strict(input)?;
        }
    }
    Ok(tool(wire.name, wire.description, wire.input_schema))
}

fn settings(body: &Body<'_>) -> Result<Settings, Refusal> {
    let since = |release| version(&body.model) >= Some(release);
    let mode = body.thinking.as_ref().map(|thinking| thinking.r#type.as_str());
    if let Some(Thinking { budget_tokens: Some(budget), .. }) = body.thinking {
        ensure!(!since((4, 7)), "\"thinking.type.enabled\" is not supported for this model");
        ensure!(
            budget >= 1024,
            "thinking.budget_tokens: Input should be greater than or equal to 1024"
        );
        ensure!(
            budget < body.max_tokens,
            "`max_tokens` must be greater than `thinking.budget_tokens`"
        );
    }
    let tool_choice = match &body.tool_choice {
        None | Some(Choice::Auto) => ToolChoice::Auto,
        Some(Choice::None) => ToolChoice::None,
        Some(Choice::Any) => ToolChoice::Required,
        Some(Choice::Tool { name }) => ToolChoice::Tool(name.clone()),
    };
    let forced = matches!(tool_choice, ToolChoice::Required | ToolChoice::Tool(_));
    ensure!(
        !forced || !(since((5, 5)) || mode == Some("enabled")),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model or with thinking"
    );
    let lacks_effort = match body.output_config.effort.as_deref() {
        Some("xhigh") => version(&body.model).is_some() && !since((4, 7)),
        Some(_) => version(&body.model).is_some() && !since((4, 5)),
        None => false,
    };
    ensure!(!lacks_effort, "This model does not support this effort level.");
    let sampled = body.temperature.or(body.top_p).is_some();
    ensure!(!sampled || !since((4, 7)), "`temperature` and `top_p` are deprecated for this model");
    let format = body.output_config.format.as_ref();
    format.map_or(Ok(()), |format| schema::anthropic_strict(&format.schema))?;
    Ok(Settings {
        max_output_tokens: Some(body.max_tokens),
        temperature: temperature(body.temperature, 1.0)?,
        top_p: body.top_p,
        stop_sequences: body.stop_sequences.clone(),
        reasoning: effort(body.output_config.effort.as_deref())
            .or((mode == Some("disabled")).then_some(Effort::None)),
        tool_choice,
        output_schema: format.map(|format| OutputSchema {
            name: String::new(),
            schema: format.schema.clone().into(),
        }),
        ..Settings::default()
    })
}

fn entry(raw: &RawValue) -> Result<Entry, Refusal> {
    let message: WireMessage<'_> = parse(raw)?;
    let speaker = match message.role {
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        "system" => Speaker::System,
        role => return Err(Refusal::invalid(format!("Unexpected role \"{role}\""))),
    };
    let mut cache_markers = 0;
    let parts = parts(either(Some(message.content))?, &mut cache_markers)?;
    ensure!(!parts.is_empty(), "all messages must have non-empty content");
    for part in &parts {
        let allowed = match part {
            Part::ToolCall(_) | Part::Thinking { .. } => speaker == Speaker::Assistant,
            Part::ToolResult(_) | Part::Media(_) => speaker == Speaker::User,
            _ => true,
        };
        ensure!(allowed, "this type of block is not permitted in `{}` messages", message.role);
    }
    Ok(Entry { cache_markers, ..Entry::new(speaker, parts) })
}

fn parts(content: Either<'_>, markers: &mut usize) -> Result<Vec<Part>, Refusal> {
    match content {
        Either::Text(string) => Ok(vec![text(string)?]),
        Either::List(blocks) => blocks.into_iter().map(|raw| part(raw, markers)).collect(),
    }
}

fn text(text: String) -> Result<Part, Refusal> {
    ensure!(!text.is_empty(), "text content blocks must be non-empty");
    ensure!(!text.trim().is_empty(), "text content blocks must contain non-whitespace text");
    Ok(Part::text(text))
}

fn call_id(id: Option<String>, field: &str) -> Result<String, Refusal> {
    let id = required(id, field)?;
    ensure!(
        is_name(&id, b"_-", 64),
        "{field}: String should match pattern '^[a-zA-Z0-9_-]{{1,64}}$'"
    );
    Ok(id)
}

fn part(raw: &RawValue, markers: &mut usize) -> Result<Part, Refusal> {
    let block: Block<'_> = parse(raw)?;
    *markers += usize::from(block.cache_control.is_some());
    Ok(match block.r#type {
        "text" => text(required(block.text, "text")?)?,
        "thinking" => {
            ensure!(
                block.cache_control.is_none(),
                "thinking.cache_control: Extra inputs are not permitted"
            );
            let text = required(block.thinking, "thinking")?;
            let signature = required(block.signature, "thinking.signature")?;
            ensure!(
                !signature.is_empty() && Signature::fits(&signature, Dialect::Anthropic, &text),
                "Invalid `signature` in `thinking` block"
            );
            Part::Thinking { text, sealed: Some(seal(signature)) }
        }
        "tool_use" => {
            let name = required(block.name.filter(|name| !name.is_empty()), "tool_use.name")?;
            let input = object(required(block.input, "tool_use.input")?, "tool_use.input")?;
            Part::ToolCall(ToolCall::new(call_id(block.id, "tool_use.id")?, name, input))
        }
        "tool_result" => {
            let parts = match either(block.content)? {
                Either::Text(text) => vec![Part::text(text)],
                blocks => parts(blocks, markers)?,
            };
            if block.is_error {
                let all_text = parts.iter().all(|part| matches!(part, Part::Text { .. }));
                ensure!(
                    all_text,
                    "tool_result: all content must be type `text` if `is_error` is true"
                );
                let said = parts.iter().any(|part| *part != Part::text(""));
                ensure!(said, "tool_result: content cannot be empty if `is_error` is true");
            }
            let call_id = call_id(block.tool_use_id, "tool_result.tool_use_id")?;
            Part::ToolResult(ToolResult {
                call_id,
                content: contents(parts),
                is_error: block.is_error,
            })
        }
        kind @ ("image" | "document") => match parse(required(block.source, "source")?)? {
            MediaSource { r#type, media_type, data: Some(data) } if r#type == "base64" => {
                let (image, size) = (kind == "image", data.len());
                ensure!(
                    !image || size <= MAX_IMAGE_BYTES,
                    "image exceeds 10 MB maximum: {size} bytes > {MAX_IMAGE_BYTES} bytes"
                );
                let accepted: &[&str] = if image { &IMAGES } else { &["application/pdf"] };
                media(&required(media_type, "source.media_type")?, &data, accepted)?
            }
            _ => Part::Sealed(seal(raw.get())),
        },
        _ => Part::Sealed(seal(raw.get())),
    })
}

fn check_order(history: &History, version: Option<(u8, u8)>) -> Result<(), Refusal> {
    let entries = &history.entries;
    let last = required(entries.last(), "messages: at least one message")?;
    let speaker = |index: usize| entries.get(index).map(|entry| entry.speaker);
    for index in (0..entries.len()).filter(|&index| entries[index].speaker == Speaker::System) {
        // A server-side tool's result counts as the user's.
        let after_user = entries[..index].last().is_some_and(|before| {
            before.speaker != Speaker::Assistant || matches!(before.parts(), [.., Part::Sealed(_)])
        });
        ensure!(
            after_user && speaker(index + 1) != Some(Speaker::User),
            "messages.{index}: role 'system' is not supported in this position"
        );
    }
    let paused =
        last.parts().iter().filter_map(sealed_data).any(|data| data.contains("server_tool_use"));
    ensure!(
        last.speaker != Speaker::Assistant
            || paused
            || version.is_some_and(|version| version < (4, 6)),
        "This model does not support assistant message prefill. The conversation must end with a \
         user message."
    );
    Ok(())
}

pub(super) fn check_pairs(messages: &[Message]) -> Result<(), Refusal> {
    let (mut seen, mut open) = (HashSet::with_capacity(messages.len()), HashSet::new());
    for (index, message) in messages.iter().enumerate() {
        let answers = !open.is_empty();
        for part in message.parts() {
            match part {
                Part::ToolResult(ToolResult { call_id, .. }) => {
                    ensure!(
                        open.remove(call_id),
                        "messages.{index}: unexpected `tool_use_id` found in `tool_result` blocks: \
                         {call_id}. Each `tool_result` block must have a corresponding `tool_use` \
                         block in the previous message."
                    );
                }
                _ if answers && !open.is_empty() => break,
                Part::ToolCall(ToolCall { id, .. }) => {
                    ensure!(
                        seen.insert(id),
                        "messages.{index}: `tool_use` ids must be unique: {id}"
                    );
                    open.insert(id);
                }
                _ => {}
            }
        }
        ensure!(
            open.is_empty() || !answers && index + 1 < messages.len(),
            "messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately \
             after: {open:?}. Each `tool_use` block must have a corresponding `tool_result` block \
             in the next message."
        );
    }
    Ok(())
}

/// A server-side call may wait for its result while the client answers tools, but not past the user's next words.
/// Returns the calls that still wait.
fn check_server_tools(history: &History) -> Result<Vec<String>, Refusal> {
    let mut open = Vec::new();
    for (index, entry) in history.entries.iter().enumerate() {
        let speaks = entry.parts().iter().any(|part| matches!(part, Part::Text { .. }));
        ensure!(
            open.is_empty() || entry.speaker != Speaker::User || !speaks,
            "messages.{index}: `server_tool_use` with id {open:?} was found without a corresponding \
             result block"
        );
        for block in &entry.blocks {
            match (block.kind.ends_with("_tool_use"), &block.id, &block.tool_use_id) {
                (true, Some(id), _) => open.push(id),
                (_, _, Some(id)) => {
                    ensure!(
                        !open.is_empty(),
                        "messages.{index}: unexpected `tool_use_id` found in `{}` blocks: {id}. Each must \
                         have a corresponding `server_tool_use` block before it.",
                        block.kind
                    );
                    // Recorded requests have placeholders for ids, so a result may answer any call.
                    open.remove(open.iter().position(|call| *call == id).unwrap_or(0));
                }
                _ => {}
            }
        }
    }
    Ok(open.into_iter().cloned().collect())
}

fn check_pixels(history: &History) -> Result<(), Refusal> {
    let sides = || history.entries.iter().flat_map(|entry| &entry.images);
    let (limit, scope) =
        if sides().count() > 20 { (2000, " for many-image requests") } else { (8000, "") };
    ensure!(
        sides().all(|&pixels| pixels <= limit),
        "At least one of the image dimensions exceed max allowed size{scope}: {limit} pixels"
    );
    Ok(())
}
