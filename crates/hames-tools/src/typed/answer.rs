//! The tool that takes a typed answer, and the hook that ends the run on it or sends the model back.

use std::sync::{
    Arc,
    atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use hames_kernel::{
    AfterTool, AnyTool, BeforeStop, BoxError, Call, Hook, HookResult, Input, PostTool, PreLlm,
    PreStop, RunContext, RunEvent, RunStop, Session, SessionError, ToolContext, TurnPlan,
    journal::{Entry, Source},
    seams::knowledge::Injection,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    FnTool,
    function::{read, schema_of},
};

/// The name of the tool by which the model gives a [`Typed`](crate::Typed) answer.
pub const FINAL_ANSWER: &str = "final_answer";

const DESCRIPTION: &str = "Gives your final answer and ends your work on the request. \
    Call it once, after every other tool that you need has returned.";

// A tool's input is an object with named fields, so any other type travels in one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wrapped<T> {
    /// The answer.
    value: T,
}

/// Adds to `input` what makes its run put a `T` in the sheet.
pub(super) fn ask<T>(input: Input, retries: u32, session: &Session) -> (Input, Arc<Sheet<T>>)
where
    T: JsonSchema + DeserializeOwned + Send + 'static,
{
    let schema = schema_of::<T>();
    let has_fields = schema["type"] == "object" && schema["properties"].is_object();
    let (tool, read): (_, Read<T>) = match has_fields {
        true => (tool::<T>(), read::<T>),
        false => (tool::<Wrapped<T>>(), |input| Ok(read::<Wrapped<T>>(input)?.value)),
    };
    let (value, records) = Default::default();
    let sheet = Arc::new(Sheet { read, value, session: session.clone(), records });
    let examiner = Examiner { sheet: sheet.clone(), retries, misses: AtomicU32::new(0) };
    (input.tool(tool).hook(examiner), sheet)
}

fn tool<A: JsonSchema + DeserializeOwned + 'static>() -> AnyTool {
    let accept = |_: A, context| std::future::ready(check_is_final(&context).map(|()| "Accepted."));
    // Last and alone: the reply's other calls finish first, or pause the run before the answer is taken.
    let tool = FnTool::new(FINAL_ANSWER, DESCRIPTION, accept)
        .read_only()
        .idempotent()
        .priority(i32::MIN)
        .concurrency_safe(|_| false);
    AnyTool::new(tool).configure(|it| it.always_visible = true)
}

/// Refuses an answer that was written without knowing how the work turned out.
fn check_is_final(context: &ToolContext) -> Result<(), BoxError> {
    let mut others = context.siblings().iter().filter(|it| it.call.name != FINAL_ANSWER);
    let fault = if context.current().parent.is_some() {
        "call it yourself, not from another tool".into()
    } else if let Some(failed) = others.find(|it| it.output.is_error) {
        format!("your call to `{}` failed. Read its result, then answer again", failed.call.name)
    } else if !context.background_children().is_empty() {
        "sub-agents are still at work. End your turn to wait for their reports, then answer".into()
    } else {
        return Ok(());
    };
    Err(format!("Not accepted: {fault}.").into())
}

type Read<T> = fn(&Value) -> Result<T, BoxError>;

/// Where a run's answer is found.
#[derive(Debug)]
pub(super) struct Sheet<T> {
    read: Read<T>,
    value: Mutex<Option<T>>,
    session: Session,
    /// How many records the session had when the run ended.
    records: AtomicU64,
}

impl<T> Sheet<T> {
    /// The answer that the run accepted.
    pub(super) fn take(&self) -> Option<T> {
        self.value.lock().take()
    }

    /// The answer to the user's last words that an earlier run accepted.
    pub(super) async fn recall(&self) -> Result<Option<T>, SessionError> {
        let (mut offered, mut accepted, mut said_since) = (None, None, Vec::new());
        let records = self.session.records().await?.into_iter();
        for record in records.filter(|it| it.child.is_none() && it.seq < self.records.load(Relaxed))
        {
            match record.entry {
                Entry::Started { prepared, .. } if prepared.tool == FINAL_ANSWER => {
                    offered = Some(prepared.input);
                }
                Entry::Halted { stop: RunStop::Completed } => {
                    (accepted, said_since) = (offered.take(), Vec::new());
                }
                Entry::Finished { .. } => offered = None,
                Entry::Added { source: Source::Prompt | Source::Steering, .. } => {
                    said_since.push(record.seq)
                }
                Entry::Retracted { added } => said_since.retain(|seq| *seq != added),
                _ => {}
            }
        }
        Ok(accepted.filter(|_| said_since.is_empty()).and_then(|input| (self.read)(&input).ok()))
    }
}

struct Examiner<T> {
    sheet: Arc<Sheet<T>>,
    retries: u32,
    misses: AtomicU32,
}

impl<T> Examiner<T> {
    /// Counts a refused or missing answer. False once there have been too many.
    fn forgive(&self) -> bool {
        self.misses.fetch_add(1, Relaxed) < self.retries
    }
}

fn is_answer(call: &Call) -> bool {
    call.name == FINAL_ANSWER && call.parent.is_none()
}

impl<T: Send + 'static> Hook for Examiner<T> {
    async fn on_pre_llm(&self, _: PreLlm<'_>) -> HookResult<TurnPlan> {
        let rule = format!(
            "Whenever the `{FINAL_ANSWER}` tool is on offer, give your answer by calling it, not as text."
        );
        Ok(TurnPlan::default().context(Injection::new(FINAL_ANSWER, rule)))
    }

    fn on_event(&self, event: &RunEvent, run: &RunContext) {
        if let RunEvent::RunEnd { .. } = event {
            self.sheet.records.store(self.sheet.session.record_count(), Relaxed);
        }
        // Input that fails validation reaches no tool hook, so refusals are counted here.
        if let RunEvent::ToolResult { call, output, .. } = event
            && is_answer(call)
            && output.is_error
            && !self.forgive()
        {
            run.end_with(RunStop::ResultUnavailable);
        }
    }

    async fn on_post_tool(&self, done: PostTool<'_>) -> HookResult<AfterTool> {
        if done.child.is_some() || !is_answer(done.call) || done.output.is_error {
            return Ok(AfterTool::default());
        }
        let value = (self.sheet.read)(&done.call.input)?;
        *self.sheet.value.lock() = Some(value);
        Ok(AfterTool::default().end_with(RunStop::Completed))
    }

    async fn on_pre_stop(&self, ending: PreStop<'_>) -> HookResult<BeforeStop> {
        Ok(match ending.stop {
            RunStop::Completed | RunStop::ResultUnavailable if self.forgive() => {
                BeforeStop::Continue(format!("You have not answered yet. Call `{FINAL_ANSWER}`."))
            }
            RunStop::Completed => BeforeStop::StopWith(RunStop::ResultUnavailable),
            _ => BeforeStop::Stop,
        })
    }
}
