//! Replay: the pure function from a journal's records to the state of a session.

mod calls;
mod conversation;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

pub use calls::{CallState, OpenCall};
pub(crate) use conversation::Conversation;
pub use conversation::Status;
use hames_protocol::{
    Usage,
    run::{AnswerKind, CallId, ChildId, ChildRef, Pending, RunStop, Source, Standing},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    entry::Entry,
    record::{JournalError, Record},
};

/// How many inputs' ids a session remembers.
const MAX_INPUT_IDS: usize = 1024;

/// Whose conversation: a child's, or with `None` the root agent's.
pub(crate) type Owner = Option<ChildId>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) id: String,
    /// The record that gave the session its `id`.
    pub(crate) created: u64,
    /// How many records have been replayed.
    pub(crate) len: u64,
    usage: Usage,
    /// What the requests cost, and whether the price of any is unknown.
    pub(crate) cost: (f64, bool),
    /// How many requests have no recorded end: they are under way, or were at a crash.
    open_requests: u64,
    /// The product's typed state, by tag.
    pub(crate) values: BTreeMap<String, Arc<Value>>,
    /// The answers that calls have had since the last prompt, to tell a repeated answer from one that came too late.
    pub(crate) answered: BTreeSet<(CallId, AnswerKind)>,
    /// The ids of the latest inputs, each with its record.
    pub(crate) inputs: VecDeque<(u64, String)>,
    pub(crate) root: Conversation,
    /// Only the children that have not reported: the others are no longer needed.
    children: BTreeMap<ChildId, Conversation>,
    /// Each rewind and erasure, with the first record that it or a later one undoes. Replay must know these from the start.
    amendments: BTreeMap<u64, u64>,
    /// Whether one was met that was not known, so that replay must start again.
    is_void: bool,
}

impl State {
    /// Replays the next record, or changes nothing.
    pub(crate) fn apply(&mut self, record: &Record) -> Result<(), JournalError> {
        let Record { seq, child, entry, .. } = record;
        let misfit =
            || JournalError::damaged(*seq, "it does not follow from the records before it");
        if *seq != self.len || (*seq == 0 && !matches!(entry, Entry::Created { .. })) {
            return Err(misfit());
        }
        self.is_void |= self.foresee(*seq, entry);
        if self.is_void || self.is_undone(*seq) {
            self.advance(*seq, entry, 1);
            return Ok(());
        }
        let conversation = match child {
            Some(child) => self.children.get_mut(child).ok_or_else(misfit)?,
            None => &mut self.root,
        };
        let in_flight = u64::from(conversation.in_flight);
        conversation.apply(*seq, entry).ok_or_else(misfit)?;

        let mut reported = Vec::new();
        match entry {
            Entry::Answered { call, answer, .. } => {
                _ = self.answered.insert((*call, answer.kind()))
            }
            Entry::Deferred { call, .. } => _ = self.answered.insert((*call, AnswerKind::Result)),
            Entry::Added { source: Source::Prompt, .. } => self.answered.clear(),
            Entry::RunEnded { stop } if !stop.suspends() && *stop != RunStop::Completed => {
                self.answered.clear()
            }
            Entry::StateSet { tag, value } => _ = self.values.insert(tag.clone(), value.clone()),
            Entry::Spawned(spawn) => {
                let prompt = Entry::Added { source: Source::Prompt, message: spawn.prompt.clone() };
                self.children.entry(ChildId(*seq)).or_default().apply(*seq, &prompt);
            }
            Entry::Finished { call, .. } => {
                let within = conversation.children.extract_if(.., |_, it| it.is_within(*call));
                reported.extend(within.map(|(id, _)| id));
            }
            Entry::Added { source: Source::Signal { child }, .. } => {
                reported.extend(conversation.children.remove(&child.id).map(|_| child.id));
            }
            _ => {}
        }
        self.advance(*seq, entry, in_flight);
        while let Some(child) = reported.pop() {
            let removed = self.children.remove(&child);
            reported.extend(removed.into_iter().flat_map(|it| it.children.into_keys()));
        }
        Ok(())
    }

    /// Moves past a record, and takes in what no rewind undoes.
    fn advance(&mut self, seq: u64, entry: &Entry, in_flight: u64) {
        self.len += 1;
        match entry {
            Entry::Created { id } => (self.id, self.created) = (id.clone(), seq),
            Entry::Taken { id } => {
                self.inputs.drain(..self.inputs.len().saturating_sub(MAX_INPUT_IDS - 1));
                self.inputs.push_back((seq, id.clone()));
            }
            // What was handed back may be sent again.
            Entry::Retracted { added } => self.inputs.retain(|(at, _)| at - 1 != *added),
            Entry::Requested { .. } => self.open_requests += 1,
            Entry::Replied { usage, cost, .. } | Entry::Failed { usage, cost, .. } => {
                self.usage += *usage;
                self.cost.0 += cost.unwrap_or_default();
                self.cost.1 |= cost.is_none() && *usage != Usage::default();
                self.open_requests = self.open_requests.saturating_sub(in_flight);
            }
            // A request that could not be saved was not sent.
            Entry::RunEnded { stop: RunStop::StoreFailed { .. } } => {
                self.open_requests = self.open_requests.saturating_sub(in_flight)
            }
            _ => {}
        }
    }

    /// Learns of an entry before it is replayed. True if it is a rewind or an erasure that was not known.
    pub(crate) fn foresee(&mut self, seq: u64, entry: &Entry) -> bool {
        let Some(from) = entry.voids_from(seq).filter(|_| !self.amendments.contains_key(&seq))
        else {
            return false;
        };
        self.amendments.range_mut(from..).for_each(|(_, first)| *first = from.min(*first));
        self.amendments.insert(seq, from).is_none()
    }

    /// Whether a rewind has undone record `seq`.
    pub(crate) fn is_undone(&self, seq: u64) -> bool {
        self.amendments.range(seq + 1..).next().is_some_and(|(_, from)| *from <= seq)
    }

    /// The state to start again from, if a rewind or an erasure has made this one void.
    pub(crate) fn restarted(&self) -> Option<Self> {
        self.is_void.then(|| self.emptied())
    }

    /// The state before the first record, which knows this one's rewinds and erasures.
    pub(crate) fn emptied(&self) -> Self {
        Self { amendments: self.amendments.clone(), ..Self::default() }
    }

    /// Makes again what a checkpoint leaves out.
    pub(crate) fn rebuild_views(&mut self) {
        self.children.values_mut().chain([&mut self.root]).for_each(|it| it.view.recount());
    }

    pub(crate) fn conversation(&self, owner: Owner) -> Option<&Conversation> {
        owner.map_or(Some(&self.root), |child| self.children.get(&child))
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { unknown: self.usage.unknown || self.open_requests > 0, ..self.usage }
    }

    /// The conversations of `from` and its descendants, parents first, each with its path from there.
    pub(crate) fn tree(&self, from: Owner) -> Vec<(Owner, Vec<ChildRef>, &Conversation)> {
        let mut found = Vec::from_iter(self.conversation(from).map(|it| (from, Vec::new(), it)));
        let mut next = 0;
        while let Some((_, path, parent)) = found.get(next).cloned() {
            for (id, spawn) in &parent.children {
                let path = path.iter().cloned().chain([spawn.child(*id)]).collect();
                found.extend(self.children.get(id).map(|child| (Some(*id), path, child)));
            }
            next += 1;
        }
        found
    }

    pub(crate) fn pending(&self, from: Owner) -> Vec<Pending> {
        let mut pending = Vec::new();
        for (_, path, conversation) in self.tree(from) {
            pending.extend(conversation.calls.all().filter_map(|open| open.pending(&path)));
        }
        pending
    }

    pub(crate) fn standing(&self) -> Standing {
        match self.root.is_running {
            true => Standing::running(),
            false => Standing::at_rest(self.root.ended.as_ref(), self.pending(None)),
        }
    }

    /// The child that has this call open; `None` for the root, or for no one.
    pub(crate) fn owner(&self, call: CallId) -> Owner {
        let mut children = self.children.iter();
        children.find(|(_, child)| child.calls.unfinished(call).is_some()).map(|(id, _)| *id)
    }
}
