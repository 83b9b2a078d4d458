use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::stream;
use hames_protocol::*;
use tokio::time::Instant;

use crate::support::*;

/// Writes `text` and fails with each error in turn, then succeeds.
struct Flaky {
    text: &'static str,
    errors: Vec<Error>,
    attempts: Mutex<Vec<Instant>>,
    window: u64,
}

fn flaky(text: &'static str, errors: impl IntoIterator<Item = Error>) -> Arc<Flaky> {
    let errors = errors.into_iter().collect();
    Arc::new(Flaky { text, errors, attempts: Mutex::default(), window: 1000 * text.len() as u64 })
}

fn error(kind: ErrorKind) -> Error {
    Error::new(kind, "no")
}

fn hinted(seconds: u64) -> Error {
    let mut error = error(ErrorKind::RateLimit);
    error.retry_after = Some(Duration::from_secs(seconds));
    error
}

impl Flaky {
    fn count(&self) -> usize {
        self.attempts.lock().unwrap().len()
    }

    fn waits(&self) -> Vec<u128> {
        let attempts = self.attempts.lock().unwrap();
        attempts.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
    }
}

impl Adapter for Flaky {
    fn stream(&self, request: Request) -> EventStream {
        let (text, error) = (self.text, self.errors.get(self.count()).cloned());
        self.attempts.lock().unwrap().push(Instant::now());
        EventStream::new(&request.cancel, stream::iter([error]), move |error, out| {
            if !text.is_empty() {
                out.text(text);
                out.usage(Usage::new(10, 1));
            }
            match error {
                Some(error) => out.fail(error),
                None => out.stop(StopReason::EndTurn),
            }
        })
    }

    fn info(&self) -> ModelInfo {
        let capabilities = Capabilities { context_window: self.window, ..Capabilities::default() };
        ModelInfo { model: self.text.into(), capabilities, ..ModelInfo::default() }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retried_reply_is_restarted_held_once_and_billed_in_full() {
    let model =
        Retry::new(flaky("Hi", vec![error(ErrorKind::Overloaded); 2]), RetryPolicy::default());
    let events = events(model.stream(hello())).await;
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Restart { .. })).count(), 2);
    let Reply { message, stop, .. } = fold(&events);
    assert_eq!(message.text(), "Hi");
    assert_eq!(
        (stop.usage.input_tokens, stop.usage.output_tokens, stop.prompt_tokens),
        (30, 3, Some(10))
    );
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_emitted_nothing_is_retried_with_notice_of_the_wait_and_no_restart() {
    let model = Retry::new(flaky("", [hinted(7)]), RetryPolicy::default());
    let events = events(model.stream(hello())).await;
    assert_eq!(
        events[0],
        Event::Retrying { error: hinted(7).into(), wait: Duration::from_secs(7) }
    );
    assert_eq!((events.len(), fold(&events).stop.reason), (3, StopReason::EndTurn));
}

#[tokio::test(start_paused = true)]
async fn waits_double_with_jitter_up_to_a_cap_and_attempts_run_out() {
    let inner = flaky("", vec![error(ErrorKind::Server); 99]);
    let (initial_delay, max_delay) = (Duration::from_secs(100), Duration::from_secs(400));
    let policy = RetryPolicy {
        max_attempts: 40,
        initial_delay,
        max_delay,
        max_wait: Duration::MAX,
        after_output: true,
    };
    assert_eq!(
        ask(&Retry::new(inner.clone(), policy)).await.stop.error,
        Some(error(ErrorKind::Server))
    );
    let waits = inner.waits();
    assert_eq!(waits.len(), 39);
    for (wait, full) in
        waits.iter().zip([100_000, 200_000].into_iter().chain(std::iter::repeat(400_000)))
    {
        assert!((full / 4 * 3..=full + 1).contains(wait), "{waits:?}");
    }
    assert!(waits[3..].iter().any(|&wait| wait != waits[2]));
}

#[tokio::test(start_paused = true)]
async fn hints_are_obeyed_until_the_waiting_would_pass_its_cap() {
    let inner = flaky("", [hinted(70), hinted(70)]);
    assert_eq!(
        ask(&Retry::new(inner.clone(), RetryPolicy::default())).await.stop.error,
        Some(hinted(70))
    );
    assert_eq!(inner.waits(), [70_000]);
}

#[tokio::test(start_paused = true)]
async fn hopeless_errors_fail_at_once() {
    for failure in [
        error(ErrorKind::Auth),
        error(ErrorKind::Quota),
        error(ErrorKind::ContextOverflow),
        hinted(7200),
    ] {
        let (inner, start) = (flaky("", [failure.clone()]), Instant::now());
        assert_eq!(
            ask(&Retry::new(inner.clone(), RetryPolicy::default())).await.stop.error,
            Some(failure)
        );
        assert_eq!((inner.count(), start.elapsed()), (1, Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_interrupts_a_wait() {
    let (inner, request, start) = (flaky("Hi", [hinted(60)]), hello(), Instant::now());
    let cancel = request.cancel.clone();
    let task =
        tokio::spawn(events(Retry::new(inner.clone(), RetryPolicy::default()).stream(request)));
    tokio::time::sleep(Duration::from_secs(1)).await;
    cancel.cancel();
    let stop = fold(&task.await.unwrap()).stop;
    assert_eq!((stop.reason, stop.usage.input_tokens), (StopReason::Aborted, 10));
    assert_eq!((inner.count(), start.elapsed()), (1, Duration::from_secs(1)));
}

#[tokio::test(start_paused = true)]
async fn attempts_can_be_limited_to_before_the_first_output() {
    for (text, reason) in [("", StopReason::EndTurn), ("Hi", StopReason::Error)] {
        let failing = || flaky(text, [error(ErrorKind::Transport)]);
        let retry =
            Retry::new(failing(), RetryPolicy { after_output: false, ..RetryPolicy::default() });
        let fallback = Fallback::new(failing()).or(flaky("B", [])).after_output(false);
        assert_eq!([ask(&retry).await.stop.reason, ask(&fallback).await.stop.reason], [reason; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn fallback_moves_on_once_retries_are_spent() {
    let first = flaky("A", vec![error(ErrorKind::Overloaded); 99]);
    let model = Fallback::new(Retry::new(first.clone(), RetryPolicy::default()))
        .or(flaky("B", [error(ErrorKind::Quota)]))
        .or(flaky("C", []));
    let reply = ask(&model).await;
    assert_eq!(
        (&*reply.message.text(), first.count(), reply.stop.usage.input_tokens),
        ("C", 4, 60)
    );
}

#[tokio::test]
async fn fallback_leaves_a_bad_request_to_the_caller() {
    for kind in [ErrorKind::InvalidRequest, ErrorKind::ContextOverflow] {
        let model = Fallback::new(flaky("A", [error(kind)])).or(flaky("B", []));
        assert_eq!(ask(&model).await.stop.error, Some(error(kind)));
    }
}

/// Never answers, and ignores its request's token.
struct Deaf(Capabilities);

impl Adapter for Deaf {
    fn stream(&self, _: Request) -> EventStream {
        EventStream::new(&CancellationToken::new(), stream::pending::<()>(), |(), _| {})
    }

    fn info(&self) -> ModelInfo {
        ModelInfo { capabilities: self.0, ..ModelInfo::default() }
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_ignores_cancellation_is_aborted_all_the_same() {
    let deaf = || Deaf(Capabilities::default());
    let second = Fallback::new(flaky("A", [error(ErrorKind::Quota)])).or(deaf());
    for model in [Fallback::new(deaf()), second] {
        let request = hello();
        let reply = tokio::spawn(model.stream(request.clone()).finish());
        tokio::time::sleep(Duration::from_secs(1)).await;
        request.cancel.cancel();
        let reply = tokio::time::timeout(Duration::from_secs(1), reply).await.unwrap();
        assert_eq!(reply.unwrap().stop.reason, StopReason::Aborted);
    }
}

#[test]
fn fallback_reports_the_least_of_each_capability() {
    let least = Capabilities {
        context_window: 4,
        max_output_tokens: 3,
        max_request_bytes: 2,
        max_images: 1,
        vision: false,
        reasoning: false,
        ..Capabilities::default()
    };
    let usual = Capabilities::default();
    for [first, second] in [[least, usual], [usual, least]] {
        assert_eq!(Fallback::new(Deaf(first)).or(Deaf(second)).info().capabilities, least);
    }
}

#[test]
fn fallback_reports_a_window_that_every_model_has() {
    let info = Fallback::new(flaky("large", [])).or(flaky("S", [])).info();
    assert_eq!((&*info.model, info.capabilities.context_window), ("large", 1000));
}

/// Passes every event on through an emitter of its own.
struct Forwarding<A>(A);

impl<A: Adapter> Adapter for Forwarding<A> {
    fn stream(&self, request: Request) -> EventStream {
        let cancel = request.cancel.clone();
        EventStream::new(&cancel, self.0.stream(request), |event, out| out.forward(event))
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempts_usage_belongs_to_the_model_that_made_it() {
    let chain = || {
        Fallback::new(Retry::new(flaky("A", vec![error(ErrorKind::Server); 9]), Default::default()))
            .or(flaky("", [error(ErrorKind::Quota)]))
            .or(flaky("C", []))
    };
    for stop in [ask(&chain()).await.stop, ask(&Forwarding(chain())).await.stop] {
        let asked = chain().info();
        let names = stop.attempts.iter().map(|attempt| &*attempt.model.as_ref().unwrap().model);
        assert_eq!(Vec::from_iter(names), ["A", "A", "A", "A", "", "C"]);
        let charges = stop.charges(&asked, 999);
        let owed = charges.iter().map(|charge| (&*charge.model.model, charge.usage.input_tokens));
        assert_eq!(Vec::from_iter(owed), [("A", 40), ("C", 10)]);
        assert_eq!((&*stop.answered_by(&asked).model, stop.usage.input_tokens), ("C", 50));
    }
}

#[tokio::test]
async fn usage_that_went_unreported_is_charged_by_estimate_unless_the_request_was_turned_away() {
    for (errors, tokens) in [(vec![], 999), (vec![error(ErrorKind::Auth)], 0)] {
        let model = flaky("", errors);
        let charges = ask(&model).await.stop.charges(&model.info(), 999);
        assert_eq!(Vec::from_iter(charges.iter().map(|it| it.usage.input_tokens)), [tokens]);
    }
}
