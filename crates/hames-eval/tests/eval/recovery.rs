//! Histories that a provider would refuse as they stand, and that an interrupted run leaves behind.

use hames_eval::{FauxServer, Script, Turn};
use hames_protocol::*;
use serde_json::{Value, json};

use crate::raw::{ANTHROPIC, RESPONSES, agreeable, post};

async fn answer(model: &Model, history: &[Message]) -> Message {
    let reply = model.stream(Request::new(history.to_vec())).await;
    assert_eq!(reply.stop.error, None);
    reply.message
}

fn last_body(server: &FauxServer) -> String {
    server.received().pop().unwrap().body.to_string()
}

#[tokio::test]
async fn a_paused_turn_can_be_resumed_or_left_for_a_new_prompt() {
    let paused = Turn::new().text("Searching.").thinking("Hm.").stop(StopReason::Pause);
    let bare = Turn::new().stop(StopReason::Pause);
    let turns = [paused, bare, "Found.".into(), "Yes.".into(), "Yes.".into(), "Yes.".into()];
    let server = FauxServer::start(turns).await.unwrap();
    let model = server.model(Dialect::Anthropic).unwrap();
    let mut history = vec![Message::user("Look it up. ".repeat(500))];
    for _ in 0..3 {
        history.push(answer(&model, &history).await);
    }

    // After the turn has finished, after its second pause, and after its first.
    for (kept, calls) in [(4, 2), (3, 1), (2, 0)] {
        answer(&model, &[&history[..kept], &["Never mind.".into()]].concat()).await;
        let sent = last_body(&server);
        assert_eq!(sent.matches("server_tool_use").count(), calls);
        assert!(sent.contains("Searching."));
    }
    assert_eq!(server.rejections(), []);
}

#[tokio::test]
async fn a_provider_block_without_its_other_half_is_left_out() {
    let server = agreeable().await;
    let user = json!({"role": "user", "content": "Hi"});
    for (dialect, block) in [
        (
            Dialect::Anthropic,
            json!({"type": "mcp_tool_use", "id": "lone", "name": "f", "input": {}}),
        ),
        (
            Dialect::Anthropic,
            json!({"type": "web_fetch_tool_result", "tool_use_id": "lone", "content": []}),
        ),
        (
            Dialect::OpenAiResponses,
            json!({"type": "local_shell_call", "call_id": "lone", "status": "completed"}),
        ),
    ] {
        let (path, as_is, saved) = if dialect == Dialect::Anthropic {
            let messages = json!([user, {"role": "assistant", "content": [block]}, user]);
            let saved = json!({"type": "message", "content": [block], "stop_reason": "max_tokens"});
            (ANTHROPIC, json!({"model": "m", "max_tokens": 9, "messages": messages}), saved)
        } else {
            let saved = json!({"status": "completed", "output": [block]});
            (RESPONSES, json!({"model": "m", "input": [user, block, user]}), saved)
        };
        assert_eq!(post(&server, path, as_is).await.0, 400);

        let model = server.model(dialect).unwrap();
        let reply = model.decode(saved.to_string()).await.message;
        assert!(!reply.parts().is_empty());
        answer(&model, &["Hi".into(), reply, "Hi".into()]).await;
        assert!(!last_body(&server).contains("lone"));
    }
}

#[tokio::test]
async fn roles_alternate_for_a_template_that_insists() {
    let call = Message::new(Role::Assistant, [Part::ToolCall(ToolCall::new("a", "f", "{}"))]);
    let mut result = ToolResult::new("a", "Done.");
    result.content.push(Content::Media(png(10)));
    let history = [
        "An aborted prompt. ".repeat(500).into(),
        "The next.".into(),
        call.clone(),
        "Steering.".into(),
        Message::assistant("One."),
        Message::assistant("Two."),
        "Context.".into(),
        call,
        result.into(),
        "The last.".into(),
    ];
    // A hosted vendor's models mostly take any order, so the first refusal teaches it.
    for (vendor, dialect, refusals) in [
        ("vllm", Dialect::OpenAiChat, 0),
        ("llamacpp", Dialect::Anthropic, 0),
        ("llamacpp", Dialect::OpenAiResponses, 0),
        ("compatible", Dialect::OpenAiChat, 1),
        ("openrouter", Dialect::OpenAiChat, 1),
    ] {
        let server = agreeable().await;
        let model =
            Model::builder(format!("{vendor}/m")).env(|_| None).api_key("k").dialect(dialect);
        let model = model.base_url(server.url() + "/alternating/v1").retry(RetryPolicy::none());
        let (model, mut request) = (model.build().unwrap(), Request::default());
        for message in &history {
            request.messages.push(message.clone());
            assert_eq!(model.stream(request.clone()).await.stop.error, None, "{vendor}");
        }
        let sent = last_body(&server);
        assert!(history.iter().all(|message| sent.contains(&message.text())), "{sent}");
        assert_eq!(server.rejections().len(), refusals, "{vendor} {dialect}");
    }
}

/// The header of a PNG that is this wide.
fn png(width: u32) -> Media {
    let head = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    Media::new(
        "image/png",
        [&head[..], &width.to_be_bytes(), &[0, 0, 0, 9, 8, 6, 0, 0, 0]].concat(),
    )
}

/// The widths that Claude is shown at last, when each reply calls a tool that returns the next image.
async fn widths_sent(widths: &[u32]) -> Vec<u32> {
    let server = FauxServer::builder(Script::from_fn(|_| "Yes.".into())).context_window(1 << 30);
    let server = server.start().await.unwrap();
    let (model, mut request) =
        (server.model(Dialect::Anthropic).unwrap(), Request::new(["Look. ".repeat(999)]));
    for &width in widths {
        let call = Part::ToolCall(ToolCall::new("a", "f", "{}"));
        let result =
            ToolResult { content: vec![Content::Media(png(width))], ..ToolResult::new("a", "") };
        request.messages.extend([Message::new(Role::Assistant, [call]), result.into()]);
        assert_eq!(model.stream(request.clone()).await.stop.error, None);
    }
    assert!(server.prefix_breaks() <= 1);
    let sent = last_body(&server);
    widths.iter().copied().filter(|&width| sent.contains(png(width).base64())).collect()
}

#[tokio::test]
async fn among_many_images_a_large_old_one_gives_way_and_a_large_new_one_stays() {
    let small = Vec::from_iter(1..=24);
    assert_eq!(widths_sent(&[&[2400], &small[..]].concat()).await, small);
    assert_eq!(
        widths_sent(&[&small[..], &[2400]].concat()).await,
        [&small[15..], &[2400]].concat()
    );
    assert_eq!(widths_sent(&Vec::from_iter(2401..=2425)).await, Vec::from_iter(2412..=2425));
    assert_eq!(widths_sent(&[8000, 8001]).await, [8000]);
}

#[tokio::test]
async fn the_server_refuses_a_large_image_only_among_many() {
    let server = agreeable().await;
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(2001).base64()}});
    for (count, status) in [(20, 200), (21, 400)] {
        let content = Value::from(vec![image.clone(); count]);
        let body = json!({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": content}]});
        assert_eq!(post(&server, ANTHROPIC, body).await.0, status);
    }
}

#[tokio::test]
async fn each_request_is_fitted_to_the_model_that_will_answer_it() {
    let server = FauxServer::builder(Script::from_fn(|_| "Yes.".into())).context_window(200_000);
    let server = server.start().await.unwrap();
    let tools = [ToolSpec::new("f", "", json!({"type": "object"}))];
    for (name, path, words, settings, refusals) in [
        ("anthropic/claude-haiku-4-5", "", 140_000, json!({}), 0),
        (
            "anthropic/claude-haiku-4-5",
            "",
            1,
            json!({"reasoning": "high", "tool_choice": "required"}),
            0,
        ),
        (
            "anthropic/claude-opus-4-6",
            "",
            1,
            json!({"reasoning": "xhigh", "provider_tools": ["web_search"]}),
            0,
        ),
        (
            "google/gemini-4-argon",
            "",
            1,
            json!({"provider_tools": ["web_fetch"], "service_tier": "flex"}),
            0,
        ),
        ("deepseek/deepseek-flash", "/deepseek", 1, json!({"tool_choice": "required"}), 0),
        ("vllm/scripted", "/vllm/v1", 140_000, json!({"max_output_tokens": 100_000}), 0),
        ("azure/our-gpt4", "/azure/v1", 1, json!({}), 1),
    ] {
        let model = Model::builder(name).env(|_| None).api_key("k").base_url(server.url() + path);
        let settings = serde_json::from_value(settings).unwrap();
        let request = Request {
            settings,
            tools: tools.clone().into(),
            ..Request::new(["word".repeat(words)])
        };
        let stop = model.build().unwrap().stream(request).await.stop;
        assert_eq!((stop.error, server.rejections().len()), (None, refusals), "{name}");
    }
    let body = json!({"model": "claude-haiku-4-5", "max_tokens": 200_000, "messages": [{"role": "user", "content": "Hi"}]});
    assert!(post(&server, ANTHROPIC, body).await.1.contains("exceed context limit"));
}
