//! The tool that takes a typed answer, and the hook that ends the run on a valid answer or asks again.

use std::sync::{
    Arc,
    atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use hames_kernel::{
    AfterTool, AnyTool, BeforeStop, BoxError, Call, Hook, HookResult, Input, PostTool, PreLlm,
    PreStop, RunContext, RunEvent, RunStop, Session, SessionError, ToolContext, TurnPlan,
    journal::{Entry, Source},
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::format::{AnswerBy, FINAL_ANSWER, Format};
use crate::{
    FnTool,
    function::{read, schema_of},
    schema,
};

const DESCRIPTION: &str = "Gives your final answer and ends your work on the request. \
    Call it once, after every other tool that you need has returned.";

// A tool's input and an output schema are objects with named fields, so any other type is wrapped in one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wrapped<T> {
    /// The answer.
    value: T,
}

/// Adds to `input` the tool and the hook that make its run give a `T`.
pub(super) fn ask<T>(
    input: Input,
    by: AnswerBy,
    retries: u32,
    session: &Session,
) -> (Input, Arc<Answer<T>>)
where
    T: JsonSchema + DeserializeOwned + Send + 'static,
{
    let schema = schema_of::<T>();
    let is_wrapped = !(schema["type"] == "object" && schema["properties"].is_object());
    let (tool, read): (_, Read<T>) = match is_wrapped {
        false => (tool::<T>(), read::<T>),
        true => (tool::<Wrapped<T>>(), |input| Ok(read::<Wrapped<T>>(input)?.value)),
    };
    let format = Arc::new(Format::new(by, tool.spec().schema().clone()));
    let (value, rejection, records) = Default::default();
    let session = session.clone();
    let answer = Arc::new(Answer { format, is_wrapped, read, value, rejection, session, records });
    let hook = AnswerHook { answer: answer.clone(), retries, misses: AtomicU32::new(0) };
    (input.tool(tool).hook(hook), answer)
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
pub(super) struct Answer<T> {
    pub(super) format: Arc<Format>,
    /// Whether the JSON is a [`Wrapped`].
    pub(super) is_wrapped: bool,
    read: Read<T>,
    value: Mutex<Option<T>>,
    /// Why the latest attempt was sent back.
    pub(super) rejection: Mutex<Option<String>>,
    session: Session,
    /// How many records the session had when the run ended.
    records: AtomicU64,
}

impl<T> Answer<T> {
    /// The answer that the run accepted.
    pub(super) fn take(&self) -> Option<T> {
        self.value.lock().take()
    }

    /// Reads a reply's text, with the repairs and validation that a tool's input gets.
    pub(super) fn parse(&self, text: &str) -> Result<T, BoxError> {
        if text.trim().is_empty() {
            return Err("the reply has no text".into());
        }
        let (input, _) = schema::repair(&self.format.schema, text)?;
        schema::validate(&self.format.schema, &input)?;
        (self.read)(&input)
    }

    /// The tool's answer to the user's last message that an earlier run accepted.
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

struct AnswerHook<T> {
    answer: Arc<Answer<T>>,
    retries: u32,
    misses: AtomicU32,
}

impl<T> AnswerHook<T> {
    /// Counts a rejected or missing answer. False once there have been too many.
    fn may_retry(&self, rejection: String) -> bool {
        *self.answer.rejection.lock() = Some(rejection);
        self.misses.fetch_add(1, Relaxed) < self.retries
    }
}

fn is_answer(call: &Call) -> bool {
    call.name == FINAL_ANSWER && call.parent.is_none()
}

impl<T: Send + 'static> Hook for AnswerHook<T> {
    async fn on_pre_llm(&self, turn: PreLlm<'_>) -> HookResult<TurnPlan> {
        Ok(TurnPlan::default().model(self.answer.format.wrap(turn.model.clone())))
    }

    fn on_event(&self, event: &RunEvent, run: &RunContext) {
        if let RunEvent::RunEnd { .. } = event {
            self.answer.records.store(self.answer.session.record_count(), Relaxed);
        }
        // Input that fails validation reaches no tool hook, so refusals are counted here.
        if let RunEvent::ToolResult { call, output, .. } = event
            && is_answer(call)
            && output.is_error
            && !self.may_retry(output.text())
        {
            run.end_with(RunStop::ResultUnavailable);
        }
    }

    async fn on_post_tool(&self, done: PostTool<'_>) -> HookResult<AfterTool> {
        if done.child.is_some() || !is_answer(done.call) || done.output.is_error {
            return Ok(AfterTool::default());
        }
        let value = (self.answer.read)(&done.call.input)?;
        *self.answer.value.lock() = Some(value);
        Ok(AfterTool::default().end_with(RunStop::Completed))
    }

    async fn on_pre_stop(&self, ending: PreStop<'_>) -> HookResult<BeforeStop> {
        if !matches!(ending.stop, RunStop::Completed | RunStop::ResultUnavailable) {
            return Ok(BeforeStop::Stop);
        }
        self.answer.format.assume(&ending.run.visible_tools());
        let instruction = if self.answer.format.expects_text() {
            match self.answer.parse(&ending.reply.text()) {
                Ok(value) => {
                    *self.answer.value.lock() = Some(value);
                    return Ok(BeforeStop::Stop);
                }
                Err(fault) => {
                    format!("Your answer was not accepted: {fault}\nAnswer again, with JSON only.")
                }
            }
        } else {
            format!("You have not answered yet. Call `{FINAL_ANSWER}`.")
        };
        Ok(match self.may_retry(instruction.clone()) {
            true => BeforeStop::Continue(instruction),
            false => BeforeStop::StopWith(RunStop::ResultUnavailable),
        })
    }
}
