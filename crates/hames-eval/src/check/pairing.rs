use std::collections::{BTreeMap, HashSet};

use hames_kernel::{CallId, RunEvent, journal::Entry};
use hames_protocol::Message;

use super::{Checker, Finding, Place};
use crate::recorded_run::RecordedRun;

/// Every call has exactly one result: in the journal, in the events, and straight after it in each request.
///
/// A paused run may leave calls open, and any run the detached ones.
#[derive(Clone, Copy, Debug)]
pub struct Pairing;

impl Checker for Pairing {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let in_requests = run.requests.iter().enumerate().find_map(|(index, request)| {
            Some((Place::Request(index), unpaired(&request.messages)?))
        });
        let faults = in_journal(run).into_iter().chain(in_events(run)).chain(in_requests);
        faults.map(|(place, fault)| Finding::new(self, fault).at(place)).collect()
    }
}

fn in_journal(run: &RecordedRun) -> Vec<(Place, String)> {
    let (mut open, mut faults, mut settled) = (BTreeMap::new(), Vec::new(), false);
    let (mut detached, mut was_rewound) = (HashSet::new(), false);
    for record in &run.journal {
        let id = |index| CallId { entry: record.seq, index };
        match &record.entry {
            Entry::Replied { message, .. } => {
                open.extend(
                    message.tool_calls().enumerate().map(|(at, call)| (id(at), &call.name)),
                );
            }
            Entry::Nested { tool, .. } => _ = open.insert(id(0), tool),
            Entry::Finished { call, .. }
                if open.remove(call).is_none() && !(was_rewound && detached.contains(call)) =>
            {
                faults.push((Place::Record(record.seq), format!("call {call} awaited no result")));
            }
            Entry::Detached { call } => _ = detached.insert(*call),
            Entry::Rewound { to } => {
                // A detached call that has since had its result is closed once more.
                open.retain(|id, _| id.entry < *to);
                was_rewound = true;
            }
            Entry::RunStarted if record.child.is_none() => settled = false,
            Entry::RunEnded { stop } if record.child.is_none() => settled = !stop.suspends(),
            _ => {}
        }
    }
    faults.extend(open.into_iter().filter(|(id, _)| settled && !detached.contains(id)).map(
        |(id, tool)| (Place::Record(id.entry), format!("call {id} to `{tool}` has no result")),
    ));
    faults
}

fn in_events(run: &RecordedRun) -> Vec<(Place, String)> {
    let (mut running, mut answered, mut faults) = (BTreeMap::new(), HashSet::new(), Vec::new());
    for (index, child, event) in run.flat_events() {
        let child = child.map(|child| child.id);
        match event {
            RunEvent::ToolDispatched { call, .. } => _ = running.insert((child, call.id), index),
            RunEvent::ToolResult { call, .. } => {
                running.remove(&(child, call.id));
                if !answered.insert(call.id) {
                    faults.push((Place::Event(index), format!("call {} has two results", call.id)));
                }
            }
            RunEvent::RunEnd { result } if !result.stop.suspends() && result.pending.is_empty() => {
                let lost = running.extract_if(.., |(owner, _), _| *owner == child);
                faults.extend(lost.map(|((_, id), index)| {
                    (Place::Event(index), format!("call {id} started and gave no result"))
                }));
            }
            _ => {}
        }
    }
    faults
}

/// The first place where results do not directly follow their calls, in order.
fn unpaired(messages: &[Message]) -> Option<String> {
    let mut awaited = Vec::new().into_iter();
    let missing = |id| format!("call `{id}` is not followed by its result");
    for message in messages {
        if message.tool_results().next().is_none() {
            if let Some(id) = awaited.next() {
                return Some(missing(id));
            }
            awaited = message.tool_calls().map(|call| &call.id).collect::<Vec<_>>().into_iter();
        }
        for result in message.tool_results() {
            if awaited.next() != Some(&result.call_id) {
                return Some(format!("the result for `{}` is out of place", result.call_id));
            }
        }
    }
    awaited.next().map(missing)
}
