//! Getting events to the hooks and the reader.

use hames_protocol::Message;

use super::RunContext;
use crate::{
    Notice, RunEvent, RunStop, StateError, Tagged,
    guard::caught_now,
    journal::{Entry, Source},
    run::queue::Queue,
};

impl RunContext {
    /// Puts a notice in the run's stream, waiting while the consumer lags.
    pub async fn emit<T: Tagged>(&self, notice: T) -> Result<(), StateError> {
        let data = serde_json::to_value(notice).map_err(|fault| StateError::of::<T>(fault))?;
        let notice = Box::new(Notice { tag: T::TAG.into(), data });
        self.send(RunEvent::Notice { notice }).await;
        Ok(())
    }

    /// Shows an event to the hooks, each ancestor's included, and queues it. True if the queue is now full.
    pub(crate) fn post(&self, mut event: RunEvent) -> bool {
        for run in self.chain() {
            for hook in run.hooks() {
                if let Err(panic) = caught_now(|| hook.on_event(&event, run)) {
                    run.abort(RunStop::hook_failed("on_event")(panic));
                }
            }
            if let Some(parent) = &run.0.parent {
                event = event.under(parent.child.clone());
            }
        }
        self.0.queue.push(event)
    }

    /// Posts an event, then waits for the reader to keep up, unless the run is being aborted.
    pub(crate) async fn send(&self, event: RunEvent) {
        if self.post(event) {
            self.room().await;
        }
    }

    pub(crate) fn room(&self) -> impl Future<Output = Option<()>> {
        Box::pin(self.control().cancel.run_until_cancelled(self.0.queue.room()))
    }

    /// The queue, if posting does nothing but push to it.
    pub(crate) fn unobserved_queue(&self) -> Option<&Queue> {
        (self.0.parent.is_none() && self.hooks().next().is_none()).then_some(&self.0.queue)
    }

    /// Posts an event that may be skipped.
    pub(crate) fn offer(&self, event: RunEvent) {
        if !self.0.queue.is_full() {
            self.post(event);
        }
    }

    pub(crate) fn add_message(&self, source: Source, message: Message) {
        self.record(Entry::Added { source: source.clone(), message: message.clone() });
        self.post(RunEvent::MessageAdded { source: Box::new(source), message });
    }
}
