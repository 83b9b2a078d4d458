//! A transport that notes a server's notifications as they pass.

use std::sync::Arc;

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ProgressNotificationParam, ServerJsonRpcMessage, ServerNotification,
    },
    transport::Transport,
};
use tokio::sync::broadcast;

use crate::state::ServerState;

/// Reads notifications in the order sent. The SDK gives each to a task of its own, which can lose the race with
/// the result that follows it, and the next turn would then miss a change that the call had made.
pub(crate) struct Tapped<T> {
    pub(crate) inner: T,
    pub(crate) state: Arc<ServerState>,
    pub(crate) progress: broadcast::Sender<ProgressNotificationParam>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tapped<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.inner.receive().await?;
        if let ServerJsonRpcMessage::Notification(sent) = &message {
            match &sent.notification {
                ServerNotification::ToolListChangedNotification(_) => {
                    self.state.mark_tools_stale();
                }
                ServerNotification::ProgressNotification(it) => {
                    _ = self.progress.send(it.params.clone());
                }
                _ => {}
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
