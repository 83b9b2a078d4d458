//! Putting a turn's request together. What is new is appended; anything else is a journalled edit.

use std::sync::Arc;

use hames_protocol::{
    Adapter, ModelInfo, Request, Settings, Size, ToolChoice, ToolSpec,
    run::{RunStop, Source},
};
use hames_session::{Entry, Keep, View};

use crate::{
    agent::{
        context::{RunContext, rules::Rules},
        handle::Arrival,
        hook::{PreLlm, TurnPlan},
        seams::knowledge::Injection,
        tool::{AnyTool, Toolset},
    },
    failure::{hook_failed, seam_failed},
};

/// What this turn's request is made with. The loop owns it.
pub(crate) struct Turn {
    pub(super) model: Arc<dyn Adapter>,
    pub(super) info: ModelInfo,
    pub(super) settings: Settings,
    /// What `on_pre_llm` planned as it screened the prompt, until the first turn uses it.
    pub(crate) plan: Option<TurnPlan>,
    /// The keys of the context that a resumed run takes over, until the user speaks or it provides them itself.
    pub(crate) inherited: Vec<String>,
    /// Whether this is the turn after a limit, in which no tool may be called.
    pub(crate) is_last: bool,
    /// How many turns in a row the output limit has cut off a call.
    pub(crate) cut_turns: u8,
    /// Whether a reply has outgrown its share of the token budget, so that later ones reserve all that is left.
    pub(super) outgrew_share: bool,
    /// The tools that were last sent, and their specs, kept so that an unchanged list costs nothing.
    tools: (Vec<AnyTool>, Arc<[ToolSpec]>),
    system: Option<Arc<str>>,
}

impl Turn {
    pub(crate) fn new(run: &RunContext) -> Self {
        let mut turn = Self {
            model: run.0.model().clone(),
            info: ModelInfo::default(),
            settings: run.0.config().settings.clone(),
            plan: None,
            inherited: run.0.writer.view(View::context_keys),
            is_last: false,
            cut_turns: 0,
            outgrew_share: false,
            tools: Default::default(),
            system: None,
        };
        turn.publish(run);
        turn
    }

    /// Takes in steering, the hooks' plans, the providers' context and any change of tools.
    pub(crate) async fn gather(&mut self, run: &RunContext, number: u32) -> Result<(), RunStop> {
        run.chain().for_each(|run| run.record_mode_changes(None));
        let plan = match self.plan.take().filter(|_| run.0.state().next_turn.is_empty()) {
            Some(plan) => plan,
            None => {
                let arrived = std::mem::take(&mut run.0.without_repeats().next_turn);
                let (plan, accepted) = screen(run, number, arrived).await?;
                self.inherited.retain(|_| accepted.is_empty());
                accepted.into_iter().for_each(|arrival| run.add_arrival(arrival));
                plan
            }
        };
        self.model = plan.model.unwrap_or_else(|| run.0.model().clone());
        self.settings = plan.settings.unwrap_or_else(|| own_settings(run));
        run.0.unless_aborted(self.model.prepare()).await?;
        self.publish(run);
        // Before the providers, so that one that describes the tools describes this turn's.
        refresh_tools(run).await?;
        let mut context = [run.0.input.context.clone(), plan.context].concat();
        for provider in &run.0.config().providers {
            context.extend(
                run.0.consult(seam_failed("a context provider"), provider.provide(run)).await?,
            );
        }
        for source in &run.0.config().sources {
            context.extend(run.0.consult(seam_failed("a tool source"), source.context(run)).await?);
        }
        self.inherited.retain(|key| context.iter().all(|it| it.key != *key));
        inject(run, context, &self.inherited);
        Ok(())
    }

    /// The largest request that leaves room for the reply.
    pub(super) fn limit(&self) -> Size {
        Size::limit(&self.info.capabilities, self.settings.max_output_tokens)
    }

    /// Reads the limits of this turn's model, and tells the run's calls.
    pub(super) fn publish(&mut self, run: &RunContext) {
        self.info = self.model.info();
        let limit = run.0.config().policy.result_limit(self.limit());
        let mut state = run.0.state();
        (state.model, state.result_limit) = (Some(self.info.clone()), limit);
    }

    /// Brings the system prompt and tool list up to date, recording an edit if they changed.
    pub(super) fn update_system(&mut self, run: &RunContext) {
        let overlay = run.mode().and_then(|mode| mode.system_overlay.as_deref());
        let system =
            match (&run.0.config().instructions, run.0.input.instructions.as_deref(), overlay) {
                (own, None, None) => own.clone(),
                (own, added, overlay) => {
                    let texts = [Some(&**own), added, overlay].into_iter().flatten();
                    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n").into()
                }
            };
        let mut visible = AnyTool::select(run, run.visible_tools());
        if let ToolChoice::Tool(forced) = &self.settings.tool_choice
            && visible.iter().all(|tool| tool.name() != forced)
        {
            visible.extend(run.visible_tools().into_iter().find(|tool| tool.name() == forced));
        }
        if self.system.as_ref() == Some(&system) && AnyTool::are_same(&self.tools.0, &visible) {
            return;
        }
        let tools: Arc<[ToolSpec]> = visible.iter().map(|tool| tool.spec().clone()).collect();
        let sent = run.0.writer.view(|view| view.tools_if_same(&system, &tools));
        let tools = sent.unwrap_or_else(|| {
            run.0.writer.append(Entry::Framed { system: system.clone(), tools: tools.clone() });
            tools
        });
        (self.system, self.tools) = (Some(system), (visible, tools));
    }

    /// Makes the request and journals it. `cap` is the longest reply that the budget allows.
    pub(super) fn request(&self, run: &RunContext, cap: Option<u64>) -> Request {
        let (tools, mut settings) = (self.tools.1.clone(), self.settings.clone());
        settings.max_output_tokens = cap.or(settings.max_output_tokens);
        // With no other tools, there is no tool choice to rule them out on the last turn.
        let may_run = !(self.is_last && tools.is_empty());
        settings.provider_tools.retain(|tool| may_run && Rules::of(run).allow_provider(*tool));
        settings.tool_choice = match settings.tool_choice {
            _ if tools.is_empty() => ToolChoice::Auto,
            _ if self.is_last => ToolChoice::None,
            ToolChoice::Tool(name) if tools.iter().all(|it| it.name() != name) => ToolChoice::Auto,
            choice => choice,
        };
        let (messages, cache_key) = run.0.writer.start_request(self.info.model.clone());
        let cache_key =
            cache_key.or_else(|| settings.prompt_caching.then(|| run.session_id().into()));
        let (system, cancel) =
            (self.system.clone().unwrap_or_default(), run.0.cancel.child_token());
        Request { system, messages, tools, settings, cache_key, cancel }
    }
}

/// Asks `on_pre_llm` for its plan, and about the user's `new` messages. Returns the plan and the messages to store. If
/// it rejects them or fails, they go back to the caller.
pub(crate) async fn screen(
    run: &RunContext,
    turn: u32,
    new: Vec<Arrival>,
) -> Result<(TurnPlan, Vec<Arrival>), RunStop> {
    let (mut all, mut messages) =
        (TurnPlan::default(), Vec::from_iter(new.iter().map(|it| it.1.clone())));
    for hook in run.0.hooks() {
        run.0.state().screening.clone_from(&messages);
        let model = all.model.as_ref().unwrap_or(run.0.model());
        let asked = hook.on_pre_llm(PreLlm { run, turn, model, new_messages: &messages });
        let plan = run.0.consult(hook_failed("on_pre_llm"), asked).await;
        run.0.state().screening.clear();
        let plan = plan.and_then(|plan| match plan.rejection {
            Some(reason) if new.is_empty() => Err(RunStop::HookStop { reason }),
            Some(reason) => Err(RunStop::Rejected { reason }),
            None => Ok(plan),
        });
        let plan = plan.inspect_err(|_| _ = run.0.state().next_turn.splice(..0, new.clone()))?;
        (all.model, all.settings) = (plan.model.or(all.model), plan.settings.or(all.settings));
        all.context.extend(plan.context);
        messages
            .iter_mut()
            .zip(plan.rewritten)
            .for_each(|(message, rewritten)| *message = rewritten);
    }
    Ok((all, new.into_iter().zip(messages).map(|((source, _, id), it)| (source, it, id)).collect()))
}

/// The agent's settings. A forced call is lifted once it is made, so that the model can answer.
fn own_settings(run: &RunContext) -> Settings {
    let mut settings = run.0.config().settings.clone();
    if settings.tool_choice != ToolChoice::None && run.0.writer.status().called_since_prompt {
        settings.tool_choice = ToolChoice::Auto;
    }
    settings
}

/// Adds the context that the model cannot already see, and withdraws what is no longer provided.
fn inject(run: &RunContext, context: Vec<Injection>, inherited: &[String]) {
    let mut merged: Vec<Injection> = Vec::new();
    for next in context {
        // Pieces under one key are one piece, or each would replace the other every turn.
        match merged.iter_mut().find(|earlier| earlier.key == next.key) {
            Some(earlier) => earlier.extend(next),
            None => merged.push(next),
        }
    }
    let keep = run.mode().map_or(&[][..], |mode| &mode.compaction_keep_extra);
    for key in run.0.writer.view(View::context_keys) {
        // What a caller gives is for one run, so other text under the same key does not leave the old in view.
        let is_callers = run.0.input.context.iter().any(|it| it.key == key);
        let is_same =
            |it: &Injection| run.0.writer.view(|view| view.has_context(&key, &it.message, false));
        let is_provided = inherited.contains(&key)
            || merged.iter().any(|it| it.key == key && (!is_callers || is_same(it)));
        if !is_provided && !keep.contains(&Keep::Context(key.clone())) {
            run.0.writer.append(Entry::ContextWithdrawn { key });
        }
    }
    for Injection { key, message, pinned } in merged {
        if !run.0.writer.view(|view| view.has_context(&key, &message, pinned)) {
            run.add_message(Source::Context { key, pinned }, message);
        }
    }
}

/// Asks the tool sources for their tools.
pub(crate) async fn refresh_tools(run: &RunContext) -> Result<(), RunStop> {
    let (config, own) = (run.0.config(), &run.0.input.tools);
    if config.sources.is_empty() && own.is_empty() {
        return Ok(());
    }
    let mut tools: Vec<_> = config.tools.iter().chain(own).cloned().collect();
    let failed = || seam_failed("a tool source");
    for source in &config.sources {
        tools.extend(run.0.consult(failed(), source.tools(run)).await?);
    }
    if !AnyTool::are_same(run.0.tools().iter().as_slice(), &tools) {
        let tools = Toolset::new(tools).map_err(|fault| failed()(fault.to_string()))?;
        tools.check_requirements(&run.deps().collect::<Vec<_>>())?;
        run.0.state().tools = Arc::new(tools);
    }
    Ok(())
}
