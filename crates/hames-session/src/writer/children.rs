//! Starting and ending children.

use hames_protocol::{
    Message,
    run::{CallId, ChildId, ChildRef, RunResult, RunStop, Source},
};

use super::Writer;
use crate::entry::{Entry, Spawn};

impl Writer {
    /// Records a new child (true), or finds the one that its call started before a pause or a crash (false).
    pub fn spawn(&self, spawn: Spawn) -> Option<(ChildRef, bool)> {
        let earlier =
            self.call(spawn.call).and_then(|call| call.children.get(&spawn.ordinal).copied());
        let id = earlier.or_else(|| self.append(Entry::Spawned(spawn.clone())).map(ChildId))?;
        Some((spawn.child(id), earlier.is_none()))
    }

    /// The background children that have not reported, oldest first, each with the tool that started it.
    pub fn background_children(&self) -> Vec<(ChildRef, String)> {
        self.0.read(|conversation| {
            let children = conversation.children.iter().filter(|(_, spawn)| spawn.background);
            children.map(|(id, spawn)| (spawn.child(*id), spawn.tool.clone())).collect()
        })
    }

    /// Ends a background child, if it has not ended, and gives the model its report.
    pub fn report(&self, child: ChildRef, message: Message) {
        self.for_child(child.id).abandon();
        self.append(Entry::Added { source: Source::Signal { child }, message });
    }

    /// Ends every background child. None of them may be running.
    pub(crate) fn dismiss_children(&self) {
        for (child, _) in self.background_children() {
            let result = self.for_child(child.id).result().filter(|it| !it.stop.suspends());
            self.report(child, result.unwrap_or(RunResult::new(RunStop::Aborted)).report().into());
        }
    }

    /// The children that end with `call`.
    pub(super) fn children_within(&self, call: CallId) -> Vec<Self> {
        self.0.read(|conversation| {
            let children = conversation.children.iter().filter(|(_, spawn)| spawn.is_within(call));
            children.map(|(id, _)| self.for_child(*id)).collect()
        })
    }

    /// Ends this child and its descendants, unless they have ended.
    pub(super) fn abandon(&self) {
        let tree: Vec<_> = self.0.journal.read(|log| {
            log.state.tree(self.0.owner).into_iter().filter_map(|(child, ..)| child).collect()
        });
        // Deepest first, so that closing a call finds its children ended.
        for child in tree.into_iter().rev().map(|child| self.for_child(child)) {
            if child.result().is_none_or(|it| it.stop.suspends()) {
                child.close_calls("its agent was stopped", |_| true);
                child.append(Entry::RunEnded { stop: RunStop::Aborted });
            }
        }
    }
}
