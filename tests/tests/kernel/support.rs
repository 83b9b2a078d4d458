use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
pub(crate) use hames::{
    AfterTool, AgentBuilder, AnyTool, Budget, Clearing, Media, MicroCompactPolicy, Outcome,
    RunContext, RunResult, Settings, TurnPlan, Usage,
    compaction::{BodyKind, READ_BACK, Size},
    hooks::{BeforeCompact, BeforeStop},
    modes::ModeChange,
    prelude::*,
    protocol::{Dialect, ErrorKind, Part, Request, Role, StopReason, ToolChoice},
    seams::knowledge::Injection,
};
use hames::{
    CompactPolicy, PostTool, PreLlm, PreTool, Run, Tool,
    compaction::ContextView,
    hooks::{Paused, PostCompact, PreCompact, PreStop, Stopped},
    journal::Entry,
    protocol::ToolSpec,
};
pub(crate) use hames_eval::{FauxAdapter, FauxServer, Gate, Script, Turn};
pub(crate) use serde_json::{Value, json};

/// What happened, in order. Clones share it.
#[derive(Clone)]
pub(crate) struct Log<T = String>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: impl Into<T>) {
        self.0.lock().unwrap().push(entry.into());
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

pub(crate) const NOTHING: [&str; 0] = [];

type Body = Box<dyn Fn(Value, ToolContext) -> BoxFuture<'static, Outcome> + Send + Sync>;

struct FnTool(&'static str, Body);

impl Tool for FnTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "A tool.", json!({"type": "object"}))
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        Ok(self.1(input.clone(), context.clone()).await)
    }
}

pub(crate) fn slow_tool<F: Future<Output = Outcome> + Send + 'static>(
    name: &'static str,
    body: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static,
) -> AnyTool {
    AnyTool::new(FnTool(name, Box::new(move |input, context| Box::pin(body(input, context)))))
}

pub(crate) fn tool<T: Into<Outcome>>(
    name: &'static str,
    body: impl Fn(&Value, &ToolContext) -> T + Send + Sync + 'static,
) -> AnyTool {
    slow_tool(name, move |input, context| std::future::ready(body(&input, &context).into()))
}

/// Writes its name in `log` and answers `ok`.
pub(crate) fn logged(name: &'static str, log: &Log) -> AnyTool {
    let log = log.clone();
    tool(name, move |_, _| {
        log.push(name);
        "ok"
    })
}

/// Answers with this many bytes.
pub(crate) fn filler(name: &'static str, bytes: usize) -> AnyTool {
    tool(name, move |_, _| "x".repeat(bytes))
}

pub(crate) fn read_only(tool: AnyTool) -> AnyTool {
    tool.configure(|it| it.read_only = true)
}

pub(crate) fn needing(permission: Permission, tool: AnyTool) -> AnyTool {
    tool.configure(|it| it.permission = permission)
}

/// Makes a hook of one closure.
macro_rules! hook {
    ($name:ident, $payload:ident, $out:ty) => {
        pub(crate) fn $name(
            body: impl Fn($payload<'_>) -> HookResult<$out> + Send + Sync + 'static,
        ) -> impl Hook {
            struct One<F>(F);
            impl<F: Fn($payload<'_>) -> HookResult<$out> + Send + Sync + 'static> Hook for One<F> {
                async fn $name(&self, payload: $payload<'_>) -> HookResult<$out> {
                    self.0(payload)
                }
            }
            One(body)
        }
    };
}

hook!(on_pre_llm, PreLlm, TurnPlan);
hook!(on_pre_tool, PreTool, Verdict);
hook!(on_post_tool, PostTool, AfterTool);
hook!(on_pre_compact, PreCompact, BeforeCompact);
hook!(on_post_compact, PostCompact, ());
hook!(on_pre_stop, PreStop, BeforeStop);
hook!(on_pause, Paused, ());
hook!(on_stop, Stopped, ());

pub(crate) fn on_event(body: impl Fn(&RunEvent) + Send + Sync + 'static) -> impl Hook {
    struct One<F>(F);
    impl<F: Fn(&RunEvent) + Send + Sync + 'static> Hook for One<F> {
        fn on_event(&self, event: &RunEvent, _: &RunContext) {
            self.0(event);
        }
    }
    One(body)
}

/// A policy of one closure, which cuts no result.
pub(crate) fn policy(
    plan: impl Fn(&ContextView<'_>) -> Vec<Clearing> + Send + Sync + 'static,
) -> impl CompactPolicy {
    struct One<F>(F);
    impl<F: Fn(&ContextView<'_>) -> Vec<Clearing> + Send + Sync + 'static> CompactPolicy for One<F> {
        fn plan(&self, context: &ContextView<'_>) -> Vec<Clearing> {
            self.0(context)
        }

        fn result_limit(&self, _: Size) -> usize {
            usize::MAX
        }
    }
    One(plan)
}

/// Clears all that it may of these kinds, before every request.
pub(crate) fn clear_all(kinds: &'static [BodyKind]) -> impl CompactPolicy {
    policy(move |view| {
        let all = view.candidates().into_iter().map(|it| it.clearing);
        all.filter(|it| kinds.contains(&it.kind)).collect()
    })
}

pub(crate) const EVERYTHING: &[BodyKind] = {
    use BodyKind::{Context, Input, Media, Result, Shell, Text, Unsent};
    &[Context, Result, Input, Media, Text, Shell, Unsent]
};

/// A reply that calls each of these tools with no arguments.
pub(crate) fn calls(names: &[&str]) -> Turn {
    names.iter().fold(Turn::new(), |turn, name| turn.call(*name, json!({})))
}

/// One call to `name` in each of `count` replies, then an answer.
pub(crate) fn rounds(name: &str, count: usize) -> Script {
    std::iter::repeat_n(calls(&[name]), count).collect::<Script>().then("Done.")
}

/// A model that plays `script`, and the start of an agent on it.
pub(crate) fn scripted(script: impl Into<Script>) -> (FauxAdapter, AgentBuilder) {
    let model = FauxAdapter::new(script);
    (model.clone(), Agent::builder(model))
}

/// Like [`scripted`], for a model whose requests may be `tokens` long, with 100 more for the reply.
pub(crate) fn limited(tokens: u64, script: impl Into<Script>) -> (FauxAdapter, AgentBuilder) {
    let model = FauxAdapter::new(script).capabilities(|it| {
        (it.context_window, it.max_output_tokens) = (tokens + 100, 100);
    });
    (model.clone(), Agent::builder(model))
}

/// Runs the agent on a new session.
pub(crate) async fn go(agent: AgentBuilder) -> (Session, RunResult) {
    let session = Session::new();
    let result = agent.build().unwrap().run(&session, "Go").await;
    (session, result)
}

/// A session whose one reply is made of these parts, as the journal spells them.
pub(crate) async fn replied_with(parts: Value) -> Session {
    let journal = go(scripted(["Reply"]).1).await.0.export().await.unwrap();
    let plain = r#"[{"type":"text","text":"Reply"}]"#;
    assert!(journal.contains(plain));
    Session::import(&journal.replace(plain, &parts.to_string())).unwrap()
}

/// A text part with a provider's signature.
pub(crate) fn signed(text: &str, signature: &str) -> Value {
    let sealed = json!({"origin": "elsewhere", "data": signature, "bound": false});
    json!({"type": "text", "text": text, "sealed": sealed})
}

/// Reads a run to its end, which must come once, and last.
pub(crate) async fn watch(mut run: Run) -> (Vec<RunEvent>, RunResult) {
    let mut events = Vec::new();
    while let Some(event) = run.next().await {
        events.push(event);
    }
    let Some(RunEvent::RunEnd { result }) = events.pop() else { panic!("no end: {events:?}") };
    assert!(!events.iter().any(|event| matches!(event, RunEvent::RunEnd { .. })));
    assert_eq!(*result, run.await);
    (events, *result)
}

pub(crate) fn results(messages: &[Message]) -> Vec<String> {
    messages.iter().flat_map(Message::tool_results).map(|result| result.text()).collect()
}

/// The text on the user's side, results aside.
pub(crate) fn said(messages: &[Message]) -> Vec<String> {
    let texts = messages.iter().filter(|it| it.role() == Role::User).map(Message::text);
    texts.filter(|text| !text.is_empty()).collect()
}

pub(crate) fn offered(request: &Request) -> Vec<&str> {
    request.tools.iter().map(ToolSpec::name).collect()
}

pub(crate) fn is_cleared(text: &str) -> bool {
    text.starts_with("[cleared: ")
}

/// The plan of each compaction in the journal.
pub(crate) async fn compactions(session: &Session) -> Vec<Vec<Clearing>> {
    let records = session.records().await.unwrap();
    let plans = records.into_iter().filter_map(|record| match record.entry {
        Entry::Compacted { clearings } => Some(clearings.to_vec()),
        _ => None,
    });
    plans.collect()
}

pub(crate) fn image(media_type: &str, bytes: usize) -> Media {
    Media::new(media_type, vec![7; bytes])
}

pub(crate) fn with_media(text: &str, media: Media) -> Message {
    Message::new(Role::User, [Part::text(text), Part::Media(media)])
}

/// Each call is directly followed by its one result, in call order.
pub(crate) fn assert_paired(messages: &[Message]) {
    let mut owed = std::collections::VecDeque::new();
    for message in messages {
        if message.tool_results().count() == 0 {
            assert!(owed.is_empty(), "{owed:?} lack results in {messages:#?}");
        }
        for result in message.tool_results() {
            assert_eq!(owed.pop_front(), Some(&result.call_id), "in {messages:#?}");
        }
        owed.extend(message.tool_calls().map(|call| &call.id));
    }
    assert!(owed.is_empty(), "{owed:?} lack results in {messages:#?}");
}

/// The session takes another prompt, and its journal loads to the same conversation. Returns what was sent.
pub(crate) async fn assert_goes_on(session: &Session) -> Vec<Message> {
    let (model, agent) = scripted(["Again."]);
    let modes = session.identity().modes.into_iter().collect::<std::collections::BTreeSet<_>>();
    let agent = modes.into_iter().map(ModeProfile::new).fold(agent, AgentBuilder::mode);

    let result = agent.build().unwrap().run(session, "Once more").await;

    assert_eq!(result.answer(), Ok("Again.".into()));
    let sent = model.last_request().unwrap().messages;
    assert_paired(&sent);
    let copy = Session::import(&session.export().await.unwrap()).unwrap();
    assert_eq!((copy.messages(), copy.identity()), (session.messages(), session.identity()));
    sent.into()
}
