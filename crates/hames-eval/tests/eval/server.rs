//! The faux server, through the real adapter.

use hames_eval::{Fault, FauxServer, Script, Turn, prompt_tokens};
use hames_protocol::{
    Adapter, Dialect, ErrorKind, Message, Model, Request, RetryPolicy, StopReason, ToolResult,
};
use serde_json::json;

use crate::raw::{ANTHROPIC, CHAT, GEMINI, agreeable, post};

fn direct(server: &FauxServer, dialect: Dialect) -> Model {
    server.model_builder(dialect).retry(RetryPolicy::none()).build().unwrap()
}

#[tokio::test]
async fn a_script_sees_the_same_request_in_every_dialect() {
    for dialect in Dialect::ALL {
        let script = Script::new()
            .then(
                Turn::new()
                    .text("Adding.")
                    .call("add", json!({"a": 1}))
                    .call("add", json!({"a": 2})),
            )
            .then_fn(|request| {
                let results = request.messages.last().unwrap().tool_results();
                results.map(ToolResult::text).collect::<String>().into()
            });
        let server = FauxServer::start(script).await.unwrap();
        let model = server.model(dialect).unwrap();
        let tools =
            [hames_protocol::ToolSpec::new("add", "", json!({"type": "object", "properties": {}}))]
                .into();
        let mut request = Request { system: "Be brief.".into(), tools, ..Request::new(["Add."]) };
        let calls = model.stream(request.clone()).await.message;
        request.messages.push(calls.clone());
        request
            .messages
            .extend(calls.tool_calls().map(|call| ToolResult::new(&call.id, &*call.id).into()));

        let reply = model.stream(request.clone()).await;

        assert_eq!(reply.message.text(), "call_1_1call_1_2", "{dialect}");
        let seen = server.last_request().unwrap();
        assert_eq!((&*seen.system, seen.messages.len()), ("Be brief.", 3), "{dialect}");
        assert_eq!(reply.stop.prompt_tokens, Some(prompt_tokens(&request)), "{dialect}");
        assert_eq!(server.max_prompt_tokens(), prompt_tokens(&request));
    }
}

#[tokio::test]
async fn a_refused_request_is_logged_and_uses_no_turn() {
    let server = FauxServer::builder(["Hello."])
        .context_window(10)
        .api_key("right-key-1234")
        .start()
        .await
        .unwrap();
    let model = direct(&server, Dialect::Gemini);
    let stranger =
        server.model_builder(Dialect::OpenAiChat).api_key("wrong-key-1234").build().unwrap();

    let unknown = stranger.stream(Request::new(["Hi"])).await.stop.error.unwrap();
    let long = model.stream(Request::new(["word ".repeat(20)])).await.stop.error.unwrap();
    let reply = model.stream(Request::new(["Hi"])).await;

    assert_eq!([unknown.kind, long.kind], [ErrorKind::Auth, ErrorKind::ContextOverflow]);
    assert_eq!(reply.message.text(), "Hello.");
    assert_eq!(
        (server.request_count(), server.requests().len(), server.rejections().len()),
        (3, 1, 2)
    );
    assert_eq!(server.received()[1].prompt_tokens, 25);
    assert!(!format!("{:?}", server.received()).contains("-key-1234"));
}

#[tokio::test]
async fn the_log_keeps_the_latest_requests() {
    let server = FauxServer::builder(["a", "b", "c"]).keep_requests(2).start().await.unwrap();
    for prompt in ["one", "two", "three"] {
        direct(&server, Dialect::OpenAiChat).stream(Request::new([prompt])).await;
    }
    let kept: Vec<String> = server.requests().iter().map(|sent| sent.messages[0].text()).collect();
    assert_eq!((kept, server.request_count()), (vec!["two".into(), "three".into()], 3));
}

#[tokio::test]
async fn only_a_request_that_changes_what_was_sent_breaks_the_prefix() {
    let server = agreeable().await;
    let plain = |text| json!({"type": "text", "text": text});
    let marked =
        |text| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let turn = |role, content| json!({"role": role, "content": content});
    let (first, answer) = (turn("user", json!([plain("a")])), turn("assistant", json!("b")));
    for (system, messages, breaks) in [
        ("s", json!([turn("user", json!([marked("a")]))]), 0),
        ("s", json!([first, answer, turn("user", json!([marked("c")]))]), 0),
        ("s", json!([first, answer, turn("user", json!([plain("c"), marked("d")]))]), 0),
        ("s", json!([first, answer, turn("user", json!([plain("C"), plain("d")]))]), 1),
        ("S", json!([first, answer, turn("user", json!([plain("C"), plain("d")]))]), 2),
        ("S", json!([first]), 3),
    ] {
        let body = json!({"model": "m", "max_tokens": 9, "system": system, "messages": messages});
        assert_eq!(post(&server, ANTHROPIC, &body).await.0, 200);
        assert_eq!(server.prefix_breaks(), breaks, "{body}");
        assert_eq!(
            server.last_request().unwrap().messages.len(),
            messages.as_array().unwrap().len()
        );
    }
}

#[tokio::test]
async fn a_body_that_repeats_the_last_and_then_breaks_is_refused() {
    let server = agreeable().await;
    let start = r#"{"model":"m","messages":[{"role":"user","content":"Hi"}"#;
    assert_eq!(post(&server, CHAT, format!("{start}]}}")).await.0, 200);
    for rest in ["", "1]}", ".5]}", ",]}", r#",{"role":"user","content":"\ud83d"}]}"#] {
        assert_eq!(post(&server, CHAT, format!("{start}{rest}")).await.0, 400, "{rest}");
    }
}

#[tokio::test]
async fn reasoning_is_bound_to_everything_before_it() {
    let script = Script::from_fn(|_| Turn::new().thinking("Hm.").text("Yes."));
    let server = FauxServer::start(script).await.unwrap();
    let model = direct(&server, Dialect::Anthropic);
    let mut request = Request::new(["1"]);
    for prompt in ["2", "3", "4"] {
        let reply = model.stream(request.clone()).await;
        request.messages.extend([reply.message, prompt.into()]);
    }
    let unbind = |indexes: &'static [usize]| {
        move |request: &mut Request| {
            indexes.iter().for_each(|&at| request.messages[at] = request.messages[at].unbound());
        }
    };
    type Edit<'a> = &'a dyn Fn(&mut Request);
    let edits: [(Edit<'_>, bool); 6] = [
        (&|_| {}, true),
        (&unbind(&[1]), true),
        (&unbind(&[3, 5]), true),
        (&unbind(&[3]), false),
        (&|request| request.system = "New.".into(), false),
        (&|request| request.messages[2] = Message::user("Two"), false),
    ];
    for (index, (edit, valid)) in edits.into_iter().enumerate() {
        let (mut edited, before) = (request.clone(), server.rejections().len());
        // A copy, since the adapter stops sending a seal that has been refused.
        edited.messages = serde_json::from_value(json!(request.messages)).unwrap();
        edit(&mut edited);
        model.stream(edited).await;
        let drawn = server.rejections().split_off(before);
        assert_eq!(drawn.is_empty(), valid, "edit {index}: {drawn:?}");
        assert!(
            drawn.iter().all(|error| error.message.contains("bound to a different conversation"))
        );
    }
}

#[tokio::test]
async fn a_paused_reply_can_be_sent_back_last() {
    let server =
        FauxServer::start([Turn::new().text("Wait.").stop(StopReason::Pause), "Done.".into()]);
    let server = server.await.unwrap();
    let model = direct(&server, Dialect::Anthropic);
    let paused = model.stream(Request::new(["Hi"])).await;
    assert_eq!(paused.stop.reason, StopReason::Pause);
    let reply = model.stream(Request::new(["Hi".into(), paused.message])).await;
    assert_eq!(reply.message.text(), "Done.");
}

#[tokio::test]
async fn faults_that_replace_a_reply_use_no_turn() {
    let server = FauxServer::start(["Hello."]).await.unwrap();
    let model = server.model_builder(Dialect::OpenAiChat).retry(RetryPolicy::none());
    let impatient = model.idle_timeout(std::time::Duration::from_millis(300)).build().unwrap();
    let model = direct(&server, Dialect::OpenAiChat);
    server.inject([Fault::respond(503, &[("retry-after", "7")], "Busy")]);
    server.inject([Fault::Silence]);

    let busy = model.stream(Request::new(["Hi"])).await.stop.error.unwrap();
    let silent = impatient.stream(Request::new(["Hi"])).await.stop.error.unwrap();
    server.idle().await;

    assert_eq!((busy.status, busy.retry_after.map(|wait| wait.as_secs())), (Some(503), Some(7)));
    assert_eq!(silent.kind, ErrorKind::Transport);
    assert_eq!(model.stream(Request::new(["Hi"])).await.message.text(), "Hello.");
}

#[tokio::test]
#[should_panic(expected = "left unfinished")]
async fn an_unplayed_script_fails_the_test() {
    drop(FauxServer::start(["Hello."]).await.unwrap());
}

#[tokio::test]
#[should_panic(expected = "not what was expected")]
async fn a_panic_in_the_script_fails_the_test() {
    let server =
        FauxServer::start(Script::from_fn(|_| panic!("not what was expected"))).await.unwrap();
    server.model(Dialect::Gemini).unwrap().stream(Request::new(["Hi"])).await;
}

#[tokio::test]
async fn the_server_counts_connections_and_logs_each_path_with_its_query() {
    let server = agreeable().await;
    let paths = [CHAT, "/any/chat/completions?a=1"];
    for path in paths {
        post(&server, path, json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}))
            .await;
    }
    assert_eq!(server.connections(), 2);
    assert!(server.received().iter().map(|received| &received.path).eq(paths));
}

#[tokio::test]
async fn a_body_over_the_providers_limit_is_refused() {
    let (status, response) = post(&agreeable().await, GEMINI, " ".repeat((20 << 20) + 1)).await;
    assert!(status == 413 && response.contains("20971520 bytes"), "{response}");
}
