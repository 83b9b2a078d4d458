//! A server's tools as the kernel's.

use std::sync::Arc;

use hames_kernel::{AnyTool, Attributes, BoxError, Outcome, ToolContext, ToolOutput};
use hames_protocol::{Content, ToolSpec};
use hames_tools::Tool;
use rmcp::model::{
    self, CallToolRequest, CallToolRequestParams, ClientRequest, ReadResourceRequest,
    ReadResourceRequestParams, ServerResult, ToolAnnotations,
};
use serde_json::{Value, json};

use crate::{connection::Connection, names, output};

/// The tool that is added for a server with resources, so that a model can follow a link to one.
const READ_RESOURCE: &str = "read_resource";

struct Remote {
    connection: Arc<Connection>,
    target: Target,
    spec: ToolSpec,
    attributes: Attributes,
}

enum Target {
    /// The server's own name for it.
    Tool(String),
    Resource,
}

/// The tools to offer, sorted by name, because a server's order may vary and a change costs the prompt cache.
pub(crate) fn adopt(
    connection: &Arc<Connection>,
    listed: Vec<model::Tool>,
    has_resources: bool,
) -> Vec<AnyTool> {
    let server = &connection.server;
    let prefix = names::prefix(&server.name);
    let own = listed.into_iter().map(|tool| (Target::Tool(tool.name.to_string()), tool));
    let all = own.chain(has_resources.then(|| (Target::Resource, resource_reader())));
    let remotes = all.filter(|(_, tool)| server.offers(&tool.name)).map(|(target, tool)| {
        let hints = tool.annotations.filter(|_| server.trusted).unwrap_or_default();
        let read_only = hints.read_only_hint == Some(true);
        let attributes = Attributes {
            read_only,
            idempotent: read_only || hints.idempotent_hint == Some(true),
            permission: server.permission(&tool.name),
            ..Attributes::default()
        };
        let description = tool.description.map(String::from).or(tool.title).unwrap_or_default();
        let schema = Value::Object(Arc::unwrap_or_clone(tool.input_schema));
        let spec = ToolSpec::new(names::tool(&prefix, &tool.name), description, schema);
        AnyTool::new(Remote { connection: connection.clone(), target, spec, attributes })
    });
    // One unusable tool, or one listed twice, would end every run.
    let mut tools: Vec<_> = remotes.filter(AnyTool::is_usable).collect();
    tools.sort_by(|one, other| one.name().cmp(other.name()));
    tools.dedup_by(|later, earlier| later.name() == earlier.name());
    tools
}

fn resource_reader() -> model::Tool {
    let schema =
        json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
    let description = "Reads one of this server's resources, such as one that a result links to.";
    model::Tool::new(READ_RESOURCE, description, model::object(schema))
        .annotate(ToolAnnotations::new().read_only(true))
}

impl Tool for Remote {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn attributes(&self) -> Attributes {
        self.attributes.clone()
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let request = match &self.target {
            Target::Tool(name) => {
                let arguments = input.as_object().cloned().unwrap_or_default();
                let params = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
                ClientRequest::CallToolRequest(CallToolRequest::new(params))
            }
            Target::Resource => {
                let uri = input["uri"].as_str().ok_or("`uri` must be a string")?;
                let params = ReadResourceRequestParams::new(uri);
                ClientRequest::ReadResourceRequest(ReadResourceRequest::new(params))
            }
        };
        let name = &self.connection.server.name;
        let mut output = match self.connection.request(request, context).await? {
            ServerResult::CallToolResult(result) => output::of_call(result),
            ServerResult::ReadResourceResult(result) => {
                let content = result.contents.into_iter().flat_map(output::of_resource).collect();
                ToolOutput { content, ..ToolOutput::default() }
            }
            // The SDK reads a result with no content as one of these.
            ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => ToolOutput::default(),
            ServerResult::InputRequiredResult(_) => ToolOutput::error(format!(
                "MCP server `{name}` needs more input from the user, which this client cannot ask for."
            )),
            other => ToolOutput::error(format!(
                "MCP server `{name}` answered with something that is not a tool result: {}",
                serde_json::to_string(&other)?
            )),
        };
        if output.is_error {
            self.redact(&mut output);
        }
        Ok(output.into())
    }
}

impl Remote {
    /// A server that rejects a key often quotes it.
    fn redact(&self, output: &mut ToolOutput) {
        let secrets = &self.connection.secrets;
        for piece in &mut output.content {
            if let Content::Text { text } = piece {
                *text = secrets.redact(std::mem::take(text));
            }
        }
        let details = secrets.redact(output.details.to_string());
        output.details = serde_json::from_str(&details).unwrap_or_default();
    }
}
