use crate::{
    codec::{
        draft::{Draft, name_tool},
        invalid,
        json::Json,
        schema,
        turn::{Answer, Input, Output, Turn},
    },
    dialect::Dialect,
    error::Error,
    media::Media,
    request::ToolSpec,
    settings::{Effort, ProviderTool, ServiceTier, ToolChoice},
    vendor::Cloud,
};

const MIN_THINKING_BUDGET: u64 = 1024;

/// Writes everything that comes before the first turn.
pub(in crate::codec) fn head(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    let max_tokens = draft.max_output_tokens.unwrap_or_default();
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
    let tier = |tier| if tier == ServiceTier::Priority { "auto" } else { "standard_only" };
    json.optional("service_tier", settings.service_tier.map(tier));
    tools(json, draft)?;
    if let Some(system) = draft.system {
        json.key("system").array(|json| {
            json.text_part("text", system);
            json.mark_last(draft.marker());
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
    let model = &draft.target.info.model;
    let budget = match draft.effort() {
        // From version 5 on Claude thinks unless it is told not to, and shows none of it unless it is asked.
        None if draft.wants_summaries() && version(model) >= Some((5, 0)) => {
            return Ok(adaptive(json, draft));
        }
        None => return Ok(None),
        Some(Effort::None) => {
            json.key("thinking").raw(r#"{"type":"disabled"}"#);
            return Ok(None);
        }
        _ if is_adaptive(model) => return Ok(adaptive(json, draft)),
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

fn adaptive(json: &mut Json, draft: &Draft<'_>) -> Option<Effort> {
    json.key("thinking").object(|json| {
        json.word("type", "adaptive");
        json.word("display", if draft.wants_summaries() { "summarized" } else { "omitted" });
    });
    draft.effort()
}

/// Claude takes an effort from 4.6 on. Older models, and other makers' servers, take a budget of tokens.
pub(in crate::codec) fn is_adaptive(model: &str) -> bool {
    model.contains("claude") && version(model).is_none_or(|version| version >= (4, 6))
}

fn version(model: &str) -> Option<(u8, u8)> {
    // Longer numbers are dates.
    let numbers =
        model.split_once("claude")?.1.split(['-', '.', '@']).filter(|piece| piece.len() <= 2);
    let mut numbers = numbers.filter_map(|piece| piece.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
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

fn tools(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    fn tool(json: &mut Json, tool: &ToolSpec) {
        name_tool(json, tool);
        json.field("input_schema", schema::parameters(tool.schema(), Dialect::Anthropic));
    }
    let one_at_a_time =
        draft.settings.parallel_tool_calls == Some(false) && !draft.tools.is_empty();
    let (kind, name) = match draft.tool_choice() {
        ToolChoice::Auto => (one_at_a_time.then_some("auto"), None),
        ToolChoice::None => (Some("none"), None),
        ToolChoice::Required => (Some("any"), None),
        ToolChoice::Tool(name) => (Some("tool"), Some(name)),
    };
    if let Some(kind) = kind {
        json.key("tool_choice").object(|json| {
            json.word("type", kind);
            json.optional("name", name);
            json.optional(
                "disable_parallel_tool_use",
                (one_at_a_time && kind != "none").then_some(true),
            );
        });
    }
    if draft.tools.is_empty() && draft.provider_tools.is_empty() {
        return Ok(());
    }
    json.key("tools").array(|json| {
        draft.encoded_tools(tool).for_each(|tool| json.raw(tool));
        draft.provider_tools.iter().try_for_each(|&tool| provider_tool(json, draft, tool))?;
        json.mark_last(draft.marker());
        Ok(())
    })
}

fn provider_tool(json: &mut Json, draft: &Draft<'_>, tool: ProviderTool) -> Result<(), Error> {
    // The versions that every current model takes.
    let kind = match tool {
        ProviderTool::WebSearch => "web_search_20250305",
        ProviderTool::WebFetch => "web_fetch_20250910",
        ProviderTool::CodeExecution => "code_execution_20250825",
        ProviderTool::ImageGeneration => return Err(draft.target.cannot_run(tool)),
    };
    json.object(|json| {
        json.word("type", kind);
        json.word("name", tool.name());
        if tool.is_read_only() {
            json.optional("max_uses", draft.settings.web_access.max_uses);
            json.optional("allowed_domains", draft.allowed_domains());
        }
        // Citations cannot be combined with an output schema.
        if tool == ProviderTool::WebFetch && draft.settings.output_schema.is_none() {
            json.key("citations").raw(r#"{"enabled":true}"#);
        }
    });
    Ok(())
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
        json.string("content", &answer.text);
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
            if let Some(url) = media.url() {
                json.word("type", "url");
                json.field("url", url);
            } else if let Some((_, id)) = media.file_id() {
                json.word("type", "file");
                json.field("file_id", id);
            } else {
                json.word("type", "base64");
                json.field("media_type", media.media_type());
                json.key("data").plain([media.base64()]);
            }
        });
    });
}
