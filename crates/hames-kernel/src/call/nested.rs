//! Calls that a tool makes, such as a script's. They take the same path as the model's.

use std::sync::Arc;

use hames_protocol::run::{CallId, ToolOutput};
use hames_session::Entry;
use serde_json::Value;
use tracing::Instrument;

use super::{closing_cause, dispatch, prepare};
use crate::agent::tool::{Caller, ToolContext};

const MAX_NESTING: usize = 8;

impl ToolContext {
    /// Calls another of the agent's visible tools, by the same path as the model's calls.
    ///
    /// A nested call cannot pause the run: with no approver, ask is denied. Dropping the future cancels the call.
    pub async fn call(&self, name: &str, input: Value) -> Arc<ToolOutput> {
        let not_run = |why: &str| Arc::new(ToolOutput::error(format!("Not run: {why}.")));
        let (run, inner) = (self.0.run.clone(), &self.0.inner);
        if inner.depth > MAX_NESTING {
            return not_run(&format!("calls may nest only {MAX_NESTING} deep"));
        }
        // The token keeps the run from ending between this check and the spawn.
        let token = run.0.tasks.token();
        if inner.cancel.is_cancelled() {
            return not_run("the call was cancelled");
        }
        let (parent, tool, arguments) = (self.0.call.id, name.into(), input.to_string().into());
        let entry = run.0.writer.append(Entry::Nested { parent, tool, arguments });
        let open = entry.and_then(|entry| run.0.writer.call(CallId { entry, index: 0 }));

        // In a task of its own, so that it is journalled to its end even if its caller loses interest.
        let caller = Caller { cancel: inner.cancel.child_token(), ..inner.clone() };
        let _cancel_on_drop = caller.cancel.clone().drop_guard();
        let nested = async move {
            let (_token, open) = (token, open?);
            let action = prepare::step(&run, &open, &[]).action;
            let finished =
                dispatch::carry_out(run.clone(), open.id, action, caller, Arc::default());
            finished.await.or_else(|| {
                let cause = run.0.stop().as_ref().map_or("it was cancelled".into(), closing_cause);
                let closed = run.0.writer.close_calls(&cause, |it| it.id == open.id).pop();
                run.post_results(closed.clone());
                closed
            })
        };
        let finished = self.wait_for_nested(tokio::spawn(nested.in_current_span())).await;
        finished.ok().flatten().map_or_else(|| not_run("the run has ended"), |it| it.output)
    }
}
