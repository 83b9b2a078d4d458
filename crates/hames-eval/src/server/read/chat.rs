use std::collections::HashSet;

use hames_protocol::{Content, Dialect, Part, Request, Settings, ToolCall, ToolChoice, ToolResult};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Asked, Either, contents, effort, either, is_name, only_fields,
    openai::{FILES, IMAGES, Schematic, linked, speaker, tool_choice},
    parse, required, temperature,
};
use crate::server::{
    history::{Entry, History, Source, Speaker, seal},
    refusal::{Refusal, ensure},
    write::Draft,
};

const MISTRAL_FIELDS: &str = "model messages tools tool_choice stream stream_options max_tokens \
    temperature top_p stop n random_seed response_format parallel_tool_calls presence_penalty \
    frequency_penalty prediction prompt_mode reasoning_effort safe_prompt metadata prompt_cache_key";

#[derive(Deserialize)]
struct Body<'a> {
    model: String,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    tools: Option<Vec<Tool>>,
    #[serde(default)]
    tool_choice: Value,
    #[serde(default)]
    stream: bool,
    #[serde(default)]
    stream_options: Value,
    max_tokens: Option<u64>,
    max_completion_tokens: Option<u64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    stop: Option<&'a RawValue>,
    reasoning_effort: Option<String>,
    #[serde(default)]
    thinking: Value,
    response_format: Option<Format>,
    prompt_cache_key: Option<String>,
}

#[derive(Deserialize)]
struct Tool {
    function: Schematic,
}

#[derive(Deserialize)]
struct Format {
    json_schema: Option<Schematic>,
}

#[derive(Deserialize)]
struct WireMessage<'a> {
    role: &'a str,
    content: Option<&'a RawValue>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

#[derive(Deserialize)]
struct WirePart<'a> {
    r#type: &'a str,
    text: Option<String>,
    image_url: Option<Link>,
    file: Option<Link>,
}

#[derive(Deserialize)]
struct Link {
    #[serde(alias = "file_data")]
    url: Option<String>,
}

pub(super) fn read(vendor: &str, source: &Source<'_>) -> Result<Asked, Refusal> {
    if vendor == "mistral" {
        only_fields(source.text(), &[MISTRAL_FIELDS])
            .map_err(|refusal| refusal.with_status(422))?;
    }
    let body: Body<'_> = serde_json::from_str(source.text())?;
    let history = source.history("messages", &body.messages, entry)?;
    ensure!(!history.entries.is_empty(), "Invalid 'messages': empty array.");
    check_pairs(&history)?;

    let count = body.tools.as_ref().map(Vec::len).filter(|&count| count > 0 || vendor == "openai");
    ensure!(
        count.is_none_or(|count| (1..=128).contains(&count)),
        "Invalid 'tools': expected 1 to 128."
    );
    ensure!(
        count.is_some() || body.tool_choice.is_null(),
        "'tool_choice' is only allowed when 'tools' are specified."
    );
    ensure!(
        body.stream || body.stream_options.is_null(),
        "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    );
    let tool_choice = tool_choice(&body.tool_choice, &body.tool_choice["function"]["name"])?;
    let thinks = count.is_some() && body.thinking["type"] != "disabled";
    let forced = matches!(tool_choice, ToolChoice::Required | ToolChoice::Tool(_));
    ensure!(
        !(vendor == "deepseek" && thinks && forced),
        "Thinking mode does not support this tool_choice"
    );
    let needs_reasoning = vendor == "deepseek" || vendor == "moonshot" && body.model.contains("k3");
    check_vendor(vendor, thinks && needs_reasoning, &history)?;

    let stop_sequences: Vec<String> = match either(body.stop)? {
        Either::Text(only) => vec![only],
        Either::List(list) => list.into_iter().map(parse).collect::<Result<_, _>>()?,
    };
    ensure!(stop_sequences.len() <= 4, "Invalid 'stop': array too long. The maximum length is 4.");
    // A router leaves `strict` to whichever model is behind it.
    let routed = |spec: Schematic| if vendor == "openrouter" { spec.lax() } else { spec };
    let format = body.response_format.and_then(|format| format.json_schema).map(routed);
    let tools = body.tools.into_iter().flatten().map(|tool| routed(tool.function).tool());
    let request = Request {
        system: history.system().join("\n").into(),
        messages: history.messages().into(),
        tools: tools.collect::<Result<_, _>>()?,
        settings: Settings {
            max_output_tokens: body.max_completion_tokens.or(body.max_tokens),
            temperature: temperature(body.temperature, 2.0)?,
            top_p: body.top_p,
            stop_sequences,
            reasoning: effort(body.reasoning_effort.as_deref()),
            tool_choice,
            output_schema: format.map(Schematic::output).transpose()?,
            ..Settings::default()
        },
        cache_key: body.prompt_cache_key.map(Into::into),
        ..Request::default()
    };
    let mut draft = Draft::new(Dialect::OpenAiChat, body.model, body.stream);
    draft.streams_usage = vendor == "mistral" || body.stream_options["include_usage"] == true;
    if matches!(vendor, "groq" | "cerebras") {
        draft.reasoning_field = "reasoning";
    }
    Ok(Asked { request, history, draft })
}

fn entry(raw: &RawValue) -> Result<Entry, Refusal> {
    let message: WireMessage<'_> = parse(raw)?;
    let speaker = speaker(message.role)?;
    let calls = message.tool_calls.as_ref().filter(|calls| !calls.is_empty());
    ensure!(
        calls.is_none() || speaker == Speaker::Assistant,
        "'tool_calls' is only allowed in assistant messages."
    );
    let mut parts = match either(message.content)? {
        Either::Text(text) if text.is_empty() && speaker == Speaker::Assistant => Vec::new(),
        Either::Text(text) => vec![Part::text(text)],
        Either::List(list) => list.into_iter().map(part).collect::<Result<_, _>>()?,
    };
    ensure!(!parts.is_empty() || calls.is_some(), "A message must have content or 'tool_calls'.");
    if speaker == Speaker::Tool {
        let call_id = required(message.tool_call_id, "tool_call_id")?;
        let result = ToolResult { call_id, content: contents(parts), is_error: false };
        parts = vec![Part::ToolResult(result)];
    }
    for Call { id, function } in message.tool_calls.into_iter().flatten() {
        ensure!(!function.name.is_empty(), "Invalid 'tool_calls.function.name': empty string.");
        ensure!(
            (1..=64).contains(&id.len()),
            "Invalid 'tool_calls.id': expected a length of 1 to 64."
        );
        // llama.cpp and vLLM parse the arguments to fill their templates.
        serde_json::from_str::<Value>(&function.arguments)?;
        parts.push(Part::ToolCall(ToolCall::new(id, function.name, function.arguments)));
    }
    let reasoning = message.reasoning_content.map(|text| ("reasoning_content", text));
    let (reasoning_field, thought) =
        reasoning.or(message.reasoning.map(|text| ("reasoning", text))).unzip();
    if let Some(text) = thought.filter(|text| !text.is_empty()) {
        parts.insert(0, Part::Thinking { text, sealed: None });
    }
    Ok(Entry { reasoning_field, ..Entry::new(speaker, parts) })
}

fn part(raw: &RawValue) -> Result<Part, Refusal> {
    let part: WirePart<'_> = parse(raw)?;
    match part.r#type {
        "text" => Ok(Part::text(required(part.text, "text")?)),
        "image_url" => linked(raw, required(part.image_url, "image_url")?.url.as_deref(), &IMAGES),
        "file" => linked(raw, required(part.file, "file")?.url.as_deref(), &FILES),
        "refusal" | "input_audio" | "thinking" | "document_url" => {
            Ok(Part::Sealed(seal(raw.get())))
        }
        other => Err(Refusal::invalid(format!("Invalid value for a content type: '{other}'."))),
    }
}

fn check_pairs(history: &History) -> Result<(), Refusal> {
    let answered = |open: &HashSet<&String>| {
        ensure!(
            open.is_empty(),
            "An assistant message with 'tool_calls' must be followed by tool messages responding \
             to each 'tool_call_id'. The following did not have response messages: {open:?}"
        );
        Ok(())
    };
    let mut open = HashSet::new();
    for (index, entry) in history.entries.iter().enumerate() {
        if entry.speaker != Speaker::Tool {
            answered(&open)?;
        }
        for part in entry.parts() {
            if let Part::ToolCall(call) = part {
                ensure!(
                    open.insert(&call.id),
                    "messages.{index}: Duplicate tool call id '{}'.",
                    call.id
                );
            } else if let Part::ToolResult(result) = part {
                ensure!(
                    open.remove(&result.call_id),
                    "messages.{index}: messages with role 'tool' must be a response to a preceding \
                     message with 'tool_calls'."
                );
            }
        }
    }
    answered(&open)
}

fn check_vendor(vendor: &str, needs_reasoning: bool, history: &History) -> Result<(), Refusal> {
    let mut previous = Speaker::System;
    for (index, entry) in history.entries.iter().enumerate() {
        let has_reasoning_content = entry.reasoning_field == Some("reasoning_content");
        ensure!(
            !needs_reasoning || entry.speaker != Speaker::Assistant || has_reasoning_content,
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        );
        let has_media = entry.parts().iter().any(|part| match part {
            Part::ToolResult(result) => {
                result.content.iter().any(|piece| matches!(piece, Content::Media(_)))
            }
            part => matches!(part, Part::Media(_)),
        });
        ensure!(
            !has_media || entry.speaker == Speaker::User || vendor == "llamacpp",
            "messages.{index}: Images and files are only allowed for messages with role 'user'."
        );
        match vendor {
            "openai" => {
                let fits = entry.message.tool_calls().all(|call| call.id.len() <= 40);
                ensure!(
                    fits,
                    "messages.{index}: 'tool_calls.id' is too long. The maximum length is 40."
                );
            }
            "groq" | "cerebras" => {
                ensure!(
                    !has_reasoning_content,
                    "messages.{index}: property 'reasoning_content' is unsupported"
                );
            }
            "mistral" => {
                for ToolCall { id, .. } in entry.message.tool_calls() {
                    ensure!(
                        id.len() == 9 && is_name(id, b"", 9),
                        "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
                    );
                }
                let abrupt = (previous, entry.speaker) == (Speaker::Tool, Speaker::User);
                ensure!(!abrupt, "Unexpected role 'user' after role 'tool'");
            }
            _ => {}
        }
        previous = entry.speaker;
    }
    Ok(())
}
