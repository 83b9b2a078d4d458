//! The loop: replies, calls, hooks, compaction, children, MCP and cells.

use cpu_time::ProcessTime;
use hames::{
    AgentBuilder, AnyTool, Child, Media,
    cells::Cells,
    mcp::McpServer,
    prelude::*,
    protocol::{Dialect, Part, Role, StopReason, decode_response},
    sub_agent_tool,
};
use serde_json::{Value, json};

use crate::{player::Player, render::render, table::Timed};

/// Nothing is compacted.
pub(crate) const HUGE: u64 = 1_000_000_000;
pub(crate) const WINDOW: u64 = 200_000;

/// Returns that many bytes.
#[tool(read_only)]
pub(crate) async fn blob(bytes: usize) -> String {
    "Some \"text\" here\n".repeat(bytes / 17)
}

/// Sums numbers.
#[tool(read_only)]
async fn sum(whole_numbers: Vec<u64>) -> u64 {
    whole_numbers.iter().sum()
}

/// An agent that calls `blob`.
pub(crate) fn blobs(
    window: u64,
    rounds: usize,
    batch: usize,
    bytes: usize,
) -> Result<AgentBuilder, BoxError> {
    Ok(Agent::builder(Player::new(window)?.calling(
        rounds,
        batch,
        "blob",
        &json!({"bytes": bytes}),
    ))
    .tool(blob))
}

/// Streams a run, and checks that it completed with that many good results, its children's and cells' included.
pub(crate) async fn time(
    agent: AgentBuilder,
    session: &Session,
    prompt: impl Into<Input>,
    results: usize,
) -> Timed {
    let agent = agent.max_turns(u32::MAX).build()?;
    let (started, mut good) = (ProcessTime::now(), 0);
    let mut run = agent.run(session, prompt);
    while let Some(event) = run.next().await {
        good +=
            usize::from(matches!(event, RunEvent::ToolResult { output, .. } if !output.is_error));
    }
    run.await.answer()?;
    if good == results {
        Ok(started.elapsed())
    } else {
        Err(format!("{good} good results, not {results}").into())
    }
}

pub(crate) async fn once(agent: AgentBuilder, results: usize) -> Timed {
    time(agent, &Session::new(), "Go", results).await
}

pub(crate) async fn decoding(dialect: Dialect, n: usize) -> Timed {
    let frames = render(dialect, &vec![" word".to_string(); n], None);
    let body: Vec<u8> = frames.iter().flat_map(|(_, bytes)| bytes.iter().copied()).collect();
    let started = ProcessTime::now();
    let reply = decode_response(dialect, body).await;
    let whole = reply.stop.reason == StopReason::EndTurn && reply.message.text().len() == 5 * n;
    whole.then(|| started.elapsed()).ok_or_else(|| format!("{:?}", reply.stop).into())
}

pub(crate) async fn images(n: usize) -> Timed {
    // It says that the image is 256 pixels square.
    let header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\0\0\0\x01\0";
    let image = |_| Part::Media(Media::new("image/png", [&header[..], &[7; 100_000]].concat()));
    time(
        blobs(HUGE, 100, 1, 17)?,
        &Session::new(),
        Message::new(Role::User, (0..n).map(image)),
        100,
    )
    .await
}

pub(crate) async fn tools(n: usize) -> Timed {
    let schema = sum().spec().schema().clone();
    let spare = |index| {
        FnTool::with_schema(
            format!("spare_{index}"),
            "A spare tool.",
            schema.clone(),
            async |_: Value, _| Ok(()),
        )
    };
    once((0..n).map(spare).fold(blobs(HUGE, 100, 1, 17)?, AgentBuilder::tool), 100).await
}

pub(crate) async fn batch(safe: bool, n: usize) -> Timed {
    let model = Player::new(HUGE)?.calling(1, n, "blob", &json!({"bytes": 17}));
    let tool: AnyTool = blob().configure(|it| it.read_only = safe);
    once(Agent::builder(model).tool(tool), n).await
}

struct Idle;

impl Hook for Idle {}

pub(crate) async fn hooks(n: usize) -> Timed {
    let model = Player::new(HUGE)?.calling(100, 1, "blob", &json!({"bytes": 17})).saying(1_000);
    once((0..n).fold(Agent::builder(model).tool(blob), |agent, _| agent.hook(Idle)), 100).await
}

pub(crate) async fn repair(n: usize) -> Timed {
    let input = json!({"WholeNumbers": vec!["42"; n]});
    once(Agent::builder(Player::new(HUGE)?.calling(1, 1, "sum", &input)).tool(sum), 1).await
}

pub(crate) async fn compaction(n: usize) -> Timed {
    once(blobs(WINDOW, n, 1, 4096)?, n).await
}

pub(crate) async fn traced(n: usize) -> Timed {
    let _guard = tracing::subscriber::set_default(tracing_subscriber::registry());
    batch(true, n).await
}

pub(crate) async fn reload(n: usize) -> Timed {
    let session = Session::new();
    time(blobs(WINDOW, n, 1, 4096)?, &session, "Go", n).await?;
    let text = session.export().await?;
    let started = ProcessTime::now();
    let same = Session::import(&text)?.record_count() == session.record_count();
    same.then(|| started.elapsed()).ok_or_else(|| "records were lost".into())
}

pub(crate) async fn children(n: usize) -> Timed {
    let child = Child::new("child", Agent::builder(Player::new(HUGE)?.saying(20)).build()?);
    let model = Player::new(HUGE)?.calling(1, n, "child", &json!({"task": "Go"}));
    once(Agent::builder(model).tool(sub_agent_tool(child, "Delegates.").parallel(true)), n).await
}

pub(crate) async fn mcp(n: usize) -> Timed {
    let program = std::env::current_exe()?.display().to_string();
    let server = McpServer::stdio("echo", program).args(["serve"]).allow_all().connect().await?;
    let model = Player::new(HUGE)?.calling(1, n, "echo__say", &json!({}));
    let timed = once(Agent::builder(model).tool_source(server.clone()), n).await;
    server.close().await;
    timed
}

pub(crate) async fn cell(n: usize) -> Timed {
    let code = format!("for (let i = 0; i < {n}; i++) await tools.blob({{bytes: 17}});");
    let model = Player::new(HUGE)?.calling(1, 1, "execute", &json!({"code": code}));
    once(Agent::builder(model).tool(blob).with(Cells::new()), n + 1).await
}
