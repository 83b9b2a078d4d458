//! Connected servers, as an agent's tool source.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use hames_kernel::{AnyTool, BoxError, RunContext, ToolSource, seams::knowledge::Injection};
use hames_protocol::Message;
use parking_lot::Mutex;
use serde_json::{Map, json};
use tokio::time::timeout;

use crate::{
    connection::{Connection, RequestError},
    error::McpError,
    listing::{self, McpPrompt, McpResource, Pages},
    names, output,
    server::McpServer,
    tool::{self, LeftOutTool},
};

/// How long a turn waits for a changed list before it goes on with the old one.
const REFRESH_WAIT: Duration = Duration::from_secs(10);
/// The most bytes of one server's instructions that the model is given.
const MAX_INSTRUCTIONS: usize = 16 << 10;

/// Connected servers, as a [`ToolSource`]. Clones share them, across agents and runs.
///
/// A server that has died or hung is started again at the next call to it. A child process ends at
/// [`close`](Self::close), or once every clone, and every agent and run that holds one, is dropped.
///
/// # Listings
///
/// One odd tool costs that tool at most. Schemas are rewritten to what every provider accepts:
///
/// | Listed | Offered |
/// |---|---|
/// | A field name such as `filter[state]` | A plain name with a hash, which the model and hooks see. The server receives the original. |
/// | An older draft's forms, or a type such as `int` | Their forms in draft 2020-12 |
/// | No `inputSchema` | Any object |
/// | A malformed keyword, a pattern with a Unicode class, or `enum`, `const` or `not` at the root | The schema without it; the server checks that constraint |
/// | `_meta.ui.visibility` without `model` | Nothing |
/// | No name, a `$ref` that leads nowhere, a schema that is not of an object or is over 100 levels deep, or a tool that runs only as a task | Nothing. Each run gets a `LeftOutTool` notice, and `Mcp::left_out` lists them. |
///
/// An empty or repeated cursor ends a list, as does the 1,000th page. If a later page fails, the earlier ones are kept.
///
/// # Results
///
/// | From the server | In the result |
/// |---|---|
/// | Text, and resources of text | Text |
/// | A PNG, JPEG, GIF or WebP image | Media, of the type that its bytes show. Any other image is a note. |
/// | Audio, and other binary resources | Media. A model that cannot take it reads a note. |
/// | A link to a resource | Its URI. A server with resources gets a `read_resource` tool, governed like its others, which also lists them. |
/// | A structured result | `details`, and JSON text unless the text already holds it |
/// | A tool error or a protocol error | An error result |
/// | Progress | `RunEvent::ToolProgress` |
/// | `NaN` or `Infinity`; half a surrogate pair | The same word as a string; U+FFFD |
/// | Text in place of a list of blocks, or content of an unknown kind | The text, or its JSON |
/// | A request for more time or input | The call is sent again with the state and the answers: for up to `timeout`, or 20 rounds of input |
#[derive(Clone)]
pub struct Mcp(Arc<[Connected]>);

/// One server and its tools.
struct Connected {
    connection: Arc<Connection>,
    listing: Mutex<Listing>,
}

struct Listing {
    /// The server's count of changes when it was asked for.
    changes: u64,
    tools: Vec<AnyTool>,
    left_out: Vec<LeftOutTool>,
}

/// The left-out tools that one run has been told of.
#[derive(Default)]
struct Reported(Mutex<HashSet<LeftOutTool>>);

impl McpServer {
    /// Starts or reaches the server, and lists its tools.
    pub async fn connect(self) -> Result<Mcp, McpError> {
        Mcp::connect([self]).await
    }
}

impl Mcp {
    pub(crate) async fn connect(
        servers: impl IntoIterator<Item = McpServer>,
    ) -> Result<Self, McpError> {
        let opened = servers.into_iter().map(|server| async move {
            let name = server.name.clone();
            let connected = Box::pin(Connected::open(server)).await;
            connected.map_err(|fault| McpError::Connect { server: name, fault })
        });
        Ok(Self(try_join_all(opened).await?.into()))
    }

    /// The tools on offer, listed afresh where a server has said that they changed.
    pub async fn list(&self) -> Vec<AnyTool> {
        join_all(self.0.iter().map(Connected::tools)).await.concat()
    }

    /// The tools of the last listing that cannot be offered, and why.
    pub fn left_out(&self) -> Vec<LeftOutTool> {
        self.0.iter().flat_map(|it| it.listing.lock().left_out.clone()).collect()
    }

    /// The servers' names.
    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|it| it.connection.server().name())
    }

    /// A server's resources, and then its templates for more.
    pub async fn resources(&self, server: &str) -> Result<Vec<McpResource>, McpError> {
        listing::resources(self.connection(server)?).await.map_err(failed(server))
    }

    /// A server's prompts.
    pub async fn prompts(&self, server: &str) -> Result<Vec<McpPrompt>, McpError> {
        listing::prompts(self.connection(server)?).await.map_err(failed(server))
    }

    /// The messages of one of a server's prompts, filled in with `arguments`.
    pub async fn prompt(
        &self,
        server: &str,
        name: &str,
        arguments: &[(&str, &str)],
    ) -> Result<Vec<Message>, McpError> {
        let arguments: Map<_, _> =
            arguments.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let params = json!({"name": name, "arguments": arguments});
        let result = self.connection(server)?.request("prompts/get", params, None).await;
        Ok(output::of_prompt(&result.map_err(failed(server))?))
    }

    /// Ends every session, and waits for child processes to exit. Later calls get an error result.
    pub async fn close(&self) {
        join_all(self.0.iter().map(|it| it.connection.close())).await;
    }

    fn connection(&self, server: &str) -> Result<&Connection, McpError> {
        let found = self.0.iter().find(|it| it.connection.server().name == server);
        let unknown = || McpError::UnknownServer {
            server: server.into(),
            known: self.servers().map(Into::into).collect(),
        };
        Ok(&found.ok_or_else(unknown)?.connection)
    }
}

fn failed(server: &str) -> impl FnOnce(RequestError) -> McpError {
    move |error| McpError::Request { server: server.into(), fault: error.to_string() }
}

impl ToolSource for Mcp {
    async fn tools(&self, run: &RunContext) -> Result<Vec<AnyTool>, BoxError> {
        let (tools, reported) = (self.list().await, run.local::<Reported>());
        for left_out in self.left_out() {
            if reported.0.lock().insert(left_out.clone()) {
                run.emit(left_out).await?;
            }
        }
        Ok(tools)
    }

    fn may_provide(&self, name: &str) -> bool {
        self.servers().any(|server| name.starts_with(&names::prefix(server)))
    }

    /// The instructions of each trusted server that has a tool in view.
    async fn context(&self, run: &RunContext) -> Result<Vec<Injection>, BoxError> {
        let instructions = self.0.iter().map(|it| &it.connection).filter(|it| it.server().trusted).filter_map(|connection| {
            let (info, server) = (connection.info()?, connection.server().name());
            let text = info.instructions.as_deref().map(str::trim).filter(|text| !text.is_empty())?;
            let prefix = names::prefix(server);
            run.visible_tools().iter().find(|tool| tool.name().starts_with(&prefix))?;
            let shown = &text[..text.floor_char_boundary(MAX_INSTRUCTIONS)];
            let cut = if shown.len() < text.len() { "\n[cut]" } else { "" };
            let text = format!("Instructions from MCP server `{server}`, for the tools named `{prefix}*`:\n{shown}{cut}");
            Some(Injection::new(format!("mcp.{}", prefix.trim_end_matches('_')), text))
        });
        Ok(instructions.collect())
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mcp")?;
        f.debug_list().entries(self.0.iter().map(|it| it.connection.server())).finish()
    }
}

impl Connected {
    async fn open(server: McpServer) -> Result<Self, String> {
        let connection = Arc::new(Connection::open(server).await?);
        let listing = Listing::fetch(&connection, connection.server().connect_timeout).await?;
        Ok(Self { connection, listing: listing.into() })
    }

    /// If the server cannot list them, the old tools stay: calling one tells the model what is wrong.
    async fn tools(&self) -> Vec<AnyTool> {
        let is_stale = self.listing.lock().changes != self.connection.state.changes();
        let patience = self.connection.server().timeout.min(REFRESH_WAIT.mul_f32(0.9));
        // The fetch's own limit is held while a user signs in, which a turn must not wait for.
        if is_stale
            && let Ok(Ok(fresh)) =
                timeout(REFRESH_WAIT, Box::pin(Listing::fetch(&self.connection, patience))).await
        {
            let mut listing = self.listing.lock();
            // Another run may have got a later list meanwhile.
            if fresh.changes > listing.changes {
                *listing = fresh;
            }
        }
        self.listing.lock().tools.clone()
    }
}

impl Listing {
    async fn fetch(connection: &Arc<Connection>, patience: Duration) -> Result<Self, String> {
        let changes = connection.state.changes();
        let has_tools = connection.info().is_some_and(|info| info.capabilities.tools.is_some());
        let listed = connection
            .state
            .clock
            .within(patience, listing::pages(connection, "tools/list", "tools"));
        let listed = match listed.await {
            Some(Ok(listed)) => listed,
            Some(Err(RequestError::Refused(_))) if !has_tools => Pages::default(),
            Some(Err(error)) => return Err(error.to_string()),
            None => {
                connection.suspect_a_hang();
                return Err(format!("it did not list its tools within {patience:?}"));
            }
        };
        let (tools, left_out) = tool::from_listing(connection, listed);
        Ok(Self { changes, tools, left_out })
    }
}
