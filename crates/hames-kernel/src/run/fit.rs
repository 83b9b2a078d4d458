//! Making a request fit: compaction before it is sent, and more if the provider refuses it.

use std::{collections::HashSet, sync::Arc};

use hames_protocol::{Error, ErrorKind};

use super::{RunContext, assemble::Assembly};
use crate::{
    BeforeCompact, Clearing, ContextView, PostCompact, PreCompact, RunEvent, RunStop, Size,
    journal::{Entry, Source},
};

const MAX_OVERFLOWS: u8 = 3;

/// Why bodies are cleared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ground {
    Size,
    /// They may be why a request was refused; or the cause may be a setting.
    Suspicion,
}

/// Compacts as the policy says, and ends the run if the request cannot fit.
pub(crate) async fn fit(run: &RunContext, assembly: &mut Assembly) -> Result<(), RunStop> {
    assembly.reframe(run);
    let (view, most) = (assembly.view(run, 0), Size::most(&assembly.info.capabilities));
    let estimate = || run.thread(|thread| thread.history.estimate());
    let mut size = estimate();
    if size.exceeds(most) {
        // If clearing everything would not do, clearing anything only costs the session its context.
        size = size - view.candidates().iter().map(|it| it.frees).sum();
    }
    if !size.exceeds(most) {
        let plan = run.config().policy.plan(&view);
        if !plan.is_empty() && Box::pin(compact(&view, plan, Ground::Size)).await? {
            assembly.reframe(run);
        }
        size = estimate();
    }
    // Some servers truncate in silence, so what plainly cannot fit is not sent.
    let measures = [
        (size.tokens, most.tokens, "tokens", "context_window"),
        (size.bytes, most.bytes, "bytes", "max_request_bytes"),
        (size.images, most.images, "images", "max_images"),
    ];
    match measures.into_iter().find(|(count, most, ..)| count > most) {
        None => Ok(()),
        Some((count, most, unit, field)) => Err(RunStop::Overflow {
            message: format!(
                "about {count} {unit} cannot be cleared, and it takes {most}; if it takes more, \
                 set `{field}` in its capabilities"
            ),
        }),
    }
}

/// Clears whatever the provider may have refused the request for. False if there is nothing to try.
pub(crate) async fn recover(
    run: &RunContext,
    assembly: &Assembly,
    error: &Error,
    overflows: &mut u8,
) -> Result<bool, RunStop> {
    match error.kind {
        ErrorKind::ContextOverflow if *overflows < MAX_OVERFLOWS => {
            *overflows += 1;
            let view = assembly.view(run, *overflows);
            compact(&view, run.config().policy.plan(&view), Ground::Suspicion).await
        }
        // One file or text that the provider will not take must not block the session for good.
        ErrorKind::InvalidRequest => {
            let suspects = run.thread(|thread| thread.history.untried_media());
            if suspects.is_empty() {
                // With no note, since the error may quote the text.
                let suspects = run.thread(|thread| thread.history.refused_text());
                return clear(run, suspects, Ground::Suspicion).await;
            }
            let cleared = clear(run, suspects, Ground::Suspicion).await?;
            if cleared {
                let note = format!(
                    "The latest images or files were cleared after this error: {}",
                    error.message
                );
                run.add_message(Source::Instruction, note.into());
            }
            Ok(cleared)
        }
        _ => Ok(false),
    }
}

/// Clears what `plan` names and the view allows. False if that was nothing.
async fn compact(
    view: &ContextView<'_>,
    mut plan: Vec<Clearing>,
    ground: Ground,
) -> Result<bool, RunStop> {
    let mut allowed: HashSet<_> = view.candidates().iter().map(|it| it.clearing).collect();
    plan.retain(|clearing| allowed.remove(clearing));
    clear(view.run, plan, ground).await
}

/// Clears bodies, unless a hook objects. False if that was nothing.
async fn clear(run: &RunContext, plan: Vec<Clearing>, ground: Ground) -> Result<bool, RunStop> {
    if plan.is_empty() {
        return Ok(false);
    }
    let before = run.thread(|thread| thread.history.size());
    let clearings: Arc<[Clearing]> = plan.into();
    for hook in run.hooks() {
        let asked = hook.on_pre_compact(PreCompact { run, size: before, clearings: &clearings });
        if run.consult(RunStop::hook_failed("on_pre_compact"), asked).await? == BeforeCompact::Skip
        {
            return Ok(false);
        }
    }
    if ground == Ground::Suspicion && !run.thread(|thread| thread.history.is_on_trial()) {
        run.record(Entry::Suspected);
    }
    run.record(Entry::Compacted { clearings: clearings.clone() });
    let after = run.thread(|thread| thread.history.size());
    let event = RunEvent::Compacted {
        clearings: clearings.clone(),
        before: before.tokens,
        after: after.tokens,
    };
    run.send(event).await;
    for hook in run.hooks() {
        let told = hook.on_post_compact(PostCompact { run, before, after, clearings: &clearings });
        run.consult(RunStop::hook_failed("on_post_compact"), told).await?;
    }
    Ok(true)
}
