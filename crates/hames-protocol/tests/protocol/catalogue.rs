//! A model's limits and price: from the catalogue, from the server, or from its errors.

use hames_protocol::*;
use serde_json::{Value, json};

use crate::{
    server::{Answer, Server},
    support::*,
};

fn known(name: &str) -> Capabilities {
    offline(name).base_url("https://h").build().unwrap().info().capabilities
}

fn window(model: &Model) -> u64 {
    model.info().capabilities.context_window
}

#[test]
fn an_id_is_matched_with_its_date_its_alias_and_behind_a_router() {
    for (name, window, output, priced) in [
        ("anthropic/claude-haiku-4-5", 200_000, 64_000, true),
        ("anthropic/claude-opus-4-8-20260601", 1_000_000, 128_000, true),
        ("anthropic/claude-sonnet-5-6", 1_000_000, 128_000, true),
        ("openai/gpt-4o-mini-2099-01-01", 128_000, 16_384, true),
        ("openai/ft:gpt-4.1-mini-2025-04-14:acme::x1", 1_047_576, 32_768, true),
        ("google/models/gemini-flash-latest", 1_048_576, 65_536, true),
        ("openrouter/anthropic/claude-haiku-4.5", 200_000, 64_000, true),
        ("openrouter/anthropic/claude-haiku-4.5:nitro", 200_000, 64_000, false),
        ("compatible/us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000, 64_000, false),
        // Newer than the table.
        ("anthropic/claude-opus-9", 1_000_000, 128_000, false),
        ("openrouter/anthropic/claude-sonnet-9.1", 1_000_000, 128_000, false),
        // Nothing is known of these.
        ("azure/support-bot", Capabilities::UNKNOWN_WINDOW, 4_096, false),
        ("azure/gpt-4-ours", Capabilities::UNKNOWN_WINDOW, 4_096, false),
        ("vllm/gpt-4o", Capabilities::UNKNOWN_WINDOW, 4_096, false),
    ] {
        let found = known(name);
        assert_eq!(
            (found.context_window, found.max_output_tokens, found.price.is_some()),
            (window, output, priced),
            "{name}"
        );
    }
    assert!(known("deepseek/deepseek-flash").vision && !known("deepseek/deepseek-v4-pro").vision);
}

#[test]
fn popular_models_have_their_windows() {
    let rows = Vec::from_iter(include_str!("popular.txt").lines().skip(1));
    for row in &rows {
        let (name, expected) = row.split_once(' ').unwrap();
        let (vendor, id) = name.split_once('/').unwrap();
        let found = Vendor::new(vendor, Dialect::OpenAiChat, "").capabilities(id).context_window;
        let ratio = found as f64 / expected.parse::<f64>().unwrap();
        assert!((0.9..=1.1).contains(&ratio), "{row}: {found}");
    }
    assert_eq!(rows.len(), 60);
}

#[test]
fn rows_from_all_over_the_table_are_found_by_their_own_ids() {
    let (mut vendor, mut rows) = (Vendor::new("", Dialect::OpenAiChat, ""), 0);
    for line in
        include_str!("../../src/vendor/models.tsv").lines().filter(|it| !it.starts_with('#'))
    {
        let columns: Vec<_> = line.split('\t').collect();
        if let [section] = columns[..] {
            vendor.name = section.trim_matches(['[', ']']).to_owned();
        } else if rows % 7 == 0 {
            assert_eq!(
                vendor.capabilities(columns[0]).context_window.to_string(),
                columns[1],
                "{line}"
            );
        }
        rows += 1;
    }
    assert!(rows > 1000);
}

async fn cost(name: &str, settings: Value, usage: Value) -> Option<f64> {
    let frames = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_stop"}),
    ];
    let server = Server::start([Answer::ok(sse(frames))]).await;
    let model = offline(name).base_url(&server.url).build().unwrap();
    let request = Request { settings: serde_json::from_value(settings).unwrap(), ..hello() };
    let cost = model.stream(request).await.stop.charges(&model.info(), 0)[0].cost;
    cost.map(|dollars| (dollars * 1e6).round() / 1e6)
}

#[tokio::test]
async fn a_cost_counts_cache_reads_writes_searches_and_surcharges() {
    let usage = json!({"input_tokens": 1000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 2000,
        "output_tokens": 100, "server_tool_use": {"web_search_requests": 2}});
    // $3, $0.30, $3.75 or $6, and $15 for a million tokens; $0.01 for a search.
    let sonnet = "anthropic/claude-sonnet-4-5";
    assert_eq!(cost(sonnet, json!({}), usage.clone()).await, Some(0.035));
    assert_eq!(cost(sonnet, json!({"cache_lifetime": "long"}), usage.clone()).await, Some(0.0395));
    assert_eq!(cost(sonnet, json!({"service_tier": "priority"}), usage.clone()).await, None);
    assert_eq!(cost("anthropic/claude-sonnet-9", json!({}), usage).await, None);
    // $0.10 for a million, and five times that above 100,000.
    for (tokens, dollars) in [(100_000, 0.01), (200_000, 0.1)] {
        let usage = json!({"input_tokens": tokens, "output_tokens": 0});
        assert_eq!(cost("anthropic/claude-haiku-5-5", json!({}), usage).await, Some(dollars));
    }
    let flex = Settings { service_tier: Some(ServiceTier::Flex), ..Settings::default() };
    assert_eq!(
        known("openai/gpt-5").price.unwrap().under(&flex).unwrap().cost(Usage::new(0, 1_000_000)),
        5.0
    );
}

#[tokio::test]
async fn audio_and_a_generated_image_make_the_cost_unknown_rather_than_too_low() {
    let (text, image) =
        (json!({"text": "Hi"}), json!({"inlineData": {"mimeType": "image/png", "data": "AAAA"}}));
    let heard =
        Request::new([Message::new(Role::User, [Part::Media(Media::new("audio/wav", "RIFF"))])]);
    for (request, part, is_known) in
        [(hello(), &text, true), (heard, &text, false), (hello(), &image, false)]
    {
        let frame = json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 5, "candidatesTokenCount": 1290}});
        let server = Server::start([Answer::ok(sse([frame]))]).await;
        let model = offline("google/gemini-2.5-flash").base_url(&server.url).build().unwrap();
        let stop = model.stream(request).await.stop;
        assert_eq!(
            (stop.error.clone(), stop.charges(&model.info(), 0)[0].cost.is_some()),
            (None, is_known)
        );
    }
}

#[test]
fn a_cost_that_a_router_states_needs_no_price() {
    let usage = json!({"usage": {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.25}});
    let stop = reply(Dialect::OpenAiChat, sse([chat_finish("stop"), usage])).stop;
    assert_eq!(stop.charges(&ModelInfo::default(), 0)[0].cost, Some(0.25));
}

fn refusal(status: u16, words: &str) -> Answer {
    Answer::new(status, json!({"error": {"message": words}}).to_string())
}

#[tokio::test]
async fn an_unknown_window_is_learned_from_the_overflow() {
    for (words, learned) in [
        ("prompt is too long: 9000 tokens > 8192 maximum", true),
        (
            "This model's maximum context length is 8,192 tokens. However, you requested 9000 tokens",
            true,
        ),
        ("`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000 `inputs` tokens", true),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", true),
        (
            "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
            true,
        ),
        (
            "Prompt contains 9000 tokens and 0 draft tokens, too large for model with 8192 maximum context length",
            true,
        ),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", true),
        ("Range of input length should be [1, 8192]", true),
        ("Request too large for m on tokens per min (TPM): Limit 8192, Requested 9000", false),
        ("Request payload size exceeds the limit: 8192 bytes.", false),
        ("Your input exceeds the context window of this model.", false),
    ] {
        let server = Server::start([refusal(422, words)]).await;
        let model = server.model(Dialect::OpenAiChat).build().unwrap();
        assert_eq!(ask(&model).await.stop.error.unwrap().kind, ErrorKind::ContextOverflow);
        assert_eq!(
            window(&model),
            if learned { 8192 } else { Capabilities::UNKNOWN_WINDOW },
            "{words}"
        );
    }
}

#[tokio::test]
async fn the_output_limit_is_fitted_beside_the_prompt() {
    let words = "input length and `max_tokens` exceed context limit: 180000 + 42496 > 200000";
    let server = Server::start([refusal(400, words), Answer::ok(sample(Dialect::Anthropic))]).await;
    let model = offline("anthropic/claude-haiku-4-5").base_url(&server.url).build().unwrap();

    let reply = model.stream(Request::new(["word".repeat(140_000)])).await;

    let limit =
        |body: &str| serde_json::from_str::<Value>(body).unwrap()["max_tokens"].as_u64().unwrap();
    let limits = Vec::from_iter(server.seen().iter().map(|seen| limit(&seen.body)));
    assert_eq!((reply.stop.error, limits), (None, vec![42_496, 20_000]));
}

#[test]
fn the_output_limit_follows_a_history_that_grows_or_is_edited() {
    let model = offline("anthropic/claude-haiku-4-5").build().unwrap();
    let limit = |request: &Request| body(&model, request)["max_tokens"].as_u64().unwrap();
    let mut request = Request::new(["word".repeat(140_000)]);
    let (first, earlier) = (limit(&request), request.clone());

    request.messages.extend([Message::assistant("Yes?"), "word".repeat(8_000).into()]);
    let grown = limit(&request);
    assert_eq!(grown, limit(&Request::new(request.messages.to_vec())));
    request.messages.truncate(1);

    assert!(grown < first - 8_000, "{grown} after {first}");
    assert_eq!([limit(&request), limit(&earlier)], [first; 2]);
}

#[tokio::test]
async fn a_local_server_is_asked_for_its_window_once() {
    let json = |value: Value| Answer::ok(value.to_string());
    let loaded = json(json!({"models": [{"name": "m:latest", "context_length": 9000}]}));
    let (idle, plain) = (
        json(json!({"models": []})),
        json(json!({"model_info": {"llama.context_length": 131072}})),
    );
    for (vendor, answers, asked) in [
        (
            "llamacpp",
            vec![json(json!({"default_generation_settings": {"n_ctx": 9000}}))],
            "GET /props?model=m",
        ),
        (
            "vllm",
            vec![json(
                json!({"data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 9000}]}),
            )],
            "GET /v1/models",
        ),
        ("ollama", vec![loaded.clone()], "GET /api/ps"),
        (
            "ollama",
            vec![idle.clone(), json(json!({"parameters": "stop x\nnum_ctx     9000"}))],
            "GET /api/ps,POST /api/show",
        ),
        (
            "ollama",
            vec![idle, plain, json(json!({})), loaded],
            "GET /api/ps,POST /api/show,POST /api/generate,GET /api/ps",
        ),
    ] {
        let server = Server::start(answers.into_iter().chain([Answer::ok(chat_text("Hi"))])).await;
        let model = offline(&format!("{vendor}/m")).base_url(&server.url).build().unwrap();
        let (first, second) = tokio::join!(ask(&model), ask(&model));
        assert_eq!((first.stop.error, second.stop.error, window(&model)), (None, None, 9000));
        let lines = Vec::from_iter(
            server.seen().iter().map(|it| it.head.split(" HTTP").next().unwrap().to_owned()),
        );
        assert_eq!(lines.join(","), asked.to_owned() + &",POST /v1/chat/completions".repeat(2));
    }
}

#[tokio::test]
async fn a_local_server_that_will_not_say_or_need_not_is_still_used() {
    let server = Server::start([Answer::new(404, ""), Answer::ok(chat_text("Hi"))]).await;
    let builder = || offline("llamacpp/m").base_url(&server.url);
    let (silent, set) = (
        builder().build().unwrap(),
        builder().capabilities(|it| it.context_window = 5000).build().unwrap(),
    );
    for model in [&silent, &silent, &set] {
        assert_eq!(ask(model).await.message.text(), "Hi");
    }
    assert_eq!((server.seen().len(), window(&set)), (4, 5000));
}

#[tokio::test]
async fn a_hosted_provider_is_asked_on_request() {
    let routed = json!({"id": "a/m", "context_length": 9000, "top_provider": {"max_completion_tokens": 700}});
    for (name, answer, line) in [
        ("anthropic/m", json!({"max_input_tokens": 9000, "max_tokens": 700}), "GET /v1/models/m "),
        (
            "google/m",
            json!({"inputTokenLimit": 9000, "outputTokenLimit": 700}),
            "GET /v1beta/models/m ",
        ),
        ("openrouter/a/m", json!({"data": [routed]}), "GET /models "),
    ] {
        let server =
            Server::start([Answer::ok(answer.to_string()), refusal(401, "bad key: unused")]).await;
        let model = offline(name).base_url(&server.url).build().unwrap();
        let found = model.discover().await.unwrap().capabilities;
        assert_eq!(
            (found.context_window, found.max_output_tokens, window(&model)),
            (9000, 700, 9000)
        );
        assert!(
            server.seen()[0].head.starts_with(line) && server.seen()[0].head.contains("unused")
        );
        assert_eq!(
            model.discover().await.unwrap_err().to_string(),
            "auth: bad key: [redacted] (HTTP 401)"
        );
    }
}

#[tokio::test]
async fn what_a_deployment_refuses_to_give_is_not_asked_for_again() {
    for (name, words, member) in [
        (
            "azure/support-bot",
            "Encrypted content is not supported with this model.",
            "encrypted_content",
        ),
        (
            "openai/o3",
            "Your organization must be verified to generate reasoning summaries.",
            "summary",
        ),
    ] {
        let server =
            Server::start([refusal(400, words), Answer::ok(sample(Dialect::OpenAiResponses))])
                .await;
        let model = offline(name).base_url(&server.url).retry(RetryPolicy::none()).build().unwrap();
        assert_eq!([ask(&model).await.stop.error, ask(&model).await.stop.error], [None, None]);
        assert_eq!(
            Vec::from_iter(server.seen().iter().map(|it| it.body.contains(member))),
            [true, false, false]
        );
    }
}
