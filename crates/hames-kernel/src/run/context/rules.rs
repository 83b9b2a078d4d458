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
        self.take_mode_changes();
        self.journalled_mode()
    }

    /// Changes the mode for every call and turn that has not started.
    pub fn change_mode(&self, change: ModeChange) -> Result<(), ModeError> {
        change.name().map(|name| self.config().mode(name)).transpose()?;
        if self.control().is_closed() {
            return Err(ModeError::Ended);
        }
        self.take_mode_changes();
        let mut stack = self.thread(|thread| thread.modes.clone());
        change.apply(&mut stack);
        let mode = self.mode_on(&stack);
        if let Some(mode) = mode
            && let Some(ceiling) =
                self.ceilings().into_iter().flatten().find(|it| !mode.is_within(it))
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

    /// Journals and announces the changes that came through the run's handles.
    pub(crate) fn take_mode_changes(&self) {
        let mut changed = false;
        self.control().drain_mode_changes(|change| {
            changed |= self.record(Entry::ModeChanged { change }).is_some();
        });
        if changed {
            self.announce(self.journalled_mode());
        }
    }

    fn journalled_mode(&self) -> Option<&ModeProfile> {
        self.thread(|thread| self.mode_on(&thread.modes))
    }

    fn mode_on(&self, stack: &[String]) -> Option<&ModeProfile> {
        self.config().mode(stack.last().or(self.config().initial_mode.as_ref())?).ok()
    }

    /// The agent's and the run's. The one that it was given holds even before it is journalled.
    fn ceilings(&self) -> [Option<&ModeProfile>; 2] {
        let named = |name: Option<&String>| self.config().mode(name?).ok();
        let given = self.0.input.ceiling.as_ref();
        let own = self.thread(|thread| named(given.or(thread.ceiling.as_ref())));
        [named(self.config().ceiling.as_ref()), own]
    }

    /// Journals the run's own ceiling, for the runs that resume it.
    pub(crate) fn set_ceiling(&self, mode: Option<String>) {
        if self.thread(|thread| thread.ceiling != mode) {
            self.record(Entry::CeilingSet { mode });
        }
    }

    pub(crate) fn announce(&self, mode: Option<&ModeProfile>) {
        self.post(RunEvent::ModeChanged { mode: mode.map(|mode| mode.name.clone()) });
    }

    pub(crate) fn rules(&self) -> Rules<'_> {
        let layers = self.chain().map(|run| {
            let [agents, own] = run.ceilings();
            let terms = run.0.parent.as_ref().map(|parent| &parent.terms);
            Layer { tools: run.toolset(), modes: [run.mode(), agents, own], terms }
        });
        Rules(layers.collect())
    }
}
