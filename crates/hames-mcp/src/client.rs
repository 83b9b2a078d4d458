use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{join_all, try_join_all};
use hames_kernel::{AnyTool, BoxError, RunContext, ToolSource};
use tokio::time::timeout;

use crate::{McpError, McpServer, connection::Connection, names, tool};

/// How long a turn waits for a changed list before it goes on with the old one.
const REFRESH_WAIT: Duration = Duration::from_secs(10);

/// Connected servers, as a [`ToolSource`]. Clones share them, across agents and runs.
///
/// A server that has died is started again at the next call to it. A child process ends at
/// [`close`](Self::close), or once every clone, and every agent and run that holds one, is dropped.
#[derive(Clone)]
pub struct Mcp(Arc<[Catalogue]>);

/// One server's tools.
struct Catalogue {
    connection: Arc<Connection>,
    listing: tokio::sync::watch::Sender<Listing>,
}

struct Listing {
    /// The connection's count of changes when it was asked for.
    changes: u64,
    tools: Vec<AnyTool>,
}

impl Mcp {
    pub(crate) async fn connect(
        servers: impl IntoIterator<Item = McpServer>,
    ) -> Result<Self, McpError> {
        let opened = servers.into_iter().map(|server| async move {
            let name = server.name.clone();
            let catalogue = Box::pin(Catalogue::open(server)).await;
            catalogue.map_err(|fault| McpError::Connect { server: name, fault })
        });
        Ok(Self(try_join_all(opened).await?.into()))
    }

    /// The tools on offer, listed afresh where a server has said that they changed.
    pub async fn list(&self) -> Vec<AnyTool> {
        join_all(self.0.iter().map(Catalogue::tools)).await.concat()
    }

    /// Ends every session, and waits for child processes to exit. Later calls get an error result.
    pub async fn close(&self) {
        join_all(self.0.iter().map(|it| it.connection.close())).await;
    }
}

impl ToolSource for Mcp {
    async fn tools(&self, _: &RunContext) -> Result<Vec<AnyTool>, BoxError> {
        Ok(self.list().await)
    }

    fn may_provide(&self, name: &str) -> bool {
        self.0.iter().any(|it| name.starts_with(&names::prefix(&it.connection.server.name)))
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mcp")?;
        f.debug_list().entries(self.0.iter().map(|it| &it.connection.server)).finish()
    }
}

impl Catalogue {
    async fn open(server: McpServer) -> Result<Self, String> {
        let connection = Arc::new(Connection::open(server).await?);
        let listing = Listing::fetch(&connection, connection.server.connect_timeout).await?;
        Ok(Self { connection, listing: tokio::sync::watch::Sender::new(listing) })
    }

    /// If the server cannot list them, the old tools stay: calling one tells the model what is wrong.
    async fn tools(&self) -> Vec<AnyTool> {
        let is_stale = self.listing.borrow().changes != self.connection.changes.load(Relaxed);
        let patience = self.connection.server.timeout.min(REFRESH_WAIT);
        if is_stale && let Ok(fresh) = Box::pin(Listing::fetch(&self.connection, patience)).await {
            // Another run may have got a later list meanwhile.
            self.listing.send_modify(|listing| {
                if fresh.changes > listing.changes {
                    *listing = fresh;
                }
            });
        }
        self.listing.borrow().tools.clone()
    }
}

impl Listing {
    async fn fetch(connection: &Arc<Connection>, patience: Duration) -> Result<Self, String> {
        let changes = connection.changes.load(Relaxed);
        let fetched = async {
            let link = connection.link().await;
            let offers =
                link.peer.peer_info().map(|it| it.capabilities.clone()).unwrap_or_default();
            let listed = match link.peer.list_all_tools().await {
                Ok(listed) => listed,
                Err(_) if offers.tools.is_none() => Vec::new(),
                Err(error) => return Err(connection.explain(&link, error).await),
            };
            Ok(Self { changes, tools: tool::adopt(connection, listed, offers.resources.is_some()) })
        };
        let late = |_| Err(format!("it did not list its tools within {patience:?}"));
        timeout(patience, fetched).await.unwrap_or_else(late)
    }
}
