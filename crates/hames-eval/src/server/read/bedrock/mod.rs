//! Converse. Its shapes are those of the service's API model, and its other rules those that its errors name.

mod blocks;
mod rules;

use hames_protocol::{Dialect, Effort, OutputSchema, Request, Settings, ToolChoice, ToolSpec};
use rules::Family;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{Asked, effort, is_name, only_fields, root_digest, schema, temperature, tool};
use crate::server::{
    history::Source,
    refusal::{Refusal, ensure},
    route::Route,
    signature::Chain,
    write::Draft,
};

const FIELDS: &str = "messages system inferenceConfig toolConfig additionalModelRequestFields outputConfig \
    guardrailConfig projectIdentifier promptVariables additionalModelResponseFieldPaths requestMetadata \
    performanceConfig serviceTier";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    #[serde(default)]
    system: Vec<SystemBlock>,
    #[serde(default)]
    inference_config: Inference,
    tool_config: Option<ToolConfig>,
    #[serde(default)]
    additional_model_request_fields: Value,
    #[serde(default)]
    output_config: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum SystemBlock {
    Text(String),
    CachePoint(IgnoredAny),
    GuardContent(IgnoredAny),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Inference {
    max_tokens: Option<u64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    #[serde(default)]
    stop_sequences: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ToolConfig {
    tools: Vec<Tool>,
    tool_choice: Option<Choice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Tool {
    #[serde(rename = "toolSpec")]
    Function {
        name: String,
        description: Option<String>,
        input_schema: InputSchema,
    },
    #[serde(rename = "systemTool")]
    System {
        name: String,
    },
    CachePoint(IgnoredAny),
}

#[derive(Deserialize)]
struct InputSchema {
    json: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Choice {
    Auto {},
    Any {},
    Tool { name: String },
}

pub(super) fn read(route: Route<'_>, source: &Source<'_>) -> Result<Asked, Refusal> {
    only_fields(source.text(), &[FIELDS])?;
    let body: Body<'_> = serde_json::from_str(source.text())?;
    let family = Family::of(route.model);
    let history = source.history("messages", &body.messages, blocks::entry)?;
    let tools = body.tool_config.as_ref().map_or(&[][..], |config| &config.tools);
    ensure!(
        body.tool_config.is_none() || !tools.is_empty(),
        "toolConfig.tools: Member must have length greater than or equal to 1"
    );

    let in_tools = tools.iter().filter(|tool| matches!(tool, Tool::CachePoint(_))).count();
    let points = in_tools
        + body.system.iter().filter(|block| matches!(block, SystemBlock::CachePoint(_))).count()
        + history.entries.iter().map(|entry| entry.cache_markers).sum::<usize>();
    ensure!(
        points <= 4,
        "A maximum of 4 blocks with cache_control may be provided. Found {points}."
    );
    ensure!(
        points == 0 || family != Family::Other,
        "You invoked an unsupported model or your request did not allow prompt caching."
    );
    ensure!(
        in_tools == 0 || family == Family::Claude,
        "Malformed input request: #/toolConfig/tools: extraneous key [cachePoint] is not permitted"
    );

    let has_system_tool = tools.iter().any(|tool| matches!(tool, Tool::System { .. }));
    ensure!(
        !has_system_tool || family == Family::Nova,
        "This model doesn't support the systemTool field."
    );

    let mut system = String::new();
    for block in &body.system {
        if let SystemBlock::Text(text) = block {
            ensure!(
                !text.is_empty(),
                "system.text: Member must have length greater than or equal to 1"
            );
            system += text;
        }
    }
    let request = Request {
        system: system.into(),
        messages: history.messages().into(),
        tools: tools
            .iter()
            .filter_map(|tool| tool_spec(tool).transpose())
            .collect::<Result<_, _>>()?,
        settings: Settings { prompt_caching: points > 0, ..settings(&body)? },
        ..Request::default()
    };
    rules::check(&history, family, body.tool_config.is_some())?;
    let mut draft = Draft::new(Dialect::Bedrock, route.model, route.stream);
    draft.chain = Chain::verify(root_digest(&request), &history.entries)?;
    Ok(Asked { request, history, draft })
}

fn tool_spec(wire: &Tool) -> Result<Option<ToolSpec>, Refusal> {
    let (name, description, schema) = match wire {
        Tool::Function { name, description, input_schema } => {
            (name, description.clone(), Some(&input_schema.json))
        }
        Tool::System { name } => (name, None, None),
        Tool::CachePoint(_) => return Ok(None),
    };
    ensure!(
        is_name(name, b"_-", 64),
        "toolSpec.name: Member must satisfy regular expression pattern: [a-zA-Z0-9_-]+"
    );
    ensure!(
        description.as_deref() != Some(""),
        "toolSpec.description: Member must have length greater than or equal to 1"
    );
    schema.map_or(Ok(()), schema::object_root)?;
    Ok(Some(tool(name.clone(), description, schema.cloned())))
}

fn settings(body: &Body<'_>) -> Result<Settings, Refusal> {
    let (inference, own) = (&body.inference_config, &body.additional_model_request_fields);
    let choice = body.tool_config.as_ref().and_then(|config| config.tool_choice.as_ref());
    ensure!(
        choice.is_none() || own["tool_choice"].is_null(),
        "The additional field tool_choice conflicts with toolConfig.toolChoice"
    );
    let tool_choice = match choice {
        None if own["tool_choice"]["type"] == "none" => ToolChoice::None,
        None | Some(Choice::Auto {}) => ToolChoice::Auto,
        Some(Choice::Any {}) => ToolChoice::Required,
        Some(Choice::Tool { name }) => ToolChoice::Tool(name.clone()),
    };
    if let Some(budget) = own["thinking"]["budget_tokens"].as_u64() {
        ensure!(
            budget >= 1024,
            "thinking.budget_tokens: Input should be greater than or equal to 1024"
        );
        ensure!(
            inference.max_tokens.is_none_or(|limit| budget < limit),
            "`max_tokens` must be greater than `thinking.budget_tokens`"
        );
        let is_forced = matches!(tool_choice, ToolChoice::Required | ToolChoice::Tool(_));
        ensure!(!is_forced, "Thinking may not be enabled when tool_choice forces tool use.");
    }
    let format = &body.output_config["textFormat"]["structure"]["jsonSchema"];
    let mut output_schema = None;
    if !format.is_null() {
        // The schema is JSON inside a string.
        let schema: Value = serde_json::from_str(&String::deserialize(&format["schema"])?)?;
        schema::anthropic_strict(&schema)?;
        output_schema = Some(OutputSchema {
            name: format["name"].as_str().unwrap_or_default().into(),
            schema: schema.into(),
        });
    }
    let level =
        [&own["output_config"]["effort"], &own["reasoning_effort"], &own["reasoning_config"]];
    Ok(Settings {
        max_output_tokens: inference.max_tokens,
        temperature: temperature(inference.temperature, 1.0)?,
        top_p: inference.top_p,
        stop_sequences: inference.stop_sequences.clone(),
        reasoning: effort(level.into_iter().find_map(Value::as_str))
            .or((own["thinking"]["type"] == "disabled").then_some(Effort::None)),
        tool_choice,
        output_schema,
        ..Settings::default()
    })
}
