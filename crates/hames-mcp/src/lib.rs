//! The tools of [MCP](https://modelcontextprotocol.io) servers, governed like any other tool.
//!
//! Describe a server in code with [`McpServer`], or read the `mcpServers` file that you keep for other clients with
//! [`McpConfig`]. Connecting gives an [`Mcp`], which is a tool source. Its tools ask for approval until you allow them.
//!
//! ```no_run
//! use hames_kernel::{Agent, BoxError, Session};
//! use hames_mcp::McpServer;
//!
//! # async fn run() -> Result<(), BoxError> {
//! let files = McpServer::stdio("files", "npx")
//!     .args(["-y", "@modelcontextprotocol/server-filesystem", "."])
//!     .allow(["read_text_file", "list_directory"])
//!     .connect()
//!     .await?;
//!
//! let model = hames_protocol::model("anthropic/claude-sonnet-5-6")?;
//! let agent = Agent::builder(model).tool_source(files.clone()).build()?;
//! println!("{}", agent.run(&Session::new(), "What is in this folder?").await.text());
//! files.close().await;
//! # Ok(())
//! # }
//! ```

mod client;
mod clock;
mod config;
mod connection;
mod elicit;
mod error;
mod fault;
mod handler;
mod http;
mod link;
mod listing;
mod names;
mod oauth;
mod output;
mod process;
mod schema;
mod server;
mod state;
mod tap;
mod tool;
mod wire;

pub use client::Mcp;
pub use config::{McpConfig, McpInput};
pub use elicit::{ElicitAnswer, Elicitation, Elicitor};
pub use error::McpError;
pub use listing::{McpPrompt, McpPromptArgument, McpResource};
pub use oauth::{IdentityProvider, OAuth, TokenStore};
pub use server::McpServer;
pub use tool::LeftOutTool;
