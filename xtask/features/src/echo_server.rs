use std::io::Write;

use hames::BoxError;
use serde_json::{Value, json};

/// The least MCP server over stdio, with one tool. Its time is not counted.
pub(crate) fn serve() -> Result<(), BoxError> {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let (key, value) = match request["method"].as_str().unwrap_or_default() {
            _ if request["id"].is_null() => continue,
            "initialize" => {
                let (version, info) = (
                    &request["params"]["protocolVersion"],
                    json!({"name": "echo", "version": "1"}),
                );
                (
                    "result",
                    json!({"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}),
                )
            }
            "tools/list" => {
                ("result", json!({"tools": [{"name": "say", "inputSchema": {"type": "object"}}]}))
            }
            "tools/call" => ("result", json!({"content": [{"type": "text", "text": "said"}]})),
            _ => ("error", json!({"code": -32601, "message": "no such method"})),
        };
        writeln!(
            std::io::stdout(),
            "{}",
            json!({"jsonrpc": "2.0", "id": request["id"], key: value})
        )?;
    }
    Ok(())
}
