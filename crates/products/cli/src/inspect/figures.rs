//! The figures that both forms of the timeline show.

use std::time::Duration;

use hames_eval::{Step, StepKind};
use hames_protocol::Usage;

use crate::format::{brief, dollars, grouped};

/// The session in figures, each with what it counts.
pub(super) fn totals(steps: &[Step]) -> Vec<(String, &'static str)> {
    let count =
        |which: fn(&Step) -> bool| grouped(steps.iter().filter(|it| which(it)).count() as u64);
    let usage = steps.iter().fold(Usage::default(), |sum, step| match step.kind {
        StepKind::Turn { usage, .. } => sum + usage,
        _ => sum,
    });
    let turns = steps.iter().filter(|step| matches!(step.kind, StepKind::Turn { .. }));
    let replies = turns.filter(|step| step.duration.is_some());
    vec![
        (count(|step| matches!(step.kind, StepKind::Turn { .. })), "turns"),
        (count(|step| step.kind == StepKind::Call), "calls"),
        (count(|step| step.kind == StepKind::Call && step.failed), "failed"),
        (count(|step| step.kind == StepKind::Child), "children"),
        (count(|step| step.kind == StepKind::Compaction), "compactions"),
        (tokens(usage.input_tokens, usage), "tokens in"),
        (grouped(usage.cache_read_tokens), "from cache"),
        (tokens(usage.output_tokens, usage), "tokens out"),
        (dollars(replies.map(|step| step.cost).sum()), "cost"),
        (brief(end(steps)), "running"),
        (brief(steps.iter().filter_map(|step| step.waited).sum()), "awaiting approval"),
    ]
}

/// A turn's usage and cost, or how long a call waited; nothing for another step.
pub(super) fn note(step: &Step) -> Option<String> {
    let StepKind::Turn { number, context, usage } = step.kind else {
        return step.waited.map(|time| format!("after {}", brief(time)));
    };
    let (input, output) = (tokens(usage.input_tokens, usage), tokens(usage.output_tokens, usage));
    let cost = step.cost.map(|cost| format!(", {}", dollars(Some(cost)))).unwrap_or_default();
    Some(format!("turn {number}: context {}, in {input}, out {output}{cost}", grouped(context)))
}

/// When the last of `steps` ended.
pub(super) fn end(steps: &[Step]) -> Duration {
    let ends = steps.iter().map(|step| step.start + step.duration.unwrap_or_default());
    ends.max().unwrap_or_default()
}

/// A count, marked as a lower bound if some usage went unreported.
fn tokens(count: u64, usage: Usage) -> String {
    grouped(count) + if usage.unknown { "+" } else { "" }
}
