//! Starts the servers in an `mcpServers` file, and prints their tools as a model would see them.
//!
//! `cargo run -p hames-mcp --example mcp_tools -- .mcp.json`

use std::process::ExitCode;

use hames_kernel::BoxError;
use hames_mcp::McpConfig;

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = list().await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

async fn list() -> Result<(), BoxError> {
    let path = std::env::args_os().nth(1).ok_or("give the path of an `mcpServers` file")?;
    let servers = McpConfig::load(path)?.connect().await?;
    println!("{servers:?}");
    for tool in servers.list().await {
        println!("{}: {}", tool.name(), tool.spec().description());
    }
    servers.close().await;
    Ok(())
}
