use crate::{
    codec::{
        invalid,
        json::Json,
        schema,
        target::{Draft, name_tool},
        turn::{Answer, Input, Output, Turn},
    },
    dialect::Dialect,
    error::Error,
    media::Media,
    request::{Effort, ToolChoice, ToolSpec},
    vendor::Cloud,
};

const MIN_THINKING_BUDGET: u64 = 1024;

/// Writes everything that comes before the first turn.
pub(in crate::codec) fn head(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    let max_tokens =
        settings.max_output_tokens.unwrap_or(target.info.capabilities.max_output_tokens);
    match target.cloud {
        // Vertex has the model in the path, and the version here. The newer version refuses every sampling setting.
        Some(Cloud::Vertex) => json.word("anthropic_version", "vertex-2023-10-16"),
        _ => json.field("model", &target.info.model),
    }
    json.field("stream", true);
    json.field("max_tokens", max_tokens);
    json.optional("temperature", settings.temperature);
    json.optional("top_p", settings.top_p);
    json.optional("stop_sequences", draft.stop_sequences());
    let effort = thinking(json, draft, max_tokens)?;
    output_config(json, draft, effort)?;
    tools(json, draft);
    if let Some(system) = draft.system {
        json.key("system").array(|json| {
            json.text_part("text", system);
            json.mark_last(draft.is_marked());
        });
    }
    json.key("messages").open_array();
    Ok(())
}

/// Returns the effort that belongs in `output_config`.
pub(in crate::codec) fn thinking(
    json: &mut Json,
    draft: &Draft<'_>,
    max_tokens: u64,
) -> Result<Option<Effort>, Error> {
    let budget = match draft.effort() {
        None => return Ok(None),
        Some(Effort::None) => {
            json.key("thinking").raw(r#"{"type":"disabled"}"#);
            return Ok(None);
        }
        effort if is_adaptive(&draft.target.info.model) => {
            json.key("thinking").raw(r#"{"type":"adaptive","display":"summarized"}"#);
            return Ok(effort);
        }
        Some(Effort::Low) => 2_048,
        Some(Effort::Medium) => 8_192,
        Some(Effort::High) => 16_384,
        Some(Effort::XHigh) => 24_576,
        Some(Effort::Max) => u64::MAX,
    };
    if max_tokens <= MIN_THINKING_BUDGET {
        return Err(invalid(format!(
            "{} needs `max_output_tokens` above {MIN_THINKING_BUDGET} to reason",
            draft.target
        )));
    }
    json.key("thinking").object(|json| {
        json.word("type", "enabled");
        json.field("budget_tokens", budget.min(max_tokens / 4 * 3).max(MIN_THINKING_BUDGET));
    });
    Ok(None)
}

/// Claude takes an effort from 4.6 on. Older models, and other makers' servers, take a budget of tokens.
fn is_adaptive(model: &str) -> bool {
    let Some((_, name)) = model.split_once("claude") else { return false };
    // Longer numbers are dates.
    let numbers = name.split(['-', '.', '@']).filter(|piece| piece.len() <= 2);
    let mut version = numbers.filter_map(|piece| piece.parse::<u8>().ok());
    version.next().is_none_or(|major| (major, version.next().unwrap_or(0)) >= (4, 6))
}

fn output_config(json: &mut Json, draft: &Draft<'_>, effort: Option<Effort>) -> Result<(), Error> {
    let output = draft.settings.output_schema.as_ref();
    let schema =
        output.map(|output| schema::strict(&output.schema, Dialect::Anthropic)).transpose();
    let schema =
        schema.map_err(|why| draft.target.cannot(&format!("an `output_schema` that {why}")))?;
    if effort.is_some() || schema.is_some() {
        json.key("output_config").object(|json| {
            json.optional("effort", effort);
            if let Some(schema) = schema {
                json.key("format").object(|json| {
                    json.word("type", "json_schema");
                    json.field("schema", schema);
                });
            }
        });
    }
    Ok(())
}

fn tools(json: &mut Json, draft: &Draft<'_>) {
    fn tool(json: &mut Json, tool: &ToolSpec) {
        name_tool(json, tool);
        json.field("input_schema", schema::parameters(tool.schema(), Dialect::Anthropic));
    }
    match draft.tool_choice() {
        ToolChoice::Auto => {}
        ToolChoice::None => json.key("tool_choice").raw(r#"{"type":"none"}"#),
        ToolChoice::Required => json.key("tool_choice").raw(r#"{"type":"any"}"#),
        ToolChoice::Tool(name) => json.key("tool_choice").object(|json| {
            json.word("type", "tool");
            json.field("name", name);
        }),
    }
    if !draft.tools.is_empty() {
        json.key("tools").array(|json| {
            draft.encoded_tools(tool).for_each(|tool| json.raw(tool));
            json.mark_last(draft.is_marked());
        });
    }
}

pub(in crate::codec) fn turn(json: &mut Json, turn: &Turn<'_>) {
    json.object(|json| {
        json.word("role", if matches!(turn, Turn::Assistant(_)) { "assistant" } else { "user" });
        json.key("content").array(|json| match turn {
            Turn::Assistant(outputs) => outputs.iter().for_each(|part| output(json, part)),
            Turn::User(inputs) => inputs.iter().for_each(|part| input(json, part)),
            Turn::Results(answers) => {
                answers.iter().for_each(|part| json.object(|json| answer(json, part)));
                // An error result may hold text only.
                let failed = answers.iter().filter(|answer| answer.is_error);
                failed.flat_map(Answer::media).for_each(|part| media(json, part));
            }
        });
    });
}

fn output(json: &mut Json, output: &Output<'_>) {
    match output {
        Output::Text { text, .. } => json.text_part("text", text),
        Output::Thinking { seal, .. } | Output::Sealed(seal) => json.raw(seal),
        Output::Call(call) => json.object(|json| {
            json.word("type", "tool_use");
            json.key("id").plain([&*call.id]);
            json.key("name").plain([&*call.name]);
            json.key("input").raw(&call.arguments);
            json.members(call.seal);
        }),
    }
}

fn answer(json: &mut Json, answer: &Answer<'_>) {
    json.word("type", "tool_result");
    json.key("tool_use_id").plain([&*answer.id]);
    if answer.is_error {
        json.field("is_error", true);
    }
    if answer.is_error || answer.mixed.is_empty() {
        json.field("content", &*answer.text);
    } else {
        json.key("content").array(|json| answer.mixed.iter().for_each(|part| input(json, part)));
    }
}

fn input(json: &mut Json, input: &Input<'_>) {
    match input {
        Input::Text(text) => json.text_part("text", text),
        Input::Media(part) => media(json, part),
    }
}

fn media(json: &mut Json, media: &Media) {
    json.object(|json| {
        json.word("type", if media.is_image() { "image" } else { "document" });
        json.optional("title", media.name().filter(|_| !media.is_image()));
        json.key("source").object(|json| {
            json.word("type", "base64");
            json.field("media_type", media.media_type());
            json.key("data").plain([media.base64()]);
        });
    });
}
