//! A request up to its first message. The model and the wish to stream are in the URL.

use super::family::Family;
use crate::{
    codec::{
        anthropic,
        draft::{Draft, name_tool},
        ids::legal_name,
        json::Json,
        openai, schema,
    },
    dialect::Dialect,
    error::Error,
    request::ToolSpec,
    settings::{Effort, ProviderTool, ToolChoice},
};

pub(in crate::codec) fn head(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    let family = Family::of(&target.info.model);
    let max_tokens = draft.max_output_tokens;
    let system_tools = system_tools(draft, family)?;
    if let Some(tier) = openai::service_tier(settings) {
        json.key("serviceTier").object(|json| json.word("type", tier));
    }
    json.key("inferenceConfig").object(|json| {
        json.optional("maxTokens", max_tokens);
        json.optional("temperature", settings.temperature);
        json.optional("topP", settings.top_p);
        json.optional("stopSequences", draft.stop_sequences());
    });
    let mut fields = Ok(());
    let own = Json::text(|json| {
        fields = match family {
            Family::Claude => claude_fields(json, draft, max_tokens.unwrap_or_default()),
            Family::Nova | Family::Other => reasoning(json, draft),
        }
    });
    fields?;
    if own != "{}" {
        json.key("additionalModelRequestFields").raw(&own);
    }
    output_config(json, draft)?;
    if offers_tools(draft) {
        json.key("toolConfig").object(|json| tools(json, draft, family, &system_tools));
    }
    if let Some(system) = draft.system {
        json.key("system").array(|json| {
            json.object(|json| json.string("text", system));
            cache_point(json, draft.marker());
        });
    }
    json.key("messages").open_array();
    Ok(())
}

/// Converse has no way to forbid calls. Claude has its own, and other models are sent no tools instead.
pub(super) fn offers_tools(draft: &Draft<'_>) -> bool {
    let is_claude = Family::of(&draft.target.info.model) == Family::Claude;
    let has_tools = !(draft.tools.is_empty() && draft.provider_tools.is_empty());
    has_tools && (is_claude || *draft.tool_choice() != ToolChoice::None)
}

/// The names of the provider tools. Only Nova has any.
fn system_tools(draft: &Draft<'_>, family: Family) -> Result<Vec<&'static str>, Error> {
    let names = draft.provider_tools.iter().map(|&tool| match (family, tool) {
        (Family::Nova, ProviderTool::WebSearch) => Ok("nova_grounding"),
        (Family::Nova, ProviderTool::CodeExecution) => Ok("nova_code_interpreter"),
        _ => Err(draft.target.cannot_run(tool)),
    });
    let names = names.collect::<Result<_, _>>()?;
    draft.check_web_access(false, false).map(|()| names)
}

fn cache_point(json: &mut Json, marker: Option<&str>) {
    if let Some(marker) = marker {
        json.raw(marker.trim_start_matches(','));
    }
}

fn claude_fields(json: &mut Json, draft: &Draft<'_>, max_tokens: u64) -> Result<(), Error> {
    if let Some(effort) = anthropic::thinking(json, draft, max_tokens)? {
        json.key("output_config").object(|json| json.field("effort", effort));
    }
    if *draft.tool_choice() == ToolChoice::None {
        json.key("tool_choice").raw(r#"{"type":"none"}"#);
    }
    Ok(())
}

fn reasoning(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Some(effort) = draft.effort() else { return Ok(()) };
    let is = |names: &[&str]| names.iter().any(|name| draft.target.info.model.contains(name));
    let up_to_high = effort.min(Effort::High);
    if is(&["amazon.nova-2"]) {
        json.key("reasoningConfig").object(|json| {
            json.word("type", if effort == Effort::None { "disabled" } else { "enabled" });
            json.optional("maxReasoningEffort", Some(up_to_high).filter(|it| *it != Effort::None));
        });
    } else if is(&["qwen."]) {
        json.field("reasoning_config", up_to_high);
    } else if is(&["openai.gpt-oss"]) {
        json.field("reasoning_effort", up_to_high);
    } else if is(&["deepseek.v3", "zai."]) {
        // No lower level turns reasoning on.
        json.field("reasoning_effort", if effort == Effort::None { effort } else { Effort::High });
    } else if is(&["openai.", "xai."]) {
        json.key("reasoning").object(|json| json.field("effort", effort));
    } else {
        return Err(draft.target.cannot("`reasoning`"));
    }
    Ok(())
}

fn output_config(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Some(output) = &draft.settings.output_schema else { return Ok(()) };
    // Bedrock enforces the subset of JSON Schema that Anthropic does.
    let schema = schema::strict(&output.schema, Dialect::Anthropic)
        .map_err(|why| draft.target.cannot(&format!("an `output_schema` that {why}")))?;
    let schema =
        serde_json::json!({"name": legal_name(&output.name), "schema": schema.to_string()});
    json.key("outputConfig").object(|json| {
        json.key("textFormat").object(|json| {
            json.word("type", "json_schema");
            json.key("structure").object(|json| json.field("jsonSchema", schema));
        });
    });
    Ok(())
}

fn tools(json: &mut Json, draft: &Draft<'_>, family: Family, system_tools: &[&'static str]) {
    fn tool(json: &mut Json, tool: &ToolSpec) {
        json.key("toolSpec").object(|json| {
            name_tool(json, tool);
            let schema = schema::parameters(tool.schema(), Dialect::Bedrock);
            json.key("inputSchema").object(|json| json.field("json", schema));
        });
    }
    match draft.tool_choice() {
        ToolChoice::Auto | ToolChoice::None => {}
        ToolChoice::Required => json.key("toolChoice").raw(r#"{"any":{}}"#),
        ToolChoice::Tool(name) => json.key("toolChoice").object(|json| {
            json.key("tool").object(|json| json.field("name", name));
        }),
    }
    json.key("tools").array(|json| {
        draft.encoded_tools(tool).for_each(|tool| json.raw(tool));
        for name in system_tools {
            json.object(|json| json.key("systemTool").object(|json| json.word("name", name)));
        }
        cache_point(json, draft.marker().filter(|_| family == Family::Claude));
    });
}
