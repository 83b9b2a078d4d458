//! Reading, answering and ending calls.

use std::sync::Arc;

use hames_protocol::run::{CallId, FinishedCall, Pending, ToolOutput};

use super::Writer;
use crate::{
    entry::{Answer, Entry},
    replay::{CallState, OpenCall},
};

impl Writer {
    /// Whether the last reply has calls from which the run has not moved on.
    pub fn has_batch(&self) -> bool {
        self.0.read(|conversation| conversation.calls.batch().next().is_some())
    }

    /// Those calls, each with any result that was delivered for it.
    pub fn batch(&self) -> Vec<OpenCall> {
        let mut batch: Vec<_> = self.0.read(|it| it.calls.batch().cloned().collect());
        for call in &mut batch {
            let delivered = self.0.journal.read(|log| log.deliveries.get(&call.id).cloned());
            delivered.into_iter().for_each(|output| call.state = CallState::Delivered(output));
        }
        batch
    }

    /// Those of them that have their results.
    pub fn finished_calls(&self) -> Vec<FinishedCall> {
        self.0.read(|conversation| {
            conversation.calls.batch().filter_map(OpenCall::finished).collect()
        })
    }

    /// How many of them have no result.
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

    /// Takes an answer to a pending call, anywhere in the tree. False if the call does not await it.
    pub fn answer(&self, call: CallId, answer: Answer) -> bool {
        self.0.journal.write(|log| {
            let owner = log.state.owner(call);
            let Answer::Result { output } = answer else {
                return log.append(owner, Entry::Answered { call, answer }).is_some();
            };
            let open = log.state.conversation(owner).and_then(|it| it.calls.unfinished(call));
            open.is_some_and(|open| matches!(open.state, CallState::Deferred(_)))
                && !log.deliveries.contains_key(&call)
                && log.deliveries.insert(call, output).is_none()
        })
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
        self.append(Entry::Finished {
            call: id,
            output: output.clone(),
            shown: is_cut.then_some(limit),
        })?;
        Some(FinishedCall { call, output })
    }

    /// Gives the unfinished calls that `which` picks their results without running them, telling the model the `cause`.
    pub fn close_calls(&self, cause: &str, which: impl Fn(&OpenCall) -> bool) -> Vec<FinishedCall> {
        let closed: Vec<_> = self.0.read(|conversation| {
            let calls = conversation.calls.all().filter(|call| !call.is_done() && which(call));
            calls.map(|call| (call.id, call.closed(cause))).collect()
        });
        closed.into_iter().filter_map(|(id, output)| self.finish(id, output, usize::MAX)).collect()
    }

    /// Whether a call, or one in a child of it, was approved or given its result and has not yet used that.
    pub fn is_answered(&self, call: &OpenCall) -> bool {
        self.0.journal.read(|log| {
            let answered = |call: &OpenCall| {
                matches!(call.state, CallState::Approved | CallState::Delivered(_))
                    || log.deliveries.contains_key(&call.id)
            };
            let children = self.children_within(call.id);
            let mut below = children.iter().flat_map(|child| log.state.tree(child.0.owner));
            answered(call) || below.any(|(.., child)| child.calls.all().any(answered))
        })
    }
}
