//! What the server refuses, and what it must not.

use std::{env, fs, path::Path};

use serde_json::{Value, json};

use crate::raw::{ANTHROPIC, CHAT, GEMINI, RESPONSES, agreeable, post};

/// Each body must be refused in these words; where there are none, accepted.
async fn check(path: &str, cases: impl IntoIterator<Item = (Value, &'static str)>) {
    let server = agreeable().await;
    for (body, words) in cases {
        let (status, response) = post(&server, path, &body).await;
        let right = if words.is_empty() { status == 200 } else { status / 100 == 4 };
        assert!(right && response.contains(words), "{body}\nshould get {words:?}, got\n{response}");
    }
}

fn with(mut body: Value, key: &str, value: Value) -> Value {
    body[key] = value;
    body
}

#[tokio::test]
async fn anthropic_refuses_each_history_fault() {
    let body = |messages: Value| json!({"model": "claude-opus-5-6", "max_tokens": 9, "messages": messages});
    let user = |content: Value| json!({"role": "user", "content": content});
    let model = |content: Value| json!({"role": "assistant", "content": content});
    let call = |id| model(json!([{"type": "tool_use", "id": id, "name": "f", "input": {}}]));
    let result = |id| json!({"type": "tool_result", "tool_use_id": id, "content": "ok"});
    let image = |kind| json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": "AAAA"}});
    let (hi, done, text) =
        (user(json!("Hi")), user(json!([result("a")])), json!({"type": "text", "text": "x"}));
    let marked = with(text.clone(), "cache_control", json!({"type": "ephemeral"}));
    let failed =
        with(with(result("a"), "is_error", json!(true)), "content", json!([image("image/png")]));
    let unsigned = json!({"type": "thinking", "thinking": "Hm", "signature": ""});
    let stringly = model(json!([{"type": "tool_use", "id": "a", "name": "f", "input": "{}"}]));
    let tool =
        |schema| with(body(json!([hi])), "tools", json!([{"name": "f", "input_schema": schema}]));
    let open_format = json!({"format": {"type": "json_schema", "schema": {"type": "object"}}});
    check(
        ANTHROPIC,
        [
            (body(json!([hi, call("a"), done])), ""),
            (body(json!([model(json!("Hello")), hi, hi])), ""),
            (body(json!([hi, call("a"), hi])), "ids were found without"),
            (
                body(json!([hi, call("a"), user(json!([text, result("a")]))])),
                "ids were found without",
            ),
            (body(json!([done])), "unexpected `tool_use_id`"),
            (body(json!([hi, call("a"), done, call("a"), done])), "must be unique"),
            (body(json!([hi, call("a|b"), user(json!([result("a|b")]))])), "should match pattern"),
            (body(json!([hi, stringly, done])), "valid dictionary"),
            (body(json!([user(json!(""))])), "must be non-empty"),
            (body(json!([user(json!([]))])), "non-empty content"),
            (
                with(body(json!([hi])), "system", json!([{"type": "text", "text": " "}])),
                "non-whitespace",
            ),
            (body(json!([hi, call("a"), user(json!([failed]))])), "must be type `text`"),
            (
                body(json!([{"role": "system", "content": "x"}, hi])),
                "role 'system' is not supported",
            ),
            (body(json!([hi, model(json!("Well"))])), "prefill"),
            (body(json!([hi, model(json!([unsigned, text])), hi])), "Invalid `signature`"),
            (body(json!([user(json!(vec![marked; 5]))])), "maximum of 4"),
            (body(json!([user(json!([image("image/bmp")]))])), "not supported"),
            (body(json!([user(json!(vec![image("image/png"); 601]))])), "maximum is 600"),
            (body(json!([])), "at least one message"),
            (with(body(json!([hi])), "store", json!(false)), "Extra inputs"),
            (with(body(json!([hi])), "temperature", json!(1)), "deprecated"),
            (
                with(tool(json!({"type": "object"})), "tool_choice", json!({"type": "any"})),
                "tool_choice",
            ),
            (tool(json!({"type": "object", "anyOf": []})), "'anyOf' is not permitted"),
            (with(body(json!([hi])), "output_config", open_format), "additionalProperties"),
        ],
    )
    .await;
}

#[tokio::test]
async fn chat_refuses_each_history_fault_and_vendors_add_their_own() {
    let body = |messages: Value| json!({"model": "m", "messages": messages});
    let one = |id: &str| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let call = |id: &str| json!({"role": "assistant", "tool_calls": [one(id)]});
    let result = |id: &str| json!({"role": "tool", "tool_call_id": id, "content": "ok"});
    let hi = json!({"role": "user", "content": "Hi"});
    let round = |id: &str| body(json!([hi, call(id), result(id)]));
    let image = json!([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]);
    let twice = with(call("a"), "tool_calls", json!([one("a"), one("a")]));
    let loose = json!({"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": false});
    let format = json!({"type": "json_schema", "json_schema": {"name": "x", "strict": true, "schema": loose}});
    check(
        CHAT,
        [
            (round("a"), ""),
            (body(json!([hi, call("a")])), "must be followed by tool messages"),
            (body(json!([hi, call("a"), hi, result("a")])), "must be followed by tool messages"),
            (body(json!([hi, result("a")])), "must be a response to a preceding"),
            (body(json!([hi, twice, result("a"), result("a")])), "Duplicate"),
            (round(&"a".repeat(65)), "length of 1 to 64"),
            (body(json!([hi, {"role": "assistant", "content": null}, hi])), "must have content"),
            (
                body(json!([hi, call("a"), with(result("a"), "content", image.clone())])),
                "only allowed for",
            ),
            (with(round("a"), "tool_choice", json!("auto")), "only allowed when 'tools'"),
            (with(round("a"), "stream_options", json!({})), "only allowed when 'stream'"),
            (with(round("a"), "response_format", format.clone()), "Missing 'a'"),
        ],
    )
    .await;

    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let thought = body(json!([hi, with(call("a"), "reasoning_content", json!("")), result("a")]));
    let abrupt = body(json!([hi, call("abcdefghi"), result("abcdefghi"), hi]));
    for (vendor, body, words) in [
        ("openai", round(&"a".repeat(41)), "maximum length is 40"),
        ("openai", with(round("a"), "tools", json!([])), "Invalid 'tools'"),
        ("mistral", round("abcdefghi"), ""),
        ("mistral", round("call_1"), "with a length of 9"),
        ("mistral", abrupt, "'user' after role 'tool'"),
        ("mistral", with(round("abcdefghi"), "store", json!(false)), "Extra inputs"),
        ("deepseek", with(round("a"), "tools", tools.clone()), "must be passed back"),
        ("deepseek", with(thought.clone(), "tools", tools.clone()), ""),
        ("moonshot", with(round("a"), "tools", tools.clone()), ""),
        (
            "moonshot",
            with(with(round("a"), "tools", tools), "model", json!("kimi-k3")),
            "must be passed back",
        ),
        ("groq", thought.clone(), "is unsupported"),
        ("cerebras", thought, "is unsupported"),
        ("openrouter", with(round("a"), "response_format", format), ""),
        ("llamacpp", body(json!([hi, call("a"), with(result("a"), "content", image)])), ""),
    ] {
        check(&format!("/{vendor}{CHAT}"), [(body, words)]).await;
    }
}

#[tokio::test]
async fn responses_refuses_each_history_fault() {
    let body = |input: Value| json!({"model": "m", "store": false, "input": input});
    let hi = json!({"role": "user", "content": "Hi"});
    let call = json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"});
    let result = json!({"type": "function_call_output", "call_id": "a", "output": "ok"});
    let bare = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let thought = with(bare.clone(), "encrypted_content", json!("gAAAA"));
    let step = |first: &Value| body(json!([hi, first, call, result]));
    let id = |id: &str| body(json!([hi, with(call.clone(), "id", json!(id)), result]));
    let misfiled = json!({"role": "assistant", "content": [{"type": "input_text", "text": "x"}]});
    check(
        RESPONSES,
        [
            (step(&thought), ""),
            (body(json!("Hi")), ""),
            (body(json!([hi, call])), "No tool output found"),
            (body(json!([hi, result])), "No tool call found"),
            (id("call_1"), "begins with 'fc'"),
            (id("fc_faux_1_1_reasoned"), "without its required 'reasoning' item"),
            (body(json!([hi, thought, hi])), "without its required following item"),
            (step(&bare), "Items are not persisted"),
            (step(&with(thought.clone(), "summary", Value::Null)), "summary: Field required"),
            (
                step(&with(bare, "encrypted_content", json!("FauxDamaged"))),
                "invalid_encrypted_content",
            ),
            (step(&misfiled), "Invalid value for this role"),
            (with(body(json!([hi])), "max_output_tokens", json!(15)), ">= 16"),
            (with(body(json!([hi])), "stop", json!(["x"])), "Extra inputs"),
        ],
    )
    .await;
}

#[tokio::test]
async fn gemini_refuses_each_history_fault() {
    let body = |contents: Value| json!({"contents": contents});
    let user = |parts: Value| json!({"role": "user", "parts": parts});
    let model = |parts: Value| json!({"role": "model", "parts": parts});
    let unsigned = json!({"functionCall": {"name": "f", "args": {}}});
    let signed = |signature| with(unsigned.clone(), "thoughtSignature", json!(signature));
    let call = signed("skip_thought_signature_validator");
    let named = |name, response| json!({"functionResponse": {"name": name, "response": response}});
    let (text, result) = (json!({"text": "Hi"}), named("f", json!({"output": "ok"})));
    let hi = user(json!([text]));
    let round = |calls: Value, results: Value| body(json!([hi, model(calls), user(results)]));
    let declared =
        |function| with(body(json!([hi])), "tools", json!([{"functionDeclarations": [function]}]));
    check(
        GEMINI,
        [
            (round(json!([call, unsigned]), json!([result, result])), ""),
            (round(json!([call, unsigned]), json!([result])), "number of function response parts"),
            (round(json!([call]), json!([text])), "number of function response parts"),
            (body(json!([hi, user(json!([result]))])), "function response turn comes immediately"),
            (
                body(json!([model(json!([call])), user(json!([result]))])),
                "function call turn comes immediately",
            ),
            (body(json!([hi, model(json!([text]))])), "ending with a model turn"),
            (round(json!([call]), json!([result, text])), "no text after them"),
            (round(json!([call]), json!([named("", json!({}))])), "Name cannot be empty"),
            (round(json!([call]), json!([named("g", json!({}))])), "no call matches"),
            (
                round(json!([call]), json!([named("f", json!({"a": {"$ref": "x"}}))])),
                "display_name",
            ),
            (round(json!([unsigned]), json!([result])), "missing a thought_signature"),
            (round(json!([signed("FauxDamaged")]), json!([result])), "Corrupted thought signature"),
            (body(json!([user(json!([]))])), "must not be empty"),
            (body(json!([user(json!([{"text": ""}]))])), "empty text"),
            (body(json!([{"role": "system", "parts": [text]}, hi])), "valid role"),
            (declared(json!({"name": "1st"})), "Invalid function name"),
            (
                declared(json!({"name": "f", "parameters": {"$ref": "#"}})),
                "'$ref' is not permitted",
            ),
        ],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs HAMES_ACCEPTED_REQUESTS, a folder of DIALECT.jsonl files of recorded requests"]
async fn accepts_what_real_providers_accepted() {
    let folder = env::var("HAMES_ACCEPTED_REQUESTS").unwrap();
    let server = agreeable().await;
    let (mut accepted, mut refused) = (0, Vec::new());
    for dialect in hames_protocol::Dialect::ALL {
        let file = Path::new(&folder).join(match dialect {
            hames_protocol::Dialect::Bedrock => "../bedrock/accepted-requests.jsonl".into(),
            _ => format!("{dialect}.jsonl"),
        });
        for line in fs::read_to_string(file).unwrap().lines() {
            let recorded: Value = serde_json::from_str(line).unwrap();
            let text = |key: &str| recorded[key].as_str().unwrap();
            // Placeholder ids say nothing about the form that Mistral demands.
            let redacted = recorded["tags"].as_array().unwrap().contains(&json!("redacted-ids"));
            let vendor =
                if redacted && text("vendor") == "mistral" { "any" } else { text("vendor") };
            match post(&server, &format!("/{vendor}{}", text("path")), &recorded["body"]).await {
                (200, _) => accepted += 1,
                _ => refused.push(format!(
                    "{}: {}",
                    text("source"),
                    server.rejections().pop().unwrap()
                )),
            }
        }
    }
    println!("{accepted} accepted, {} refused", refused.len());
    assert!(accepted > 0 && refused.is_empty(), "{}", refused.join("\n"));
}

#[tokio::test]
async fn bedrock_refuses_each_history_fault_and_what_a_maker_lacks() {
    let message = |role, content: Value| json!({"role": role, "content": content});
    let user = |content| message("user", content);
    let tools = json!({"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": {"type": "object"}}}}]});
    let body = |messages: Value| json!({"messages": messages, "toolConfig": tools});
    let (text, point) = (json!({"text": "x"}), json!({"cachePoint": {"type": "default"}}));
    let (hi, said) = (user(json!([text])), message("assistant", json!([text])));
    let call =
        message("assistant", json!([{"toolUse": {"toolUseId": "a", "name": "f", "input": {}}}]));
    let result = |status, block: &Value| json!({"toolResult": {"toolUseId": "a", "status": status, "content": [block]}});
    let answered = |content: Value| body(json!([hi, call, user(content)]));
    let image = json!({"image": {"format": "png", "source": {"bytes": "AAAA"}}});
    let pdf =
        |name| json!({"document": {"format": "pdf", "name": name, "source": {"bytes": "AAAA"}}});
    let unsigned = message(
        "assistant",
        json!([{"reasoningContent": {"reasoningText": {"text": "Hm"}}}, text]),
    );
    let claude = [
        (answered(json!([result("success", &image), text, point])), ""),
        (
            json!({"messages": [hi, call, user(json!([result("success", &text)]))]}),
            "toolConfig field must be defined",
        ),
        (answered(json!([text])), "ids were found without"),
        (answered(json!([result("error", &image)])), "must be type `text`"),
        (body(json!([hi, hi])), "must alternate"),
        (body(json!([hi, said])), "must end with a user"),
        (body(json!([hi, unsigned, hi])), "signature: Field required"),
        (body(json!([user(json!([{"text": " "}]))])), "is blank"),
        (body(json!([user(json!([pdf("a")]))])), "text block must be included"),
        (body(json!([user(json!([text, pdf("a.pdf")]))])), "file name can only"),
        (body(json!([user(json!([text, pdf("a"), pdf("a")]))])), "duplicate document names"),
        (body(json!([user(json!([text, point, point, point, point, point]))])), "maximum of 4"),
        (with(body(json!([hi])), "model", json!("m")), "Extra inputs"),
    ];
    check("/model/us.anthropic.claude-sonnet-4-6/converse", claude).await;
    let nova = [
        (answered(json!([result("success", &pdf("a"))])), "PDF documents"),
        (body(json!([said, hi])), "must start with"),
    ];
    check("/model/us.amazon.nova-lite-v1%3A0/converse", nova).await;
    let others = [
        (answered(json!([result("success", &text)])), ""),
        (answered(json!([result("success", &text), text])), "in the same turn"),
        (answered(json!([result("error", &text)])), "status field"),
        (answered(json!([result("success", &image)])), "image field"),
        (body(json!([user(json!([text, point]))])), "prompt caching"),
        (
            json!({"messages": [hi], "toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}),
            "systemTool",
        ),
    ];
    check("/model/us.meta.llama4/converse", others).await;
}

#[tokio::test]
async fn claude_on_vertex_has_its_model_in_the_path_and_its_version_in_the_body() {
    let body = json!({"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]});
    let versioned = with(body.clone(), "anthropic_version", json!("vertex-2023-10-16"));
    let path =
        "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-5-6:rawPredict";
    let named = with(versioned.clone(), "model", json!("m"));
    check(
        path,
        [
            (versioned, ""),
            (body, "anthropic_version: Field required"),
            (named, "model: Extra inputs"),
        ],
    )
    .await;
}
