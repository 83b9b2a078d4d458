//! Five needs that seem to call for a tenth hook.

use hames::{
    AfterTool, Event, PostTool, PreTool,
    prelude::*,
    protocol::{ErrorKind, Retry, RetryPolicy},
    session::Tagged,
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::{agent_after, calls, complete, sent, streamed};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl Tagged for Note {
    const TAG: &'static str = "note";
}

fn notes(events: &[RunEvent]) -> Vec<String> {
    let note = |event: &RunEvent| match event {
        RunEvent::Notice { notice } => notice.get().map(|Note(text)| text),
        _ => None,
    };
    events.iter().filter_map(note).collect()
}

/// Creates a document, and keeps its id in the session.
#[tool]
async fn create(context: &ToolContext) -> Result<&'static str, BoxError> {
    context.update_state(|Note(id)| *id = "doc-1".into())?;
    Ok("created")
}

#[tokio::test]
async fn a_call_reads_its_siblings_results() {
    #[tool]
    async fn quote(context: &ToolContext) -> String {
        format!("it said {}", context.siblings()[0].output.text())
    }
    let (agent, model) = agent_after(calls([("create", json!({})), ("quote", json!({}))]));

    complete(agent.tool(create).tool(quote)).await;

    assert_eq!(sent(&model), ["created", "it said created"]);
}

#[tokio::test]
async fn a_hook_or_a_tool_emits_events_that_the_model_never_sees() {
    #[tool]
    async fn speak(context: &ToolContext) -> Result<(), hames::session::StateError> {
        context.emit(Note("from the tool".into())).await
    }
    struct Speaks;
    impl Hook for Speaks {
        async fn on_pre_tool(&self, seen: PreTool<'_>) -> HookResult<Verdict> {
            seen.run.emit(Note("from the hook".into())).await?;
            Ok(Verdict::Allow)
        }
    }
    let (agent, model) = agent_after(Turn::new().call("speak", json!({})));

    let events = complete(agent.tool(speak).hook(Speaks)).await;

    assert_eq!(notes(&events), ["from the hook", "from the tool"]);
    assert!(!format!("{:?}", model.last_request().unwrap().messages).contains("from the"));
}

#[tokio::test]
async fn one_tool_runs_before_another() {
    #[tool(priority = -1)]
    async fn publish(context: &ToolContext) -> Result<String, hames::session::StateError> {
        Ok(format!("published {}", context.state::<Note>()?.0))
    }
    let (agent, model) = agent_after(calls([("publish", json!({})), ("create", json!({}))]));

    complete(agent.tool(create).tool(publish)).await;

    assert_eq!(sent(&model), ["published doc-1", "created"]);
}

#[tokio::test]
async fn an_id_is_resolved_after_state_changes_and_emitted_before_the_result() {
    struct Resolves;
    impl Hook for Resolves {
        async fn on_post_tool(&self, done: PostTool<'_>) -> HookResult<AfterTool> {
            let Note(id) = done.run.state()?;
            done.run.emit(Note(format!("{id} after {} results", done.batch().len()))).await?;
            Ok(AfterTool::default())
        }
    }
    let (agent, _) = agent_after(calls([("create", json!({})), ("create", json!({}))]));

    let events = complete(agent.tool(create).hook(Resolves)).await;

    let first_result = events.iter().position(|it| matches!(it, RunEvent::ToolResult { .. }));
    let (before, after) = events.split_at(first_result.unwrap());
    assert_eq!(
        [notes(before), notes(after)],
        [["doc-1 after 0 results"], ["doc-1 after 1 results"]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_transport_error_is_retried_and_the_run_goes_on() {
    let call = || Turn::new().text("Creating.").call("create", json!({}));
    let script =
        Script::new().then(call().error(ErrorKind::Transport, "reset")).then(call()).then("Done.");
    let model = Retry::new(FauxAdapter::new(script), RetryPolicy::default());

    let events = complete(Agent::builder(model).tool(create)).await;

    let restarts =
        events.iter().filter(|it| matches!(it, RunEvent::Model { event: Event::Restart { .. } }));
    assert_eq!(restarts.count(), 1);
    assert_eq!(streamed(&events), ["created"]);
}

#[test]
fn there_are_nine_hooks() {
    let source = include_str!("../../../crates/hames-kernel/src/agent/hook.rs");
    let body = source.split_once("pub trait Hook").unwrap().1.split_once("\n}").unwrap().0;

    assert_eq!(body.lines().filter(|line| line.trim_start().starts_with("fn ")).count(), 9);
}
