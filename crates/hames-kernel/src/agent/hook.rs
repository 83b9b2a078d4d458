use std::{future::ready, sync::Arc};

use hames_protocol::{
    Adapter, Message, Settings, Size, erase,
    guard::BoxError,
    run::{
        Call, ChildRef, Clearing, FinishedCall, Pending, RunEvent, RunResult, RunStop, ToolOutput,
        Verdict,
    },
};

use super::{context::RunContext, seams::knowledge::Injection, tool::Attributes};
use crate::budget::Remaining;

/// What a hook returns.
pub type HookResult<T> = Result<T, BoxError>;

/// The nine points at which a product governs a run. Write each that you need as an `async fn`.
///
/// A turn calls `on_pre_llm`; `on_pre_compact` and `on_post_compact` if it compacts; then `on_pre_tool` and
/// `on_post_tool` for each call. A run ends with `on_pre_stop` if the model is done, or `on_pause` if it pauses,
/// and then `on_stop`. Hooks are called in the order that they were added. The two tool hooks also govern
/// children's calls, after the child's own hooks.
///
/// A hook fails by returning an error, panicking or passing [`Limits::hook_timeout`](crate::Limits::hook_timeout).
/// That ends the run with [`RunStop::HookFailed`], except as each method says.
#[allow(unused_variables)]
#[auto_impl::auto_impl(Arc)]
pub trait Hook: Send + Sync + 'static {
    /// Before each turn's request is assembled, and before a new prompt or steering is stored.
    ///
    /// A run's prompt is screened as the run begins. That plan serves the first turn, unless calls or steering come first.
    fn on_pre_llm(&self, turn: PreLlm<'_>) -> impl Future<Output = HookResult<TurnPlan>> + Send {
        ready(Ok(TurnPlan::default()))
    }

    /// Sees every event, before the consumer does. It holds up the stream, so it must be quick.
    fn on_event(&self, event: &RunEvent, run: &RunContext) {}

    /// Just before a call starts, so again after any wait for approval. A failure denies the call and the run goes on.
    fn on_pre_tool(&self, call: PreTool<'_>) -> impl Future<Output = HookResult<Verdict>> + Send {
        ready(Ok(Verdict::Allow))
    }

    /// After a tool ran, before its result is recorded or shown. A failure withholds the result.
    fn on_post_tool(
        &self,
        call: PostTool<'_>,
    ) -> impl Future<Output = HookResult<AfterTool>> + Send {
        ready(Ok(AfterTool::default()))
    }

    /// Before bodies are cleared.
    fn on_pre_compact(
        &self,
        plan: PreCompact<'_>,
    ) -> impl Future<Output = HookResult<BeforeCompact>> + Send {
        ready(Ok(BeforeCompact::Proceed))
    }

    /// After bodies were cleared.
    fn on_post_compact(
        &self,
        done: PostCompact<'_>,
    ) -> impl Future<Output = HookResult<()>> + Send {
        ready(Ok(()))
    }

    /// When the model is done and nothing is queued. The first hook that does not say `Stop` decides.
    fn on_pre_stop(
        &self,
        stop: PreStop<'_>,
    ) -> impl Future<Output = HookResult<BeforeStop>> + Send {
        ready(Ok(BeforeStop::Stop))
    }

    /// Once a pause is saved. After a failure the calls are still pending.
    fn on_pause(&self, pause: Paused<'_>) -> impl Future<Output = HookResult<()>> + Send {
        ready(Ok(()))
    }

    /// At the end of every run that started. A failure replaces only `Completed` or `Paused`.
    fn on_stop(&self, end: Stopped<'_>) -> impl Future<Output = HookResult<()>> + Send {
        ready(Ok(()))
    }
}

erase!(DynHook for Hook {
    async fn on_pre_llm(turn: PreLlm<'a>) -> HookResult<TurnPlan>;
    async fn on_pre_tool(call: PreTool<'a>) -> HookResult<Verdict>;
    async fn on_post_tool(call: PostTool<'a>) -> HookResult<AfterTool>;
    async fn on_pre_compact(plan: PreCompact<'a>) -> HookResult<BeforeCompact>;
    async fn on_post_compact(done: PostCompact<'a>) -> HookResult<()>;
    async fn on_pre_stop(stop: PreStop<'a>) -> HookResult<BeforeStop>;
    async fn on_pause(pause: Paused<'a>) -> HookResult<()>;
    async fn on_stop(end: Stopped<'a>) -> HookResult<()>;
    fn on_event(event: &RunEvent, run: &RunContext) -> ();
});

/// What [`Hook::on_pre_llm`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PreLlm<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// The turn, from 1.
    pub turn: u32,
    /// The model that will be asked: the agent's, or an earlier hook's choice. A plan may wrap it.
    pub model: &'a Arc<dyn Adapter>,
    /// The user's messages that are about to be stored, as earlier hooks left them.
    pub new_messages: &'a [Message],
}

/// What [`Hook::on_pre_llm`] changes. Context adds up; the last hook to name a model or settings wins.
#[derive(Debug, Default)]
#[must_use]
pub struct TurnPlan {
    pub(crate) context: Vec<Injection>,
    pub(crate) model: Option<Arc<dyn Adapter>>,
    pub(crate) settings: Option<Settings>,
    pub(crate) rewritten: Vec<Message>,
    pub(crate) rejection: Option<String>,
}

impl TurnPlan {
    /// Adds context.
    pub fn context(mut self, injection: Injection) -> Self {
        self.context.push(injection);
        self
    }

    /// Uses another model for this turn.
    pub fn model(mut self, model: impl Adapter) -> Self {
        self.model = Some(Arc::new(model));
        self
    }

    /// Uses other settings for this turn. Their tool choice holds even after a call was made.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = Some(settings);
        self
    }

    /// Stores these in place of [`PreLlm::new_messages`], one for one.
    pub fn rewrite(mut self, messages: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        self.rewritten = messages.into_iter().map(Into::into).collect();
        self
    }

    /// Hands the new messages back unstored, and ends the run with [`RunStop::Rejected`]; with none, as `HookStop`.
    pub fn reject(mut self, reason: impl Into<String>) -> Self {
        self.rejection = Some(reason.into());
        self
    }
}

/// What [`Hook::on_pre_tool`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PreTool<'a> {
    /// The run that the hook belongs to.
    pub run: &'a RunContext,
    /// The call, repaired and valid.
    pub call: &'a Call,
    /// What its tool declares.
    pub attributes: &'a Attributes,
    /// The descendant of `run` that made the call, if `run` itself did not.
    pub child: Option<&'a ChildRef>,
}

/// What [`Hook::on_post_tool`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PostTool<'a> {
    /// The run that the hook belongs to.
    pub run: &'a RunContext,
    /// The call.
    pub call: &'a Call,
    /// Its result, as earlier hooks left it.
    pub output: &'a ToolOutput,
    /// The descendant of `run` that made the call, if `run` itself did not.
    pub child: Option<&'a ChildRef>,
    pub(crate) caller: &'a RunContext,
}

impl PostTool<'_> {
    /// The calls of the same reply that have their results, in call order.
    pub fn batch(&self) -> Vec<FinishedCall> {
        self.caller.0.writer.finished_calls()
    }
}

/// What [`Hook::on_post_tool`] changes. The default is nothing.
#[derive(Debug, Default)]
#[must_use]
pub struct AfterTool {
    pub(crate) output: Option<ToolOutput>,
    pub(crate) stop: Option<RunStop>,
}

impl AfterTool {
    /// Replaces the result. The original is not recorded.
    pub fn replace(mut self, output: ToolOutput) -> Self {
        self.output = Some(output);
        self
    }

    /// Ends the run with [`RunStop::HookStop`], once the running calls have finished. No other call starts.
    pub fn end_run(self, reason: impl Into<String>) -> Self {
        self.end_with(RunStop::HookStop { reason: reason.into() })
    }

    /// Like [`end_run`](Self::end_run), with a stop of the hook's choosing.
    pub fn end_with(mut self, stop: RunStop) -> Self {
        self.stop = Some(stop);
        self
    }
}

/// What [`Hook::on_pre_compact`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PreCompact<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// The context's size now.
    pub size: Size,
    /// What would be cleared.
    pub clearings: &'a [Clearing],
}

/// What [`Hook::on_pre_compact`] decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BeforeCompact {
    /// Clear them.
    Proceed,
    /// Not this turn. If the context does not fit, the run ends with [`RunStop::Overflow`].
    Skip,
}

/// What [`Hook::on_post_compact`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PostCompact<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// The context's size before.
    pub before: Size,
    /// Its size now.
    pub after: Size,
    /// What was cleared.
    pub clearings: &'a [Clearing],
}

/// What [`Hook::on_pre_stop`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PreStop<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// How it would end: `Completed`, `Truncated`, `Refused` or `ResultUnavailable`.
    pub stop: &'a RunStop,
    /// The model's last reply.
    pub reply: &'a Message,
    /// What is left to go on with.
    pub remaining: Remaining,
}

/// What [`Hook::on_pre_stop`] decides.
#[derive(Clone, Debug, PartialEq)]
pub enum BeforeStop {
    /// Let the run end.
    Stop,
    /// Take another turn, with this instruction. The limits still apply.
    Continue(String),
    /// End with another stop.
    StopWith(RunStop),
}

/// What [`Hook::on_pause`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Paused<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// What it waits for.
    pub pending: &'a [Pending],
}

/// What [`Hook::on_stop`] sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Stopped<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// How it ended.
    pub result: &'a RunResult,
}
