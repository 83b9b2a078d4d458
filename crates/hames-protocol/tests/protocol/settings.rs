use hames_protocol::*;
use serde_json::{Value, json};

use crate::support::*;

fn request(settings: &Value) -> Request {
    let settings = serde_json::from_value(settings.clone()).unwrap();
    Request { settings, tools: [weather()].into(), cache_key: Some("key".into()), ..hello() }
}

#[test]
fn each_setting_goes_where_its_target_reads_it() {
    let sampling = json!({"temperature": 0.5, "top_p": 0.25, "max_output_tokens": 99});
    let (stop, high, off) = (
        json!({"stop_sequences": ["x"]}),
        json!({"reasoning": "high"}),
        json!({"reasoning": "none"}),
    );
    let (required, named) =
        (json!({"tool_choice": "required"}), json!({"tool_choice": {"tool": "weather"}}));
    let (long, code) =
        (json!({"cache_lifetime": "long"}), json!({"provider_tools": ["code_execution"]}));
    let access = json!({"max_uses": 2, "allowed_domains": ["a.example"]});
    let bounded = json!({"provider_tools": ["web_search", "web_fetch"], "web_access": access});
    for (name, settings, expected) in [
        ("anthropic/m", &sampling, json!({"/temperature": 0.5, "/top_p": 0.25, "/max_tokens": 99})),
        ("anthropic/m", &stop, json!({"/stop_sequences": ["x"], "/max_tokens": 4096})),
        ("anthropic/m", &required, json!({"/tool_choice/type": "any"})),
        ("anthropic/m", &named, json!({"/tool_choice/name": "weather"})),
        ("anthropic/m", &off, json!({"/thinking/type": "disabled"})),
        (
            "anthropic/m",
            &json!({"prompt_caching": false}),
            json!({"/messages/0/content/0/cache_control": null}),
        ),
        (
            "anthropic/claude-opus-4-6",
            &high,
            json!({"/thinking/type": "adaptive", "/output_config/effort": "high"}),
        ),
        (
            "anthropic/claude-sonnet-4-20250514",
            &high,
            json!({"/thinking/budget_tokens": 16384, "/output_config": null}),
        ),
        (
            "openai/m",
            &sampling,
            json!({"/temperature": 0.5, "/top_p": 0.25, "/max_output_tokens": 99}),
        ),
        ("openai/m", &named, json!({"/tool_choice/name": "weather", "/prompt_cache_key": "key"})),
        ("openai/gpt-4o", &off, json!({"/reasoning": null, "/include": null})),
        (
            "google/m",
            &sampling,
            json!({"/generationConfig": {"temperature": 0.5, "topP": 0.25, "maxOutputTokens": 99}}),
        ),
        ("google/m", &stop, json!({"/generationConfig/stopSequences": ["x"]})),
        (
            "google/m",
            &named,
            json!({"/toolConfig/functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}}),
        ),
        (
            "google/gemini-2.5-flash",
            &off,
            json!({"/generationConfig/thinkingConfig/thinkingBudget": 0}),
        ),
        (
            "groq/m",
            &sampling,
            json!({"/temperature": 0.5, "/top_p": 0.25, "/max_completion_tokens": 99}),
        ),
        (
            "groq/m",
            &named,
            json!({"/tool_choice/function/name": "weather", "/prompt_cache_key": null}),
        ),
        (
            "groq/m",
            &high,
            json!({"/reasoning_effort": "high", "/stream_options/include_usage": true}),
        ),
        (
            "mistral/m",
            &stop,
            json!({"/stop": ["x"], "/stream_options": null, "/prompt_cache_key": "key"}),
        ),
        (
            "deepseek/m",
            &json!({"reasoning": "medium"}),
            json!({"/thinking/type": "enabled", "/reasoning_effort": "high"}),
        ),
        (
            "deepseek/m",
            &json!({"reasoning": "none", "temperature": 0.5}),
            json!({"/thinking/type": "disabled", "/temperature": 0.5}),
        ),
        (
            "anthropic/claude-sonnet-5-6",
            &json!({}),
            json!({"/thinking": {"type": "adaptive", "display": "summarized"}}),
        ),
        ("anthropic/claude-opus-4-7", &json!({}), json!({"/thinking": null})),
        ("openai/gpt-6.2-sol", &json!({}), json!({"/reasoning": {"summary": "auto"}})),
        ("openai/gpt-6.2-sol", &json!({"reasoning_summaries": false}), json!({"/reasoning": null})),
        (
            "google/gemini-4-argon",
            &json!({}),
            json!({"/generationConfig/thinkingConfig": {"includeThoughts": true}}),
        ),
        (
            "anthropic/claude-haiku-4-5",
            &json!({"reasoning": "high", "tool_choice": "required"}),
            json!({"/thinking/type": "disabled", "/tool_choice/type": "any"}),
        ),
        ("deepseek/m", &required, json!({"/thinking/type": "disabled"})),
        (
            "openai/gpt-4o",
            &json!({"max_output_tokens": 64000}),
            json!({"/max_output_tokens": 16384}),
        ),
        (
            "groq/m",
            &json!({"seed": 7, "parallel_tool_calls": false, "service_tier": "flex"}),
            json!({"/seed": 7, "/parallel_tool_calls": false, "/service_tier": "flex"}),
        ),
        ("mistral/m", &json!({"seed": 7}), json!({"/random_seed": 7, "/seed": null})),
        (
            "google/m",
            &json!({"seed": 7, "service_tier": "priority"}),
            json!({"/generationConfig/seed": 7, "/serviceTier": "priority"}),
        ),
        (
            "anthropic/m",
            &json!({"parallel_tool_calls": false, "service_tier": "standard", "cache_lifetime": "long"}),
            json!({"/tool_choice": {"type": "auto", "disable_parallel_tool_use": true}, "/service_tier": "standard_only", "/tools/0/cache_control/ttl": "1h", "/messages/0/content/0/cache_control/ttl": "1h"}),
        ),
        ("openai/gpt-6.2-sol", &long, json!({"/prompt_cache_options/ttl": "12h"})),
        ("openai/gpt-5.1", &long, json!({"/prompt_cache_retention": "24h"})),
        (
            "openrouter/~anthropic/claude-sonnet-latest",
            &long,
            json!({"/messages/0/content/0/cache_control/ttl": "1h"}),
        ),
        (
            "google/m",
            &json!({"top_p": 0.5, "extra_body": {"google": {"generationConfig": {"topK": 3}, "tools": null}, "openai": {"user": "u"}}}),
            json!({"/generationConfig": {"topP": 0.5, "topK": 3}, "/tools": null, "/user": null}),
        ),
        (
            "anthropic/m",
            &bounded,
            json!({"/tools/1/type": "web_search_20250305", "/tools/1/max_uses": 2, "/tools/2/name": "web_fetch", "/tools/2/allowed_domains": ["a.example"]}),
        ),
        (
            "openai/m",
            &bounded,
            json!({"/tools/1": {"type": "web_search", "filters": {"allowed_domains": ["a.example"]}}, "/tools/2": null, "/max_tool_calls": 2}),
        ),
        (
            "openrouter/m",
            &bounded,
            json!({"/tools/1/type": "openrouter:web_search", "/tools/2/parameters/max_uses": 2}),
        ),
        ("anthropic/m", &code, json!({"/tools/1/name": "code_execution"})),
        ("openai/m", &code, json!({"/tools/1/type": "code_interpreter"})),
        ("groq/m", &code, json!({"/tools/1": {"type": "code_interpreter"}})),
        (
            "google/m",
            &code,
            json!({"/tools/1": {"codeExecution": {}}, "/toolConfig": {"includeServerSideToolInvocations": true}}),
        ),
        (
            "google/m",
            &json!({"provider_tools": ["web_search"], "tool_choice": "none"}),
            json!({"/tools/1": null}),
        ),
        (
            "openai/m",
            &json!({"provider_tools": ["image_generation"]}),
            json!({"/tools/1/type": "image_generation"}),
        ),
        ("qwen/m", &off, json!({"/enable_thinking": false})),
        ("together/m", &high, json!({"/reasoning/enabled": true})),
        ("llamacpp/m", &high, json!({"/chat_template_kwargs/enable_thinking": true})),
        ("llamacpp/m", &required, json!({"/tool_choice": "required"})),
        (
            "llamacpp/m",
            &json!({"tool_choice": "none"}),
            json!({"/tools": null, "/tool_choice": null}),
        ),
        (
            "openrouter/anthropic/m",
            &high,
            json!({"/messages/0/content/0/cache_control/type": "ephemeral"}),
        ),
    ] {
        let body = body(&offline(name).build().unwrap(), &request(settings));
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(
                body.pointer(pointer).unwrap_or(&Value::Null),
                value,
                "{name} {pointer} in {body}"
            );
        }
    }
}

#[test]
fn a_setting_that_would_be_ignored_is_an_error() {
    let schema = json!({"output_schema": {"name": "n", "schema": {"type": "object"}}});
    for (name, settings, words) in [
        ("openai/m", json!({"stop_sequences": ["x"]}), "`stop_sequences`"),
        ("openai/gpt-4o", json!({"reasoning": "low"}), "`reasoning`"),
        (
            "openai/m",
            json!({"tool_choice": {"tool": "wether"}}),
            "`wether`, which is not among the tools",
        ),
        ("deepseek/m", json!({"temperature": 0.5}), "`temperature`"),
        ("google/gemini-4-neon", json!({"top_p": 0.5}), "`top_p`"),
        ("google/gemini-4-argon", json!({"reasoning": "none"}), "`reasoning: none`"),
        ("llamacpp/m", json!({"tool_choice": {"tool": "weather"}}), "names a tool"),
        ("ollama/m", json!({"tool_choice": "required"}), "requires a call"),
        ("anthropic/claude-sonnet-5-6", json!({"tool_choice": "required"}), "forces a call"),
        ("openai/gpt-6.2-sol", json!({"reasoning": "none"}), "`reasoning: none`"),
        ("anthropic/m", json!({"seed": 1}), "`seed`"),
        ("anthropic/m", json!({"service_tier": "flex"}), "`flex`"),
        ("google/m", json!({"parallel_tool_calls": false}), "`parallel_tool_calls: false`"),
        ("groq/m", json!({"cache_lifetime": "long"}), "`cache_lifetime`"),
        ("llamacpp/m", json!({"provider_tools": ["web_search"]}), "provider tool `web_search`"),
        ("openai/m", json!({"provider_tools": ["web_fetch"]}), "without `web_search`"),
        (
            "google/gemini-2.5-pro",
            json!({"provider_tools": ["web_search"]}),
            "together with other tools",
        ),
        (
            "google/m",
            json!({"provider_tools": ["web_search"], "web_access": {"allowed_domains": ["a"]}}),
            "`web_access.allowed_domains`",
        ),
        ("zai/m", schema.clone(), "`output_schema`"),
        ("anthropic/m", schema, "an object with free keys"),
        (
            "anthropic/claude-haiku-4-5",
            json!({"reasoning": "low", "max_output_tokens": 1024}),
            "above 1024",
        ),
    ] {
        let error = offline(name).build().unwrap().encode(&request(&settings)).unwrap_err();
        assert!(
            error.kind == ErrorKind::InvalidRequest && error.message.contains(words),
            "{name}: {error}"
        );
    }
}

#[test]
fn settings_that_make_no_sense_are_refused_by_every_dialect() {
    let no_tools = Settings { tool_choice: ToolChoice::Required, ..Settings::default() };
    let not_a_number = Settings { temperature: Some(f64::NAN), ..Settings::default() };
    for dialect in Dialect::ALL {
        for settings in [no_tools.clone(), not_a_number.clone()] {
            let error = native(dialect).encode(&Request { settings, ..hello() }).unwrap_err();
            assert_eq!(error.kind, ErrorKind::InvalidRequest);
        }
    }
}

#[test]
fn a_cache_key_that_cannot_be_a_header_is_hashed() {
    let header = |key: &str| {
        let request = Request { cache_key: Some(key.into()), ..hello() };
        native(Dialect::OpenAiChat).encode(&request).unwrap().headers["x-session-id"].clone()
    };
    assert_eq!(header("a\r\nx: 1").len(), 16);
    assert_ne!(header(&"a".repeat(99)), header(&"a".repeat(98)));
}

#[test]
fn each_effort_is_sent_as_the_level_or_budget_of_its_target() {
    let named = json!(["low", "medium", "high", "xhigh", "max"]);
    let level = "/generationConfig/thinkingConfig/thinkingLevel";
    for (name, pointer, expected) in [
        ("anthropic/claude-opus-5", "/output_config/effort", &named),
        (
            "anthropic/claude-haiku-4-5",
            "/thinking/budget_tokens",
            &json!([2048, 8192, 16384, 24576, 48000]),
        ),
        (
            "anthropic/claude-opus-4-6",
            "/output_config/effort",
            &json!(["low", "medium", "high", "high", "max"]),
        ),
        ("openai/gpt-5.1", "/reasoning/effort", &json!(["low", "medium", "high", "high", "high"])),
        ("openai/gpt-5-pro", "/reasoning/effort", &json!(["high", "high", "high", "high", "high"])),
        ("openai/m", "/reasoning/effort", &named),
        ("groq/m", "/reasoning_effort", &named),
        ("openrouter/m", "/reasoning/effort", &named),
        ("deepseek/m", "/reasoning_effort", &json!(["low", "high", "high", "max", "max"])),
        ("google/gemini-4-neon", level, &json!(["LOW", "MEDIUM", "HIGH", "XHIGH", "XHIGH"])),
        ("google/gemini-4-argon", level, &json!(["LOW", "MEDIUM", "HIGH", "HIGH", "HIGH"])),
        (
            "google/gemini-2.5-flash",
            "/generationConfig/thinkingConfig/thinkingBudget",
            &json!([2048, 8192, 16384, 24576, 24576]),
        ),
    ] {
        let model = offline(name).build().unwrap();
        let sent =
            [Effort::Low, Effort::Medium, Effort::High, Effort::XHigh, Effort::Max].map(|effort| {
                let settings = Settings { reasoning: Some(effort), ..Settings::default() };
                body(&model, &Request { settings, ..hello() }).pointer(pointer).cloned()
            });
        assert_eq!(&json!(sent), expected, "{name}");
    }
}

#[test]
fn a_cache_key_goes_only_where_the_vendor_takes_it() {
    let sent = |hint| {
        let mut vendor = Vendor::new("acme", Dialect::OpenAiChat, "https://acme.test");
        vendor.quirks.cache_hint = hint;
        let model = offline("acme/m").vendor(vendor).build().unwrap();
        let sent = model.encode(&request(&json!({})))?;
        let in_body = String::from_utf8_lossy(&sent.body).contains("prompt_cache_key");
        let in_headers = sent.headers.iter().filter(|(_, value)| *value == "key");
        Ok::<_, Error>((in_body, in_headers.map(|(name, _)| name.to_string()).collect::<Vec<_>>()))
    };
    assert_eq!(sent(CacheHint::None), Ok((false, vec![])));
    assert_eq!(sent(CacheHint::Body), Ok((true, vec![])));
    assert_eq!(sent(CacheHint::Header("x-cache".into())), Ok((false, vec!["x-cache".into()])));
    assert!(
        sent(CacheHint::Header("x cache".into()))
            .unwrap_err()
            .message
            .contains("not a header name")
    );
}

#[test]
fn cache_markers_go_only_to_the_routed_models_that_need_them() {
    let marked = |name, caching: bool| {
        let request = request(&json!({"prompt_caching": caching}));
        body(&offline(name).build().unwrap(), &request).to_string().contains("cache_control")
    };
    assert!(marked("openrouter/anthropic/m", true));
    assert!(!marked("openrouter/anthropic/m", false) && !marked("openrouter/openai/m", true));
}

#[test]
fn a_files_name_reaches_the_dialects_that_show_it() {
    let request = Request::new([Media::new("application/pdf", "%PDF").named("lease.pdf")]);
    for dialect in Dialect::ALL {
        let named = body(&native(dialect), &request).to_string().contains("lease.pdf");
        assert_eq!(named, !matches!(dialect, Dialect::Gemini | Dialect::Bedrock), "{dialect}");
    }
}

#[test]
fn media_goes_by_url_or_file_id_and_as_audio_video_or_text_where_the_model_takes_it() {
    let (image, pdf) = ("image/png", "application/pdf");
    let linked = |kind| Media::from_url(kind, "https://a.example/\"x");
    let url = json!("https://a.example/\"x");
    let utf16 = Media::new("text/csv", b"\xff\xfea\0,\0\xe9\0").named("a.csv");
    for (name, media, pointer, expected) in [
        ("anthropic/m", linked(pdf), "/messages/0/content/0/source/url", &url),
        ("openai/m", linked(image), "/input/0/content/0/image_url", &url),
        ("openai/m", linked(pdf), "/input/0/content/0/file_url", &url),
        ("openrouter/m", linked("video/mp4"), "/messages/0/content/0/video_url/url", &url),
        ("google/m", linked("video/mp4"), "/contents/0/parts/0/fileData/fileUri", &url),
        (
            "anthropic/m",
            Media::from_file_id(image, "anthropic", "f"),
            "/messages/0/content/0/source",
            &json!({"type": "file", "file_id": "f"}),
        ),
        (
            "openai/m",
            Media::from_file_id(pdf, "openai", "f"),
            "/input/0/content/0/file_id",
            &json!("f"),
        ),
        (
            "google/gemini-4-argon",
            Media::new("audio/wav", "a"),
            "/contents/0/parts/0/inlineData/mimeType",
            &json!("audio/wav"),
        ),
        (
            "mistral/voxtral-small-latest",
            Media::new("audio/mpeg", "a"),
            "/messages/0/content/0/input_audio/format",
            &json!("mp3"),
        ),
        (
            "groq/m",
            utf16,
            "/messages/0/content",
            &json!("<file name=\"a.csv\" type=\"text/csv\">\na,é\n</file>"),
        ),
    ] {
        let stored: Media = serde_json::from_value(json!(media)).unwrap();
        let body = body(&offline(name).build().unwrap(), &Request::new([stored]));
        assert_eq!(body.pointer(pointer), Some(expected), "{name}: {body}");
    }
}

#[test]
fn media_that_cannot_be_sent_fails_a_new_prompt_and_is_a_note_in_an_answered_one() {
    for (media, words) in [
        (Media::from_file_id("application/pdf", "openai", "f"), "uploaded to `openai`"),
        (Media::new("audio/wav", "a"), "`audio/wav`"),
    ] {
        let (model, mut request) = (native(Dialect::Anthropic), Request::new([media]));
        assert!(model.encode(&request).unwrap_err().message.contains(words));
        request.messages.extend([Message::assistant("Seen."), "And now?".into()]);
        assert!(body(&model, &request).to_string().contains(words));
    }
}
