//! The mode in force, and what it lets the model see and do.

use super::RunContext;
use crate::{
    AnyTool, ModeChange, ModeError, ModeProfile, RunEvent,
    journal::Entry,
    permission::{Layer, Rules},
    tool::read_back,
};

impl RunContext {
    /// The tools that the model can call now.
    pub fn visible_tools(&self) -> Vec<AnyTool> {
        let (rules, tools) = (self.rules(), self.toolset());
        let built_in = self.thread(|thread| thread.history.abridged).then(read_back);
        tools.iter().filter(|tool| rules.shows(tool)).chain(built_in).cloned().collect()
    }

    /// The mode in force.
    pub fn mode(&self) -> Option<&ModeProfile> {
        let mut changed = false;
        self.control().drain_mode_changes(|change| {
            changed |= self.record(Entry::ModeChanged { change }).is_some();
        });
        let mode = self.thread(|thread| self.mode_on(&thread.modes));
        if changed {
            self.announce(mode);
        }
        mode
    }

    /// Changes the mode for every call and turn that has not started.
    pub fn change_mode(&self, change: ModeChange) -> Result<(), ModeError> {
        change.name().map(|name| self.config().mode(name)).transpose()?;
        if self.control().is_closed() {
            return Err(ModeError::Ended);
        }
        self.mode();
        let mut stack = self.thread(|thread| thread.modes.clone());
        change.apply(&mut stack);
        let mode = self.mode_on(&stack);
        if let Some((mode, ceiling)) =
            mode.zip(self.ceiling()).filter(|(mode, top)| !mode.is_within(top))
        {
            return Err(ModeError::PastCeiling {
                mode: mode.name.clone(),
                ceiling: ceiling.name.clone(),
            });
        }
        self.record(Entry::ModeChanged { change });
        self.announce(mode);
        Ok(())
    }

    fn mode_on(&self, stack: &[String]) -> Option<&ModeProfile> {
        self.config().mode(stack.last().or(self.config().initial_mode.as_ref())?).ok()
    }

    fn ceiling(&self) -> Option<&ModeProfile> {
        self.config().mode(self.0.input.ceiling.as_ref().or(self.config().ceiling.as_ref())?).ok()
    }

    pub(crate) fn announce(&self, mode: Option<&ModeProfile>) {
        self.post(RunEvent::ModeChanged { mode: mode.map(|mode| mode.name.clone()) });
    }

    pub(crate) fn rules(&self) -> Rules<'_> {
        let layers = self.chain().map(|run| Layer {
            tools: run.toolset(),
            modes: [run.mode(), run.ceiling()],
            terms: run.0.parent.as_ref().map(|parent| &parent.terms),
        });
        Rules(layers.collect())
    }
}
