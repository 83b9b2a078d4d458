use hames_protocol::{
    Content, Dialect, OutputSchema, Part, Request, Settings, ToolCall, ToolChoice, ToolResult,
    ToolSpec,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Asked, contents, effort, is_name, media, object, only_fields, parse, schema, temperature, tool,
};
use crate::server::{
    history::{Entry, History, Source, Speaker, seal, sealed_data},
    refusal::{Refusal, ensure},
    route::Route,
    signature::Signature,
    write::Draft,
};

const FIELDS: &str = "contents systemInstruction system_instruction tools toolConfig tool_config \
    generationConfig generation_config safetySettings cachedContent labels continuationToken serviceTier";
const MEDIA: [&str; 9] = [
    "image/png",
    "image/jpeg",
    "image/webp",
    "image/heic",
    "image/heif",
    "application/pdf",
    "text/",
    "audio/",
    "video/",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(borrow)]
    contents: Vec<&'a RawValue>,
    #[serde(alias = "system_instruction")]
    system_instruction: Option<WireContent<'a>>,
    tools: Option<&'a RawValue>,
    #[serde(default, alias = "tool_config")]
    tool_config: Value,
    #[serde(alias = "generation_config")]
    generation_config: Option<Generation>,
    cached_content: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tool {
    #[serde(default, alias = "function_declarations")]
    function_declarations: Vec<Declaration>,
    #[serde(alias = "urlContext", alias = "codeExecution")]
    google_search: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Declaration {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
    #[serde(alias = "parameters_json_schema")]
    parameters_json_schema: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Generation {
    max_output_tokens: Option<u64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop_sequences: Option<Vec<String>>,
    thinking_config: Value,
    response_mime_type: Option<String>,
    response_json_schema: Option<Value>,
}

#[derive(Deserialize)]
struct WireContent<'a> {
    role: Option<&'a str>,
    #[serde(borrow)]
    parts: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePart<'a> {
    text: Option<String>,
    thought: Option<bool>,
    #[serde(alias = "thought_signature")]
    thought_signature: Option<String>,
    #[serde(borrow, alias = "function_call")]
    function_call: Option<Function<'a>>,
    #[serde(alias = "function_response")]
    function_response: Option<Function<'a>>,
    #[serde(alias = "inline_data")]
    inline_data: Option<Blob>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(default)]
    id: String,
    name: String,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
    response: Option<serde_json::Map<String, Value>>,
    #[serde(default)]
    parts: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Blob {
    #[serde(alias = "mime_type")]
    mime_type: String,
    data: String,
}

/// Before Gemini 3, calls have no id and need no signature, and results hold no media.
pub(crate) fn is_early(model: &str) -> bool {
    model.starts_with("gemini-1") || model.starts_with("gemini-2")
}

pub(super) fn read(route: Route<'_>, source: &Source<'_>) -> Result<Asked, Refusal> {
    only_fields(source.text(), &[FIELDS])?;
    let body: Body<'_> = serde_json::from_str(source.text())?;
    let history = source.history("contents", &body.contents, entry)?;
    ensure!(
        !history.entries.is_empty(),
        "GenerateContentRequest.contents: contents is not specified"
    );
    check_turns(&history, body.cached_content.is_some())?;
    check_model(&history, route.model)?;

    let tools: Vec<Tool> = match body.tools {
        Some(raw) if raw.get().starts_with('{') => vec![parse(raw)?],
        raw => raw.map(parse).transpose()?.unwrap_or_default(),
    };
    let has_built_in = tools.iter().any(|tool| tool.google_search.is_some());
    let has_functions = tools.iter().any(|tool| !tool.function_declarations.is_empty());
    let shows_calls = body.tool_config["includeServerSideToolInvocations"] == true;
    ensure!(
        !(shows_calls && route.on_vertex),
        "include_server_side_tool_invocations is not supported."
    );
    ensure!(
        !(has_built_in && has_functions)
            || !is_early(route.model) && (shows_calls || route.on_vertex),
        "Please enable tool_config.include_server_side_tool_invocations to use Built-in tools with Function calling."
    );
    let tools = tools.into_iter().flat_map(|tool| tool.function_declarations).map(declaration);
    let tools: Vec<ToolSpec> = tools.collect::<Result<_, _>>()?;
    let calling = &body.tool_config["functionCallingConfig"];
    ensure!(
        calling.is_null() || !tools.is_empty(),
        "Function calling config is set without function_declarations."
    );
    let allowed = calling["allowedFunctionNames"].as_array().map(Vec::as_slice);
    let tool_choice = match (calling["mode"].as_str(), allowed) {
        (Some("NONE"), _) => ToolChoice::None,
        (Some("ANY"), Some([Value::String(name)])) => ToolChoice::Tool(name.clone()),
        (Some("ANY"), _) => ToolChoice::Required,
        _ => ToolChoice::Auto,
    };
    let system = body.system_instruction.into_iter().flat_map(|content| content.parts);
    let system = system.map(|raw| Ok(parse::<WirePart<'_>>(raw)?.text.unwrap_or_default()));
    let request = Request {
        system: system.collect::<Result<String, Refusal>>()?.into(),
        messages: history.messages().into(),
        tools: tools.into(),
        settings: Settings { tool_choice, ..settings(body.generation_config.unwrap_or_default())? },
        ..Request::default()
    };
    Ok(Asked { request, history, draft: Draft::new(Dialect::Gemini, route.model, route.stream) })
}

fn declaration(wire: Declaration) -> Result<ToolSpec, Refusal> {
    let starts_well = wire.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    ensure!(
        starts_well && is_name(&wire.name, b"_.:-", 128),
        "Invalid function name `{}`.",
        wire.name
    );
    if let Some(parameters) = &wire.parameters {
        let alone = wire.parameters_json_schema.is_none();
        ensure!(alone, "parameters_json_schema must not be set when parameters is set.");
        schema::gemini_subset(parameters)?;
    }
    Ok(tool(wire.name, wire.description, wire.parameters_json_schema.or(wire.parameters)))
}

fn settings(config: Generation) -> Result<Settings, Refusal> {
    let stop_sequences = config.stop_sequences.unwrap_or_default();
    ensure!(
        stop_sequences.len() <= 5,
        "stop_sequences: the number of sequences must not exceed 5."
    );
    ensure!(
        config.response_json_schema.is_none() || config.response_mime_type.is_some(),
        "response_json_schema requires response_mime_type to be set."
    );
    let output = |schema: Value| OutputSchema { name: String::new(), schema: schema.into() };
    Ok(Settings {
        max_output_tokens: config.max_output_tokens,
        temperature: temperature(config.temperature, 2.0)?,
        top_p: config.top_p,
        stop_sequences,
        reasoning: effort(config.thinking_config["thinkingLevel"].as_str()),
        output_schema: config.response_json_schema.map(output),
        ..Settings::default()
    })
}

fn entry(raw: &RawValue) -> Result<Entry, Refusal> {
    let content: WireContent<'_> = parse(raw)?;
    let speaker = match content.role {
        None | Some("user") => Speaker::User,
        Some("model") => Speaker::Assistant,
        Some(_) => return Err(Refusal::invalid("Please use a valid role: user, model.")),
    };
    ensure!(!content.parts.is_empty(), "contents.parts must not be empty.");
    let mut result_names = Vec::new();
    let parts = content.parts.iter().map(|raw| part(raw, &mut result_names));
    let parts: Vec<Part> = parts.collect::<Result<_, _>>()?;
    ensure!(
        speaker == Speaker::Assistant || !parts.contains(&Part::text("")),
        "Unable to submit request because it has an empty text parameter."
    );
    let mut after_result = false;
    for part in &parts {
        let allowed = match part {
            Part::ToolCall(_) => speaker == Speaker::Assistant,
            Part::ToolResult(_) => speaker == Speaker::User,
            Part::Text { .. } => !after_result,
            _ => true,
        };
        ensure!(
            allowed,
            "A call needs a model turn, and responses need a user turn with no text after them."
        );
        after_result |= matches!(part, Part::ToolResult(_));
    }
    Ok(Entry { result_names, ..Entry::new(speaker, parts) })
}

fn part(raw: &RawValue, result_names: &mut Vec<String>) -> Result<Part, Refusal> {
    let wire: WirePart<'_> = parse(raw)?;
    let sealed = wire.thought_signature.map(seal);
    if let Some(call) = wire.function_call {
        ensure!(!call.name.is_empty(), "function_call.name: Name cannot be empty.");
        let arguments =
            call.args.map_or(Ok("{}".into()), |raw| object(raw, "function_call.args"))?;
        Ok(Part::ToolCall(ToolCall { id: call.id, name: call.name, arguments, sealed }))
    } else if let Some(result) = wire.function_response {
        ensure!(!result.name.is_empty(), "function_response.name: Name cannot be empty.");
        result_names.push(result.name.clone());
        tool_result(result).map(Part::ToolResult)
    } else if let Some(blob) = wire.inline_data {
        media(&blob.mime_type, &blob.data, &MEDIA)
    } else if let Some(text) = wire.text {
        Ok(match wire.thought {
            Some(true) => Part::Thinking { text, sealed },
            _ => Part::Text { text, sealed },
        })
    } else {
        Ok(Part::Sealed(seal(raw.get())))
    }
}

fn tool_result(wire: Function<'_>) -> Result<ToolResult, Refusal> {
    let response = Value::Object(super::required(wire.response, "function_response.response")?);
    ensure!(
        !wire.parts.is_empty() || !has_reference(&response),
        "The referenced name in function_response.response does not match to a display_name in the \
         function_response.parts."
    );
    let text = response["output"].as_str().or(response["error"].as_str());
    let mut content = vec![Content::text(text.map_or_else(|| response.to_string(), Into::into))];
    let parts = wire.parts.iter().map(|raw| part(raw, &mut Vec::new()));
    content.extend(contents(parts.collect::<Result<_, _>>()?));
    Ok(ToolResult { call_id: wire.id, content, is_error: !response["error"].is_null() })
}

fn has_reference(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.contains_key("$ref") || fields.values().any(has_reference),
        Value::Array(items) => items.iter().any(has_reference),
        _ => false,
    }
}

fn check_turns(history: &History, cached: bool) -> Result<(), Refusal> {
    let mut calls: Vec<&ToolCall> = Vec::new();
    let mut after_user = cached;
    for (index, entry) in history.entries.iter().enumerate() {
        // Calls may be spread over neighbouring model turns.
        if !calls.is_empty() && entry.message.tool_calls().next().is_some() {
            calls.extend(entry.message.tool_calls());
            continue;
        }
        let names = &entry.result_names;
        ensure!(
            names.is_empty() || !calls.is_empty() || cached,
            "contents.{index}: Please ensure that function response turn comes immediately after a \
             function call turn."
        );
        ensure!(
            calls.is_empty() || names.len() == calls.len(),
            "contents.{index}: Please ensure that the number of function response parts is equal to \
             the number of function call parts of the function call turn."
        );
        for (result, name) in entry.message.tool_results().zip(names).filter(|_| !calls.is_empty())
        {
            let answers = |call: &&ToolCall| call.name == *name && call.id == result.call_id;
            ensure!(
                calls.iter().any(answers),
                "contents.{index}: no call matches the response of `{name}`."
            );
        }
        calls = entry.message.tool_calls().collect();
        ensure!(
            calls.is_empty() || after_user,
            "contents.{index}: Please ensure that function call turn comes immediately after a user \
             turn or after a function response turn."
        );
        after_user = entry.speaker == Speaker::User;
    }
    ensure!(after_user, "Requests ending with a model turn are not supported.");
    Ok(())
}

fn check_model(history: &History, model: &str) -> Result<(), Refusal> {
    let prompts = |entry: &Entry| entry.speaker == Speaker::User && entry.result_names.is_empty();
    let turn = history.entries.iter().rposition(|entry| prompts(entry)).unwrap_or(0);
    for (index, entry) in history.entries.iter().enumerate() {
        let mut signatures = entry.parts().iter().filter_map(sealed_data);
        let genuine =
            signatures.all(|signature| Signature::fits(signature, Dialect::Gemini, model));
        ensure!(genuine, "contents.{index}: Corrupted thought signature.");
        if is_early(model) {
            let plain = entry.message.tool_results().all(|result| result.content.len() == 1);
            ensure!(plain, "Multimodal function responses are not supported for this model.");
        } else if let Some(call) = entry.message.tool_calls().next().filter(|_| index > turn) {
            ensure!(
                call.sealed.is_some(),
                "contents.{index}: Function call `{}` is missing a thought_signature.",
                call.name
            );
        }
    }
    Ok(())
}
