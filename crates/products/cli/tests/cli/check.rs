use hames::protocol::{Dialect, Usage};
use hames_eval::{FauxServer, Script, Turn};
use serde_json::json;

use crate::{command, text};

/// Checks `model` on a server that calls a tool whenever it can. Gives both outputs and how many requests it took.
async fn check(model: &'static str, cases: &'static [&str]) -> (String, String, usize) {
    let script = Script::from_fn(|request| {
        let is_answered = request.messages.iter().any(|it| it.tool_results().next().is_some());
        match request.tools.is_empty() || is_answered {
            true => "Hello.".into(),
            false => Turn::new().call("get_weather", json!({"city": "Oslo"})),
        }
    });
    check_on(script, model, cases).await
}

async fn check_on(script: Script, model: &str, cases: &[&str]) -> (String, String, usize) {
    let server = FauxServer::builder(script.lenient()).start().await.unwrap();
    let mut check = command(&["check", "--yes", model]);
    check.args(cases).env("ANTHROPIC_BASE_URL", server.base_url(Dialect::Anthropic));
    let output = check.env("ANTHROPIC_API_KEY", "test-key").output().unwrap();
    (text(output.stdout), text(output.stderr), server.requests().len())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cost_is_stated_first_and_counted_last() {
    let (report, said, _) = check("anthropic/claude-haiku-4-5", &["tokens", "abort"]).await;
    assert!(report.contains("2 passed, 0 failed"), "{report}");
    assert!(said.starts_with("This uses at most 60,576 tokens, which cost $0.1589.\n"), "{said}");
    let last = said.lines().last().unwrap();
    assert!(last.starts_with("Cost: ") && !last.contains("unknown") && !last.contains("$0.00."));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_model_has_no_price_and_takes_no_more_requests_than_were_stated() {
    let (report, said, requests) = check("anthropic/nonesuch", &[]).await;
    assert!(said.contains("at a price that is not known") && said.ends_with("Cost: unknown.\n"));
    assert!(report.contains("(its window is not known): context_overflow"), "{report}");
    assert!((15..=40).contains(&requests), "{requests}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_is_sent_that_could_pass_the_stated_tokens_or_cost() {
    // All the cases may use 201,920 tokens, and two of them $0.1589, of which 30,000 tokens of output take $0.15.
    // The `abort` case ends its request before any usage is reported.
    for (model, cases, usage, sent) in [
        ("anthropic/nonesuch", &[][..], Usage::new(40_000, 0), 6),
        ("anthropic/claude-haiku-4-5", &["tokens", "total_tokens"], Usage::new(1, 30_000), 1),
    ] {
        let script = Script::from_fn(move |_| Turn::new().text("Hello.").usage(usage));
        let (report, _, requests) = check_on(script, model, cases).await;
        assert!(requests == sent && report.contains("not sent: "), "{requests} for\n{report}");
    }
}

#[test]
fn nothing_is_sent_without_a_yes() {
    let mut check = command(&["check", "anthropic/claude-haiku-4-5"]);
    check.env("ANTHROPIC_API_KEY", "test-key").env("ANTHROPIC_BASE_URL", "http://127.0.0.1:9");
    let said = text(check.output().unwrap().stderr);
    assert!(
        said.contains("at most 451,920 tokens") && said.contains("nothing was spent"),
        "{said}"
    );
}

#[test]
fn a_missing_key_is_named() {
    let error = crate::hames(&["check", "anthropic/claude-haiku-4-5"]).unwrap_err();
    assert!(error.contains("ANTHROPIC_API_KEY"), "{error}");
}
