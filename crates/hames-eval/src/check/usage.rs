use hames_kernel::{RunEvent, journal::Entry};
use hames_protocol::{Event, Usage};

use super::{Checker, Finding, Place};
use crate::recorded_run::RecordedRun;

/// The run's usage is the sum of its replies' and of its journal's, children included, and no part of a reply's
/// usage is larger than its whole.
#[derive(Clone, Copy, Debug)]
pub struct UsageCloses;

impl Checker for UsageCloses {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let (mut found, mut replied, mut journalled) = (vec![], Usage::default(), Usage::default());
        for (index, _, event) in run.flat_events() {
            let RunEvent::Model { event: Event::Stop(stop) } = event else { continue };
            let usage = stop.usage;
            replied += usage;
            if usage.cache_read_tokens.saturating_add(usage.cache_write_tokens) > usage.input_tokens
                || usage.reasoning_tokens > usage.output_tokens
            {
                let message = format!("a part is larger than its whole in {usage:?}");
                found.push(Finding::new(self, message).at(Place::Event(index)));
            }
        }
        for record in run.records() {
            if let Entry::Replied { usage, .. } | Entry::Failed { usage, .. } = record.entry {
                journalled += usage;
            }
        }
        // A reply that was abandoned has no `Stop` to say that its usage is unknown.
        replied.unknown |= journalled.unknown;

        let total = run.result.usage;
        for (what, sum) in [("replies", replied), ("records", journalled)] {
            if sum != total {
                let message = format!("the result has {total:?}, but the {what} add up to {sum:?}");
                found.push(Finding::new(self, message));
            }
        }
        found
    }
}
