//! A transport that notes a server's notifications as they pass.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ProgressNotificationParam, ServerJsonRpcMessage, ServerNotification,
    },
    transport::Transport,
};
use tokio::sync::broadcast;

/// Where notifications go.
pub(crate) struct Tap {
    pub(crate) changes: Arc<AtomicU64>,
    pub(crate) progress: broadcast::Sender<ProgressNotificationParam>,
}

/// Reads notifications in the order sent. The SDK gives each to a task of its own, which can lose the race with
/// the result that follows it, and the next turn would then miss a change that the call had made.
pub(crate) struct Tapped<T>(pub(crate) T, pub(crate) Tap);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tapped<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.0.receive().await?;
        if let ServerJsonRpcMessage::Notification(sent) = &message {
            match &sent.notification {
                ServerNotification::ToolListChangedNotification(_) => {
                    self.1.changes.fetch_add(1, Relaxed);
                }
                ServerNotification::ProgressNotification(it) => {
                    _ = self.1.progress.send(it.params.clone());
                }
                _ => {}
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}
