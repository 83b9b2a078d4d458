//! Putting a turn's request together. What is new is appended; anything else is a journalled edit.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use hames_protocol::{Adapter, ModelInfo, Request, Settings, ToolChoice, ToolSpec};

use super::RunContext;
use crate::{
    AnyTool, ContextView, PreLlm, RunStop, Size,
    deps::check_requirements,
    guard::lock,
    journal::{Entry, Source},
    seams::knowledge::Injection,
    tool::Toolset,
};

/// What this turn's request is made with.
pub(crate) struct Assembly {
    pub(crate) model: Arc<dyn Adapter>,
    pub(crate) info: ModelInfo,
    pub(crate) settings: Settings,
    /// The turn after a limit, in which no tool may be called.
    pub(crate) is_last: bool,
    /// The keys of the context that was provided this turn.
    current: Vec<String>,
    frame: Option<Frame>,
}

/// The system prompt and tools of the last request, kept so that an unchanged frame costs nothing.
struct Frame {
    overlay: Option<String>,
    visible: Vec<AnyTool>,
    system: Arc<str>,
    specs: Arc<[ToolSpec]>,
}

impl Assembly {
    pub(crate) fn new(run: &RunContext) -> Self {
        let (model, settings) = (run.config().model.clone(), run.config().settings.clone());
        let assembly = Self {
            info: model.info(),
            model,
            settings,
            is_last: false,
            current: Vec::new(),
            frame: None,
        };
        assembly.set_result_limit(run);
        assembly
    }

    pub(crate) fn limit(&self) -> Size {
        Size::limit(&self.info.capabilities, self.settings.max_output_tokens)
    }

    fn set_result_limit(&self, run: &RunContext) {
        run.0.result_limit.store(run.config().policy.result_limit(self.limit()), Relaxed);
    }

    pub(crate) fn view<'a>(&'a self, run: &'a RunContext, overflows: u8) -> ContextView<'a> {
        let size = run.thread(|thread| thread.history.size());
        ContextView { size, limit: self.limit(), overflows, run, current: &self.current }
    }

    /// Brings the system prompt and tool list up to date, recording an edit if they changed.
    pub(crate) fn reframe(&mut self, run: &RunContext) {
        let overlay = run.mode().and_then(|mode| mode.system_overlay.as_ref());
        let visible = run.visible_tools();
        let unchanged = |frame: &Frame| {
            frame.overlay.as_ref() == overlay
                && frame.visible.len() == visible.len()
                && frame.visible.iter().zip(&visible).all(|(old, new)| old.is(new))
        };
        if self.frame.as_ref().is_some_and(unchanged) {
            return;
        }
        let instructions = &run.config().instructions;
        let system = match overlay {
            Some(overlay) if instructions.is_empty() => overlay.as_str().into(),
            Some(overlay) => format!("{instructions}\n\n{overlay}").into(),
            None => instructions.clone(),
        };
        let specs: Arc<[ToolSpec]> = visible.iter().map(|tool| tool.spec().clone()).collect();
        if run.thread(|thread| thread.history.system != system || thread.history.tools != specs) {
            run.record(Entry::Framed { system: system.clone(), tools: specs.clone() });
        }
        // Equal schemas may differ in the order of their keys, and the journal's is what the model has seen.
        let specs = run.thread(|thread| thread.history.tools.clone());
        self.frame = Some(Frame { overlay: overlay.cloned(), visible, system, specs });
    }

    /// Records that the request is being made, in the same step, so that nothing can slip in before its reply.
    pub(crate) fn request(&self, run: &RunContext, cap: Option<u64>) -> Request {
        let mut request = Request {
            settings: self.settings.clone(),
            cache_key: run.journal.backing.as_ref().and_then(|backing| backing.at.affinity.clone()),
            cancel: run.control().cancel.child_token(),
            ..Request::default()
        };
        if let Some(frame) = &self.frame {
            (request.system, request.tools) = (frame.system.clone(), frame.specs.clone());
        }
        request.settings.max_output_tokens = cap.or(request.settings.max_output_tokens);

        let mut book = run.journal.book();
        let Some(thread) = book.fold.thread(run.thread) else { return request };
        request.messages = thread.history.messages.clone();
        let offered = |name: &str| request.tools.iter().any(|tool| tool.name() == name);
        request.settings.tool_choice = match &self.settings.tool_choice {
            _ if request.tools.is_empty() => ToolChoice::Auto,
            _ if self.is_last => ToolChoice::None,
            ToolChoice::Tool(name) if !offered(name) => ToolChoice::Auto,
            choice => choice.clone(),
        };
        let tokens = thread.history.size().tokens;
        book.record(run.thread, Entry::Requested { model: self.info.model.clone(), tokens });
        request
    }
}

/// Takes in steering, the hooks' plans, the providers' context and any change of tools.
pub(crate) async fn gather(
    run: &RunContext,
    assembly: &mut Assembly,
    turn: u32,
) -> Result<(), RunStop> {
    for (source, message) in run.control().take_steering() {
        run.add_message(source, message);
    }
    let config = run.config();
    let (mut model, mut settings, mut context) = (None, None, Vec::new());
    for hook in run.hooks() {
        let failed = RunStop::hook_failed("on_pre_llm");
        let seen = PreLlm { run, turn, model: model.as_ref().unwrap_or(&config.model) };
        let plan = run.consult(failed, hook.on_pre_llm(seen)).await?;
        (model, settings) = (plan.model.or(model), plan.settings.or(settings));
        context.extend(plan.context);
    }
    // Before the providers, so that one that describes the tools describes this turn's.
    refresh_tools(run).await?;
    for provider in &config.providers {
        context.extend(
            run.consult(RunStop::seam_failed("a context provider"), provider.provide(run)).await?,
        );
    }
    assembly.current = inject(run, context);
    assembly.model = model.unwrap_or_else(|| config.model.clone());
    assembly.settings = settings.unwrap_or_else(|| own_settings(run));
    assembly.info = assembly.model.info();
    assembly.set_result_limit(run);
    Ok(())
}

/// The agent's settings. A forced call is lifted once it is made, so that the model can answer.
fn own_settings(run: &RunContext) -> Settings {
    let mut settings = run.config().settings.clone();
    if settings.tool_choice != ToolChoice::None && run.thread(|thread| thread.called_since_prompt) {
        settings.tool_choice = ToolChoice::Auto;
    }
    settings
}

/// Adds the context that the model cannot already see, and returns the keys of all of it.
fn inject(run: &RunContext, context: Vec<Injection>) -> Vec<String> {
    let mut merged: Vec<Injection> = Vec::new();
    for next in context {
        // Pieces under one key are one piece, or each would replace the other every turn.
        match merged.iter_mut().find(|earlier| earlier.key == next.key) {
            Some(earlier) => earlier.extend(next),
            None => merged.push(next),
        }
    }
    let keys = merged.iter().map(|injection| injection.key.clone()).collect();
    for Injection { key, message, pinned } in merged {
        let in_view = run.thread(|thread| {
            let seen = thread.history.injected.get(&key);
            seen.is_some_and(|seen| seen.message == message && (seen.pinned || !pinned))
        });
        if !in_view {
            run.add_message(Source::Context { key, pinned }, message);
        }
    }
    keys
}

pub(crate) async fn refresh_tools(run: &RunContext) -> Result<(), RunStop> {
    let config = run.config();
    if config.sources.is_empty() && run.0.input.tools.is_empty() {
        return Ok(());
    }
    let mut tools: Vec<_> = config.tools.iter().chain(&run.0.input.tools).cloned().collect();
    let failed = || RunStop::seam_failed("a tool source");
    for source in &config.sources {
        tools.extend(run.consult(failed(), source.tools(run)).await?);
    }
    let before = run.toolset();
    if before.iter().len() != tools.len()
        || before.iter().zip(&tools).any(|(old, new)| !old.is(new))
    {
        check_requirements(run, &tools)?;
        let tools = Toolset::new(tools).map_err(|fault| failed()(fault.to_string()))?;
        *lock(&run.0.tools) = Arc::new(tools);
    }
    Ok(())
}
