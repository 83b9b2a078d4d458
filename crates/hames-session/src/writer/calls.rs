//! Reading, answering and ending calls.

use std::{sync::Arc, time::SystemTime};

use hames_protocol::{
    Content,
    run::{Answer, CallId, FinishedCall, Pending, ToolOutput},
};

use super::Writer;
use crate::{
    entry::{Entry, RESULT_PAGE},
    replay::{CallState, OpenCall},
};

impl Writer {
    /// The calls to take forward: the detached ones that wait no longer, and the last reply's until the run has moved
    /// on from their results. Each has any result that was delivered for it.
    pub fn due_calls(&self) -> Vec<OpenCall> {
        let is_due =
            |call: &&OpenCall| call.parent.is_none() && !(call.is_detached && self.waits(call));
        let mut batch: Vec<_> = self.0.read(|it| it.calls.all().filter(is_due).cloned().collect());
        for call in &mut batch {
            let delivered = self.0.journal.read(|log| log.deliveries.get(&call.id).cloned());
            delivered.into_iter().for_each(|output| call.state = CallState::Delivered(output));
        }
        batch
    }

    /// The last reply's calls that have their results.
    pub fn finished_calls(&self) -> Vec<FinishedCall> {
        self.0.read(|conversation| {
            conversation.calls.batch().filter_map(OpenCall::finished).collect()
        })
    }

    /// How many of the last reply's calls have no result.
    pub fn unfinished_calls(&self) -> usize {
        self.0.read(|conversation| conversation.calls.unfinished)
    }

    /// A call that has no result.
    pub fn call(&self, id: CallId) -> Option<OpenCall> {
        self.0.read(|conversation| conversation.calls.unfinished(id).cloned())
    }

    /// The calls that wait for an answer, children's included.
    pub fn pending(&self) -> Vec<Pending> {
        self.0.journal.read(|log| log.state.pending(self.0.owner))
    }

    /// Takes an answer to a pending call, anywhere in the tree, given `by` someone. False if the call does not await it.
    pub fn answer(&self, call: CallId, answer: Answer, by: &str) -> bool {
        self.0.journal.write(|log| {
            let owner = log.state.owner(call);
            let Answer::Result { output } = answer else {
                return log
                    .append(owner, Entry::Answered { call, answer, by: Some(by.into()) })
                    .is_some();
            };
            let open = log.state.conversation(owner).and_then(|it| it.calls.unfinished(call));
            open.is_some_and(|open| matches!(open.state, CallState::Deferred(_)))
                && !log.deliveries.contains_key(&call)
                && log.deliveries.insert(call, output).is_none()
        })
    }

    /// Answers the pending calls whose deadlines are not after `now`. False if there are none.
    pub fn expire(&self, now: SystemTime) -> bool {
        let overdue =
            self.pending().into_iter().filter(|it| it.deadline.is_some_and(|at| at <= now));
        let answer =
            |it: Pending| self.answer(it.call.id, Answer::overdue(&it.awaiting), "deadline");
        overdue.map(answer).filter(|taken| *taken).count() > 0
    }

    /// Whether a call has had an answer of this kind since the last prompt, and no run has been cut short since.
    pub fn is_repeat(&self, call: CallId, answer: &Answer) -> bool {
        self.0.journal.read(|log| log.state.answered.contains(&(call, answer.kind())))
    }

    /// Forgets the delivered results that no call has taken, and returns their calls.
    pub fn unused_deliveries(&self) -> Vec<CallId> {
        self.0.journal.write(|log| std::mem::take(&mut log.deliveries).into_keys().collect())
    }

    /// Records a call's result, of which the model sees `limit` bytes, after ending any child that the call left
    /// paused. `None` if the call already has a result.
    pub fn finish_call(
        &self,
        id: CallId,
        output: ToolOutput,
        limit: usize,
    ) -> Option<FinishedCall> {
        self.0.journal.write(|log| log.deliveries.remove(&id));
        self.finish(id, output, limit)
    }

    fn finish(&self, id: CallId, output: ToolOutput, limit: usize) -> Option<FinishedCall> {
        let (call, output) = (self.call(id)?.call(), Arc::new(output.storable()));
        self.children_within(id).iter().for_each(Self::abandon);
        let is_cut = call.parent.is_none() && !output.pinned && output.text_len() > limit;
        self.atomically(|| {
            let first_page =
                self.append_pages(id, &output, is_cut).map_or(output.clone(), Arc::new);
            self.append(Entry::Finished {
                call: id,
                output: first_page,
                shown: is_cut.then_some(limit),
            })
        })?;
        Some(FinishedCall { call, output })
    }

    /// Journals all but the first page of a long result, so that one can be read without the rest. Returns the first.
    fn append_pages(&self, call: CallId, output: &ToolOutput, is_cut: bool) -> Option<ToolOutput> {
        let text = (is_cut && output.text_len() > 4 * RESULT_PAGE).then(|| output.text())?;
        let start = |page: usize| text.ceil_char_boundary(page * RESULT_PAGE);
        let pages = text.len().div_ceil(RESULT_PAGE);
        let result = self.0.journal.read(|log| log.state.len) + pages as u64 - 1;
        for page in 1..pages {
            let text = text[start(page)..start(page + 1)].into();
            self.append(Entry::Continued { call, result, start: start(page), text });
        }
        let content = Content::with_text(text[..start(1)].into(), &output.content);
        Some(ToolOutput { content, details: output.details.clone(), ..*output })
    }

    /// Gives the unfinished calls that `which` picks their results without running them, telling the model the `cause`.
    pub fn close_calls(&self, cause: &str, which: impl Fn(&OpenCall) -> bool) -> Vec<FinishedCall> {
        let closed: Vec<_> = self.0.read(|conversation| {
            let calls = conversation.calls.all().filter(|call| !call.is_done() && which(call));
            calls.map(|call| (call.id, call.closed(cause))).collect()
        });
        closed.into_iter().filter_map(|(id, output)| self.finish(id, output, usize::MAX)).collect()
    }

    /// Lets the conversation go on past the last reply's calls. Those that wait for a job, or with `approvals` for
    /// approval, are detached; those that have had an answer stay; the others are closed, and returned.
    pub fn move_past_calls(&self, cause: &str, approvals: bool) -> Vec<FinishedCall> {
        let is_job = |call: &OpenCall| matches!(call.state, CallState::Deferred(_));
        for call in self.due_calls() {
            if self.waits(&call) && (approvals || self.any_within(&call, is_job)) {
                self.append(Entry::Detached { call: call.id });
            }
        }
        self.close_calls(cause, |call| !call.is_detached && !self.is_answered(call))
    }

    /// Whether a call can do nothing until it, or one in a child of it, is answered.
    pub fn waits(&self, call: &OpenCall) -> bool {
        let is_denied = |call: &OpenCall| matches!(call.state, CallState::Refused(_));
        matches!(call.state, CallState::Asked(_) | CallState::Deferred(_) | CallState::Suspended)
            && !self.is_answered(call)
            && !self.any_within(call, is_denied)
    }

    /// Whether a call, or one in a child of it, was approved or given its result and has not yet used that.
    fn is_answered(&self, call: &OpenCall) -> bool {
        self.any_within(call, |call| {
            matches!(call.state, CallState::Approved | CallState::Amended | CallState::Delivered(_))
                || self.0.journal.read(|log| log.deliveries.contains_key(&call.id))
        })
    }

    fn any_within(&self, call: &OpenCall, is: impl Fn(&OpenCall) -> bool) -> bool {
        self.0.journal.read(|log| {
            let children = self.children_within(call.id);
            let mut below = children.iter().flat_map(|child| log.state.tree(child.0.owner));
            is(call) || below.any(|(.., child)| child.calls.all().any(&is))
        })
    }
}
