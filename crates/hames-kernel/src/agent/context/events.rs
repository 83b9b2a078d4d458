//! Getting events to the hooks and the consumer.

use std::time::Duration;

use hames_protocol::{
    Message,
    guard::caught_now,
    run::{FinishedCall, Notice, RunEvent, RunStop, Source, StateError, Tagged},
};
use hames_session::Entry;

use super::RunContext;
use crate::{agent::handle::Arrival, failure::hook_failed};

impl RunContext {
    /// Puts a notice in the run's stream, waiting while the consumer lags.
    pub async fn emit<T: Tagged>(&self, notice: T) -> Result<(), StateError> {
        let data = serde_json::to_value(notice).map_err(StateError::of::<T>)?;
        self.send(RunEvent::Notice { notice: Box::new(Notice { tag: T::TAG.into(), data }) }).await;
        Ok(())
    }

    /// Shows an event to the hooks, each ancestor's included, and queues it for the consumer.
    pub(crate) fn post(&self, event: RunEvent) {
        self.0.events.push(self.show_hooks(event));
    }

    /// Saves the journal, and sends the event of its last entry. Hooks see that first, so that they can store it too.
    pub(crate) async fn commit_and_send(&self, event: RunEvent) -> Result<(), RunStop> {
        let (event, saved) = (self.show_hooks(event), self.0.commit().await);
        self.0.events.push(event);
        self.wait_for_consumer().await;
        saved
    }

    fn show_hooks(&self, mut event: RunEvent) -> RunEvent {
        for run in self.chain() {
            for hook in run.0.hooks() {
                if let Err(panic) = caught_now(|| hook.on_event(&event, run)) {
                    run.0.abort(hook_failed("on_event")(panic));
                }
            }
            if let Some(parent) = &run.0.parent {
                event = event.under(parent.child.clone());
            }
        }
        event
    }

    /// Posts an event, then waits for the consumer to keep up.
    pub(crate) async fn send(&self, event: RunEvent) {
        self.post(event);
        self.wait_for_consumer().await;
    }

    pub(crate) async fn wait_for_consumer(&self) {
        if self.0.events.is_full() {
            Box::pin(self.0.cancel.run_until_cancelled(self.0.events.room())).await;
        }
    }

    /// Journals and posts a message for the model.
    pub(crate) fn add_message(&self, source: Source, message: Message) {
        self.add_arrival((source, message, None));
    }

    pub(crate) fn add_arrival(&self, (source, message, id): Arrival) {
        let writer = &self.0.writer;
        writer.atomically(|| {
            writer.append(Entry::Added { source: source.clone(), message: message.clone() });
            id.map(|id| writer.append(Entry::Taken { id }))
        });
        self.post(RunEvent::MessageAdded { source: Box::new(source), message });
    }

    /// Posts the results of calls that did not run.
    pub(crate) fn post_results(&self, results: impl IntoIterator<Item = FinishedCall>) {
        for FinishedCall { call, output } in results {
            self.post(RunEvent::ToolResult { call, output, latency: Duration::ZERO });
        }
    }
}
