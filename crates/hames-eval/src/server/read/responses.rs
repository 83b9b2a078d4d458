use std::collections::HashSet;

use hames_protocol::{Dialect, ErrorKind, Part, Request, Settings, ToolCall, ToolResult};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Asked, Either, contents, effort, either, only_fields,
    openai::{FILES, IMAGES, Schematic, linked, speaker, tool_choice},
    parse, required, temperature,
};
use crate::server::{
    history::{Entry, History, Source, Speaker, seal},
    refusal::{Refusal, ensure},
    signature::Signature,
    write::Draft,
};

/// Ends the id of an item that followed reasoning, and so cannot come back without it.
pub(crate) const AFTER_REASONING: &str = "_reasoned";

const FIELDS: &str = "model input instructions tools tool_choice stream stream_options store include \
    max_output_tokens max_tool_calls temperature top_p top_logprobs reasoning text truncation \
    parallel_tool_calls previous_response_id conversation context_management metadata user prompt \
    prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier service_tier \
    background";

#[derive(Deserialize)]
struct Body<'a> {
    model: String,
    #[serde(borrow)]
    input: &'a RawValue,
    instructions: Option<String>,
    #[serde(default)]
    tools: Vec<Schematic>,
    #[serde(default)]
    tool_choice: Value,
    #[serde(default)]
    stream: bool,
    store: Option<bool>,
    previous_response_id: Option<Value>,
    conversation: Option<Value>,
    max_output_tokens: Option<u64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    #[serde(default)]
    reasoning: Value,
    text: Option<Text>,
    prompt_cache_key: Option<String>,
    include: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Text {
    format: Option<Schematic>,
}

#[derive(Deserialize)]
struct Item<'a> {
    r#type: Option<&'a str>,
    id: Option<String>,
    role: Option<&'a str>,
    content: Option<&'a RawValue>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
    summary: Option<Vec<WirePart>>,
    encrypted_content: Option<String>,
}

#[derive(Deserialize)]
struct WirePart {
    r#type: String,
    text: Option<String>,
    image_url: Option<String>,
    file_data: Option<String>,
    filename: Option<String>,
}

pub(super) fn read(vendor: &str, source: &Source<'_>) -> Result<Asked, Refusal> {
    only_fields(source.text(), &[FIELDS])?;
    let body: Body<'_> = serde_json::from_str(source.text())?;
    let items =
        if body.input.get().starts_with('[') { parse(body.input)? } else { vec![body.input] };
    let history = source.history("input", &items, entry)?;
    let resumes = body.previous_response_id.or(body.conversation).is_some();
    ensure!(
        resumes || !history.entries.is_empty(),
        "One of 'input' or 'previous_response_id' must be provided."
    );
    check_pairs(&history, resumes)?;
    check_reasoning(&history, body.store != Some(false))?;

    // A deployment has whatever name its owner chose, so the client cannot tell that it does not reason.
    let encrypts = body.include.iter().flatten().any(|name| name == "reasoning.encrypted_content");
    ensure!(
        !(encrypts && vendor == "azure" && body.model.replace('-', "").contains("gpt4")),
        "Encrypted content is not supported with this model."
    );
    let limit = body.max_output_tokens;
    ensure!(
        limit.is_none_or(|limit| limit >= 16),
        "Invalid 'max_output_tokens': expected a value >= 16."
    );
    let key = body.prompt_cache_key;
    let short = key.as_ref().is_none_or(|key| key.chars().count() <= 64);
    ensure!(short, "Invalid 'prompt_cache_key': string too long. The maximum length is 64.");
    let is = |kind| move |spec: &Schematic| spec.r#type.as_deref() == Some(kind);
    let format = body.text.and_then(|text| text.format).filter(is("json_schema"));
    let tools = body.tools.into_iter().filter(is("function")).map(Schematic::tool);
    let system: Vec<String> = body.instructions.into_iter().chain(history.system()).collect();
    let request = Request {
        system: system.join("\n").into(),
        messages: history.messages().into(),
        tools: tools.collect::<Result<_, _>>()?,
        settings: Settings {
            max_output_tokens: limit,
            temperature: temperature(body.temperature, 2.0)?,
            top_p: body.top_p,
            reasoning: effort(body.reasoning["effort"].as_str()),
            tool_choice: tool_choice(&body.tool_choice, &body.tool_choice["name"])?,
            output_schema: format.map(Schematic::output).transpose()?,
            ..Settings::default()
        },
        cache_key: key.map(Into::into),
        ..Request::default()
    };
    Ok(Asked {
        request,
        history,
        draft: Draft::new(Dialect::OpenAiResponses, body.model, body.stream),
    })
}

fn entry(raw: &RawValue) -> Result<Entry, Refusal> {
    if raw.get().starts_with('"') {
        return Ok(Entry::new(Speaker::User, vec![Part::text(parse::<String>(raw)?)]));
    }
    let item: Item<'_> = parse(raw)?;
    let call_id = || {
        let id = required(item.call_id.clone(), "call_id")?;
        ensure!((1..=64).contains(&id.len()), "Invalid 'call_id': expected a length of 1 to 64.");
        Ok::<_, Refusal>(id)
    };
    let (speaker, parts) = match item.r#type.unwrap_or("message") {
        "message" => {
            let speaker = speaker(required(item.role, "role")?)?;
            ensure!(speaker != Speaker::Tool, "Invalid value for 'role': 'tool'.");
            (speaker, parts(required(item.content, "content")?, speaker)?)
        }
        "function_call" => {
            let id_fits = item.id.as_ref().is_none_or(|id| id.starts_with("fc") && id.len() <= 64);
            ensure!(id_fits, "Invalid 'id'. Expected an ID that begins with 'fc'.");
            let name = required(item.name.as_ref().filter(|name| !name.is_empty()), "name")?;
            let arguments: String = parse(required(item.arguments, "arguments")?)?;
            (Speaker::Assistant, vec![Part::ToolCall(ToolCall::new(call_id()?, name, arguments))])
        }
        "function_call_output" => {
            let content = contents(parts(required(item.output, "output")?, Speaker::Tool)?);
            let result = ToolResult { call_id: call_id()?, content, is_error: false };
            (Speaker::Tool, vec![Part::ToolResult(result)])
        }
        "reasoning" => {
            let blob = item.encrypted_content.as_deref();
            if !blob.is_none_or(|blob| Signature::fits(blob, Dialect::OpenAiResponses, "")) {
                let refusal = Refusal::invalid("The encrypted content could not be verified.");
                return Err(refusal.with_code("invalid_encrypted_content"));
            }
            let summary = required(item.summary.as_ref(), "summary")?;
            let text = summary.iter().filter_map(|part| part.text.as_deref()).collect();
            (Speaker::Assistant, vec![Part::Thinking { text, sealed: blob.map(seal) }])
        }
        _ => (Speaker::Assistant, vec![Part::Sealed(seal(raw.get()))]),
    };
    Ok(Entry { id: item.id, ..Entry::new(speaker, parts) })
}

fn parts(content: &RawValue, speaker: Speaker) -> Result<Vec<Part>, Refusal> {
    let list = match either(Some(content))? {
        Either::Text(text) => return Ok(vec![Part::text(text)]),
        Either::List(list) => list,
    };
    let part = |raw| {
        let part: WirePart = parse(raw)?;
        match (part.r#type.as_str(), speaker == Speaker::Assistant) {
            ("input_text", false) | ("output_text", true) => {
                Ok(Part::text(required(part.text, "text")?))
            }
            ("input_image", false) => linked(raw, part.image_url.as_deref(), &IMAGES),
            ("input_file", false) => {
                ensure!(
                    part.file_data.is_none() || part.filename.is_some(),
                    "filename: Field required"
                );
                linked(raw, part.file_data.as_deref(), &FILES)
            }
            ("refusal", true) => Ok(Part::Sealed(seal(raw.get()))),
            (kind, _) => Err(Refusal::invalid(format!("Invalid value for this role: '{kind}'."))),
        }
    };
    list.into_iter().map(part).collect()
}

fn check_pairs(history: &History, resumes: bool) -> Result<(), Refusal> {
    let mut open = HashSet::new();
    for part in history.entries.iter().flat_map(|entry| entry.parts()) {
        if let Part::ToolCall(ToolCall { id, .. }) = part {
            ensure!(open.insert(id), "Duplicate function call with call_id {id}.");
        } else if let Part::ToolResult(ToolResult { call_id, .. }) = part {
            ensure!(
                open.remove(call_id) || resumes,
                "No tool call found for function call output with call_id {call_id}."
            );
        }
    }
    for block in history.entries.iter().flat_map(|entry| &entry.blocks) {
        // xAI's own searches have a `call_id` too.
        match block.call_id.as_ref().filter(|id| !id.is_empty() && !id.starts_with("xs_")) {
            _ if block.execution.as_deref() == Some("server") => {}
            Some(id) if block.kind.ends_with("_output") => _ = open.remove(id),
            Some(id) if block.kind.ends_with("_call") => _ = open.insert(id),
            _ => {}
        }
    }
    ensure!(open.is_empty(), "No tool output found for function call {open:?}.");
    Ok(())
}

fn check_reasoning(history: &History, stored: bool) -> Result<(), Refusal> {
    let mut after_reasoning = false;
    for (index, entry) in history.entries.iter().enumerate() {
        let id = entry.id.as_deref().unwrap_or_default();
        ensure!(
            after_reasoning || !id.ends_with(AFTER_REASONING),
            "Item '{id}' was provided without its required 'reasoning' item."
        );
        after_reasoning = matches!(entry.parts(), [Part::Thinking { .. }]);
        let [Part::Thinking { sealed, .. }] = entry.parts() else { continue };
        ensure!(
            history.entries.get(index + 1).is_some_and(|next| next.speaker == Speaker::Assistant),
            "Item '{id}' of type 'reasoning' was provided without its required following item."
        );
        if sealed.is_none() && !stored {
            let message = format!(
                "Item with id '{id}' not found. Items are not persisted when `store` is set to false."
            );
            return Err(Refusal::new(ErrorKind::InvalidRequest, message).with_status(404));
        }
    }
    Ok(())
}
