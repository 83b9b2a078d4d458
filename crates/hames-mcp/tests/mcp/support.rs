use std::{sync::Arc, time::Duration};

use hames_eval::{FauxAdapter, Script, Turn};
use hames_kernel::*;
use hames_mcp::{Mcp, McpServer};
use serde_json::{Value, json};

use crate::server::{Mock, Site, stdio};

pub(crate) const SECRET: &str = "sk-live-0123456789";

pub(crate) async fn connect(server: McpServer) -> Mcp {
    server.allow_all().connect().await.unwrap()
}

/// The mock on each transport and in each era of the protocol, with the sites that must outlive them.
pub(crate) async fn every_way() -> (Vec<McpServer>, [Site; 2]) {
    let mut modern = Mock::new();
    modern.modern = true;
    let sites = [Site::start(Mock::new()).await, Site::start(modern).await];
    (vec![stdio("old"), stdio("new"), sites[0].server(), sites[1].server()], sites)
}

pub(crate) fn call(tool: &str, input: Value) -> Turn {
    Turn::new().call(format!("mock__{tool}"), input)
}

pub(crate) fn bare(tool: &str) -> Turn {
    call(tool, json!({}))
}

pub(crate) fn agent(mcp: &Mcp, script: impl Into<Script>) -> (AgentBuilder, FauxAdapter) {
    let model = FauxAdapter::new(script.into().then_always(|_| "Done.".into()));
    (Agent::builder(model.clone()).tool_source(mcp.clone()), model)
}

pub(crate) struct Played {
    pub(crate) outputs: Vec<Arc<ToolOutput>>,
    pub(crate) progress: Vec<(CallId, String)>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) result: RunResult,
}

impl Played {
    pub(crate) fn texts(&self) -> Vec<String> {
        self.outputs.iter().map(|it| it.text()).collect()
    }
}

/// Runs to the end, calling `on_progress` at each report.
pub(crate) async fn watch(mut run: Run, on_progress: impl Fn(&RunHandle)) -> Played {
    let (mut outputs, mut progress, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(event) =
        tokio::time::timeout(Duration::from_secs(120), run.next()).await.unwrap()
    {
        match event {
            RunEvent::ToolResult { output, .. } => outputs.push(output),
            RunEvent::ToolProgress { call, message } => {
                progress.push((call, message));
                on_progress(&run.handle());
            }
            RunEvent::Notice { notice } => notices.push(*notice),
            _ => {}
        }
    }
    Played { outputs, progress, notices, result: run.await }
}

pub(crate) async fn finish(agent: AgentBuilder) -> Played {
    watch(agent.build().unwrap().run(&Session::new(), "Go."), |_| {}).await
}

/// Plays `script` and then a final answer, which the run must reach.
pub(crate) async fn play(mcp: &Mcp, script: impl Into<Script>) -> Played {
    let played = finish(agent(mcp, script).0).await;
    assert_eq!(played.result.stop, RunStop::Completed);
    played
}

pub(crate) async fn names(mcp: &Mcp) -> Vec<String> {
    mcp.list().await.iter().map(|tool| tool.name().into()).collect()
}

pub(crate) async fn about(mcp: &Mcp) -> Value {
    serde_json::from_str(&play(mcp, [bare("about")]).await.texts()[0]).unwrap()
}

/// The error, which must hold `words` and no secret.
pub(crate) async fn refusal(server: McpServer, words: &str) {
    let described = format!("{server:?}");
    let error = server.connect().await.unwrap_err();
    let all = format!("{error} {error:?} {described}");
    assert!(
        error.to_string().contains(words) && !all.contains(SECRET),
        "expected `{words}` in: {all}"
    );
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("never true: {what}");
}

#[track_caller]
pub(crate) fn assert_fails(output: &ToolOutput, words: &str) {
    let leaks = format!("{output:?}").contains(SECRET);
    assert!(
        output.is_error && output.text().contains(words) && !leaks,
        "expected `{words}` in {output:?}"
    );
}

/// The file that this process logs to from now on.
pub(crate) fn log() -> &'static std::path::Path {
    static LOG: std::sync::LazyLock<std::path::PathBuf> = std::sync::LazyLock::new(|| {
        let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("mcp-{}.log", std::process::id()));
        let logger = tracing_subscriber::fmt().with_writer(std::fs::File::create(&path).unwrap());
        // Global, because a subscriber for one thread misses events that another thread reached first.
        logger.with_max_level(tracing::Level::DEBUG).init();
        path
    });
    &LOG
}
