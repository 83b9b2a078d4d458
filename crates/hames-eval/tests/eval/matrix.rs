//! The matrix is green for the built-in adapter, and red for each way of breaking it.

use std::time::Duration;

use hames_eval::{
    FauxAdapter, Script,
    matrix::{Halt, Matrix, Outcome, Subject, Trial},
};
use hames_protocol::{
    Adapter, CancellationToken, Content, Dialect, Emitter, ErrorKind, Event, EventStream, Message,
    Model, ModelInfo, Part, Request, RetryPolicy, StopReason, Usage,
};

#[tokio::test]
async fn every_dialect_passes_every_case() {
    let report = Matrix::new(Dialect::ALL.map(Subject::dialect)).run().await;
    report.assert_passed();
    assert!(report.passed >= 5 * 25, "{report}");
    let unreported = report.cells.iter().filter(|cell| {
        matches!(&cell.outcome, Outcome::Skipped { reason } if reason.starts_with("reports no"))
    });
    let unreported =
        Vec::from_iter(unreported.map(|cell| format!("{} {}", cell.case, cell.adapter)));
    assert_eq!(unreported, ["generated_media anthropic"]);
}

#[tokio::test]
async fn an_adapter_that_retries_passes_too() {
    let retrying = Subject::http("retrying", Dialect::OpenAiChat, |url, key| {
        let policy = RetryPolicy { initial_delay: Duration::ZERO, ..RetryPolicy::default() };
        Ok(Model::builder("compatible/m").base_url(url).api_key(key).retry(policy).build()?)
    });
    Matrix::new([retrying]).run().await.assert_passed();
}

/// Changes what goes into an adapter, and what comes out.
#[derive(Clone, Copy)]
struct Flaw {
    request: fn(&mut Request),
    event: fn(Event, &mut Usage, &mut Emitter),
}

const NONE: Flaw = Flaw { request: |_| {}, event: |event, _, out| out.forward(event) };

struct Flawed<A>(A, Flaw);

impl<A: Adapter> Adapter for Flawed<A> {
    fn stream(&self, mut request: Request) -> EventStream {
        let (flaw, mut sum) = (self.1, Usage::default());
        (flaw.request)(&mut request);
        let events = self.0.stream(request);
        EventStream::new(&CancellationToken::new(), events, move |event, out| {
            (flaw.event)(event, &mut sum, out)
        })
    }

    fn info(&self) -> ModelInfo {
        self.0.info()
    }
}

fn flawed(name: &str, flaw: Flaw) -> Subject {
    Subject::http(name, Dialect::Anthropic, move |url, key| {
        let model = Model::builder("anthropic/scripted").base_url(url).api_key(key);
        Ok(Flawed(model.retry(RetryPolicy::none()).build()?, flaw))
    })
}

async fn caught(case: &str, flaw: Flaw) {
    let report =
        Matrix::new([flawed("sound", NONE), flawed("flawed", flaw)]).only([case]).run().await;
    let outcomes: Vec<&Outcome> = report.cells.iter().map(|cell| &cell.outcome).collect();
    assert!(matches!(outcomes[..], [Outcome::Passed, Outcome::Failed { .. }]), "{report}");
    assert!(!report.is_green() && report.to_string().ends_with("1 passed, 1 failed"), "{report}");
}

fn edit_parts(request: &mut Request, edit: fn(&mut Part)) {
    for message in request.messages.iter_mut() {
        let mut parts = message.parts().to_vec();
        parts.iter_mut().for_each(edit);
        *message = Message::new(message.role(), parts);
    }
}

#[tokio::test]
async fn red_when_usage_is_lost() {
    let event = |event, _: &mut _, out: &mut Emitter| {
        if !matches!(event, Event::Usage(_)) {
            out.forward(event);
        }
    };
    caught("tokens", Flaw { event, ..NONE }).await;
}

#[tokio::test]
async fn red_when_running_totals_are_summed() {
    let event = |event, sum: &mut Usage, out: &mut Emitter| match event {
        Event::Usage(usage) => {
            *sum += usage;
            out.usage(*sum);
        }
        event => out.forward(event),
    };
    caught("usage_accumulation", Flaw { event, ..NONE }).await;
    caught("total_tokens", Flaw { event, ..NONE }).await;
}

#[tokio::test]
async fn red_when_cancellation_is_ignored() {
    caught("abort", Flaw { request: |request| request.cancel = CancellationToken::new(), ..NONE })
        .await;
}

#[tokio::test]
async fn red_when_overflow_is_mislabelled() {
    let event = |mut event, _: &mut _, out: &mut Emitter| {
        if let Event::Stop(stop) = &mut event {
            stop.error.iter_mut().for_each(|error| error.kind = ErrorKind::InvalidRequest);
        }
        out.forward(event);
    };
    caught("context_overflow", Flaw { event, ..NONE }).await;
}

#[tokio::test]
async fn red_when_a_cut_reply_is_called_complete() {
    let event = |event, _: &mut _, out: &mut Emitter| match event {
        Event::Stop(_) => out.stop(StopReason::EndTurn),
        event => out.forward(event),
    };
    for case in ["cut_stream", "missing_ending", "cut_call", "stop_reason_normalization"] {
        caught(case, Flaw { event, ..NONE }).await;
    }
}

#[tokio::test]
async fn red_when_an_image_is_dropped() {
    let request = |request: &mut _| {
        edit_parts(request, |part| {
            if let Part::ToolResult(result) = part {
                result.content.retain(|piece| matches!(piece, Content::Text { .. }));
            }
        });
    };
    caught("image_tool_result", Flaw { request, ..NONE }).await;
}

#[tokio::test]
async fn red_when_reasoning_is_sent_as_text() {
    let request = |request: &mut _| {
        edit_parts(request, |part| {
            if let Part::Thinking { text, .. } = part {
                *part = Part::text(&*text);
            }
        });
    };
    caught("cross_provider_handoff", Flaw { request, ..NONE }).await;
    caught("reasoning_replay", Flaw { request, ..NONE }).await;
}

#[tokio::test]
async fn red_when_an_unpaired_call_is_sent() {
    let verbatim = Subject::scripted("verbatim", |model| model);
    let report = Matrix::new([verbatim]).only(["tool_call_without_result"]).run().await;
    assert!(report.to_string().contains("were sent without results"), "{report}");
}

async fn shouts(trial: Trial) -> Result<(), Halt> {
    let reply = trial.play(Script::from(["HELLO"])).await?.ask(Request::new(["Hi"])).await?;
    assert_eq!(reply.message.text(), "hello");
    Ok(())
}

#[tokio::test]
async fn the_report_gives_the_reason_for_each_skip_and_failure() {
    let subjects = [
        Subject::dialect(Dialect::Gemini).skip("tokens", "counts nothing"),
        Subject::scripted("plain", |model| model),
    ];
    let matrix = Matrix::new(subjects).case("shouts", shouts);
    let report = matrix.only(["tokens", "json_reply", "shouts", "tokns"]).run().await;

    assert_eq!((report.passed, report.failed, report.skipped), (2, 4, 2));
    let table = report.to_string();
    for line in [
        "tokens      skip    ok\n",
        "skip on gemini (counts nothing): tokens\n",
        "skip on plain (needs the faux server): json_reply\n",
        "FAIL tokns on plain: no such case; there are tokens,",
        "HELLO",
    ] {
        assert!(table.contains(line), "{line:?} is not in\n{table}");
    }
    let json = serde_json::to_value(&report).unwrap();
    let first = serde_json::json!({"case": "tokens", "adapter": "gemini", "outcome": "skipped", "reason": "counts nothing"});
    assert_eq!(json["cells"][0], first);
}

#[tokio::test]
async fn a_live_subject_answers_for_itself_and_skips_what_needs_a_script() {
    let model = FauxAdapter::new(["Hello."]);
    let matrix = Matrix::new([Subject::live("real", model.clone())]);
    let report = matrix.only(["total_tokens", "cut_call"]).run().await;
    let skipped = Outcome::Skipped { reason: "needs a scripted model".into() };
    assert!(
        report.cells.iter().map(|cell| &cell.outcome).eq([&Outcome::Passed, &skipped]),
        "{report}"
    );
    assert_eq!(model.request_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_case_that_hangs_fails_and_a_matrix_that_ran_nothing_is_not_green() {
    let plain = Subject::scripted("plain", |model| model);
    let matrix = Matrix::new([plain]).case("hangs", |_| std::future::pending()).only(["hangs"]);
    let report = tokio::spawn(async move { matrix.run().await }).await.unwrap();
    assert_eq!(report.cells[0].outcome, Outcome::Failed { reason: "no end within 120s".into() });
    assert!(!Matrix::new([]).run().await.is_green());
}
