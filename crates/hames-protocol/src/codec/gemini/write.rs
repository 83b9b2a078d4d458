use crate::{
    codec::{
        json::Json,
        schema,
        target::{Draft, name_tool},
        turn::{Answer, Input, Output, Turn},
    },
    dialect::Dialect,
    error::Error,
    media::Media,
    request::{Effort, ToolChoice, ToolSpec},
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
        json.optional("maxOutputTokens", settings.max_output_tokens);
        json.optional("temperature", settings.temperature);
        json.optional("topP", settings.top_p);
        json.optional("stopSequences", draft.stop_sequences());
        if let Some(effort) = draft.effort() {
            json.key("thinkingConfig").object(|json| thinking(json, effort, model, legacy));
        }
        if let Some(output) = &settings.output_schema {
            json.word("responseMimeType", "application/json");
            json.field(
                "responseJsonSchema",
                schema::portable((*output.schema).clone(), Dialect::Gemini),
            );
        }
    });
    tools(json, draft);
    if let Some(system) = draft.system {
        json.key("systemInstruction").object(|json| {
            json.key("parts").array(|json| json.object(|json| json.field("text", system)));
        });
    }
    json.key("contents").open_array();
    Ok(())
}

/// Before Gemini 3, calls have no ids, results hold no media, and thinking has a budget.
fn is_legacy(model: &str) -> bool {
    model.contains("gemini-1") || model.contains("gemini-2")
}

fn thinking(json: &mut Json, effort: Effort, model: &str, legacy: bool) {
    let (budget, level) = match effort {
        Effort::None => (0, "MINIMAL"),
        Effort::Low => (2_048, "LOW"),
        Effort::Medium => (8_192, "MEDIUM"),
        Effort::High => (16_384, "HIGH"),
        Effort::Max if !model.contains("neon") && !model.contains("hydrogen") => (24_576, "HIGH"),
        Effort::XHigh | Effort::Max => (24_576, "XHIGH"),
    };
    json.field("includeThoughts", effort != Effort::None);
    if legacy {
        json.field("thinkingBudget", budget);
    } else {
        json.word("thinkingLevel", level);
    }
}

fn tools(json: &mut Json, draft: &Draft<'_>) {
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
    if let Some((mode, names)) = choice {
        json.key("toolConfig").object(|json| {
            json.key("functionCallingConfig").object(|json| {
                json.word("mode", mode);
                json.optional("allowedFunctionNames", names);
            });
        });
    }
    if !draft.tools.is_empty() {
        json.key("tools").array(|json| {
            json.object(|json| {
                json.key("functionDeclarations")
                    .array(|json| draft.encoded_tools(tool).for_each(|tool| json.raw(tool)));
            });
        });
    }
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
                Input::Text(text) => json.object(|json| json.field("text", &**text)),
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
                json.field("text", *text);
                json.members(*seal);
            }
            Output::Thinking { text, seal } => {
                json.field("text", *text);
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
        json.key("inlineData").object(|json| {
            json.field("mimeType", media.media_type());
            json.key("data").plain([media.base64()]);
        });
    });
}
