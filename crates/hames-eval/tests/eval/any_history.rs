//! Any history, however broken, encodes to a request that the strict server accepts.

use std::time::Duration;

use hames_eval::{FauxServer, Script, Turn};
use hames_protocol::{
    Adapter, Content, Dialect, Media, Message, Model, Origin, Part, Request, RetryPolicy, Role,
    Sealed, ToolCall, ToolResult, ToolSpec,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;
use tokio::runtime::Runtime;

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        select(&["", " ", "\n\t", "Hello", "\"\\\u{0}"][..]).prop_map(String::from),
        ".{0,12}"
    ]
}

fn id() -> impl Strategy<Value = String> {
    let odd = select(&["", "a", "a", "b", "a|b", "a_b", "é", "call_1_1", "call_2_1"][..]);
    prop_oneof![9 => odd.prop_map(String::from), 1 => "x{70}[ab]"]
}

fn media() -> impl Strategy<Value = Media> {
    let pdf = Media::new("application/pdf", "%PDF-1.4");
    select(vec![Media::new("image/png", b"\x89PNG\r\n\x1a\n"), pdf])
}

/// `own` holds parts that the dialects really produced, with their seals.
fn part(own: Vec<Part>) -> impl Strategy<Value = Part> {
    let foreign = Sealed::bound(&Origin::new("elsewhere"), "FauxOfAnotherProvider");
    let sealed = || proptest::option::of(Just(foreign.clone()));
    let name = select(&["add", "add", "", "no such.tool"][..]);
    let arguments =
        select(&["{}", "", "null", "[1]", "{\"a\":", "{\"a\": 1}", r#"{"a":"\ud83d"}"#][..]);
    let content = prop_oneof![text().prop_map(Content::text), media().prop_map(Content::Media)];
    prop_oneof![
        3 => (text(), sealed()).prop_map(|(text, sealed)| Part::Text { text, sealed }),
        1 => (text(), sealed()).prop_map(|(text, sealed)| Part::Thinking { text, sealed }),
        1 => media().prop_map(Part::Media),
        1 => Just(Part::Sealed(foreign.clone())),
        3 => select(own),
        3 => (id(), name, arguments, sealed()).prop_map(|(id, name, arguments, sealed)| {
            Part::ToolCall(ToolCall { sealed, ..ToolCall::new(id, name, arguments) })
        }),
        4 => (id(), vec(content, 0..3), any::<bool>()).prop_map(|(call_id, content, is_error)| {
            Part::ToolResult(ToolResult { call_id, content, is_error })
        }),
    ]
}

fn targets(server: &FauxServer) -> Vec<Model> {
    let dialects = Dialect::ALL.map(|dialect| server.model_builder(dialect));
    let vendors =
        ["openai/gpt-4.1", "mistral/mistral-large-4", "deepseek/deepseek-v4-pro", "groq/m"].map(
            |name| {
                let url = format!("{}/{}/v1", server.url(), name.split('/').next().unwrap());
                Model::builder(name)
                    .dialect(Dialect::OpenAiChat)
                    .base_url(url)
                    .api_key("faux-api-key")
            },
        );
    let early =
        Model::builder("google/gemini-2.5-flash").base_url(server.url()).api_key("faux-api-key");
    let builders = dialects.into_iter().chain(vendors).chain([early]);
    let twice =
        RetryPolicy { max_attempts: 2, initial_delay: Duration::ZERO, ..Default::default() };
    builders.map(|builder| builder.retry(twice).build().unwrap()).collect()
}

struct Bench {
    runtime: Runtime,
    server: FauxServer,
    models: Vec<Model>,
    /// What each dialect's model really wrote.
    own: Vec<Part>,
}

impl Bench {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let turn = Turn::new().thinking("Hm.").text("Adding.").call("add", json!({}));
        let server =
            runtime.block_on(FauxServer::start(Script::from_fn(move |_| turn.clone()))).unwrap();
        let models = targets(&server);
        let mut own = Vec::new();
        for model in &models[..Dialect::ALL.len()] {
            let reply = runtime.block_on(model.stream(Request::new(["Add."])).finish());
            own.extend_from_slice(reply.message.parts());
        }
        Self { runtime, server, models, own }
    }
}

fn message(own: Vec<Part>) -> impl Strategy<Value = Message> {
    let role = select(&[Role::User, Role::Assistant][..]);
    (role, vec(part(own), 0..4)).prop_map(|(role, parts)| Message::new(role, parts))
}

fn runner() -> TestRunner {
    TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Long enough for its encoding to be kept.
fn long_prompt() -> Message {
    Message::user("Add. ".repeat(1_000))
}

#[test]
fn any_history_is_accepted_in_every_dialect() {
    let Bench { runtime, server, models, own } = Bench::new();
    let result = runner().run(&(text(), vec(message(own), 0..7)), |(system, messages)| {
        let tools = [ToolSpec::new("add", "Adds.", json!({"type": "object"}))].into();
        let messages = messages.into();
        let request = Request { system: system.into(), messages, tools, ..Request::default() };
        let has_pdf = format!("{:?}", request.messages).contains("application/pdf");
        // For some vendors a PDF is not a broken history but a typed error.
        let takes_pdf =
            |model: &&Model| !matches!(&*model.info().vendor, "mistral" | "deepseek" | "groq");
        for model in models.iter().filter(|model| !has_pdf || takes_pdf(model)) {
            let reply = runtime.block_on(model.stream(request.clone()).finish());
            let sent = || server.received().pop().map(|last| last.body);
            prop_assert_eq!(reply.stop.error, None, "{:?} sent {:?}", model.info().vendor, sent());
        }
        // Only the provider can tell that reasoning was moved, so that alone may cost a second attempt.
        let mut rejections = server.rejections().into_iter();
        prop_assert_eq!(
            rejections.find(|error| !error.message.contains("bound to a different")),
            None
        );
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[derive(Clone, Debug)]
enum Change {
    Push(Message),
    Remove(Index),
    System(String),
    Caching,
    Model(Index),
    /// Goes on with a clone, while the original goes another way.
    Fork,
}

#[test]
fn a_history_that_changes_encodes_as_a_new_one_would() {
    let Bench { mut models, own, .. } = Bench::new();
    models.push(Model::builder("openrouter/anthropic/claude").api_key("k").build().unwrap());
    let change = prop_oneof![
        20 => message(own).prop_map(Change::Push),
        1 => any::<Index>().prop_map(Change::Remove),
        2 => text().prop_map(Change::System),
        1 => Just(Change::Caching),
        2 => any::<Index>().prop_map(Change::Model),
        2 => Just(Change::Fork),
    ];
    let result = runner().run(&(any::<Index>(), vec(change, 0..30)), |(first, changes)| {
        let (mut model, mut request) = (first.get(&models), Request::new([long_prompt()]));
        for change in changes {
            match change {
                Change::Push(message) => request.messages.push(message),
                Change::Remove(at) => {
                    let at = at.index(request.messages.len());
                    request.messages.drain(at.max(1)..=at);
                }
                Change::System(system) => request.system = system.into(),
                Change::Caching => request.settings.prompt_caching ^= true,
                Change::Model(next) => model = next.get(&models),
                Change::Fork => {
                    let mut other = request.clone();
                    other.messages.push("Another way.".into());
                    _ = model.encode(&other);
                }
            }
            let anew = Request { messages: request.messages.to_vec().into(), ..request.clone() };
            let body = |request| model.encode(request).map(|sent| sent.body);
            prop_assert_eq!(body(&request), body(&anew));
        }
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_refused_seal_is_left_out_of_a_long_history_too() {
    let Bench { runtime, server, models, .. } = Bench::new();
    let anthropic = &models[0];
    let mut request = Request::new([long_prompt()]);
    let reply = runtime.block_on(anthropic.stream(request.clone()).finish()).message;
    let result = ToolResult::new(&reply.tool_calls().next().unwrap().id, "3");
    request.messages.extend([reply, result.into()]);
    request.system = "This voids the reasoning.".into();
    assert_eq!(runtime.block_on(anthropic.stream(request).finish()).stop.error, None);
    assert_eq!(server.rejections().len(), 1);
}
