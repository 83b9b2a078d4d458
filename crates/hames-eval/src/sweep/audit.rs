//! The guarantees, checked by comparing what was seen to happen with what the store holds.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use hames_kernel::{
    BoxError, CallId, RunEvent, ToolOutput,
    journal::{Answer, Entry, Record},
};
use hames_protocol::{ErrorKind, Event};
use serde_json::Value;

use crate::guard::require;

#[derive(Debug, Default)]
pub(super) struct Audit {
    /// Whether a write of this run has failed.
    pub(super) write_failed: bool,
    saved: BTreeMap<u64, String>,
    /// What is saved as about to start, and has not. `None` is a request.
    cleared: HashMap<Option<CallId>, usize>,
    calls: BTreeMap<CallId, Seen>,
    /// The first guarantee that an event broke.
    broken: Option<String>,
}

/// What was seen of one call.
#[derive(Debug, Default)]
struct Seen {
    idempotent: bool,
    runs: usize,
    input: Option<Arc<Value>>,
    /// The result that the consumer was shown, and so may take to be saved.
    shown: Option<Arc<ToolOutput>>,
}

impl Audit {
    pub(super) fn declared(&mut self, call: CallId, idempotent: bool) {
        self.calls.entry(call).or_default().idempotent = idempotent;
    }

    pub(super) fn saved(&mut self, at: u64, lines: &[String]) {
        for (seq, line) in (at..).zip(lines) {
            let what = match serde_json::from_str::<Record>(line).map(|record| record.entry) {
                _ if self.saved.insert(seq, line.clone()).is_some() => {
                    self.broken.get_or_insert(format!("lost entry: record {seq} was replaced"));
                    continue;
                }
                Ok(Entry::Started { call, .. }) => Some(call),
                Ok(Entry::Requested { .. }) => None,
                Ok(Entry::Answered { call, answer: Answer::Amend { input }, .. }) => {
                    self.calls.entry(call).or_default().input = Some(input);
                    continue;
                }
                _ => continue,
            };
            // What is saved after a failure is saved for the record: it may not start.
            *self.cleared.entry(what).or_default() += usize::from(!self.write_failed);
        }
    }

    /// Takes note of an erasure, which may replace a result that was shown.
    pub(super) fn replaced(&mut self, lines: &[(u64, String)]) {
        for (seq, line) in lines {
            self.saved.insert(*seq, line.clone());
            if let Ok(Entry::Finished { call, .. }) =
                serde_json::from_str(line).map(|it: Record| it.entry)
            {
                self.calls.entry(call).or_default().shown = None;
            }
        }
    }

    /// Takes note of an event that reached the consumer.
    pub(super) fn consumed(&mut self, event: &RunEvent, crashed: bool) {
        match event {
            RunEvent::Child { event, .. } => self.consumed(event, crashed),
            RunEvent::ToolResult { call, output, latency }
                if !(crashed || self.write_failed || latency.is_zero()) =>
            {
                self.calls.entry(call.id).or_default().shown = Some(output.clone());
            }
            _ => {}
        }
    }

    pub(super) fn event(&mut self, event: &RunEvent) {
        if let Err(fault) = self.follow(event) {
            self.broken.get_or_insert(fault);
        }
    }

    fn follow(&mut self, event: &RunEvent) -> Result<(), String> {
        match event {
            RunEvent::Child { event, .. } => self.follow(event)?,
            RunEvent::ContextAssembled { .. } => {
                require!(self.start(None), "a request was sent before it was saved");
            }
            RunEvent::ApprovalRequested { call, .. } | RunEvent::ToolDispatched { call, .. } => {
                let (id, runs) = (call.id, matches!(event, RunEvent::ToolDispatched { .. }));
                require!(!runs || self.start(Some(id)), "call {id} ran before it was saved");
                let seen = self.calls.entry(id).or_default();
                seen.runs += usize::from(runs);
                let first = seen.input.get_or_insert_with(|| call.input.clone());
                require!(*first == call.input, "the input of call {id} was {first}, and changed");
            }
            RunEvent::Model { event: Event::Stop(stop) } => {
                if let Some(error) = &stop.error {
                    require!(error.kind != ErrorKind::InvalidRequest, "rejected request: {error}");
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, what: Option<CallId>) -> bool {
        let left = self.cleared.entry(what).or_default();
        left.checked_sub(1).map(|fewer| *left = fewer).is_some()
    }

    /// Checks the lines that a new process loaded.
    pub(super) fn reopened(&self, lines: &[String]) -> Result<(), BoxError> {
        for (seq, line) in &self.saved {
            let found = usize::try_from(*seq).ok().and_then(|seq| lines.get(seq));
            require!(found == Some(line), "lost entry: record {seq} was acknowledged, and is gone");
        }
        self.broken.clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// Checks the journal of a session that has ended.
    pub(super) fn ended(&self, records: &[Record]) -> Result<(), BoxError> {
        let [mut opened, mut starts, mut withdrawals, mut pauses, mut paged] =
            [const { Vec::new() }; 5];
        let mut results = HashMap::new();
        let count = |calls: &[CallId], id| calls.iter().filter(|call| *call == id).count();
        for Record { seq, entry, .. } in records {
            let call = |index| CallId { entry: *seq, index };
            match entry {
                Entry::Replied { message, .. } => {
                    opened.extend((0..message.tool_calls().count()).map(call));
                }
                Entry::Nested { .. } => opened.push(call(0)),
                Entry::Started { call, .. } => starts.push(*call),
                Entry::Withdrawn { call } => withdrawals.push(*call),
                Entry::Suspended { call } => pauses.push(*call),
                Entry::Continued { call, .. } => paged.push(*call),
                Entry::Finished { call, output, .. } => _ = results.insert(*call, output),
                Entry::Rewound { to } => opened.retain(|call| call.entry < *to),
                _ => {}
            }
        }
        for id in opened {
            require!(results.contains_key(&id), "call {id} has no result");
        }
        for (id, Seen { idempotent, runs, shown, .. }) in &self.calls {
            let allowed = 1 + count(&pauses, id);
            require!(
                *idempotent || *runs <= allowed,
                "repeated effect: call {id} ran {runs} times"
            );
            let result = results.get(id).copied();
            let is_first_page = |(shown, page): (&Arc<ToolOutput>, &Arc<ToolOutput>)| {
                paged.contains(id) && shown.text().starts_with(&page.text())
            };
            let kept = shown.is_none()
                || shown.as_ref() == result
                || shown.as_ref().zip(result).is_some_and(is_first_page);
            require!(kept, "lost entry: the result of call {id} was shown, and then replaced");
            let admitted = count(&starts, id).saturating_sub(count(&withdrawals, id));
            require!(*runs <= admitted, "call {id} ran, but the journal does not say so");
        }
        Ok(())
    }
}
