//! Finds the records that may hold one message or result, and makes their replacements.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use hames_protocol::{
    Message, Part, ToolCall,
    run::{Answer, CallId, Prepared, RunStop, Source, ToolOutput},
};
use serde_json::json;

use crate::{
    entry::{Entry, Spawn},
    record::Record,
    replay::State,
    view::READ_BACK,
};

const ERASED: &str = "[erased]";

#[derive(Default)]
pub(super) struct Eraser {
    id: u64,
    /// The call whose result is erased.
    call: Option<CallId>,
    /// The nested calls and the children that go whole, by the entries that made them.
    below: HashSet<u64>,
    read_backs: HashSet<CallId>,
    /// The records that hold the text of the reply that is under way or was interrupted.
    streamed: Vec<Record>,
    pub(super) erased: BTreeMap<u64, Record>,
}

impl Eraser {
    /// `None` if `target` holds no message or result.
    pub(super) fn new(target: &Record) -> Option<Self> {
        let mut eraser = Self { id: target.seq, ..Self::default() };
        match &target.entry {
            Entry::Finished { call, .. } => eraser.call = Some(*call),
            Entry::Added { source: Source::Signal { child }, .. } => {
                eraser.below.extend([child.id.0])
            }
            _ => {}
        }
        target.entry.content().map(|_| eraser)
    }

    /// Takes the journal's next record.
    pub(super) fn visit(&mut self, mut record: Record) {
        let (is_later, is_target) = (record.seq > self.id, record.seq == self.id);
        let is_below = record.child.is_some_and(|child| self.below.contains(&child.0));
        let is_copy = match &mut record.entry {
            Entry::Failed { error: Some(error), .. }
            | Entry::RunEnded { stop: RunStop::ModelError { error } }
                if is_later =>
            {
                error.message = ERASED.into();
                self.erased.insert(record.seq, record.clone());
                false
            }
            Entry::Streamed { .. } | Entry::Failed { .. }
                if !is_later && record.child.is_none() =>
            {
                return self.streamed.push(record);
            }
            Entry::Replied { .. } | Entry::Added { source: Source::Interrupted, .. }
                if record.child.is_none() =>
            {
                let streamed = std::mem::take(&mut self.streamed).into_iter();
                streamed.filter(|_| is_target).for_each(|record| self.erase(record));
                false
            }
            Entry::Started { call, prepared } if is_later && prepared.tool == READ_BACK => {
                self.read_backs.insert(*call);
                self.takes(*call)
            }
            Entry::Asked { call, .. }
            | Entry::Answered { call, .. }
            | Entry::Started { call, .. }
            | Entry::Deferred { call, .. } => self.takes(*call),
            Entry::Nested { parent: call, .. } | Entry::Spawned(Spawn { call, .. }) => {
                self.below.extend((is_below || self.takes(*call)).then_some(record.seq));
                self.below.contains(&record.seq)
            }
            Entry::Finished { call, .. } | Entry::Continued { call, .. } => {
                self.read_backs.contains(call) || (call.entry != self.id && self.takes(*call))
            }
            _ => false,
        };
        if is_target || is_below || is_copy {
            self.erase(record);
        }
    }

    /// Whether a call that has no result would lose its input.
    pub(super) fn takes_open_call(&self, state: &State) -> bool {
        let mut calls = state.tree(None).into_iter().flat_map(|(.., it)| it.calls.all());
        calls.any(|call| !call.is_done() && self.erased.contains_key(&call.id.entry))
    }

    fn takes(&self, call: CallId) -> bool {
        call.entry == self.id || self.call == Some(call) || self.below.contains(&call.entry)
    }

    fn erase(&mut self, mut record: Record) {
        let no_input = || Arc::new(json!({ "erased": true }));
        match &mut record.entry {
            Entry::Added { message, .. } | Entry::Replied { message, .. } => {
                let calls = message.tool_calls();
                let calls = calls.map(|it| ToolCall::new(&it.id, &it.name, no_input().to_string()));
                let parts = [Part::text(ERASED)].into_iter().chain(calls.map(Part::ToolCall));
                *message = Message::new(message.role(), parts);
            }
            Entry::Spawned(spawn) => spawn.prompt = ERASED.into(),
            Entry::Condensed { text, .. } => *text = ERASED.into(),
            Entry::Finished { output, shown, .. } => {
                let erased = ToolOutput { is_error: output.is_error, ..ToolOutput::new(ERASED) };
                (*output, *shown) = (erased.into(), None);
            }
            Entry::Streamed { text, .. }
            | Entry::Continued { text, .. }
            | Entry::Failed { partial: text, .. }
            | Entry::Answered { answer: Answer::Deny { reason: text }, .. } => text.clear(),
            Entry::Asked { prepared, reason, .. } => {
                (prepared.input, *reason) = (no_input(), ERASED.into())
            }
            Entry::Started { prepared: Prepared { input, .. }, .. }
            | Entry::Answered { answer: Answer::Amend { input }, .. }
            | Entry::Deferred { ticket: input, .. } => *input = no_input(),
            Entry::Nested { arguments, .. } => *arguments = no_input().to_string().into(),
            _ => return,
        }
        self.erased.insert(record.seq, record);
    }
}
