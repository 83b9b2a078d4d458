use super::wire::Labels;
use crate::{
    codec::{
        cache_key,
        draft::{Draft, name_tool},
        json::Json,
        media::{data_url, openai_file},
        openai, schema,
        turn::{Answer, Input, Output, Turn},
    },
    dialect::Dialect,
    error::Error,
    request::ToolSpec,
    settings::{ProviderTool, ToolChoice},
    vendor::ProviderToolSupport,
};

/// Writes everything that comes before the first turn.
pub(in crate::codec) fn head(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    if draft.stop_sequences().is_some() {
        return Err(target.cannot("`stop_sequences`"));
    }
    json.field("model", &target.info.model);
    json.field("stream", true);
    // The history is ours, so the provider need keep nothing and must hand its reasoning over.
    json.field("store", false);
    let include = [
        (
            target.info.capabilities.reasoning && !target.refuses_encrypted_reasoning,
            "reasoning.encrypted_content",
        ),
        (draft.provider_tools.contains(&ProviderTool::WebSearch), "web_search_call.action.sources"),
        (
            draft.provider_tools.contains(&ProviderTool::CodeExecution),
            "code_interpreter_call.outputs",
        ),
    ];
    let include: Vec<_> =
        include.into_iter().filter_map(|(wanted, name)| wanted.then_some(name)).collect();
    json.optional("include", Some(include).filter(|include| !include.is_empty()));
    json.optional("max_output_tokens", draft.max_output_tokens);
    json.optional("temperature", settings.temperature);
    json.optional("top_p", settings.top_p);
    json.optional("prompt_cache_key", cache_key(draft.request));
    openai::shared_settings(json, draft)?;
    if draft.effort().is_some() || draft.wants_summaries() {
        json.key("reasoning").object(|json| {
            json.optional("effort", draft.effort());
            json.optional("summary", draft.wants_summaries().then_some("auto"));
        });
    }
    if let Some(output) = &settings.output_schema {
        json.key("text").object(|json| {
            json.key("format").object(|json| {
                json.word("type", "json_schema");
                schema::openai_format(json, output, target.dialect);
            });
        });
    }
    tools(json, draft)?;
    json.key("input").open_array();
    // Not `instructions`, which newer models read last and do not cache.
    if let Some(system) = draft.system {
        json.object(|json| {
            json.word("role", "developer");
            json.string("content", system);
        });
    }
    Ok(())
}

pub(in crate::codec) fn turn(json: &mut Json, turn: &Turn<'_>) {
    match turn {
        Turn::User(parts) => json.object(|json| {
            json.word("role", "user");
            inputs(json.key("content"), parts);
        }),
        Turn::Assistant(parts) => outputs(json, parts),
        Turn::Results(answers) => {
            answers.iter().for_each(|each| json.object(|json| answer(json, each)))
        }
    }
}

fn tools(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    fn tool(json: &mut Json, tool: &ToolSpec) {
        json.word("type", "function");
        name_tool(json, tool);
        json.field("parameters", schema::parameters(tool.schema(), Dialect::OpenAiResponses));
        // Left out, the server would make every optional field required.
        json.field("strict", false);
    }
    match draft.tool_choice() {
        ToolChoice::Auto => {}
        ToolChoice::None => json.word("tool_choice", "none"),
        ToolChoice::Required => json.word("tool_choice", "required"),
        ToolChoice::Tool(name) => json.key("tool_choice").object(|json| {
            json.word("type", "function");
            json.field("name", name);
        }),
    }
    if draft.tools.is_empty() && draft.provider_tools.is_empty() {
        return Ok(());
    }
    let searches = draft.provider_tools.contains(&ProviderTool::WebSearch);
    let is_native = draft.target.quirks.provider_tools == ProviderToolSupport::Dialect;
    json.optional(
        "max_tool_calls",
        draft.settings.web_access.max_uses.filter(|_| searches && is_native),
    );
    json.key("tools").array(|json| {
        draft.encoded_tools(tool).for_each(|tool| json.raw(tool));
        if let ProviderToolSupport::Types(types) = &draft.target.quirks.provider_tools {
            return openai::typed_tools(json, draft, types);
        }
        for &tool in &draft.provider_tools {
            match tool {
                ProviderTool::WebSearch => json.object(|json| {
                    json.word("type", "web_search");
                    if let Some(domains) = draft.allowed_domains() {
                        json.key("filters").object(|json| json.field("allowed_domains", domains));
                    }
                }),
                // The search tool opens pages too, and no other does.
                ProviderTool::WebFetch if searches => {}
                ProviderTool::WebFetch => {
                    return Err(draft.target.cannot("`web_fetch` without `web_search`"));
                }
                ProviderTool::CodeExecution => {
                    json.raw(r#"{"type":"code_interpreter","container":{"type":"auto"}}"#)
                }
                ProviderTool::ImageGeneration => json.raw(r#"{"type":"image_generation"}"#),
            }
        }
        Ok(())
    })
}

fn outputs(json: &mut Json, outputs: &[Output<'_>]) {
    let mut reasoned = false;
    for (at, output) in outputs.iter().enumerate() {
        match output {
            Output::Thinking { seal, .. } => {
                // Reasoning is refused without the item that followed it, and a cut message is no item.
                let next =
                    outputs[at..].iter().find(|next| !matches!(next, Output::Thinking { .. }));
                if !matches!(next, Some(Output::Text { seal: None, .. })) {
                    reasoned = true;
                    json.raw(seal);
                }
            }
            Output::Sealed(item) => json.raw(item),
            Output::Text { text, seal } => json.object(|json| {
                json.word("type", "message");
                json.word("role", "assistant");
                labels(json, *seal, reasoned);
                json.key("content").array(|json| {
                    json.object(|json| {
                        json.word("type", "output_text");
                        json.string("text", text);
                        json.key("annotations").raw("[]");
                    });
                });
            }),
            Output::Call(call) => json.object(|json| {
                json.word("type", "function_call");
                labels(json, call.seal, reasoned);
                json.key("call_id").plain([&*call.id]);
                json.key("name").plain([&*call.name]);
                json.string("arguments", &call.arguments);
            }),
        }
    }
}

fn labels(json: &mut Json, seal: Option<&str>, reasoned: bool) {
    let labels: Labels = seal.and_then(|seal| serde_json::from_str(seal).ok()).unwrap_or_default();
    json.optional("id", labels.id.filter(|_| reasoned || !labels.after_reasoning));
    json.optional("status", labels.status);
    json.optional("phase", labels.phase);
    json.optional("namespace", labels.namespace);
}

fn answer(json: &mut Json, answer: &Answer<'_>) {
    json.word("type", "function_call_output");
    json.key("call_id").plain([&*answer.id]);
    if answer.media().next().is_some() {
        inputs(json.key("output"), &answer.mixed);
    } else {
        json.string("output", &answer.text);
    }
}

fn inputs(json: &mut Json, inputs: &[Input<'_>]) {
    json.array(|json| {
        for input in inputs {
            match input {
                Input::Text(text) => json.text_part("input_text", text),
                Input::Media(media) if media.is_image() => json.object(|json| {
                    json.word("type", "input_image");
                    json.word("detail", "auto");
                    match media.file_id() {
                        Some((_, id)) => json.field("file_id", id),
                        None => data_url(json.key("image_url"), media),
                    }
                }),
                Input::Media(media) => json.object(|json| {
                    json.word("type", "input_file");
                    match media.url() {
                        Some(url) => json.field("file_url", url),
                        None => openai_file(json, media),
                    }
                }),
            }
        }
    });
}
