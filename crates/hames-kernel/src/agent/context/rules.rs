//! The mode in force, and what the standing rules let the model see and do.

use std::sync::Arc;

use hames_protocol::{
    ProviderTool,
    run::{ModeChange, Permission, RunEvent, Verdict},
};
use hames_session::{Entry, View};

use super::RunContext;
use crate::agent::{
    child::Child,
    mode::{ModeError, ModeProfile},
    tool::{AnyTool, Toolset, read_back},
};

impl RunContext {
    /// The tools that the model can call now.
    pub fn visible_tools(&self) -> Vec<AnyTool> {
        let (rules, tools) = (Rules::of(self), self.0.tools());
        let built_in = self.0.writer.view(View::is_abridged).then(read_back);
        tools.iter().filter(|tool| rules.shows(tool)).chain(built_in).cloned().collect()
    }

    /// The mode in force.
    pub fn mode(&self) -> Option<&ModeProfile> {
        self.modes_after(None)[0]
    }

    /// Changes the mode for every call and turn that has not started.
    pub fn change_mode(&self, change: ModeChange) -> Result<(), ModeError> {
        change.name().map(|name| self.0.config().mode(name)).transpose()?;
        if self.0.state().closed {
            return Err(ModeError::Ended);
        }
        if let [Some(mode), ceilings @ ..] = self.modes_after(Some(&change))
            && let Some(ceiling) = ceilings.into_iter().flatten().find(|it| !mode.is_within(it))
        {
            let (mode, ceiling) = (mode.name.clone(), ceiling.name.clone());
            return Err(ModeError::PastCeiling { mode, ceiling });
        }
        self.record_mode_changes(Some(change));
        Ok(())
    }

    /// Journals and announces the changes that came through the run's handles, and then `own`.
    pub(crate) fn record_mode_changes(&self, own: Option<ModeChange>) {
        let writer = &self.0.writer;
        let changed = writer.atomically(|| {
            let changes = std::mem::take(&mut self.0.state().mode_changes).into_iter().chain(own);
            changes.filter_map(|change| writer.append(Entry::ModeChanged { change })).count()
        });
        if changed > 0 {
            self.post(RunEvent::ModeChanged { mode: self.mode().map(|mode| mode.name.clone()) });
        }
    }

    /// The mode in force after the queued changes and `change`; the agent's ceiling; and the run's.
    fn modes_after(&self, change: Option<&ModeChange>) -> [Option<&ModeProfile>; 3] {
        let config = self.0.config();
        if config.modes.is_empty() {
            return [None; 3];
        }
        let status = self.0.writer.atomically(|| {
            let mut status = self.0.writer.status();
            self.0
                .state()
                .mode_changes
                .iter()
                .chain(change)
                .for_each(|it| it.apply(&mut status.modes));
            status
        });
        let mode = status.modes.last().or(config.initial_mode.as_ref());
        let ceiling = self.0.input.ceiling.as_ref().or(status.ceiling.as_ref());
        [mode, config.ceiling.as_ref(), ceiling].map(|name| config.mode(name?).ok())
    }
}

/// The standing rules at one moment: the caller's own first, then each ancestor's.
pub(crate) struct Rules<'a>(Vec<Layer<'a>>);

struct Layer<'a> {
    tools: Arc<Toolset>,
    provider_tools: &'a [ProviderTool],
    /// The mode in force and the ceilings.
    modes: [Option<&'a ModeProfile>; 3],
    terms: Option<&'a Child>,
}

impl<'a> Rules<'a> {
    pub(crate) fn of(run: &'a RunContext) -> Self {
        let layers = run.chain().map(|run| Layer {
            tools: run.0.tools(),
            provider_tools: &run.0.config().settings.provider_tools,
            modes: run.modes_after(None),
            terms: run.0.parent.as_ref().map(|parent| &parent.terms),
        });
        Self(layers.collect())
    }

    pub(crate) fn shows(&self, tool: &AnyTool) -> bool {
        let (name, attributes) = (tool.name(), tool.attributes());
        self.0.iter().all(|layer| {
            // An ancestor's mode speaks only of the ancestor's own tools.
            let by_mode = attributes.always_visible
                || layer.modes.iter().flatten().all(|mode| mode.shows(name))
                || layer.tools.get(name).is_none();
            by_mode
                && layer.terms.is_none_or(|terms| {
                    !terms.narrowing.hidden.contains(name)
                        && (terms.allow_nested || attributes.children.is_empty())
                })
        })
    }

    /// Whether the provider may run `tool`. Nobody can be asked in the middle of a reply, so it needs `Allow`.
    pub(crate) fn allow_provider(&self, tool: ProviderTool) -> bool {
        let permits = |permission| tool.is_read_only() || permission == Permission::Allow;
        self.0.iter().enumerate().all(|(depth, layer)| {
            let exempt = depth > 0 && !layer.provider_tools.contains(&tool);
            let (mut modes, narrowing) =
                (layer.modes.iter().flatten(), layer.terms.map(|it| &it.narrowing));
            modes
                .all(|mode| (exempt || mode.shows(tool.name())) && permits(mode.permission_default))
                && narrowing
                    .is_none_or(|it| !it.hidden.contains(tool.name()) && permits(it.permission))
        })
    }

    pub(crate) fn verdict(&self, tool: &AnyTool, read_only: bool) -> Verdict {
        if !self.shows(tool) {
            return Verdict::Deny(format!("`{}` is not available in this mode", tool.name()));
        }
        let mut verdict = Verdict::Allow;
        for layer in &self.0 {
            for tool in layer.tools.get(tool.name()).into_iter().chain([tool]) {
                verdict = verdict.tighten(tool.attributes().permission, || "the tool".into());
            }
            if read_only {
                continue;
            }
            for mode in layer.modes.iter().flatten() {
                let who = || format!("mode `{}`", mode.name);
                verdict = verdict.tighten(mode.permission_default, who);
            }
            if let Some(terms) = layer.terms {
                verdict = verdict.tighten(terms.narrowing.permission, || "the parent".into());
            }
        }
        verdict
    }
}
