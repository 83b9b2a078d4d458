//! All that is known of a session, folded from its records.

use std::{collections::BTreeMap, sync::Arc};

use hames_protocol::Usage;
use serde_json::Value;

use super::{Entry, JournalError, Record, Source, Thread};
use crate::{CallId, ChildId, ChildRef, Pending, RunStop};

#[derive(Debug, Default)]
pub(crate) struct Fold {
    pub(crate) id: String,
    /// How many records there are.
    pub(crate) len: u64,
    usage: Usage,
    /// How many requests may have been sent and have no recorded end: they are under way, or were at a crash.
    unanswered: u64,
    pub(crate) state: BTreeMap<String, Arc<Value>>,
    pub(crate) root: Thread,
    /// Only the children that have not reported: the others are no longer needed.
    children: BTreeMap<ChildId, Thread>,
}

impl Fold {
    pub(crate) fn thread(&self, child: Option<ChildId>) -> Option<&Thread> {
        child.map_or(Some(&self.root), |child| self.children.get(&child))
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { unknown: self.usage.unknown || self.unanswered > 0, ..self.usage }
    }

    /// Takes in the next record, or changes nothing.
    pub(crate) fn apply(&mut self, record: &Record) -> Result<(), JournalError> {
        let Record { seq, child, entry, .. } = record;
        let stray = || JournalError::damaged(*seq, "it does not follow from the records before it");
        if *seq != self.len || (*seq == 0 && !matches!(entry, Entry::Created { .. })) {
            return Err(stray());
        }
        let thread = match child {
            Some(child) => self.children.get_mut(child).ok_or_else(stray)?,
            None => &mut self.root,
        };
        let in_flight = u64::from(thread.in_flight);
        thread.apply(*seq, entry).ok_or_else(stray)?;
        self.len += 1;

        match entry {
            Entry::Created { id } => self.id.clone_from(id),
            Entry::Requested { .. } => self.unanswered += 1,
            Entry::Replied { usage, .. } | Entry::Failed { usage, .. } => {
                self.usage += *usage;
                self.unanswered -= in_flight;
            }
            // A request that could not be saved was not sent.
            Entry::RunEnded { stop: RunStop::StoreFailed { .. } } => self.unanswered -= in_flight,
            Entry::StateSet { tag, value } => _ = self.state.insert(tag.clone(), value.clone()),
            Entry::Spawned(spawn) => {
                let prompt = Entry::Added { source: Source::Prompt, message: spawn.prompt.clone() };
                self.children.entry(ChildId(*seq)).or_default().apply(*seq, &prompt);
            }
            Entry::Finished { call, .. } => {
                let gone = thread.children.extract_if(.., |_, it| it.is_within(*call));
                let gone = gone.map(|(id, _)| id).collect();
                self.forget(gone);
            }
            Entry::Added { source: Source::Signal { child }, .. } => {
                let gone = thread.children.remove(&child.id).map(|_| child.id);
                self.forget(gone.into_iter().collect());
            }
            _ => {}
        }
        Ok(())
    }

    fn forget(&mut self, mut gone: Vec<ChildId>) {
        while let Some(child) = gone.pop() {
            gone.extend(
                self.children.remove(&child).into_iter().flat_map(|it| it.children.into_keys()),
            );
        }
    }

    /// `from` and its descendants, each with its path from there.
    pub(crate) fn tree(
        &self,
        from: Option<ChildId>,
    ) -> Vec<(Option<ChildId>, Vec<ChildRef>, &Thread)> {
        let mut found: Vec<_> =
            self.thread(from).map(|it| (from, Vec::new(), it)).into_iter().collect();
        let mut next = 0;
        while let Some((_, path, thread)) = found.get(next).cloned() {
            for (id, spawn) in &thread.children {
                let step = ChildRef { id: *id, name: spawn.name.clone() };
                let path = path.iter().cloned().chain([step]).collect();
                found.extend(self.children.get(id).map(|thread| (Some(*id), path, thread)));
            }
            next += 1;
        }
        found
    }

    pub(crate) fn pending(&self, from: Option<ChildId>) -> Vec<Pending> {
        let mut pending = Vec::new();
        for (_, path, thread) in self.tree(from) {
            pending.extend(thread.calls.all().filter_map(|(id, slot)| {
                let awaiting = slot.awaiting()?;
                Some(Pending { call: slot.call(id), path: path.clone(), awaiting })
            }));
        }
        pending
    }

    /// The child that has this call open; `None` for the root, or for no one.
    pub(crate) fn owner(&self, call: CallId) -> Option<ChildId> {
        let mut children = self.children.iter();
        children.find(|(_, thread)| thread.calls.unfinished(call).is_some()).map(|(id, _)| *id)
    }
}
