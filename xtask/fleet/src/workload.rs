//! The agent that the fleet runs. Its scripted model goes by the request alone, so any worker can answer any turn.

use std::{
    fs::OpenOptions,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use hames::{Child, Outcome, prelude::*, protocol::Request, sub_agent_tool};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

/// The messages that each session is sent, each with the calls that it leads to: a tool, and its task.
pub(crate) const PLAN: [(&str, &[(&str, &str)]); 3] = [
    ("<start>", &[("act", "first"), ("helper", "<help>"), ("pay", "approved")]),
    ("<timer>", &[("act", "woken")]),
    ("<finish>", &[("job", "overdue"), ("act", "last")]),
];
const CHILD: [(&str, &[(&str, &str)]); 1] = [("<help>", &[("act", "child")])];
/// The tasks of the calls that have a side effect.
pub(crate) const EFFECTS: [&str; 5] = ["first", "child", "approved", "woken", "last"];
/// A prompt whose reply is the time at which the model was asked, in microseconds since 1970.
pub(crate) const CLOCK: &str = "<clock>";

struct Effects(PathBuf);

/// Has a side effect that must not be repeated.
#[tool]
async fn act(task: String, context: &ToolContext) -> Result<&'static str, BoxError> {
    have_effect(&task, context).await
}

/// Has such an effect once it is approved.
#[tool(permission = ask)]
async fn pay(task: String, context: &ToolContext) -> Result<&'static str, BoxError> {
    have_effect(&task, context).await
}

async fn have_effect(task: &str, context: &ToolContext) -> Result<&'static str, BoxError> {
    let effects = context.dep::<Effects>()?;
    let line = format!("{} {task}\n", context.session_id());
    OpenOptions::new().create(true).append(true).open(&effects.0)?.write_all(line.as_bytes())?;
    tokio::time::sleep(Duration::from_millis(fastrand::u64(20..120))).await;
    Ok("acted")
}

/// Starts a job whose result never comes.
#[tool]
async fn job(task: String, context: &ToolContext) -> Outcome {
    context.set_deadline(context.current().id, SystemTime::now() + Duration::from_millis(300));
    Outcome::Pending(json!(task))
}

pub(crate) fn agent(effects: &Path) -> Result<Agent> {
    let model =
        |plan: &'static [_]| FauxAdapter::new(Script::from_fn(move |request| reply(plan, request)));
    let helper = Child::new("helper", Agent::builder(model(&CHILD)).tool(act).build()?);
    let agent = Agent::builder(model(&PLAN))
        .tool(act)
        .tool(pay)
        .tool(job)
        .tool(sub_agent_tool(helper, "Helps."));
    Ok(agent.dep(Effects(effects.into())).build()?)
}

/// Makes the first call that a message asks for and that has not been made, whatever became of the others.
fn reply(plan: &[(&str, &[(&str, &str)])], request: &Request) -> Turn {
    let was_said = |words: &str| request.messages.iter().any(|it| it.text().contains(words));
    if was_said(CLOCK) {
        return SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().to_string().into();
    }
    let was_made = |task: &str| {
        request.messages.iter().flat_map(Message::tool_calls).any(|it| it.arguments.contains(task))
    };
    let mut asked = plan.iter().filter(|(words, _)| was_said(words)).flat_map(|(_, calls)| *calls);
    let turn = Turn::new()
        .text("Let me ")
        .delay(Duration::from_millis(fastrand::u64(20..200)))
        .text("see.");
    match asked.find(|(_, task)| !was_made(task)) {
        Some((tool, task)) => turn.call(*tool, json!({ "task": task })),
        None => turn,
    }
}
