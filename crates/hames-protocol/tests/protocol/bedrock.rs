//! Converse: its binary framing, and what differs between the makers behind it.

use hames_protocol::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{server::*, support::*};

const CLAUDE: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
const NOVA: &str = "us.amazon.nova-2-lite-v1:0";
const LLAMA: &str = "us.meta.llama4-maverick-17b-instruct-v1:0";

fn checksummed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

fn prelude(total: usize, headers: usize) -> Vec<u8> {
    checksummed([total, headers].map(|it| (it as u32).to_be_bytes()).concat())
}

fn message(headers: &[u8], payload: &str) -> Vec<u8> {
    checksummed(
        [&prelude(16 + headers.len() + payload.len(), headers.len()), headers, payload.as_bytes()]
            .concat(),
    )
}

fn header(name: &str, value: &str) -> Vec<u8> {
    [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
}

fn event(name: &str, payload: impl ToString) -> Vec<u8> {
    message(&header(":event-type", name), &payload.to_string())
}

fn binary_sample() -> Vec<u8> {
    let frames = sample(Dialect::Bedrock)
        .split("\n\n")
        .filter_map(|it| it.strip_prefix("event: ")?.split_once("\ndata: "));
    frames.flat_map(|(name, payload)| event(name, payload)).collect()
}

fn error(stream: Vec<u8>) -> Error {
    reply(Dialect::Bedrock, stream).stop.error.unwrap()
}

#[tokio::test]
async fn a_binary_stream_reads_the_same_however_it_is_split() {
    let (bytes, expected) = (binary_sample(), reply(Dialect::Bedrock, sample(Dialect::Bedrock)));
    for size in [1, 5, 12, 13, 100, bytes.len()] {
        let server = Server::start([Answer::chunks(bytes.chunks(size))]).await;
        let reply = ask(&server.model(Dialect::Bedrock).build().unwrap()).await;
        assert_eq!(
            (reply.message.text(), calls(&reply)),
            (SAMPLE_TEXT.into(), calls(&expected)),
            "{size}"
        );
        assert_eq!(reply.stop.usage, expected.stop.usage);
    }
}

#[test]
fn unknown_events_and_headers_of_every_type_are_skipped() {
    let typed = [0, 0, 1, 2, 4, 8, 2, 2, 8, 16]
        .into_iter()
        .zip(0..)
        .flat_map(|(size, kind)| [vec![1, b'x', kind], vec![0; size]].concat());
    let headers = [typed.collect(), header(":event-type", "novelty")].concat();
    let noise = message(&headers, r#"{"contentBlockIndex":0,"delta":{"text":"no"}}"#);

    assert_eq!(
        decoded(Dialect::Bedrock, [noise, binary_sample()].concat()),
        decoded(Dialect::Bedrock, binary_sample())
    );
}

#[test]
fn any_damaged_or_missing_byte_fails_the_reply_or_at_worst_loses_the_usage() {
    let bytes = binary_sample();
    let whole = reply(Dialect::Bedrock, bytes.clone());
    for at in 1..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x20;
        assert!(error(damaged).retryable, "{at}");
        let cut = reply(Dialect::Bedrock, &bytes[..at]);
        assert!(
            cut.stop.usage.unknown
                && cut.stop.error.map_or(cut.message == whole.message, |it| it.retryable),
            "{at}"
        );
    }
}

#[test]
fn impossible_lengths_are_refused_from_the_prelude_alone() {
    assert!(error(prelude((64 << 20) + 1, 0)).message.contains("limit of 64 MiB"));
    for stream in
        [prelude(15, 0), prelude(20, 5), message(&[9, b'x'], "{}"), message(&[1, b'x', 10], "{}")]
    {
        assert_eq!(error(stream).kind, ErrorKind::Protocol);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_headers_under_valid_checksums_give_a_well_formed_stream(headers in prop::collection::vec(0..12_u8, 0..24)) {
        let reply = reply(Dialect::Bedrock, message(&headers, "{}"));
        prop_assert!(reply.stop.error.is_some());
    }
}

#[test]
fn an_exception_in_the_stream_is_typed_and_keeps_the_text_before_it() {
    let text = event("contentBlockDelta", json!({"contentBlockIndex": 0, "delta": {"text": "Hi"}}));
    for (name, words, kind) in [
        (
            "throttlingException",
            "Too many tokens, please wait before trying again.",
            ErrorKind::RateLimit,
        ),
        (
            "throttlingException",
            "Too many tokens per day, please wait before trying again.",
            ErrorKind::Quota,
        ),
        (
            "validationException",
            "Input is too long for requested model.",
            ErrorKind::ContextOverflow,
        ),
        ("validationException", "No.", ErrorKind::InvalidRequest),
        ("serviceUnavailableException", "No.", ErrorKind::Overloaded),
        ("modelStreamErrorException", "No.", ErrorKind::Server),
    ] {
        let exception =
            message(&header(":exception-type", name), &json!({"message": words}).to_string());
        let unmodelled =
            message(&[header(":error-code", name), header(":error-message", words)].concat(), "");
        for failure in [exception, unmodelled] {
            let reply = reply(Dialect::Bedrock, [&text[..], &failure].concat());
            let error = reply.stop.error.unwrap();
            assert_eq!((&*reply.message.text(), error.kind, &*error.message), ("Hi", kind, words));
        }
    }
}

#[test]
fn a_refusal_is_typed_by_its_status_and_its_words() {
    for (status, body, kind) in [
        (
            403,
            json!({"Message": "The security token included in the request is expired"}),
            ErrorKind::Auth,
        ),
        (400, json!({"message": "The provided model identifier is invalid."}), ErrorKind::NotFound),
        (424, json!({"message": "The model failed."}), ErrorKind::Server),
    ] {
        let error =
            error(format!("HTTP/1.1 {status}\r\nx-amzn-requestid: r1\r\n\r\n{body}").into());
        assert_eq!((error.kind, error.request_id.as_deref()), (kind, Some("r1")));
        assert!(!error.message.contains('{'), "{error}");
    }
}

#[tokio::test]
async fn signed_reasoning_and_built_in_tools_go_back_as_they_came_and_unsigned_reasoning_does_not()
{
    let kept = [
        json!({"reasoningContent": {"redactedContent": "QUJD"}}),
        json!({"toolUse": {"toolUseId": "s", "name": "nova_code_interpreter", "type": "server_tool_use", "input": {"snippet": "1"}}}),
        json!({"toolResult": {"toolUseId": "s", "type": "nova_code_interpreter_result", "status": "success", "content": [{"json": {"stdOut": "1"}}]}}),
        json!({"text": "One."}),
    ];
    let unsigned = json!({"reasoningContent": {"reasoningText": {"text": "Hm."}}});
    let content = [&[unsigned], &kept[..]].concat();
    let whole = json!({"output": {"message": {"content": content}}, "stopReason": "end_turn"});
    let model = converse(NOVA);

    let reply = model.decode(whole.to_string()).await;

    assert_eq!(reply.stop.reason, StopReason::EndTurn);
    let request = Request {
        tools: [weather()].into(),
        ..Request::new([Message::user("Hi"), reply.message, Message::user("More")])
    };
    assert_eq!(body(&model, &request)["messages"][1]["content"], json!(kept));
}

/// Each message as its role's initial and the kinds of its blocks.
fn outline(body: &Value) -> String {
    let kind = |block: &Value| block.as_object().unwrap().keys().next().unwrap().clone();
    let messages = body["messages"].as_array().unwrap().iter().map(|message| {
        let kinds: Vec<_> = message["content"].as_array().unwrap().iter().map(kind).collect();
        format!("{}: {}", &message["role"].as_str().unwrap()[..1], kinds.join(" "))
    });
    messages.collect::<Vec<_>>().join(" | ")
}

fn after_a_result(media: Media, next: Message) -> Request {
    let call = Message::new(Role::Assistant, [Part::ToolCall(ToolCall::new("a", "weather", "{}"))]);
    let result = ToolResult { content: vec![Content::Media(media)], ..ToolResult::new("a", "") };
    Request {
        tools: [weather()].into(),
        ..Request::new(["Hi".repeat(3000).into(), call, result.into(), next])
    }
}

#[test]
fn media_cache_points_and_what_follows_results_go_where_each_maker_takes_them() {
    let (png, pdf) = (|| Media::new("image/png", "x"), || Media::new("application/pdf", "x"));
    let words = || Message::user("And?");
    for (id, request, expected) in [
        (
            CLAUDE,
            after_a_result(png(), words()),
            "u: text cachePoint | a: toolUse | u: toolResult text cachePoint",
        ),
        (
            CLAUDE,
            after_a_result(pdf(), pdf().into()),
            "u: text cachePoint | a: toolUse | u: toolResult cachePoint | a: text | u: document text",
        ),
        (
            NOVA,
            after_a_result(pdf(), words()),
            "u: text cachePoint | a: toolUse | u: toolResult text document text",
        ),
        (
            LLAMA,
            after_a_result(png(), words()),
            "u: text | a: toolUse | u: toolResult | a: text | u: text image text",
        ),
        ("anthropic.claude-3-haiku-20240307-v1:0", Request::new(["a", "b"]), "u: text text"),
    ] {
        assert_eq!(outline(&body(&converse(id), &request)), expected, "{id}");
    }
}

#[test]
fn calls_and_results_become_text_while_no_tools_are_offered() {
    let (model, mut request) =
        (converse(LLAMA), after_a_result(Media::new("image/png", "x"), "And?".into()));
    let with_tools = body(&model, &request);

    request.settings.tool_choice = ToolChoice::None;
    let without = body(&model, &request);

    assert_eq!(
        (outline(&without), &without["toolConfig"]),
        ("u: text | a: text | u: text image text".into(), &Value::Null)
    );
    assert_eq!(without["messages"][1]["content"][0]["text"], "(I called `weather` with {}.)");
    request.settings.tool_choice = ToolChoice::Auto;
    assert_eq!(body(&model, &request), with_tools);
}

#[test]
fn documents_get_legal_and_distinct_names() {
    let named = |name| Part::Media(Media::new("application/pdf", "x").named(name));
    let sent = body(
        &converse(CLAUDE),
        &Request::new([Message::new(
            Role::User,
            ["Q1  report_é.pdf", "Q1  report_é.pdf", "報告"].map(named),
        )]),
    );
    let names = [0, 1, 2].map(|at| sent["messages"][0]["content"][at]["document"]["name"].clone());
    assert_eq!(names, ["Q1 report pdf [1]", "Q1 report pdf [2]", "[3]"]);
}

#[test]
fn an_effort_is_set_in_each_makers_own_field_or_refused() {
    let mut request = hello();
    request.settings.reasoning = Some(Effort::Low);
    for (id, fields) in [
        (CLAUDE, json!({"thinking": {"type": "enabled", "budget_tokens": 2048}})),
        (
            "global.anthropic.claude-opus-4-6-v1",
            json!({"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"}}),
        ),
        (NOVA, json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}})),
        ("qwen.qwen3-32b-v1:0", json!({"reasoning_config": "low"})),
        ("openai.gpt-oss-120b-1:0", json!({"reasoning_effort": "low"})),
        ("deepseek.v3.2", json!({"reasoning_effort": "high"})),
        ("us.xai.grok-4.3", json!({"reasoning": {"effort": "low"}})),
    ] {
        assert_eq!(body(&converse(id), &request)["additionalModelRequestFields"], fields, "{id}");
    }
    assert!(converse(LLAMA).encode(&request).unwrap_err().message.contains("`reasoning`"));
}

#[test]
fn the_model_is_one_escaped_segment_of_the_path() {
    let model = converse("arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1");
    let path = "/model/arn%3Aaws%3Abedrock%3Aeu-west-1%3A123456789012%3Aapplication-inference-profile%2Fa1/converse-stream";
    assert_eq!(model.encode(&hello()).unwrap().url.path(), path);
}

#[test]
fn only_nova_is_sent_provider_tools() {
    let mut request = hello();
    request.settings.provider_tools = vec![ProviderTool::WebSearch, ProviderTool::CodeExecution];
    let tools = ["nova_grounding", "nova_code_interpreter"]
        .map(|name| json!({"systemTool": {"name": name}}));
    assert_eq!(body(&converse(NOVA), &request)["toolConfig"], json!({"tools": tools}));
    assert!(converse(CLAUDE).encode(&request).unwrap_err().message.contains("`web_search`"));

    request.settings.web_access.max_uses = Some(1);
    assert!(converse(NOVA).encode(&request).unwrap_err().message.contains("max_uses"));
}

#[test]
fn audio_video_and_files_in_s3_have_their_own_blocks() {
    let model = offline("compatible/m").dialect(Dialect::Bedrock).base_url("https://h");
    let model = model.capabilities(|it| (it.audio, it.video) = (true, true)).build().unwrap();
    let bytes = json!({"bytes": "eA=="});
    for (media, block) in [
        (Media::new("video/quicktime", "x"), json!({"video": {"format": "mov", "source": bytes}})),
        (Media::new("audio/x-wav", "x"), json!({"audio": {"format": "wav", "source": bytes}})),
        (
            Media::from_url("image/png", "s3://pics/a.png"),
            json!({"image": {"format": "png", "source": {"s3Location": {"uri": "s3://pics/a.png"}}}}),
        ),
    ] {
        assert_eq!(body(&model, &Request::new([media]))["messages"][0]["content"][0], block);
    }
    let elsewhere = Request::new([Media::from_url("image/png", "https://pics.example/a.png")]);
    assert!(model.encode(&elsewhere).unwrap_err().message.contains("`s3://`"));
}

#[test]
fn a_generated_image_is_media_whether_it_comes_whole_or_in_pieces() {
    let piece = |bytes| {
        event(
            "contentBlockDelta",
            json!({"contentBlockIndex": 0, "delta": {"image": {"source": {"bytes": bytes}}}}),
        )
    };
    let start = event(
        "contentBlockStart",
        json!({"contentBlockIndex": 0, "start": {"image": {"format": "png"}}}),
    );
    let streamed = [
        start,
        piece("YQ=="),
        piece("Yg=="),
        event("messageStop", json!({"stopReason": "end_turn"})),
    ]
    .concat();
    let content = json!([{"image": {"format": "png", "source": {"bytes": "YWI="}}}]);
    let whole = json!({"output": {"message": {"content": content}}, "stopReason": "end_turn"});

    for saved in [streamed, whole.to_string().into()] {
        assert_eq!(
            reply(Dialect::Bedrock, saved).message.parts(),
            [Part::Media(Media::new("image/png", "ab"))]
        );
    }
}
