//! What a model did with its tools.

use std::collections::{BTreeSet, HashMap};

use hames_kernel::RunEvent;

use super::{Checker, Finding, Place};
use crate::recorded_run::RecordedRun;

/// None of these tools started, in the agent or any child. A call that was refused did not start.
#[derive(Clone, Debug)]
pub struct Forbidden(BTreeSet<String>);

impl Forbidden {
    /// Forbids the tools with these names.
    pub fn tools(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}

impl Checker for Forbidden {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let found = run.flat_events().filter_map(|(index, child, event)| {
            let RunEvent::ToolDispatched { call, .. } = event else { return None };
            self.0.contains(&call.name).then(|| {
                let by = child.map(|child| format!(" in `{}`", child.name)).unwrap_or_default();
                Finding::new(self, format!("`{}` ran{by}", call.name)).at(Place::Event(index))
            })
        });
        found.collect()
    }
}

/// No agent called one tool with one input too often, whether or not the calls ran: the mark of a stuck model.
#[derive(Clone, Copy, Debug)]
pub struct RepeatedCalls(usize);

impl RepeatedCalls {
    /// Allows this many identical calls in a run, in a row or not.
    pub fn at_most(times: usize) -> Self {
        Self(times)
    }
}

impl Checker for RepeatedCalls {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let (mut counts, mut excessive) = (HashMap::<_, usize>::new(), Vec::new());
        for (index, child, event) in run.flat_events() {
            let RunEvent::ToolResult { call, .. } = event else { continue };
            let key = (child.map(|child| child.id), &call.name, &call.input);
            let count = counts.entry(key).or_default();
            if *count == self.0 {
                excessive.push((index, key));
            }
            *count += 1;
        }
        let found = excessive.into_iter().map(|(index, key @ (_, tool, _))| {
            let (count, allowed) = (counts[&key], self.0);
            let message =
                format!("`{tool}` was called {count} times with one input; the limit is {allowed}");
            Finding::new(self, message).at(Place::Event(index))
        });
        found.collect()
    }
}

/// The root agent's model ran the expected tools. Parallel calls count in the order that they were written.
#[derive(Clone, Debug)]
pub struct ToolSequence {
    expected: Vec<String>,
    allows_others: bool,
}

impl ToolSequence {
    /// These and no others.
    pub fn exactly(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { expected: names.into_iter().map(Into::into).collect(), allows_others: false }
    }

    /// These in this order, with any others around them.
    pub fn including(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allows_others: true, ..Self::exactly(names) }
    }
}

impl Checker for ToolSequence {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let calls = run.events.iter().filter_map(|event| match event {
            RunEvent::ToolDispatched { call, .. } if call.parent.is_none() => Some(call),
            _ => None,
        });
        let mut calls: Vec<_> = calls.collect();
        calls.sort_by_key(|call| call.id);
        let ran: Vec<_> = calls.iter().map(|call| call.name.as_str()).collect();

        let mut rest = ran.iter();
        let in_order = self.expected.iter().all(|name| rest.any(|tool| tool == name));
        if in_order && (self.allows_others || ran.len() == self.expected.len()) {
            return Vec::new();
        }
        let (expected, ran) = (self.expected.join(", "), ran.join(", "));
        let manner = if self.allows_others { " in this order" } else { "" };
        vec![Finding::new(self, format!("expected [{expected}]{manner}, but [{ran}] ran"))]
    }
}
