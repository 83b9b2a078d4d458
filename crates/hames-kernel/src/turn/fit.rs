//! Making a request fit: compaction before it is sent, and more if the provider refuses it.

use std::{collections::HashSet, sync::Arc};

use hames_protocol::{
    Error, ErrorKind, Size,
    run::{Clearing, RunEvent, RunStop, Source},
};
use hames_session::{Entry, View};

use super::assemble::Turn;
use crate::{
    agent::{
        context::RunContext,
        hook::{BeforeCompact, PostCompact, PreCompact},
    },
    compact::ContextView,
    failure::hook_failed,
};

const MAX_OVERFLOWS: u8 = 3;

/// Compacts as the policy says, and ends the run if the request cannot fit.
pub(super) async fn fit(run: &RunContext, turn: &mut Turn) -> Result<(), RunStop> {
    turn.update_system(run);
    let most = Size::most(&turn.info.capabilities);
    // The ledger and `read_back` take room of their own, so a second pass may be needed.
    for pass in 0..2 {
        let fits = pass > 0 && !run.0.writer.view(View::size).exceeds(most);
        if fits || !compact(run, turn, |context| plan(run, context, most)).await? {
            break;
        }
        turn.update_system(run);
    }
    let size = run.0.writer.view(View::estimate);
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
    turn: &mut Turn,
    error: &Error,
    overflows: &mut u8,
) -> Result<bool, RunStop> {
    match error.kind {
        ErrorKind::ContextOverflow if *overflows < MAX_OVERFLOWS => {
            *overflows += 1;
            // The adapter may have learned the model's window from the error.
            turn.publish(run);
            let (most, overflows) = (Size::most(&turn.info.capabilities), *overflows);
            compact(run, turn, |context| plan(run, &ContextView { overflows, ..*context }, most))
                .await
        }
        ErrorKind::InvalidRequest => {
            if compact(run, turn, |context| context.view.untried_media()).await? {
                let note = "The latest images or files were cleared after this error";
                run.add_message(Source::Instruction, format!("{note}: {}", error.message).into());
                return Ok(true);
            }
            // With no note, since the error may quote the text.
            compact(run, turn, |context| context.view.refused_before()).await
        }
        _ => Ok(false),
    }
}

/// What the policy asks for and is allowed. If the request would still be too large with all that the policy may
/// clear, what must stay in view is cut first.
fn plan(run: &RunContext, context: &ContextView<'_>, most: Size) -> Vec<Clearing> {
    let (policy, ContextView { size, limit, overflows, view, .. }) =
        (&run.0.config().policy, *context);
    // A provider's refusal shows that the estimate was too low.
    let target =
        if overflows > 0 { Size { tokens: size.scaled(0.75).tokens, ..limit } } else { limit };
    let (mut cuts, mut freed) = Default::default();
    if size.exceeds(target) {
        let (all, frees): (Vec<_>, Vec<_>) =
            context.candidates().iter().map(|it| (it.clearing, it.frees)).unzip();
        let floor = size - frees.into_iter().sum();
        let shrink = |target| view.shrink(&all, floor - target, policy.result_limit(limit));
        match shrink(target).or_else(|| shrink(most)) {
            Some(shrunk) => (cuts, freed) = shrunk,
            // If nothing would do, clearing anything only costs the session its context.
            None if (view.estimate() - (size - floor)).exceeds(most) => return Vec::new(),
            None => {}
        }
    }
    let mut plan = policy.plan(&ContextView { size: size - freed, ..*context });
    if !plan.is_empty() {
        let mut allowed: HashSet<_> = context.candidates().iter().map(|it| it.clearing).collect();
        plan.retain(|clearing| allowed.remove(clearing));
    }
    [plan, cuts].concat()
}

/// Clears what `plan` names, unless a hook objects. False if nothing changed.
async fn compact(
    run: &RunContext,
    turn: &Turn,
    plan: impl Fn(&ContextView<'_>) -> Vec<Clearing>,
) -> Result<bool, RunStop> {
    let planned = || {
        let keep = run.mode().map_or(&[][..], |mode| &mode.compaction_keep_extra);
        run.0.writer.view(|view| {
            let size = view.size();
            (size, plan(&ContextView { size, limit: turn.limit(), overflows: 0, view, keep }))
        })
    };
    let (mut before, mut clearings) = planned();
    let mut was_condensed = false;
    for hook in run.0.hooks() {
        if clearings.is_empty() {
            break;
        }
        let asked = hook.on_pre_compact(PreCompact { run, size: before, clearings: &clearings });
        let skips =
            run.0.consult(hook_failed("on_pre_compact"), asked).await? == BeforeCompact::Skip;
        // The hook may have condensed what the plan names.
        if run.0.writer.view(|view| before.exceeds(view.size()) || !view.has_all(&clearings)) {
            ((before, clearings), was_condensed) = (planned(), true);
        }
        if skips {
            clearings.clear();
        }
    }
    if clearings.is_empty() {
        return Ok(was_condensed);
    }
    let clearings = Arc::<[Clearing]>::from(clearings);
    run.0.writer.append(Entry::Compacted { clearings: clearings.clone() });
    let after = run.0.writer.view(View::size);
    let (shown, tokens) = (clearings.clone(), before.tokens);
    run.send(RunEvent::Compacted { clearings: shown, before: tokens, after: after.tokens }).await;
    for hook in run.0.hooks() {
        let told = hook.on_post_compact(PostCompact { run, before, after, clearings: &clearings });
        run.0.consult(hook_failed("on_post_compact"), told).await?;
    }
    Ok(true)
}
