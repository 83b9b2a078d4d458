use super::is_legacy;
use crate::{
    codec::{
        draft::{Draft, name_tool},
        json::Json,
        schema,
        turn::{Answer, Input, Output, Turn},
    },
    dialect::Dialect,
    error::Error,
    media::Media,
    request::ToolSpec,
    settings::{Effort, ProviderTool, ToolChoice},
};

/// Google's own stand-in for the signature of a call that Gemini did not make.
const UNSIGNED: &str = r#"{"thoughtSignature":"skip_thought_signature_validator"}"#;

/// Writes everything that comes before the first turn.
pub(in crate::codec) fn head(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    let model = &target.info.model;
    let legacy = is_legacy(model);
    if model.contains("gemini-4-neon") && settings.temperature.or(settings.top_p).is_some() {
        return Err(target.cannot("`temperature` or `top_p`"));
    }
    if !legacy && draft.effort() == Some(Effort::None) {
        return Err(target.cannot("`reasoning: none`"));
    }
    json.key("generationConfig").object(|json| {
        json.optional("maxOutputTokens", draft.max_output_tokens);
        json.optional("temperature", settings.temperature);
        json.optional("topP", settings.top_p);
        json.optional("stopSequences", draft.stop_sequences());
        json.optional("seed", settings.seed);
        if draft.provider_tools.contains(&ProviderTool::ImageGeneration) {
            json.field("responseModalities", ["TEXT", "IMAGE"]);
        }
        if draft.effort().is_some() || draft.wants_summaries() {
            json.key("thinkingConfig").object(|json| {
                json.field("includeThoughts", draft.wants_summaries());
                draft.effort().into_iter().for_each(|effort| thinking(json, effort, legacy));
            });
        }
        if let Some(output) = &settings.output_schema {
            json.word("responseMimeType", "application/json");
            json.field(
                "responseJsonSchema",
                schema::portable((*output.schema).clone(), Dialect::Gemini),
            );
        }
    });
    json.optional("serviceTier", settings.service_tier);
    tools(json, draft)?;
    if let Some(system) = draft.system {
        json.key("systemInstruction").object(|json| {
            json.key("parts").array(|json| json.object(|json| json.string("text", system)));
        });
    }
    json.key("contents").open_array();
    Ok(())
}

fn thinking(json: &mut Json, effort: Effort, legacy: bool) {
    let (budget, level) = match effort {
        Effort::None => (0, "MINIMAL"),
        Effort::Low => (2_048, "LOW"),
        Effort::Medium => (8_192, "MEDIUM"),
        Effort::High => (16_384, "HIGH"),
        Effort::XHigh | Effort::Max => (24_576, "XHIGH"),
    };
    if legacy {
        json.field("thinkingBudget", budget);
    } else {
        json.word("thinkingLevel", level);
    }
}

fn tools(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    fn tool(json: &mut Json, tool: &ToolSpec) {
        name_tool(json, tool);
        json.field("parametersJsonSchema", schema::parameters(tool.schema(), Dialect::Gemini));
    }
    let choice = match draft.tool_choice() {
        ToolChoice::Auto => None,
        ToolChoice::None => Some(("NONE", None)),
        ToolChoice::Required => Some(("ANY", None)),
        ToolChoice::Tool(name) => Some(("ANY", Some([name]))),
    };
    draft.check_web_access(false, false)?;
    let built_in = draft.provider_tools.iter().filter_map(|tool| match tool {
        ProviderTool::WebSearch => Some(r#"{"googleSearch":{}}"#),
        ProviderTool::WebFetch => Some(r#"{"urlContext":{}}"#),
        ProviderTool::CodeExecution => Some(r#"{"codeExecution":{}}"#),
        ProviderTool::ImageGeneration => None,
    });
    let built_in: Vec<_> = built_in.collect();
    let (has_both, legacy) =
        (!built_in.is_empty() && !draft.tools.is_empty(), is_legacy(&draft.target.info.model));
    if has_both && legacy {
        return Err(draft.target.cannot("provider tools together with other tools"));
    }
    // This makes the built-in tools' calls parts of the reply, and must be set beside functions. Vertex refuses it.
    let shows_calls = !built_in.is_empty() && !legacy && draft.target.cloud.is_none();
    if choice.is_some() || shows_calls {
        json.key("toolConfig").object(|json| {
            if let Some((mode, names)) = choice {
                json.key("functionCallingConfig").object(|json| {
                    json.word("mode", mode);
                    json.optional("allowedFunctionNames", names);
                });
            }
            json.optional("includeServerSideToolInvocations", shows_calls.then_some(true));
        });
    }
    if !draft.tools.is_empty() || !built_in.is_empty() {
        json.key("tools").array(|json| {
            if !draft.tools.is_empty() {
                json.object(|json| {
                    json.key("functionDeclarations")
                        .array(|json| draft.encoded_tools(tool).for_each(|tool| json.raw(tool)));
                });
            }
            built_in.into_iter().for_each(|tool| json.raw(tool));
        });
    }
    Ok(())
}

pub(in crate::codec) fn turn(json: &mut Json, draft: &Draft<'_>, turn: &Turn<'_>) {
    let legacy = is_legacy(&draft.target.info.model);
    match turn {
        Turn::User(inputs) => user(json, inputs),
        Turn::Assistant(parts) => content(json, "model", |json| outputs(json, parts, legacy)),
        Turn::Results(answers) => {
            content(json, "user", |json| {
                for each in answers {
                    json.object(|json| {
                        json.key("functionResponse").object(|json| answer(json, each, legacy))
                    });
                }
            });
            let attached: Vec<_> =
                answers.iter().filter(|_| legacy).flat_map(Answer::attachment).collect();
            if !attached.is_empty() {
                user(json, &attached);
            }
        }
    }
}

fn content(json: &mut Json, role: &'static str, parts: impl FnOnce(&mut Json)) {
    json.object(|json| {
        json.word("role", role);
        json.key("parts").array(parts);
    });
}

fn user(json: &mut Json, inputs: &[Input<'_>]) {
    content(json, "user", |json| {
        for input in inputs {
            match input {
                Input::Text(text) => json.object(|json| json.string("text", text)),
                Input::Media(part) => media(json, part),
            }
        }
    });
}

fn outputs(json: &mut Json, outputs: &[Output<'_>], legacy: bool) {
    // Only the first call of a reply is signed, and it must be.
    let mut stand_in = Some(UNSIGNED);
    for output in outputs {
        json.object(|json| match output {
            Output::Text { text, seal } => {
                json.string("text", text);
                json.members(*seal);
            }
            Output::Thinking { text, seal } => {
                json.string("text", text);
                json.field("thought", true);
                json.members(Some(seal));
            }
            Output::Sealed(part) => json.members(Some(part)),
            Output::Call(call) => {
                json.key("functionCall").object(|json| {
                    identify(json, &call.id, &call.name, legacy);
                    json.key("args").raw(&call.arguments);
                });
                json.members(call.seal.or(stand_in.take()));
            }
        });
    }
}

fn identify(json: &mut Json, id: &str, name: &str, legacy: bool) {
    if !legacy {
        json.key("id").plain([id]);
    }
    json.key("name").plain([name]);
}

fn answer(json: &mut Json, answer: &Answer<'_>, legacy: bool) {
    identify(json, &answer.id, &answer.name, legacy);
    // Always a string: a `$ref` key anywhere in an object would be read as a reference to media.
    let key = if answer.is_error { "error" } else { "output" };
    json.key("response").object(|json| json.field(key, &*answer.text));
    if !legacy && answer.media().next().is_some() {
        json.key("parts").array(|json| answer.media().for_each(|part| media(json, part)));
    }
}

fn media(json: &mut Json, media: &Media) {
    json.object(|json| {
        let uri = media.url().or(media.file_id().map(|(_, uri)| uri));
        json.key(if uri.is_some() { "fileData" } else { "inlineData" }).object(|json| {
            json.field("mimeType", media.media_type());
            match uri {
                Some(uri) => json.field("fileUri", uri),
                None => json.key("data").plain([media.base64()]),
            }
        });
    });
}
