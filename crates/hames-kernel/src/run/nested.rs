//! Calls that a tool makes, such as a script's. They take the same path as the model's.

use std::sync::Arc;

use serde_json::Value;
use tracing::Instrument;

use super::{
    dispatch::{self, Origin},
    prepare,
};
use crate::{CallId, ToolContext, ToolOutput, journal::Entry};

const MAX_NESTING: usize = 8;

pub(crate) async fn call(host: &ToolContext, name: &str, input: &Value) -> Arc<ToolOutput> {
    let not_run = |why: &str| Arc::new(ToolOutput::error(format!("Not run: {why}.")));
    let (run, nesting) = (host.0.run.clone(), host.0.nesting + 1);
    if nesting > MAX_NESTING {
        return not_run(&format!("calls may nest only {MAX_NESTING} deep"));
    }
    // The token keeps the run from ending between this check and the spawn.
    let _counted = run.0.tasks.token();
    if host.0.cancel.is_cancelled() {
        return not_run("the call was cancelled");
    }
    let (parent, tool, arguments) = (host.0.call.id, name.into(), input.to_string().into());
    let opened = run
        .record(Entry::Nested { parent, tool, arguments })
        .map(|entry| CallId { entry, index: 0 });
    let slot = opened
        .and_then(|id| Some((id, run.thread(|thread| thread.calls.unfinished(id).cloned())?)));
    let Some((id, slot)) = slot else { return not_run("the run has ended") };

    // In a task of its own, so that it is journalled to its end even if its caller loses interest.
    let cancel = host.0.cancel.child_token();
    let _cancel_on_drop = cancel.clone().drop_guard();
    let origin = Origin { siblings: Arc::default(), nesting, cancel };
    let nested = async move {
        let action = prepare::step(&run, id, &slot, &[]).action;
        let finished = dispatch::carry_out(run.clone(), id, action, origin).await;
        finished.or_else(|| {
            let cause = run.check().err().map_or("it was cancelled".into(), |stop| stop.as_cause());
            dispatch::close_calls(&run, &cause, |_, open, _| open == id).pop()
        })
    };
    let task = host.0.run.0.tasks.spawn(nested.in_current_span());
    let finished = task.await.ok().flatten();
    finished.map_or_else(|| not_run("the run has ended"), |finished| finished.output)
}
