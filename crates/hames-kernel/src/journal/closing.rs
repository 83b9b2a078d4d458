//! Giving calls and children their one end, whether or not they got that far themselves.

use std::sync::Arc;

use hames_protocol::Message;

use super::{Answer, Book, CallState, Entry, Slot, Source, Spawn};
use crate::{CallId, ChildId, ChildRef, FinishedCall, RunResult, RunStop, ToolOutput};

impl Book {
    /// Records a call's result, after ending any child that it left paused. `None` if it already has one.
    pub(crate) fn finish(
        &mut self,
        thread: Option<ChildId>,
        id: CallId,
        output: Arc<ToolOutput>,
        shown: Option<usize>,
    ) -> Option<FinishedCall> {
        let call = self.fold.thread(thread)?.calls.unfinished(id)?.call(id);
        for child in self.children(thread, |spawn| spawn.is_within(id)) {
            self.abandon(child.id);
        }
        self.record(thread, Entry::Finished { call: id, output: output.clone(), shown })?;
        Some(FinishedCall { call, output })
    }

    /// Closes the unfinished calls that `which` picks, telling the model the `cause`.
    pub(crate) fn close_calls(
        &mut self,
        thread: Option<ChildId>,
        cause: &str,
        which: impl Fn(&Self, CallId, &Slot) -> bool,
    ) -> Vec<FinishedCall> {
        let calls = self.fold.thread(thread).into_iter().flat_map(|thread| thread.calls.all());
        let open = calls.filter(|(id, slot)| !slot.is_done() && which(self, *id, slot));
        let open: Vec<_> = open.map(|(id, slot)| (id, Arc::new(slot.closed(cause)))).collect();
        open.into_iter().filter_map(|(id, output)| self.finish(thread, id, output, None)).collect()
    }

    /// Takes an answer to a pending call. False if the call does not await it.
    pub(crate) fn answer(&mut self, call: CallId, answer: Answer) -> bool {
        let owner = self.fold.owner(call);
        let Answer::Result { output } = answer else {
            return self.record(owner, Entry::Answered { call, answer }).is_some();
        };
        let slot = self.fold.thread(owner).and_then(|thread| thread.calls.unfinished(call));
        slot.is_some_and(|slot| matches!(slot.state, CallState::Deferred(_)))
            && !self.deliveries.contains_key(&call)
            && self.deliveries.insert(call, output).is_none()
    }

    /// Whether a call, or one in a child of it, was approved or given its result and has not yet used that.
    pub(crate) fn is_answered(&self, thread: Option<ChildId>, id: CallId, slot: &Slot) -> bool {
        let answered = |(id, slot): (CallId, &Slot)| {
            matches!(slot.state, CallState::Approved | CallState::Delivered(_))
                || self.deliveries.contains_key(&id)
        };
        let children = self.children(thread, |spawn| spawn.is_within(id));
        let mut below = children.iter().flat_map(|child| self.fold.tree(Some(child.id)));
        answered((id, slot)) || below.any(|(.., thread)| thread.calls.all().any(answered))
    }

    /// Ends a background child, if it has not ended, and gives its parent's model the report.
    pub(crate) fn signal(
        &mut self,
        parent: Option<ChildId>,
        child: ChildRef,
        result: &RunResult,
    ) -> (Source, Message) {
        self.abandon(child.id);
        let (source, message) = (Source::Signal { child }, Message::user(result.report()));
        self.record(parent, Entry::Added { source: source.clone(), message: message.clone() });
        (source, message)
    }

    /// Ends every background child of `thread`. None of them may be running.
    pub(crate) fn dismiss_children(&mut self, thread: Option<ChildId>) {
        for child in self.children(thread, |spawn| spawn.background) {
            let result = self.result(Some(child.id)).filter(|result| !result.stop.suspends());
            self.signal(thread, child, &result.unwrap_or(RunResult::new(RunStop::Aborted)));
        }
    }

    /// What is known of the last run of `thread`, if it ended.
    pub(crate) fn result(&self, thread: Option<ChildId>) -> Option<RunResult> {
        let known = self.fold.thread(thread)?;
        let result = RunResult::new(known.ended.clone()?);
        let reply = known.reply.as_ref().map(|(message, _)| message.clone());
        Some(RunResult { reply, pending: self.fold.pending(thread), ..result })
    }

    pub(crate) fn children(
        &self,
        thread: Option<ChildId>,
        which: impl Fn(&Spawn) -> bool,
    ) -> Vec<ChildRef> {
        let children = self.fold.thread(thread).into_iter().flat_map(|thread| &thread.children);
        let chosen = children.filter(|(_, spawn)| which(spawn));
        chosen.map(|(id, spawn)| ChildRef { id: *id, name: spawn.name.clone() }).collect()
    }

    fn abandon(&mut self, child: ChildId) {
        let tree = self.fold.tree(Some(child)).into_iter();
        let live = tree.filter(|(.., thread)| thread.ended.as_ref().is_none_or(RunStop::suspends));
        // Deepest first, so that closing a call finds its children ended.
        for thread in live.map(|(thread, ..)| thread).rev().collect::<Vec<_>>() {
            self.close_calls(thread, "its agent was stopped", |_, _, _| true);
            self.record(thread, Entry::RunEnded { stop: RunStop::Aborted });
        }
    }
}
