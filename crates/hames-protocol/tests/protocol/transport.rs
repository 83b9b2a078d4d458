//! The HTTP adapter against a loopback server.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use hames_protocol::{Dialect::*, *};
use serde_json::json;

use crate::{
    server::{Answer, Server, Then},
    support::*,
};

const KEY: &str = "sk-test-0123456789abcdef";

fn quick() -> RetryPolicy {
    RetryPolicy { initial_delay: Duration::ZERO, ..RetryPolicy::default() }
}

fn half(dialect: Dialect) -> &'static str {
    &sample(dialect)[..sample(dialect).find("call_a").unwrap()]
}

#[tokio::test]
async fn a_reset_a_cut_an_error_and_silence_are_all_retried() {
    for dialect in Dialect::ALL {
        for fault in [
            Answer::nothing(Then::Cut),
            Answer::new(503, "busy"),
            Answer::ok(half(dialect)),
            Answer::ok(half(dialect)).then(Then::Cut),
            Answer::ok("event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n"),
            Answer::ok(half(dialect)).then(Then::Hang),
        ] {
            let server = Server::start([fault, Answer::ok(sample(dialect))]).await;
            let patient = RetryPolicy { max_attempts: 50, ..quick() };
            let model =
                server.model(dialect).retry(patient).idle_timeout(Duration::from_millis(200));
            let reply = ask(&model.build().unwrap()).await;
            assert_eq!(
                (&*reply.message.text(), calls(&reply).len()),
                (SAMPLE_TEXT, 1),
                "{dialect}"
            );
            let seen = server.seen();
            assert_eq!(seen[0].body, seen[1].body);
        }
    }
}

#[tokio::test]
async fn retries_are_on_by_default() {
    let busy = Answer::new(429, "busy").header("retry-after-ms", "1");
    let server = Server::start([busy]).await;
    let model = Model::builder("compatible/m").env(|_| None).base_url(&server.url).build().unwrap();
    assert_eq!(ask(&model).await.stop.error.unwrap().kind, ErrorKind::RateLimit);
    assert_eq!(server.seen().len(), 4);
}

#[tokio::test]
async fn fallback_crosses_dialects() {
    let down = Server::start([Answer::ok(half(Anthropic)).then(Then::Cut)]).await;
    let up = Server::start([Answer::ok(chat_text("Hi"))]).await;
    let model = Fallback::new(down.model(Anthropic).build().unwrap())
        .or(up.model(OpenAiChat).build().unwrap());
    assert_eq!(ask(&model).await.message, Message::assistant("Hi"));
}

#[tokio::test]
async fn silence_before_or_during_a_reply_times_out() {
    for answer in [Answer::nothing(Then::Hang), Answer::ok(half(Gemini)).then(Then::Hang)] {
        let server = Server::start([answer]).await;
        let model = server.model(Gemini).idle_timeout(Duration::from_millis(50)).build().unwrap();
        let error = ask(&model).await.stop.error.unwrap();
        assert_eq!(
            (error.kind, &*error.message),
            (ErrorKind::Transport, "the server was silent for 50ms, the idle timeout")
        );
    }
}

#[tokio::test]
async fn a_reply_may_outlast_the_idle_timeout_while_it_keeps_coming() {
    let frames = sample(Anthropic).split_inclusive("\n\n");
    let server = Server::start([Answer::chunks(frames).paced(Duration::from_millis(100))]).await;
    let model = server.model(Anthropic).idle_timeout(Duration::from_millis(1400)).build().unwrap();
    assert_eq!(ask(&model).await.stop.reason, StopReason::ToolUse);
}

#[tokio::test]
async fn cancelling_ends_a_silent_reply() {
    let server = Server::start([Answer::ok(half(OpenAiChat)).then(Then::Hang)]).await;
    let request = hello();
    let mut stream = server.model(OpenAiChat).build().unwrap().stream(request.clone());
    while !matches!(stream.next().await, Some(Event::TextDelta { .. })) {}
    let task = tokio::spawn(stream.finish());
    tokio::task::yield_now().await;
    request.cancel.cancel();
    assert_eq!(task.await.unwrap().stop.reason, StopReason::Aborted);
}

#[tokio::test]
async fn nothing_is_sent_for_a_request_that_is_already_cancelled() {
    let server = Server::start([Answer::ok(chat_text("Hi"))]).await;
    let request = hello();
    request.cancel.cancel();
    assert_eq!(
        server.model(OpenAiChat).build().unwrap().stream(request).await.stop.reason,
        StopReason::Aborted
    );
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_body_left_open_after_its_last_event_does_not_hold_the_reply() {
    for then in [Then::Hang, Then::Cut, Then::Repeat(b": ping\n\n".to_vec())] {
        let server = Server::start([Answer::ok(chat_text("Hi")).then(then)]).await;
        assert_eq!(
            ask(&server.model(OpenAiChat).build().unwrap()).await.stop.reason,
            StopReason::EndTurn
        );
    }
}

#[tokio::test]
async fn connections_are_reused_even_if_the_body_ends_late() {
    for dialect in Dialect::ALL {
        let server =
            Server::start([Answer::ok(sample(dialect)).paced(Duration::from_millis(2))]).await;
        let model = server.model(dialect).build().unwrap();
        for _ in 0..10 {
            ask(&model).await;
        }
        let connections = server.seen().iter().map(|seen| seen.connection + 1).max();
        assert!(connections <= Some(3), "{dialect} opened {connections:?}");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_its_origin() {
    let other = Server::start([Answer::ok(sample(Anthropic))]).await;
    let redirect = |to: &str| Answer::new(307, "").header("location", to);
    let server =
        Server::start([redirect("/moved"), Answer::ok(sample(Anthropic)), redirect(&other.url)])
            .await;
    let model = server.model(Anthropic).api_key(KEY).retry(quick()).build().unwrap();

    assert_eq!(ask(&model).await.message.text(), SAMPLE_TEXT);
    let moved = &server.seen()[1];
    assert!(
        moved.head.starts_with("POST /moved")
            && moved.head.contains(KEY)
            && moved.body.contains("Hello")
    );
    assert!(ask(&model).await.stop.error.unwrap().message.contains(&other.url));
    assert_eq!((server.seen().len(), other.seen().len()), (3, 0));
}

#[tokio::test]
async fn a_redirect_that_loops_or_would_drop_the_body_is_not_followed() {
    for (status, requests) in [(308, 6), (302, 1)] {
        let server = Server::start([Answer::new(status, "").header("location", "/again")]).await;
        let error = ask(&server.model(OpenAiChat).build().unwrap()).await.stop.error.unwrap();
        assert_eq!((error.kind, server.seen().len()), (ErrorKind::NotFound, requests));
    }
}

#[tokio::test]
async fn hooks_run_in_the_order_added() {
    let server = Server::start([Answer::ok(chat_text("Hi"))]).await;
    let model = ["first", "second"].into_iter().fold(server.model(OpenAiChat), |model, step| {
        model.before_send(move |mut request| async move {
            request.url.path_segments_mut().unwrap().push(step);
            Ok(request)
        })
    });
    ask(&model.build().unwrap()).await;
    assert!(server.seen()[0].head.starts_with("POST /chat/completions/first/second "));
}

#[tokio::test]
async fn no_error_or_debug_output_holds_a_credential() {
    let echo = format!(
        "Bad key {KEY}, or sk-test-****cdef, or fresh-token-1234, tenant-secret and query-secret."
    );
    let error = json!({"error": {"message": echo}});
    for answer in [Answer::new(401, error.to_string()), Answer::ok(sse([error.clone()]))] {
        let server = Server::start([answer]).await;
        let builder = server.model(OpenAiChat).base_url(format!("{}?key=query-secret", server.url));
        let builder = builder.api_key(KEY).header("x-tenant", "tenant-secret").before_send(
            |mut request| async {
                request.headers.insert("x-token", "Bearer fresh-token-1234".parse()?);
                Ok(request)
            },
        );
        let mut shown = format!("{builder:?}");
        let model = builder.build().unwrap();
        let message = ask(&model).await.stop.error.unwrap().message;
        assert_eq!(
            message,
            "Bad key [redacted], or [redacted], or [redacted], [redacted] and [redacted]."
        );
        shown += &format!("{model:?} {:?}", model.encode(&hello()).unwrap());
        assert!(!shown.contains("secret") && !shown.contains(KEY), "{shown}");
    }
}

#[tokio::test]
async fn a_short_key_is_removed_without_mangling_other_words() {
    let server = Server::start([Answer::new(401, "unexpected key x")]).await;
    let reply = ask(&server.model(OpenAiChat).api_key("x").build().unwrap()).await;
    assert_eq!(reply.stop.error.unwrap().message, "unexpected key [redacted]");
}

#[tokio::test]
async fn the_hook_runs_for_each_attempt_and_may_change_everything() {
    let server = Server::start([Answer::new(500, ""), Answer::ok(chat_text("Hi"))]).await;
    let attempts = AtomicUsize::new(0);
    let model = server.model(OpenAiChat).retry(quick()).before_send(move |mut request| {
        let attempt = attempts.fetch_add(1, Ordering::Relaxed);
        async move {
            request.url.set_path("/signed");
            request.headers.insert("x-attempt", attempt.into());
            request.body = [&request.body[..], b" "].concat().into();
            Ok(request)
        }
    });
    assert_eq!(ask(&model.build().unwrap()).await.message.text(), "Hi");
    for (attempt, seen) in server.seen().iter().enumerate() {
        assert!(
            seen.head.starts_with("POST /signed")
                && seen.head.contains(&format!("x-attempt: {attempt}"))
        );
        assert!(seen.body.ends_with("} "));
    }
}

#[tokio::test]
async fn a_hook_that_fails_sends_nothing() {
    let server = Server::start([Answer::ok(chat_text("Hi"))]).await;
    let plain = server.model(OpenAiChat).before_send(|_| async { Err("token expired".into()) });
    let error = ask(&plain.build().unwrap()).await.stop.error.unwrap();
    assert_eq!(error, Error::new(ErrorKind::Auth, "the request hook failed: token expired"));
    let typed = server
        .model(OpenAiChat)
        .before_send(|_| async { Err(Error::new(ErrorKind::Transport, "no vault").into()) });
    assert!(ask(&typed.build().unwrap()).await.stop.error.unwrap().retryable);
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn the_users_own_proxy_is_used() {
    let (proxy, origin) = (
        Server::start([Answer::ok(chat_text("Hi"))]).await,
        Server::start([Answer::new(500, "")]).await,
    );
    let address = proxy.url.clone();
    let model = origin
        .model(OpenAiChat)
        .http(move |client| client.proxy(reqwest::Proxy::all(&address).unwrap()));
    assert_eq!(ask(&model.build().unwrap()).await.message.text(), "Hi");
    assert!(proxy.seen()[0].head.starts_with(&format!("POST {}/chat/completions", origin.url)));
}

#[tokio::test]
async fn a_refused_signature_is_left_out_within_the_reply_and_reported() {
    let words = r#"{"error":{"message":"thinking is bound to a different conversation"}}"#;
    let ok = Answer::ok(sample(Anthropic));
    let server = Server::start([Answer::new(400, words), Answer::new(529, ""), ok]).await;
    let model = server.model(Anthropic).retry(quick()).build().unwrap();
    let mut request =
        Request::new([Message::user("Hi"), model.decode(sample(Anthropic)).await.message]);

    let stop = model.stream(request.clone()).await.stop;
    assert_eq!((&stop.error, stop.attempts.len()), (&None, 3));
    model.stream(request.clone()).await;
    let stored = serde_json::to_string(&stop.refused_seals).unwrap();
    request.messages.remove_seals(&serde_json::from_str(&stored).unwrap());
    model.stream(request).await;

    let signed: Vec<_> = server.seen().iter().map(|seen| seen.body.contains("OPAQUE")).collect();
    assert_eq!(signed, [true, false, false, true, false]);
}

#[tokio::test]
async fn a_refused_signature_is_retried_once_whatever_the_policy() {
    let words = r#"{"error":{"message":"Invalid `signature` in `thinking` block"}}"#;
    let server = Server::start([Answer::new(400, words)]).await;
    let model = server.model(Anthropic).build().unwrap();
    let signed = model.decode(sample(Anthropic)).await.message;
    let foreign = native(Gemini).decode(sample(Gemini)).await.message;

    let stop =
        model.stream(Request::new(["Hi".into(), signed.clone(), foreign.clone()])).await.stop;

    assert_eq!((stop.error.unwrap().kind, server.seen().len()), (ErrorKind::InvalidRequest, 2));
    assert!(signed.without(&stop.refused_seals).parts().iter().all(|it| it.sealed().is_none()));
    assert_eq!(foreign.without(&stop.refused_seals), foreign);
}

#[tokio::test]
async fn a_transport_error_keeps_its_source() {
    let server = Server::start([Answer::nothing(Then::Cut)]).await;
    let error = ask(&server.model(Anthropic).build().unwrap()).await.stop.error.unwrap();
    assert!(std::error::Error::source(&error).unwrap().is::<reqwest::Error>());
}

#[tokio::test]
async fn a_bare_400_is_an_overflow_only_where_the_vendor_means_it_so() {
    let server = Server::start([Answer::new(400, "")]).await;
    for (name, kind) in
        [("cerebras/m", ErrorKind::ContextOverflow), ("groq/m", ErrorKind::InvalidRequest)]
    {
        let model = offline(name).base_url(&server.url).build().unwrap();
        assert_eq!(ask(&model).await.stop.error.unwrap().kind, kind);
    }
}

#[tokio::test]
async fn a_fallback_moves_on_from_a_route_that_refuses_the_content() {
    let words = r#"{"error":{"message":"No endpoints found that support image input"}}"#;
    let (blind, seeing) = (
        Server::start([Answer::new(404, words)]).await,
        Server::start([Answer::ok(chat_text("Hi"))]).await,
    );
    let model = Fallback::new(blind.model(OpenAiChat).build().unwrap())
        .or(seeing.model(OpenAiChat).build().unwrap());
    assert_eq!(ask(&model).await.message.text(), "Hi");
}

#[tokio::test]
async fn an_anthropic_reply_is_complete_once_it_has_its_stop_reason_and_usage() {
    let whole = sample(Anthropic);
    let at = |event| whole[..whole.rfind(event).unwrap()].rfind("\n\n").unwrap() + 2;
    for then in [Then::End, Then::Cut, Then::Hang] {
        for (end, reason) in [
            (at("message_stop"), StopReason::ToolUse),
            (whole.trim_end().len() - 3, StopReason::ToolUse),
            (at("message_delta"), StopReason::Error),
        ] {
            let server = Server::start([Answer::ok(&whole[..end]).then(then.clone())]).await;
            let model = server.model(Anthropic).idle_timeout(Duration::from_millis(500));
            assert_eq!(ask(&model.build().unwrap()).await.stop.reason, reason, "{}", &whole[..end]);
        }
    }
}

#[tokio::test]
async fn a_stream_of_nothing_but_keep_alives_ends() {
    for ping in [": ping\n\n", "event: ping\ndata: {\"type\": \"ping\"}\n\n"] {
        let pings = Answer::chunks(vec![ping; 3_000]).paced(Duration::from_millis(10));
        let server = Server::start([pings]).await;
        let model = server.model(Anthropic).content_timeout(Duration::from_millis(200));
        let error = ask(&model.build().unwrap()).await.stop.error.unwrap();
        assert!(error.retryable && error.message.contains("nothing but keep-alives"), "{error}");
    }
}

#[tokio::test]
async fn a_reply_may_outlast_the_content_timeout_while_it_grows() {
    let words = vec![sse([chat_delta(json!({"content": "a"}))]); 60];
    let answer = Answer::chunks(words.into_iter().chain([chat_text("!")]));
    let server = Server::start([answer.paced(Duration::from_millis(30))]).await;
    let model = server.model(OpenAiChat).content_timeout(Duration::from_millis(1400));
    assert_eq!(ask(&model.build().unwrap()).await.stop.error, None);
}

#[tokio::test]
async fn a_404_for_a_base_url_names_its_likely_cause() {
    for (path, body, advice) in [
        ("", "Not Found", Some("no `/v1` at its end")),
        ("/api", r#"{"detail":"Not Found"}"#, Some("no `/v1` at its end")),
        ("/v1", "", Some("check the base URL and the dialect")),
        ("", r#"{"error":{"message":"The model `test` does not exist"}}"#, None),
    ] {
        let server = Server::start([Answer::new(404, body)]).await;
        let model = server.model(OpenAiChat).base_url(format!("{}{path}", server.url));
        let message = ask(&model.build().unwrap()).await.stop.error.unwrap().message;
        assert!(
            advice.map_or(!message.contains("base URL"), |it| message.contains(it)),
            "{message}"
        );
    }
}
