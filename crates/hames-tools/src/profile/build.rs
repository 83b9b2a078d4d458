use std::{num::NonZeroU64, sync::Arc, time::Duration};

use hames_kernel::{
    Agent, AgentBuilder, Child, Keep, Limits, ModeProfile, Narrowing, seams::knowledge::SkillInfo,
};
use hames_protocol::{Adapter, ToolChoice};

use super::{
    AgentProfile, Catalog, LimitsSpec, ModeSpec, ProfileError, Runs, SkillsSpec, SubAgentSpec,
    catalog::Entry,
};
use crate::{
    background::BackgroundAgents, nearest::unknown, skills::Skills, sub_agent::sub_agent_tool,
};

impl AgentProfile {
    /// Looks up all that it names, and returns a builder to add hooks, dependencies and meters to.
    pub async fn builder(&self, catalog: &Catalog) -> Result<AgentBuilder, ProfileError> {
        if let Some(name) = &catalog.clash {
            return Err(self.fault(format!("the catalog has two tools named `{name}`; rename one")));
        }
        let skills = match &catalog.skills {
            Some(skills) => skills.list().await.map_err(ProfileError::Skills)?,
            None => Vec::new(),
        };
        self.assemble(&Stock { catalog, skills }, None)
    }

    fn assemble(
        &self,
        stock: &Stock<'_>,
        inherited: Option<&Arc<dyn Adapter>>,
    ) -> Result<AgentBuilder, ProfileError> {
        let model = self.find_model(stock.catalog, inherited)?;
        let entries = stock.entries(&self.tools).map_err(|fault| self.fault(fault))?;
        self.check_references(&entries).map_err(|fault| self.fault(fault))?;

        let mut agent = Agent::builder(model.clone())
            .name(&self.name)
            .instructions(&*self.instructions)
            .settings(self.settings.clone())
            .limits(self.limits.into());
        agent = entries.iter().fold(agent, |agent, entry| entry.install(agent));
        agent = self.modes.iter().map(ModeProfile::from).fold(agent, AgentBuilder::mode);
        agent = self.initial_mode.iter().fold(agent, AgentBuilder::initial_mode);
        agent = self.ceiling.iter().fold(agent, AgentBuilder::ceiling);
        if let Some(spec) = &self.skills {
            agent = agent.with(stock.skills(spec).map_err(|fault| self.fault(fault))?);
        }
        let mut background = BackgroundAgents::new();
        for spec in &self.sub_agents {
            let (child, about) = (spec.child(stock, &model)?, &spec.description);
            match spec.runs {
                Runs::Alone => agent = agent.tool(sub_agent_tool(child, about)),
                Runs::Parallel => agent = agent.tool(sub_agent_tool(child, about).parallel(true)),
                Runs::Background => background = background.child(child, about),
            }
        }
        Ok(agent.with(background))
    }

    fn find_model(
        &self,
        catalog: &Catalog,
        inherited: Option<&Arc<dyn Adapter>>,
    ) -> Result<Arc<dyn Adapter>, ProfileError> {
        let Some(model) = &self.model else {
            return inherited.cloned().ok_or_else(|| self.fault("it needs a `model`".into()));
        };
        (catalog.find_model)(model).map_err(|fault| ProfileError::Model {
            agent: self.name.clone(),
            model: model.clone(),
            fault,
        })
    }

    /// Checks the names that refer to its own modes and tools.
    fn check_references(&self, entries: &[&dyn Entry]) -> Result<(), String> {
        let modes = || self.modes.iter().map(|mode| &*mode.name);
        for name in self.initial_mode.iter().chain(&self.ceiling) {
            if !modes().any(|mode| mode == name) {
                return Err(unknown("mode", name, modes()));
            }
        }
        let implied = self.implied_tools();
        let check = |name: &String| {
            if implied.contains(&name.as_str()) || entries.iter().any(|it| it.provides(name)) {
                return Ok(());
            }
            let known = self.tools.iter().map(String::as_str).filter(|other| other != name);
            Err(unknown("tool", name, known.chain(implied.iter().copied())))
        };
        for mode in &self.modes {
            let in_mode = |fault| format!("mode `{}`: {fault}", mode.name);
            let provided = &self.settings.provider_tools;
            let mut named =
                mode.named_tools().filter(|name| provided.iter().all(|it| it.name() != *name));
            named.try_for_each(check).map_err(in_mode)?;
        }
        match &self.settings.tool_choice {
            ToolChoice::Tool(name) => check(name).map_err(|fault| format!("tool_choice: {fault}")),
            ToolChoice::Auto | ToolChoice::None | ToolChoice::Required => Ok(()),
        }
    }

    /// The tools that come with its sub-agents and skills.
    fn implied_tools(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.sub_agents.iter().map(|it| &*it.agent.name).collect();
        if self.sub_agents.iter().any(|it| it.runs == Runs::Background) {
            names.extend([BackgroundAgents::WAIT, BackgroundAgents::STOP]);
        }
        if self.skills.is_some() {
            names.extend([Skills::LOAD, Skills::FIND]);
        }
        names
    }

    fn fault(&self, fault: String) -> ProfileError {
        ProfileError::Reference { agent: self.name.clone(), fault }
    }
}

/// A catalog, with the skills that it has at this moment.
struct Stock<'a> {
    catalog: &'a Catalog,
    skills: Vec<SkillInfo>,
}

impl Stock<'_> {
    fn entries(&self, names: &[String]) -> Result<Vec<&dyn Entry>, String> {
        let all = &self.catalog.entries;
        let find = |name: &String| match all.get(name) {
            Some(entry) => Ok(&**entry),
            None => Err(unknown("tool", name, all.keys().map(String::as_str))),
        };
        names.iter().map(find).collect()
    }

    fn skills(&self, spec: &SkillsSpec) -> Result<Skills, String> {
        let no_loader = "it has `skills`, but the catalog has no loader; call `Catalog::skills`";
        let skills = self.catalog.skills.clone().ok_or(no_loader)?;
        let known = || self.skills.iter().map(|skill| &*skill.name);
        if let Some(name) = spec.only.iter().flatten().find(|name| !known().any(|it| it == *name)) {
            return Err(unknown("skill", name, known()));
        }
        let skills = spec.only.iter().fold(skills, Skills::only);
        Ok(spec.index_tokens.into_iter().fold(skills, Skills::index_tokens))
    }
}

impl SubAgentSpec {
    fn child(&self, stock: &Stock<'_>, model: &Arc<dyn Adapter>) -> Result<Child, ProfileError> {
        let profile = &self.agent;
        if !self.allow_nested && !profile.sub_agents.is_empty() {
            return Err(profile.fault("it has sub-agents, so it needs `allow_nested`".into()));
        }
        let agent = profile.assemble(stock, Some(model))?.build();
        let agent =
            agent.map_err(|fault| ProfileError::Build { agent: profile.name.clone(), fault })?;
        let child = Child::new(&*profile.name, agent)
            .narrow(Narrowing { permission: self.permission, ..Narrowing::default() })
            .forward_approvals(self.forward_approvals)
            .allow_nested(self.allow_nested);
        Ok(self.max_depth.into_iter().fold(child, Child::max_depth))
    }
}

impl ModeSpec {
    fn named_tools(&self) -> impl Iterator<Item = &String> {
        let kept = self.keep.iter().filter_map(|keep| match keep {
            Keep::ToolResults(tool) => Some(tool),
            Keep::Context(_) | Keep::AssistantText => None,
        });
        self.tools.iter().flatten().chain(&self.stop_after).chain(kept)
    }
}

impl From<&ModeSpec> for ModeProfile {
    fn from(spec: &ModeSpec) -> Self {
        let ModeSpec { name, overlay, tools, permission, keep, stop_after } = spec.clone();
        let mode = Self {
            name,
            system_overlay: overlay,
            visible_tool_names: tools.map(FromIterator::from_iter),
            permission_default: permission,
            compaction_keep_extra: keep,
            stop_predicate: None,
        };
        if stop_after.is_empty() {
            return mode;
        }
        mode.stop_when(move |turn| {
            turn.calls.iter().any(|it| !it.output.is_error && stop_after.contains(&it.call.name))
        })
    }
}

impl From<LimitsSpec> for Limits {
    fn from(spec: LimitsSpec) -> Self {
        let (default, time) = (Self::default(), |it: NonZeroU64| Duration::from_secs(it.get()));
        Self {
            max_turns: spec.max_turns.unwrap_or(default.max_turns),
            max_tokens: spec.max_tokens,
            max_cost: spec.max_cost,
            max_tool_calls: spec.max_tool_calls,
            max_time: spec.max_seconds.map(time),
            max_wait: spec.max_wait_seconds.map(time),
            last_turn: spec.last_turn,
            max_parallel_calls: spec.max_parallel_calls.unwrap_or(default.max_parallel_calls),
            hook_timeout: spec.hook_timeout_seconds.map_or(default.hook_timeout, time),
        }
    }
}
