use std::time::Duration;

use hames_protocol::{ErrorKind::*, *};
use serde_json::{Value, json};

use crate::support::*;

fn refusal(status: u16, headers: &str, body: &Value) -> Error {
    let saved = format!("HTTP/1.1 {status} X\r\n{headers}\r\n{body}");
    reply(Dialect::OpenAiChat, saved).stop.error.unwrap()
}

#[test]
fn the_body_counts_before_the_status() {
    let says = |message: &str| json!({"error": {"message": message}});
    let coded = |code: &str| json!({"error": {"message": "no", "code": code}});
    let google = |quota: &str| {
        json!([{"error": {"status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota",
            "details": [{"violations": [{"quotaId": quota}]}]}}])
    };
    for (status, body, kind, retryable) in [
        (429, says("Slow down"), RateLimit, true),
        (429, coded("insufficient_quota"), Quota, false),
        (429, coded("1308"), Quota, false),
        (429, says("You sent 1308 requests"), RateLimit, true),
        (
            429,
            json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}}),
            Quota,
            false,
        ),
        (429, google("RequestsPerMinute"), RateLimit, true),
        (429, google("RequestsPerDay"), Quota, false),
        (429, says("Request too large for gpt-6 on tokens per min"), ContextOverflow, false),
        (400, says("Your credit balance is too low"), Quota, false),
        (400, says("Invalid schema for function 'set_rate_limit'"), InvalidRequest, false),
        (400, says("Invalid schema for function 'getRateLimit'"), InvalidRequest, false),
        (400, says("parameters for tool get_usage_limit did not match"), InvalidRequest, false),
        (400, says("maximum context length is 8, with 9 in the functions"), ContextOverflow, false),
        (402, says("Pay"), Quota, false),
        (400, says("Too many tokens, please wait"), RateLimit, true),
        (400, says("prompt is too long: 9 tokens > 8 maximum"), ContextOverflow, false),
        (400, says("The input token count (9) exceeds the maximum"), ContextOverflow, false),
        (500, coded("context_length_exceeded"), ContextOverflow, false),
        (413, json!("<html>"), ContextOverflow, false),
        (
            400,
            json!({"code": "invalid-argument", "error": "Incorrect API key provided"}),
            Auth,
            false,
        ),
        (403, says("No"), Auth, false),
        (400, coded("model_not_found"), NotFound, false),
        (400, says("temperature: range: 0..1"), InvalidRequest, false),
        (400, coded("tool_use_failed"), InvalidRequest, true),
        (500, says("image input is not supported"), InvalidRequest, false),
        (529, says("Busy"), Overloaded, true),
        (502, json!("Bad gateway"), Server, true),
    ] {
        let error = refusal(status, "", &body);
        assert_eq!((error.kind, error.retryable), (kind, retryable), "{status} {body}");
    }
}

/// The kind that these words get with each status, in a stream, and as the body of a 200.
fn kinds_everywhere(message: &str) -> Vec<ErrorKind> {
    let body = json!({"error": {"message": message}});
    let statuses = [400, 403, 404, 422, 500].map(|status| refusal(status, "", &body).kind);
    let in_200 = Dialect::ALL.into_iter().flat_map(|dialect| {
        [sse([body.clone()]), body.to_string()]
            .map(|saved| reply(dialect, saved).stop.error.unwrap().kind)
    });
    let mut kinds: Vec<_> = statuses.into_iter().chain(in_200).collect();
    kinds.dedup();
    kinds
}

#[test]
fn refused_content_is_an_invalid_request_wherever_it_arrives() {
    for message in [
        "No endpoints found that support image input",
        "No endpoints found that support tool use. To learn more about provider routing, visit",
        "openai/gpt-4o requires moderation on OpenAI. Your input was flagged for \"harassment\".",
        "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO",
        "The response was filtered due to the prompt triggering Azure's content management policy.",
        "Input data may contain inappropriate content.",
        "meta-llama/Llama-3.1-8B is not a multimodal model",
        "Failed to load image or audio file",
        "Conversation roles must alternate user/assistant/user/assistant/...",
    ] {
        assert_eq!(kinds_everywhere(message), [InvalidRequest], "{message}");
    }
    let says = |message: &str| json!({"error": {"message": message}});
    assert_eq!(refusal(403, "", &says("Your account was flagged and suspended")).kind, Auth);
    assert_eq!(refusal(404, "", &says("No endpoints found for acme/model")).kind, NotFound);
    assert_eq!(refusal(503, "", &says("The moderation service is down")).kind, Overloaded);
}

#[test]
fn an_overflow_is_known_by_its_meaning_wherever_it_arrives() {
    for message in [
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193. Given: 9000 `inputs` tokens and 20 `max_new_tokens`",
        "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "too many tokens: total number of tokens in the prompt cannot exceed 4081 - received 4292",
        "Too many input tokens. Max input tokens: 8192, request input token count: 9000",
        "Trying to keep the first 6000 tokens when context the overflows. The model is loaded with context length of only 4096 tokens",
        "Prompt length 9000 exceeds the limit of 8192",
        "Requested tokens (9000) exceed context window of 8192",
    ] {
        assert_eq!(kinds_everywhere(message), [ContextOverflow], "{message}");
    }
    for message in [
        "max_tokens: 200000 > 128000, which is the maximum allowed number of output tokens",
        "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64",
        "image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes",
    ] {
        assert_eq!(refusal(400, "", &json!({"error": {"message": message}})).kind, InvalidRequest);
    }
}

#[test]
fn a_wait_that_an_error_in_a_stream_spells_out_is_its_hint() {
    for (words, millis) in [
        ("Please try again in 11.054s. Visit", Some(11_054)),
        ("Please try again in 250ms.", Some(250)),
        ("Please try again in 1m30.5s", Some(90_500)),
        ("Please retry after 20 seconds.", Some(20_000)),
        ("Please try again in a while.", None),
    ] {
        let error =
            json!({"type": "error", "error": {"code": "rate_limit_exceeded", "message": words}});
        let error = reply(Dialect::OpenAiResponses, sse([error])).stop.error.unwrap();
        assert_eq!(
            error.retry_after.map(|wait| wait.as_secs_f64().mul_add(1e3, 0.5) as u64),
            millis
        );
    }
}

#[test]
fn an_error_inside_a_200_is_typed_and_keeps_the_text_before_it() {
    let error = json!({"type": "overloaded_error", "code": "server_is_overloaded", "message": "Overloaded"});
    for dialect in Dialect::ALL {
        let stream = sample(dialect);
        let at = stream.find(" next.").unwrap();
        let start = &stream[..at + stream[at..].find("\n\n").unwrap() + 2];
        let reply =
            reply(dialect, format!("{start}{}", sse([json!({"type": "error", "error": error})])));
        let failure = reply.stop.error.unwrap();
        assert_eq!((failure.kind, &*failure.message), (Overloaded, "Overloaded"), "{dialect}");
        assert_eq!(reply.message.text(), SAMPLE_TEXT);
    }
}

#[test]
fn an_error_holds_the_words_the_status_and_the_request_id() {
    let body = json!({"error": {"message": "Provider returned error", "metadata": {"raw": "upstream down"}}});
    let error = refusal(500, "x-request-id: req_1\r\n", &body);
    assert_eq!(
        error.to_string(),
        "server: Provider returned error: upstream down (HTTP 500) (request req_1)"
    );
}

#[test]
fn wait_hints_are_read_in_every_form() {
    let hint = |headers, body| refusal(429, headers, &body).retry_after;
    let millis = |millis| Some(Duration::from_millis(millis));
    assert_eq!(hint("retry-after: 9\r\nretry-after-ms: 250\r\n", json!({})), millis(250));
    assert_eq!(hint("Retry-After: 1.5\r\n", json!({})), millis(1500));
    assert_eq!(hint("retry-after: Wed, 21 Oct 2015 07:28:00 GMT\r\n", json!({})), millis(0));
    assert!(hint("retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n", json!({})) > millis(1 << 30));
    assert_eq!(hint("retry-after: 1e99\r\n", json!({})), Some(Duration::MAX));
    assert_eq!(hint("retry-after: -1\r\n", json!({})), None);
    assert_eq!(hint("", json!({"error": {"details": [{"retryDelay": "36s"}]}})), millis(36_000));
}

#[test]
fn the_server_may_overrule_retrying_except_for_auth_and_quota() {
    let retryable = |status, wish| {
        refusal(status, &format!("x-should-retry: {wish}\r\n"), &json!({})).retryable
    };
    assert_eq!(
        [retryable(500, false), retryable(400, true), retryable(401, true), retryable(402, true)],
        [false, true, false, false]
    );
}

#[test]
fn a_google_quota_that_names_a_wait_is_a_rate_limit() {
    let message = "You exceeded your current quota. Please retry in 1.5s.";
    let error =
        refusal(429, "", &json!({"error": {"status": "RESOURCE_EXHAUSTED", "message": message}}));
    assert_eq!((error.kind, error.retry_after), (RateLimit, Some(Duration::from_millis(1500))));
}

#[test]
fn each_vendors_request_id_is_read() {
    for name in ["request-id", "apim-request-id", "mistral-correlation-id", "x-amzn-requestid"] {
        let error = refusal(500, &format!("{name}: req_1\r\n"), &json!({}));
        assert_eq!(error.request_id.as_deref(), Some("req_1"), "{name}");
    }
}

#[test]
fn a_kind_has_one_name_everywhere() {
    for kind in [
        Auth,
        RateLimit,
        Quota,
        Overloaded,
        ContextOverflow,
        InvalidRequest,
        NotFound,
        Server,
        Transport,
        Protocol,
    ] {
        assert_eq!(json!(kind), kind.as_str());
    }
}
