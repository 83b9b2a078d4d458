//! Record and replay, with the faux server as the provider.

use std::{fs, path::Path};

use futures_util::StreamExt;
use hames_eval::{Fault, FauxServer, Gate, Recorder, RecordingError, Replay, Script, Turn};
use hames_protocol::{
    Adapter, Dialect, ErrorKind, Event, Model, ModelBuilder, ReplyBuilder, Request, RetryPolicy,
    ToolResult, reqwest::Proxy,
};
use serde_json::json;

const KEY: &str = "sk-secret/0123456789";

fn model(dialect: Dialect, url: &str) -> ModelBuilder {
    let at_once =
        RetryPolicy { initial_delay: std::time::Duration::ZERO, ..RetryPolicy::default() };
    Model::builder("compatible/m").env(|_| None).dialect(dialect).base_url(url).retry(at_once)
}

/// Asks until a reply makes no call.
async fn converse(model: ModelBuilder, prompt: &str) -> Vec<Event> {
    let (model, mut request, mut all) =
        (model.build().unwrap(), Request::new([prompt]), Vec::new());
    for _ in 0..5 {
        let events: Vec<Event> = model.stream(request.clone()).collect().await;
        let mut reply = ReplyBuilder::default();
        events.iter().for_each(|event| reply.push(event));
        all.extend(events);
        let message = reply.finish().message;
        let Some(call) = message.tool_calls().next().cloned() else { break };
        request.messages.extend([message, ToolResult::new(call.id, "3").into()]);
    }
    all
}

/// A recording of one reply to each prompt, and the base URL of the server, which has stopped.
async fn record(path: &Path, prompts: &[&str]) -> String {
    let echo = Script::from_fn(|request| request.messages[0].text().into());
    let (server, recorder) =
        (FauxServer::start(echo).await.unwrap(), Recorder::start().await.unwrap());
    let url = server.base_url(Dialect::OpenAiChat);
    for prompt in prompts {
        converse(recorder.attach(model(Dialect::OpenAiChat, &url)), prompt).await;
    }
    recorder.save(path).await.unwrap();
    url
}

#[tokio::test]
async fn a_replay_gives_the_recorded_events_with_no_server_and_no_key() {
    let folder = tempfile::tempdir().unwrap();
    for dialect in Dialect::ALL {
        let path = folder.path().join(format!("new/{dialect}.json"));
        let script = Script::new()
            .then(Turn::new().error(ErrorKind::Overloaded, "Busy."))
            .then(Turn::new().text("Ad").error(ErrorKind::Transport, ""))
            .then(Turn::new().thinking("Hm.").call("add", json!({"a": 1, "b": 2})))
            .then(Turn::new().text("Drei, naturally 🙂").chunks(3));
        let server = FauxServer::builder(script).api_key(KEY).start().await.unwrap();
        (0..4).for_each(|_| server.inject([Fault::Split(3)]));
        let (url, recorder) = (server.base_url(dialect), Recorder::start().await.unwrap());
        let recorded = converse(recorder.attach(model(dialect, &url).api_key(KEY)), "Add.").await;
        recorder.save(&path).await.unwrap();
        drop(server);

        let replay = Replay::open(&path).await.unwrap();
        let replayed = converse(replay.attach(model(dialect, &url)), "Add.").await;

        assert_eq!(replayed, recorded, "{dialect}");
        assert!(recorded.iter().any(|event| matches!(event, Event::ToolCallEnd { .. })));
        assert_eq!(replay.finish(), Ok(()));
    }
}

#[tokio::test]
async fn no_credential_reaches_the_file_even_if_it_is_echoed() {
    let folder = tempfile::tempdir().unwrap();
    let server = FauxServer::start(Script::new()).await.unwrap();
    let echo = format!(
        "{KEY} {} signed-secret-1 query-secret-2 sk-secret****6789",
        KEY.replace('/', "\\/")
    );
    server.inject([Fault::respond(401, &[("x-request-id", KEY), ("set-cookie", "secret")], echo)]);
    let url = format!("{}?key=query-secret-2", server.base_url(Dialect::OpenAiChat));
    let signed = model(Dialect::OpenAiChat, &url).api_key(KEY).before_send(|mut request| async {
        request.headers.insert("x-signature", "signed-secret-1".parse()?);
        Ok(request)
    });
    let recorder = Recorder::start().await.unwrap();

    converse(recorder.attach(signed), &format!("Is {KEY} my key?")).await;
    recorder.save(folder.path().join("file.json")).await.unwrap();

    assert!(server.received()[0].headers.iter().any(|(name, _)| name == "x-signature"));
    let text = fs::read_to_string(folder.path().join("file.json")).unwrap();
    assert!(text.contains("Is [redacted] my key?") && !text.contains("secret"), "{text}");
}

#[tokio::test]
async fn a_reply_streams_while_it_is_recorded() {
    let gate = Gate::new();
    let server = FauxServer::start([Turn::new().text("a").wait(&gate).text("b")]).await.unwrap();
    let recorder = Recorder::start().await.unwrap();
    let model = recorder.attach(server.model_builder(Dialect::Anthropic)).build().unwrap();
    let mut reply = model.stream(Request::new(["Hi"]));
    while !matches!(reply.next().await.unwrap(), Event::TextDelta { .. }) {}
    drop(reply);
    server.idle().await;
}

#[tokio::test]
async fn a_request_that_differs_fails_with_a_diff() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.json");
    let url = record(&path, &["Hello"]).await;
    let replay = Replay::open(&path).await.unwrap();

    let model = replay.attach(model(Dialect::OpenAiChat, &url)).build().unwrap();
    let error = model.stream(Request::new(["Goodbye"])).await.stop.error.unwrap();

    let diff = replay.finish().unwrap_err();
    let changed =
        |sign, word| diff.lines().any(|line| line.starts_with(sign) && line.contains(word));
    assert!(changed('-', "Hello") && changed('+', "Goodbye"), "{diff}");
    assert!(error.message.contains("Goodbye") && !error.retryable, "{error}");
}

#[tokio::test]
#[should_panic(expected = "1 recorded exchanges were not replayed")]
async fn requests_may_come_in_any_order_but_all_must_come() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.json");
    let url = record(&path, &["one", "two", "three"]).await;
    let replay = Replay::open(&path).await.unwrap();
    let model = replay.attach(model(Dialect::OpenAiChat, &url)).build().unwrap();
    for prompt in ["three", "one"] {
        assert_eq!(model.stream(Request::new([prompt])).await.message.text(), prompt);
    }
}

#[tokio::test]
async fn a_file_loads_however_it_was_saved_or_says_what_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.json");
    assert!(matches!(Replay::open(&path).await, Err(RecordingError::File { .. })));
    let url = record(&path, &["Grüße"]).await;
    let text = format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));

    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        fs::write(&path, bytes).unwrap();
        let replay = Replay::open(&path).await.unwrap();
        converse(replay.attach(model(Dialect::OpenAiChat, &url)), "Grüße").await;
        assert_eq!(replay.finish(), Ok(()));
    }
    fs::write(&path, r#"{"hames_recording": 2}"#).unwrap();
    assert!(matches!(Replay::open(&path).await, Err(RecordingError::Version { found: 2, .. })));
    fs::write(&path, "{").unwrap();
    assert!(matches!(Replay::open(&path).await, Err(RecordingError::Format { .. })));
}

#[tokio::test]
async fn a_recorder_reaches_the_provider_with_the_users_own_settings() {
    let proxy = FauxServer::start(Script::new()).await.unwrap();
    let provider = FauxServer::start(Script::new()).await.unwrap();
    let through = Proxy::all(proxy.url()).unwrap();
    let recorder = Recorder::start_with(move |client| client.proxy(through.clone())).await.unwrap();
    let url = provider.base_url(Dialect::OpenAiChat);

    converse(recorder.attach(model(Dialect::OpenAiChat, &url)), "Hi").await;

    assert_eq!(proxy.received()[0].path, format!("{url}/chat/completions"));
    assert_eq!(provider.request_count(), 0);
}

#[tokio::test]
async fn settings_that_make_no_client_fail_the_request_with_their_cause() {
    let server = FauxServer::start(Script::new()).await.unwrap();
    let recorder = Recorder::start_with(|client| client.user_agent("two\nlines")).await.unwrap();
    let model = recorder.attach(server.model_builder(Dialect::Gemini)).build().unwrap();
    let error = model.stream(Request::new(["Hi"])).await.stop.error.unwrap();
    assert!(error.message.contains("cannot set up the HTTP client") && !error.retryable, "{error}");
}

#[tokio::test]
async fn a_recorded_model_follows_the_redirects_and_reads_the_request_ids_that_it_would_alone() {
    let server = FauxServer::start(Script::new()).await.unwrap();
    let recorder = Recorder::start().await.unwrap();
    let alone = || server.model_builder(Dialect::OpenAiChat);
    for name in ["request-id", "apim-request-id", "mistral-correlation-id", "x-amzn-requestid"] {
        for model in [alone(), recorder.attach(alone())] {
            server.inject([Fault::respond(307, &[("location", "/moved/chat/completions")], "")]);
            server.inject([Fault::respond(400, &[(name, "req_1")], "No.")]);
            let reply = model.build().unwrap().stream(Request::new(["Hi"])).await;
            assert_eq!(
                reply.stop.error.unwrap().to_string(),
                "invalid_request: No. (HTTP 400) (request req_1)"
            );
        }
    }
}

#[tokio::test]
async fn a_reply_that_was_abandoned_stays_open_in_its_replay() {
    let abandon = async |model: ModelBuilder| {
        let mut reply = model.build().unwrap().stream(Request::new(["Hi"]));
        while !matches!(reply.next().await.unwrap(), Event::TextDelta { .. }) {}
        let more = tokio::time::timeout(std::time::Duration::from_millis(200), reply.next()).await;
        assert!(more.is_err(), "{more:?}");
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.json");
    let server = FauxServer::start([Turn::from("So").stall()]).await.unwrap();
    let (url, recorder) = (server.base_url(Dialect::OpenAiChat), Recorder::start().await.unwrap());
    abandon(recorder.attach(model(Dialect::OpenAiChat, &url))).await;
    recorder.save(&path).await.unwrap();

    let replay = Replay::open(&path).await.unwrap();
    abandon(replay.attach(model(Dialect::OpenAiChat, &url))).await;
    assert_eq!(replay.finish(), Ok(()));
}

#[tokio::test]
async fn a_recording_of_the_first_release_still_replays() {
    let replay = Replay::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/eval/recording-1.json"))
        .await
        .unwrap();
    let model = replay.attach(model(Dialect::OpenAiChat, "http://127.0.0.1:9/v1")).build().unwrap();

    assert_eq!(model.stream(Request::new(["Hi"])).await.answer(), Ok("Hello.".into()));
}

#[tokio::test]
async fn a_key_that_a_binary_stream_echoes_stays_out_of_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let echo = Turn::new().text("Hi").error(ErrorKind::InvalidRequest, format!("Bad: {KEY}"));
    let (server, recorder) =
        (FauxServer::start([echo]).await.unwrap(), Recorder::start().await.unwrap());

    converse(recorder.attach(model(Dialect::Bedrock, &server.url()).api_key(KEY)), "Go").await;
    recorder.save(folder.path().join("file.json")).await.unwrap();

    let text = fs::read_to_string(folder.path().join("file.json")).unwrap();
    assert!(text.contains("Bad: [redacted]") && text.contains("validationException"), "{text}");
}
