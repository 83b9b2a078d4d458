//! An agent uses an MCP server: one tool is allowed, and the other waits for approval.
//!
//! `cargo run -p hames-mcp --example mcp_agent`. The program starts itself again as the server.

use hames_eval::{FauxAdapter, Turn};
use hames_kernel::{Agent, BoxError, Input, Run, RunEvent, RunResult, Session};
use hames_mcp::McpServer;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, model::*, service::RequestContext};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    if std::env::args().any(|arg| arg == "serve") {
        Lamp.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    }
    let program = std::env::current_exe()?.display().to_string();
    let lamp = McpServer::stdio("lamp", program).args(["serve"]).allow(["look"]).connect().await?;

    let call = |tool| Turn::new().call(tool, json!({}));
    let model =
        FauxAdapter::new([call("lamp__look"), call("lamp__switch"), "It is on now.".into()]);
    let agent = Agent::builder(model).tool_source(lamp.clone()).build()?;

    let session = Session::new();
    let mut result = watch(agent.run(&session, "Turn the lamp on if it is off.")).await;
    while let Some(pending) = result.pending.first() {
        println!("approving {}", pending.call.name);
        result = watch(agent.run(&session, Input::resume().approve(pending.call.id))).await;
    }
    println!("{}", result.text());
    lamp.close().await;
    Ok(())
}

async fn watch(mut run: Run) -> RunResult {
    while let Some(event) = run.next().await {
        if let RunEvent::ToolResult { call, output, .. } = event {
            println!("{}: {}", call.name, output.text());
        }
    }
    run.await
}

struct Lamp;

impl ServerHandler for Lamp {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::default();
        capabilities.tools = Some(ToolsCapability::default());
        ServerConfig::new(capabilities)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |name, about| Tool::new(name, about, object(json!({"type": "object"})));
        let tools = vec![tool("look", "Says whether it is on."), tool("switch", "Turns it on.")];
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let text = if request.name == "look" { "The lamp is off." } else { "Click." };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}
