//! No default leaks a key. This is a program of its own because it listens to every span and log line in the process.

use std::{fs, sync::Arc};

use hames::{
    Model,
    prelude::*,
    protocol::{Adapter, Dialect, ModelBuilder, Request, RetryPolicy, Secrets},
};
use hames_eval::{Fault, FauxServer, RecordedRun, Recorder, Replay, Script, Turn, transcript};
use serde_json::json;
use tracing_subscriber::{filter::LevelFilter, fmt::format::FmtSpan};

/// Each credential has this in it.
const MARK: &str = "hunter2";

/// One way to give a model a credential.
struct Way {
    name: &'static str,
    /// `HOST` stands for the server.
    url: &'static str,
    set: fn(ModelBuilder) -> ModelBuilder,
    /// Every form in which the server could quote it.
    forms: &'static [&'static str],
}

const KEY: &str = "sk-hunter2/0123";
const PLAIN: Way = Way { name: "", url: "http://HOST/v1", set: |model| model, forms: &[KEY] };
const WAYS: [Way; 9] = [
    Way { name: "key", set: |model| model.api_key(KEY), ..PLAIN },
    Way {
        name: "variable",
        set: |model| model.env(|name| name.ends_with("_API_KEY").then(|| KEY.into())),
        ..PLAIN
    },
    Way { name: "header", set: |model| model.header("x-token", KEY), ..PLAIN },
    Way {
        name: "hook",
        set: |model| {
            model.before_send(|mut request| async {
                request.headers.insert("authorization", format!("Bearer {KEY}").parse()?);
                Ok(request)
            })
        },
        ..PLAIN
    },
    Way {
        name: "query",
        url: "http://HOST/v1?key=sk-hunter2%2F0123",
        forms: &[KEY, "sk-hunter2%2F0123"],
        ..PLAIN
    },
    Way {
        name: "path",
        url: "http://HOST/sk-hunter2%2F0123/v1",
        forms: &[KEY, "sk-hunter2%2F0123"],
        ..PLAIN
    },
    Way {
        name: "word in path",
        url: "http://HOST/huntersmoon/v1",
        forms: &["huntersmoon"],
        ..PLAIN
    },
    Way {
        name: "password",
        url: "http://ada:sk-hunter2%2F0123@HOST/v1",
        forms: &[KEY, "YWRhOnNrLWh1bnRlcjIvMDEyMw=="],
        ..PLAIN
    },
    Way {
        name: "user",
        url: "http://sk-hunter2%2F0123@HOST/v1",
        forms: &[KEY, "c2staHVudGVyMi8wMTIzOg=="],
        ..PLAIN
    },
];

/// Tells the time.
#[tool(read_only)]
async fn clock(context: &ToolContext) -> String {
    format!("noon, says {context:?}")
}

/// Replies that quote the credential, in each place that an error is read from.
fn echoes(quote: &str) -> [Fault; 4] {
    let error =
        json!({"type": "error", "error": {"type": "api_error", "code": 500, "message": quote}});
    let stream = [("content-type", "text/event-stream")];
    [
        Fault::respond(401, &[("x-request-id", quote)], error.to_string()),
        Fault::respond(502, &[], format!("<html>{quote}</html>")),
        Fault::respond(200, &stream, format!("data: {error}\n\n")),
        Fault::respond(200, &stream, format!("data: {{{quote}\n\n")),
    ]
}

/// All that a program could show or keep of a run that completes, five that fail, and their parts.
async fn everything_shown(dialect: Dialect, way: &Way, record: bool) -> Result<String, BoxError> {
    // Reasoning is stamped with where it came from.
    let script = Script::new().then(Turn::new().thinking("Hm.").call("clock", json!({})));
    let script = script.then("Noon.");
    let (server, recorder) = (FauxServer::start(script).await?, Recorder::start().await?);
    let url = way.url.replace("HOST", server.url().trim_start_matches("http://"));
    let builder = Model::builder("compatible/m").env(|_| None).dialect(dialect).base_url(url);
    let builder = (way.set)(builder.retry(RetryPolicy::none()));
    let builder = if record { recorder.attach(builder) } else { builder };
    let mut shown = format!("{builder:?} {recorder:?}");
    let model = builder.build()?;
    shown += &format!("{model:?} {:?}", model.encode(&Request::new(["Hi"])));
    let builder = Agent::builder(model).tool(clock).trace_content(true);
    shown += &format!("{builder:?}");
    let (agent, session) = (builder.build()?, Session::new());

    let faults = echoes(&format!("refused {}", way.forms.join(" and ")));
    for fault in [None, Some(Fault::Reset)].into_iter().chain(faults.map(Some)) {
        let fails = fault.map(|fault| server.inject([fault])).is_some();
        let run = RecordedRun::capture(&agent, &session, "What time is it?").await?;
        assert_eq!(run.result.stop.is_failure(), fails, "{}", run.result.stop);
        shown += &format!("{run:?} {} {}", run.result.stop, serde_json::to_string(&run.events)?);
    }
    shown += &format!("{agent:?} {session:?} {}", transcript(&session.records().await?));
    let journal = session.export().await?;
    assert!(journal.contains("refused [redacted]"), "the server's words are kept: {journal}");

    let file = tempfile::NamedTempFile::new()?;
    recorder.save(&file).await?;
    let recording = fs::read_to_string(file)?;
    assert_eq!(recording.contains("refused [redacted]"), record);
    Ok(shown + &journal + &recording)
}

fn assert_clean(text: &str, about: &str) {
    for form in WAYS.iter().flat_map(|way| way.forms).chain([&MARK]) {
        let before = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(200))..at];
        assert_eq!(text.find(form).map(before), None, "{about}: this is followed by `{form}`");
    }
}

#[tokio::test]
async fn reasoning_that_was_stamped_with_a_key_in_its_path_is_still_sent() {
    let server = FauxServer::start([Turn::new().thinking("Hm.").text("Noon.")]).await.unwrap();
    let model = |key: &str| {
        let model = Model::builder("compatible/m").env(|_| None).dialect(Dialect::Anthropic);
        model.base_url(format!("{}/{key}/v1", server.url())).build().unwrap()
    };
    let (agent, session) =
        (Agent::builder(model("sk-0123456789")).build().unwrap(), Session::new());
    agent.run(&session, "What time is it?").await.answer().unwrap();
    let journal = session.export().await.unwrap();
    let is_sent = |journal: &str, key| {
        let request = Request::new(Session::import(journal).unwrap().messages());
        String::from_utf8_lossy(&model(key).encode(&request).unwrap().body).contains("Hm.")
    };

    // The two forms that stored journals have.
    let digest =
        &journal[journal.find(&format!("{}#", server.url())).unwrap() + server.url().len()..][..5];
    for stored in ["/sk-0123456789/v1/messages".into(), format!("/[redacted]/v1/messages{digest}")]
    {
        let stored = journal.replace(digest, &stored);
        assert!(is_sent(&stored, "sk-0123456789") && !is_sent(&stored, "another-route"));
    }
    assert!(is_sent(&journal, "sk-0123456789"));
    assert!(!is_sent(&journal, "another-route") && !is_sent(&journal, "other"));
}

#[tokio::test]
async fn a_recording_that_has_a_key_in_its_path_still_replays() {
    let (server, recorder) = (FauxServer::start(["Noon."]).await.unwrap(), Recorder::start().await);
    let (recorder, file) = (recorder.unwrap(), tempfile::NamedTempFile::new().unwrap());
    let url = format!("{}/sk-0123456789/v1", server.url());
    let model = || Model::builder("compatible/m").env(|_| None).base_url(&url);
    let ask = async |model: ModelBuilder| model.build().unwrap().stream(Request::new(["Hi"])).await;
    let live = ask(recorder.attach(model())).await;
    recorder.save(&file).await.unwrap();
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains("/[redacted]/v1/chat/completions"), "{text}");

    for key in ["[redacted]", "sk-0123456789"] {
        fs::write(&file, text.replace("[redacted]", key)).unwrap();
        let replay = Replay::open(&file).await.unwrap();
        assert_eq!(ask(replay.attach(model())).await, live);
    }
}

#[test]
fn a_path_is_never_shown_however_it_looks() {
    for key in ["abc", "abcdefghijk", "models/secret"] {
        let model = Model::builder("compatible/m")
            .base_url(format!("https://host/{key}/v1"))
            .build()
            .unwrap();
        let request = model.encode(&Request::new(["Hi"])).unwrap();
        assert!(format!("{request:?}").starts_with("POST https://host ("));
        let echo = format!("Cannot POST {}", request.url.path());
        let secrets = Secrets::from_iter(Secrets::in_url(&request.url));
        assert_eq!(secrets.redact(echo), "Cannot POST /[redacted]");
    }
}

#[tokio::test]
async fn no_key_reaches_debug_errors_events_spans_logs_recordings_or_journals() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap()));
    subscriber.with_max_level(LevelFilter::TRACE).with_span_events(FmtSpan::CLOSE).init();

    for dialect in Dialect::ALL {
        for (way, record) in WAYS.iter().flat_map(|way| [(way, false), (way, true)]) {
            let shown = everything_shown(dialect, way, record).await.unwrap();
            assert_clean(&shown, &format!("{dialect}, by {}, recorded: {record}", way.name));
        }
    }

    let log = fs::read_to_string(log).unwrap();
    assert!(log.contains("invoke_agent") && log.contains("refused [redacted]"));
    assert_clean(&log, "spans and logs");
}

#[tokio::test]
async fn a_word_of_the_path_stays_in_what_a_recorded_model_says() {
    let (server, recorder) =
        (FauxServer::start(["Two projects."]).await.unwrap(), Recorder::start().await.unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    let model =
        || Model::builder("compatible/m").env(|_| None).base_url(server.url() + "/projects/v1");
    let ask = async |model: ModelBuilder| model.build().unwrap().stream(Request::new(["Hi"])).await;
    ask(recorder.attach(model())).await;
    recorder.save(&file).await.unwrap();

    let replay = Replay::open(&file).await.unwrap();
    assert_eq!(ask(replay.attach(model())).await.message.text(), "Two projects.");
}

#[test]
fn a_short_secret_is_redacted_where_it_stands_alone() {
    let secrets = Secrets::from_iter(["p@ss!1", "x"].map(String::from));
    let said = secrets.redact("p@ss!1 and 'x' exit; up@ss!12".into());
    assert_eq!(said, "[redacted] and '[redacted]' exit; up@ss!12");
}
