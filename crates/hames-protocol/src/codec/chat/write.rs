use super::{
    REASONING, REASONING_CONTENT, THINK_TAGS, THINKING_PART,
    think::{CLOSE, OPEN},
};
use crate::{
    codec::{
        cache_key,
        draft::{Draft, name_tool},
        history::BRIDGE,
        json::Json,
        media::{data_url, openai_file},
        openai, schema,
        turn::{Answer, Call, Input, Output, Turn},
    },
    dialect::Dialect,
    error::Error,
    media::Media,
    request::ToolSpec,
    settings::{Effort, ProviderTool, ToolChoice},
    vendor::{CacheHint, ProviderToolSupport, Quirks, ReasoningControl},
};

/// Writes everything that comes before the first turn.
pub(in crate::codec) fn head(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    let quirks = &target.quirks;
    json.field("model", &target.info.model);
    json.field("stream", true);
    if quirks.stream_options {
        json.key("stream_options").raw(r#"{"include_usage":true}"#);
    }
    let limit = if quirks.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    json.optional(limit, draft.max_output_tokens);
    json.optional("temperature", settings.temperature);
    json.optional("top_p", settings.top_p);
    json.optional("stop", draft.stop_sequences());
    json.optional(if quirks.random_seed { "random_seed" } else { "seed" }, settings.seed);
    openai::shared_settings(json, draft)?;
    if quirks.cache_hint == CacheHint::Body {
        json.optional("prompt_cache_key", cache_key(draft.request));
    }
    if let Some(effort) = draft.effort() {
        reasoning(json, quirks.reasoning, effort);
    }
    if let Some(output) = &settings.output_schema {
        json.key("response_format").object(|json| {
            json.word("type", "json_schema");
            json.key("json_schema")
                .object(|json| schema::openai_format(json, output, target.dialect));
        });
    }
    tools(json, draft)?;
    json.key("messages").open_array();
    if let Some(system) = draft.system {
        json.object(|json| {
            json.word("role", "system");
            if draft.is_marked() {
                json.key("content").array(|json| {
                    json.text_part("text", system);
                    json.mark_last(draft.marker());
                });
            } else {
                json.string("content", system);
            }
        });
    }
    Ok(())
}

fn reasoning(json: &mut Json, control: ReasoningControl, effort: Effort) {
    let on = effort != Effort::None;
    match control {
        ReasoningControl::Effort => json.field("reasoning_effort", effort),
        ReasoningControl::NestedEffort => {
            json.key("reasoning").object(|json| json.field("effort", effort))
        }
        ReasoningControl::ThinkingAndEffort => {
            json.key("thinking")
                .object(|json| json.word("type", if on { "enabled" } else { "disabled" }));
            // These servers have three levels.
            let level = match effort {
                Effort::None => None,
                Effort::Low => Some(Effort::Low),
                Effort::Medium | Effort::High => Some(Effort::High),
                Effort::XHigh | Effort::Max => Some(Effort::Max),
            };
            json.optional("reasoning_effort", level);
        }
        ReasoningControl::EnableThinking => json.field("enable_thinking", on),
        ReasoningControl::NestedSwitch => {
            json.key("reasoning").object(|json| json.field("enabled", on))
        }
        ReasoningControl::TemplateSwitch => {
            json.key("chat_template_kwargs").object(|json| json.field("enable_thinking", on));
        }
    }
}

fn tools(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    fn tool(json: &mut Json, tool: &ToolSpec) {
        json.word("type", "function");
        json.key("function").object(|json| {
            name_tool(json, tool);
            json.field("parameters", schema::parameters(tool.schema(), Dialect::OpenAiChat));
        });
    }
    match draft.tool_choice() {
        ToolChoice::Auto => {}
        ToolChoice::None => json.word("tool_choice", "none"),
        ToolChoice::Required => json.word("tool_choice", "required"),
        ToolChoice::Tool(name) => json.key("tool_choice").object(|json| {
            json.word("type", "function");
            json.key("function").object(|json| json.field("name", name));
        }),
    }
    let types = match &draft.target.quirks.provider_tools {
        ProviderToolSupport::Types(types) if !draft.provider_tools.is_empty() => Some(types),
        _ => None,
    };
    // The dialect itself has search alone, as an option of the models made for it.
    for &tool in draft.provider_tools.iter().filter(|_| types.is_none()) {
        if tool != ProviderTool::WebSearch {
            return Err(draft.target.cannot_run(tool));
        }
        draft.check_web_access(false, false)?;
        json.key("web_search_options").raw("{}");
    }
    if draft.tools.is_empty() && types.is_none() {
        return Ok(());
    }
    json.key("tools").array(|json| {
        draft.encoded_tools(tool).for_each(|tool| json.raw(tool));
        types.map_or(Ok(()), |types| openai::typed_tools(json, draft, types))
    })
}

pub(in crate::codec) fn turn(json: &mut Json, draft: &Draft<'_>, turn: &Turn<'_>) {
    let quirks = &draft.target.quirks;
    let user = |json: &mut Json, inputs: &[Input<'_>]| {
        json.object(|json| {
            json.word("role", "user");
            content(json, draft, inputs);
        });
    };
    match turn {
        Turn::User(inputs) => user(json, inputs),
        Turn::Assistant(outputs) => json.object(|json| assistant(json, outputs, quirks)),
        Turn::Results(answers) => {
            for answer in answers {
                json.object(|json| {
                    json.word("role", "tool");
                    json.key("tool_call_id").plain([&*answer.id]);
                    content(json, draft, &[Input::Text((&*answer.text).into())]);
                });
            }
            // A tool message holds text only.
            let attached: Vec<_> = answers.iter().flat_map(Answer::attachment).collect();
            if !attached.is_empty() {
                if quirks.bridge_after_results {
                    let bridge = Output::Text { text: BRIDGE, seal: None };
                    json.object(|json| assistant(json, &[bridge], quirks));
                }
                user(json, &attached);
            }
        }
    }
}

/// One text is a string, which every server takes, unless a cache marker may have to go on it.
fn content(json: &mut Json, draft: &Draft<'_>, inputs: &[Input<'_>]) {
    if let ([Input::Text(text)], false) = (inputs, draft.is_marked()) {
        return json.string("content", text);
    }
    json.key("content").array(|json| {
        for input in inputs {
            match input {
                Input::Text(text) => json.text_part("text", text),
                Input::Media(part) => json.object(|json| media(json, part)),
            }
        }
    });
}

fn media(json: &mut Json, media: &Media) {
    let (family, format) = media.media_type().split_once('/').unwrap_or_default();
    if family == "audio" {
        json.word("type", "input_audio");
        json.key("input_audio").object(|json| {
            json.key("data").plain([media.base64()]);
            json.field(
                "format",
                if format == "mpeg" { "mp3" } else { format.trim_start_matches("x-") },
            );
        });
    } else if family == "video" {
        json.word("type", "video_url");
        json.key("video_url").object(|json| data_url(json.key("url"), media));
    } else if media.is_image() {
        json.word("type", "image_url");
        json.key("image_url").object(|json| data_url(json.key("url"), media));
    } else {
        json.word("type", "file");
        json.key("file").object(|json| openai_file(json, media));
    }
}

fn assistant(json: &mut Json, outputs: &[Output<'_>], quirks: &Quirks) {
    let texts = || {
        outputs.iter().filter_map(|output| match output {
            Output::Text { text, .. } => Some(*text),
            _ => None,
        })
    };
    let thoughts = |field: &'static str| {
        outputs.iter().filter_map(move |output| match output {
            Output::Thinking { text, seal } if *seal == field => Some(*text),
            _ => None,
        })
    };
    let details = outputs.iter().find_map(|output| match output {
        Output::Sealed(details) => Some(*details),
        _ => None,
    });
    let has = |field| thoughts(field).next().is_some();

    json.word("role", "assistant");
    if has(THINKING_PART) {
        json.key("content").array(|json| {
            json.object(|json| {
                json.word("type", "thinking");
                json.key("thinking").array(|json| {
                    thoughts(THINKING_PART).for_each(|text| json.text_part("text", text))
                });
            });
            texts().for_each(|text| json.text_part("text", text));
        });
    } else if has(THINK_TAGS) {
        let thought = [OPEN].into_iter().chain(thoughts(THINK_TAGS)).chain([CLOSE, "\n\n"]);
        json.string("content", &thought.chain(texts()).collect::<String>());
    } else if texts().next().is_some() {
        json.string("content", &texts().collect::<String>());
    } else {
        json.key("content").raw("null");
    }
    json.members(details);
    if has(REASONING_CONTENT) || quirks.needs_reasoning_content {
        json.field(REASONING_CONTENT, &*thoughts(REASONING_CONTENT).collect::<String>());
    }
    if has(REASONING) && details.is_none() {
        json.field(REASONING, &*thoughts(REASONING).collect::<String>());
    }
    let mut calls = outputs.iter().filter_map(Output::call).peekable();
    if calls.peek().is_some() {
        json.key("tool_calls")
            .array(|json| calls.for_each(|each| json.object(|json| call(json, each))));
    }
}

fn call(json: &mut Json, call: &Call<'_>) {
    json.key("id").plain([&*call.id]);
    json.word("type", "function");
    json.key("function").object(|json| {
        json.key("name").plain([&*call.name]);
        json.string("arguments", &call.arguments);
    });
    json.members(call.seal);
}
