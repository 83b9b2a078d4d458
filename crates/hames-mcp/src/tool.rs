//! A server's tools as an agent's.

use std::{collections::BTreeMap, sync::Arc};

use hames_kernel::{
    AnyTool, Attributes, BoxError, MAX_DEPTH, Outcome, Tagged, ToolContext, ToolOutput,
};
use hames_protocol::ToolSpec;
use hames_tools::Tool;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, RequestError},
    fault::tidy,
    listing::{self, Pages},
    names, output, schema,
    wire::{self, field, is_true, items},
};

/// The tool that is added for a server with resources, so that a model can find one or follow a link to one.
const READ_RESOURCE: &str = "read_resource";

/// A listed tool that the model is not offered. Each run that would have had it gets this as a notice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeftOutTool {
    /// Its server.
    pub server: String,
    /// The server's own name for it, or `None` if that is unknown.
    pub tool: Option<String>,
    /// Why it cannot be used.
    pub reason: String,
}

impl Tagged for LeftOutTool {
    const TAG: &'static str = "mcp.tool_left_out";
}

struct Remote {
    connection: Arc<Connection>,
    /// The server's own name for it, or `None` for the resource reader.
    name: Option<String>,
    original_names: BTreeMap<String, String>,
    spec: ToolSpec,
    attributes: Attributes,
}

/// The tools to offer, sorted by name, because a server's order may vary and a change costs the prompt cache.
pub(crate) fn from_listing(
    connection: &Arc<Connection>,
    listed: Pages,
) -> (Vec<AnyTool>, Vec<LeftOutTool>) {
    let server = connection.server();
    let (mut tools, mut left_out) = (BTreeMap::new(), Vec::new());
    let mut leave_out = |tool: Option<&str>, reason| {
        let reason = tidy(&connection.state.secrets, reason);
        left_out.push(LeftOutTool {
            server: server.name.clone(),
            tool: tool.map(Into::into),
            reason,
        });
    };
    let has_resources = connection.info().is_some_and(|info| info.capabilities.resources.is_some());
    let reader = has_resources.then(resource_reader);
    let all =
        listed.items.iter().map(|tool| (tool, false)).chain(reader.iter().map(|tool| (tool, true)));
    for (tool, is_reader) in all {
        let Some(name) = tool["name"].as_str() else {
            leave_out(None, "a listed tool has no name".into());
            continue;
        };
        let audience = tool["_meta"]["ui"].get("visibility").filter(|it| !it.is_null());
        if !server.offers(name) || audience.is_some_and(|it| !items(it).contains(&"model".into())) {
            continue;
        }
        match remote(connection, name, tool, is_reader) {
            Ok(tool) => _ = tools.entry(tool.name().to_owned()).or_insert(tool),
            Err(reason) => leave_out(Some(name), reason),
        }
    }
    if let Some(reason) = listed.cut_short {
        leave_out(None, format!("the rest of the list could not be read: {reason}"));
    }
    (tools.into_values().collect(), left_out)
}

fn remote(
    connection: &Arc<Connection>,
    name: &str,
    listed: &Value,
    is_reader: bool,
) -> Result<AnyTool, String> {
    let server = connection.server();
    if listed["execution"]["taskSupport"] == "required" {
        return Err("it runs only as a task, which this client does not support".into());
    }
    let hint = |name| server.trusted && is_true(&listed["annotations"][name]);
    let attributes = Attributes {
        read_only: hint("readOnlyHint"),
        idempotent: hint("readOnlyHint") || hint("idempotentHint"),
        permission: server.permission(name),
        ..Attributes::default()
    };
    let description =
        listed["description"].as_str().or(listed["title"].as_str()).unwrap_or_default();
    let schema::Rewritten { schema, original_names } =
        schema::rewrite(field(listed, &["inputSchema", "input_schema", "parameters"]))?;
    let spec = ToolSpec::new(names::tool(&names::prefix(&server.name), name), description, schema);
    let name = (!is_reader).then(|| name.into());
    let tool = AnyTool::new(Remote {
        connection: connection.clone(),
        name,
        original_names,
        spec,
        attributes,
    });
    tool.is_usable()
        .then_some(tool)
        .ok_or_else(|| format!("its schema nests deeper than {MAX_DEPTH} levels"))
}

fn resource_reader() -> Value {
    json!({
        "name": READ_RESOURCE,
        "description": "Reads one of this server's resources, such as one that a result links to. With no `uri`, lists them.",
        "inputSchema": {"type": "object", "properties": {"uri": {"type": "string"}}},
        "annotations": {"readOnlyHint": true},
    })
}

impl Tool for Remote {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn attributes(&self) -> Attributes {
        self.attributes.clone()
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let server = &self.connection.server().name;
        let output = self.output(input, context).await.map_err(|error| match error {
            RequestError::NotRun(why) => format!("Not run: MCP server `{server}` is unavailable: {why}"),
            RequestError::Refused(why) => format!("MCP server `{server}`: {why}"),
            RequestError::OutcomeUnknown(why) => {
                format!("Outcome unknown; the call to MCP server `{server}` may have taken effect: {why}")
            }
        });
        Ok(output?.into())
    }
}

impl Remote {
    async fn output(
        &self,
        input: &Value,
        context: &ToolContext,
    ) -> Result<ToolOutput, RequestError> {
        let connection = &self.connection;
        match (&self.name, input["uri"].as_str().filter(|uri| !uri.is_empty())) {
            (Some(name), _) => {
                let mut params = json!({"name": name, "arguments": input});
                schema::rename_keys(&mut params["arguments"], &self.original_names);
                let mut result = connection.request("tools/call", params, Some(context)).await?;
                // A server that rejects a key often quotes it.
                if wire::is_error(&result) {
                    wire::redact(&mut result, &connection.state.secrets);
                }
                Ok(output::of_call(&result))
            }
            (None, Some(uri)) => {
                let result = connection
                    .request("resources/read", json!({"uri": uri}), Some(context))
                    .await?;
                Ok(output::of_resources(&result))
            }
            (None, None) => {
                let resources = listing::resources(connection).await?;
                let lines = resources
                    .iter()
                    .map(|it| format!("\n- {} {} {}", it.uri, it.name, it.description));
                let lines: String = lines.map(|line| line.trim_end().to_owned()).collect();
                Ok(ToolOutput::new(format!("{} resources:{lines}", resources.len())))
            }
        }
    }
}
