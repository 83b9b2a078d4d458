//! Making a request fit: compaction before it is sent, and more if the provider refuses it.

use std::{collections::HashSet, sync::Arc};

use hames_protocol::{Error, ErrorKind, Size, run::RunStop};
use hames_session::{Clearing, Entry, Source, View};

use super::assemble::Turn;
use crate::{
    agent::{
        context::RunContext,
        hook::{BeforeCompact, PostCompact, PreCompact},
    },
    compact::ContextView,
    event::RunEvent,
    failure::hook_failed,
};

const MAX_OVERFLOWS: u8 = 3;

/// Compacts as the policy says, and ends the run if the request cannot fit.
pub(super) async fn fit(run: &RunContext, turn: &mut Turn) -> Result<(), RunStop> {
    turn.update_system(run);
    let most = Size::most(&turn.info.capabilities);
    // If clearing everything would not do, clearing anything only costs the session its context.
    let mut size = with_context(run, turn, 0, |context| match context.view.estimate() {
        size if size.exceeds(most) => size - context.candidates().iter().map(|it| it.frees).sum(),
        size => size,
    });
    if !size.exceeds(most) {
        if compact(run, plan(run, turn, 0)).await? {
            turn.update_system(run);
        }
        size = run.0.journal.view(View::estimate);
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

/// Makes a refused request smaller, or takes out what tools added to it. False if there is nothing to try.
pub(super) async fn recover(
    run: &RunContext,
    turn: &Turn,
    error: &Error,
    overflows: &mut u8,
) -> Result<bool, RunStop> {
    match error.kind {
        ErrorKind::ContextOverflow if *overflows < MAX_OVERFLOWS => {
            *overflows += 1;
            compact(run, plan(run, turn, *overflows)).await
        }
        ErrorKind::InvalidRequest => {
            if compact(run, run.0.journal.view(View::untried_media)).await? {
                let note = "The latest images or files were cleared after this error";
                run.add_message(Source::Instruction, format!("{note}: {}", error.message).into());
                return Ok(true);
            }
            // With no note, since the error may quote the text.
            compact(run, run.0.journal.view(View::refused_before)).await
        }
        _ => Ok(false),
    }
}

fn with_context<T>(
    run: &RunContext,
    turn: &Turn,
    overflows: u8,
    read: impl FnOnce(&ContextView<'_>) -> T,
) -> T {
    let keep = run.mode().map_or(&[][..], |mode| &mode.compaction_keep_extra);
    let (limit, current) = (turn.limit(), &turn.context_keys);
    run.0.journal.view(|view| {
        read(&ContextView { size: view.size(), limit, overflows, view, keep, current })
    })
}

/// What the policy asks for and is allowed.
fn plan(run: &RunContext, turn: &Turn, overflows: u8) -> Vec<Clearing> {
    with_context(run, turn, overflows, |context| {
        let mut plan = run.0.config().policy.plan(context);
        if !plan.is_empty() {
            let mut allowed: HashSet<_> =
                context.candidates().iter().map(|it| it.clearing).collect();
            plan.retain(|clearing| allowed.remove(clearing));
        }
        plan
    })
}

/// Clears what `plan` names, unless a hook objects. False if that was nothing.
async fn compact(run: &RunContext, plan: Vec<Clearing>) -> Result<bool, RunStop> {
    if plan.is_empty() {
        return Ok(false);
    }
    let (before, clearings) = (run.0.journal.view(View::size), Arc::<[Clearing]>::from(plan));
    for hook in run.0.hooks() {
        let asked = hook.on_pre_compact(PreCompact { run, size: before, clearings: &clearings });
        if run.0.consult(hook_failed("on_pre_compact"), asked).await? == BeforeCompact::Skip {
            return Ok(false);
        }
    }
    run.0.journal.append(Entry::Compacted { clearings: clearings.clone() });
    let after = run.0.journal.view(View::size);
    let (shown, tokens) = (clearings.clone(), before.tokens);
    run.send(RunEvent::Compacted { clearings: shown, before: tokens, after: after.tokens }).await;
    for hook in run.0.hooks() {
        let told = hook.on_post_compact(PostCompact { run, before, after, clearings: &clearings });
        run.0.consult(hook_failed("on_post_compact"), told).await?;
    }
    Ok(true)
}
