//! What outlasts one session with a server.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use hames_kernel::ToolContext;
use hames_protocol::{CancellationToken, Secrets};
use parking_lot::Mutex;

use crate::{clock::Clock, oauth::Authorizer, server::McpServer};

pub(crate) struct ServerState {
    pub(crate) server: McpServer,
    pub(crate) secrets: Secrets,
    pub(crate) clock: Clock,
    pub(crate) authorizer: Option<Authorizer>,
    changes: AtomicU64,
    calls: Mutex<Vec<Arc<OpenCall>>>,
}

/// A call that the server is working on.
pub(crate) struct OpenCall {
    pub(crate) context: ToolContext,
    pub(crate) ended: CancellationToken,
}

/// Keeps a call among the open ones.
pub(crate) struct CallGuard<'a>(&'a ServerState, Arc<OpenCall>);

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().retain(|call| !Arc::ptr_eq(call, &self.1));
        self.1.ended.cancel();
    }
}

impl ServerState {
    pub(crate) fn new(server: McpServer) -> Self {
        let clock = Clock::default();
        let authorizer = server.oauth.clone().zip(server.url()).map(|(oauth, url)| {
            let oauth = oauth.or_from_file(server.file_client.as_ref(), &server.file_scopes);
            Authorizer::new(oauth, &url, clock.clone())
        });
        let (changes, calls) = Default::default();
        Self { secrets: server.secrets(), server, clock, authorizer, changes, calls }
    }

    /// How often the tool list may have changed.
    pub(crate) fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    pub(crate) fn mark_tools_stale(&self) {
        self.changes.fetch_add(1, Relaxed);
    }

    pub(crate) fn begin_call(&self, context: &ToolContext) -> CallGuard<'_> {
        let call = Arc::new(OpenCall { context: context.clone(), ended: CancellationToken::new() });
        self.calls.lock().push(call.clone());
        CallGuard(self, call)
    }

    /// The open call, if there is exactly one.
    pub(crate) fn only_call(&self) -> Option<Arc<OpenCall>> {
        match self.calls.lock().as_slice() {
            [only] => Some(only.clone()),
            _ => None,
        }
    }
}
