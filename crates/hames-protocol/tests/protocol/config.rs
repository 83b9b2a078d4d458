use hames_protocol::*;

use crate::{
    server::{Answer, Server},
    support::*,
};

fn with_env(name: &str, vars: &[(&str, &str)]) -> ModelBuilder {
    let vars: Vec<_> =
        vars.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    Model::builder(name)
        .env(move |wanted| Some(vars.iter().find(|(name, _)| name == wanted)?.1.clone()))
}

#[test]
fn a_mistake_is_named_with_its_remedy() {
    for (builder, words) in [
        (
            with_env("gpt-6", &[]),
            "must be written `vendor/model`; the vendors are anthropic, openai",
        ),
        (with_env("opnai/x", &[]), "unknown vendor `opnai`; the vendors are anthropic, openai"),
        (with_env("google/x", &[("GOOGLE_API_KEY", " ")]), "set GOOGLE_API_KEY or GEMINI_API_KEY"),
        (with_env("compatible/x", &[]), "set COMPATIBLE_BASE_URL"),
        (
            with_env("ollama/x", &[("OLLAMA_BASE_URL", "localhost:11434")]),
            "must start with http://",
        ),
        (
            with_env("llamacpp/x", &[("LLAMACPP_DIALECT", "chat")]),
            "LLAMACPP_DIALECT: unknown dialect `chat`; the dialects are anthropic",
        ),
        (offline("groq/x").dialect(Dialect::Gemini), "`groq` does not speak `gemini`"),
        (offline("groq/x").base_url("https://h/v1/messages"), "`groq` does not speak `anthropic`"),
        (offline("anthropic/x").api_key("secret\nx-more: 1"), "header `x-api-key`"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_base_url_is_taken_as_its_vendor_documents_it() {
    for (name, base, url) in [
        ("anthropic/m", "https://h", "https://h/v1/messages"),
        ("anthropic/m", "https://h/x/v1/", "https://h/x/v1/messages"),
        ("groq/m", "https://h/v4/", "https://h/v4/chat/completions"),
        ("groq/m", "https://api.groq.com", "https://api.groq.com/openai/v1/chat/completions"),
        ("openai/m", "https://api.openai.com/", "https://api.openai.com/v1/responses"),
        ("openai/m", "https://h/v1/chat/completions/", "https://h/v1/chat/completions"),
        ("compatible/m", "https://h/v1/messages", "https://h/v1/messages"),
        (
            "azure/m",
            "https://h/openai/responses?api-version=1",
            "https://h/openai/responses?api-version=1",
        ),
        (
            "google/m",
            "https://h/v1/models/x:generateContent",
            "https://h/v1/models/m:streamGenerateContent?alt=sse",
        ),
        ("ollama/m", "http://h:1", "http://h:1/v1/chat/completions"),
        ("azure/m", "https://h?api-version=1", "https://h/openai/v1/responses?api-version=1"),
        ("google/models/m", "https://h", "https://h/v1beta/models/m:streamGenerateContent?alt=sse"),
        (
            "google/../m?",
            "https://h/v1/projects/p",
            "https://h/v1/projects/p/models/..%2Fm%3F:streamGenerateContent?alt=sse",
        ),
    ] {
        assert_eq!(
            offline(name).base_url(base).build().unwrap().encode(&hello()).unwrap().url.as_str(),
            url
        );
    }
}

#[test]
fn every_vendor_builds_in_every_dialect_that_it_speaks() {
    // At Vertex the model decides the dialect.
    for vendor in Vendor::builtin().into_iter().filter(|it| it.name != "vertex") {
        for &dialect in &vendor.dialects {
            let base = vendor.base_url.clone().unwrap_or("https://h".to_owned());
            let vars = [
                (&*vendor.key_vars[0], "k"),
                (&vendor.base_url_vars[0], &base),
                (&vendor.dialect_var, dialect.as_str()),
            ];
            let model = with_env(&format!("{}/m", vendor.name), &vars).build().unwrap();
            assert_eq!(model.dialect(), dialect);
            assert!(body(&model, &hello()).to_string().contains("Hello"));
        }
    }
}

#[tokio::test]
async fn credentials_go_in_the_header_that_the_vendor_reads() {
    for (name, vars, header) in [
        (
            "anthropic/m",
            &[("ANTHROPIC_API_KEY", "\u{feff}k1\r\n"), ("ANTHROPIC_AUTH_TOKEN", "k2")][..],
            "x-api-key: k1\r\n",
        ),
        ("anthropic/m", &[("ANTHROPIC_AUTH_TOKEN", "k1")], "authorization: Bearer k1\r\n"),
        (
            "google/m",
            &[("GEMINI_API_KEY", "k2"), ("GOOGLE_API_KEY", "k1")],
            "x-goog-api-key: k1\r\n",
        ),
        ("azure/m", &[("AZURE_OPENAI_API_KEY", "k1")], "\napi-key: k1\r\n"),
        ("openai/m", &[("OPENAI_API_KEY", "k1")], "authorization: Bearer k1\r\n"),
        (
            "openai/m",
            &[("OPENAI_API_KEY", "k1"), ("OPENAI_ORG_ID", "o")],
            "openai-organization: o\r\n",
        ),
    ] {
        let server = Server::start([Answer::new(401, "")]).await;
        ask(&with_env(name, vars).base_url(&server.url).build().unwrap()).await;
        let head = &server.seen()[0].head;
        assert!(head.contains(header) && !head.contains("k2"), "{head}");
    }
}

#[test]
fn a_user_adds_a_vendor_without_a_fork() {
    let mut acme = Vendor::new("acme-cloud", Dialect::OpenAiChat, "https://acme.test/v2");
    acme.quirks.max_completion_tokens = true;
    acme.models.push(("big".into(), Capabilities { context_window: 7, ..Capabilities::default() }));
    let model =
        with_env("acme-cloud/big-1", &[("ACME_CLOUD_API_KEY", "k")]).vendor(acme).build().unwrap();
    let mut request = hello();
    request.settings.max_output_tokens = Some(5);
    assert_eq!(body(&model, &request)["max_completion_tokens"], 5);
    assert_eq!(model.info().capabilities.context_window, 7);
}

#[test]
fn an_unknown_model_gets_a_window_that_rules_nothing_out_and_can_be_overridden() {
    let window =
        |builder: ModelBuilder| builder.build().unwrap().info().capabilities.context_window;
    assert_eq!(window(offline("anthropic/claude-sonnet-5-6")), 1_000_000);
    assert_eq!(window(offline("anthropic/something-new")), Capabilities::UNKNOWN_WINDOW);
    let from_env = |value| with_env("ollama/m", &[("HAMES_CONTEXT_WINDOW", value)]);
    assert_eq!(window(from_env("131_072")), 131_072);
    assert_eq!(window(from_env("131072").capabilities(|c| c.context_window = 9)), 9);
    assert!(
        from_env("128k")
            .build()
            .unwrap_err()
            .to_string()
            .contains("HAMES_CONTEXT_WINDOW is `128k`")
    );
    assert_eq!(window(offline("ollama/anything")), 4_096);
    assert_eq!(window(offline("ollama/anything").capabilities(|c| c.context_window = 9)), 9);
}

#[test]
fn a_dialect_has_one_name_everywhere() {
    for dialect in Dialect::ALL {
        assert_eq!(dialect.to_string().parse(), Ok(dialect));
        assert_eq!(serde_json::to_value(dialect).unwrap(), dialect.as_str());
    }
}

#[test]
fn a_key_is_needed_unless_something_else_can_authorise_the_request() {
    let bare = || with_env("openai/m", &[]);
    assert!(matches!(bare().build(), Err(ConfigError::MissingKey { .. })));
    bare().header("Authorization", "Bearer t").build().unwrap();
    bare().before_send(|request| async { Ok(request) }).build().unwrap();
    with_env("ollama/m", &[]).build().unwrap();
}

#[tokio::test]
async fn what_is_set_in_code_wins_over_the_environment() {
    let server = Server::start([Answer::new(401, "")]).await;
    let unused = format!("{}/unused", server.url);
    let vars = [
        ("OPENAI_API_KEY", "unused"),
        ("OPENAI_ORG_ID", "unused"),
        ("OPENAI_BASE_URL", &unused),
        ("OPENAI_DIALECT", "openai-responses"),
    ];
    let model = with_env("openai/m", &vars).base_url(&server.url).dialect(Dialect::OpenAiChat);
    ask(&model.api_key("k").header("OpenAI-Organization", "o").build().unwrap()).await;
    let head = &server.seen()[0].head;
    assert!(head.starts_with("POST /chat/completions") && !head.contains("unused"), "{head}");
}

#[test]
fn a_vendor_replaces_its_namesake_and_its_longest_model_prefix_wins() {
    let mut own = Vendor::new("groq", Dialect::Anthropic, "https://acme.test");
    own.models = [("m", 1), ("m-big", 2), ("m-", 3)]
        .map(|(start, context_window)| {
            (start.into(), Capabilities { context_window, ..Capabilities::default() })
        })
        .into();
    let model = offline("groq/m-big-1").vendor(own).build().unwrap();
    assert_eq!(
        (model.dialect(), model.info().capabilities.context_window),
        (Dialect::Anthropic, 2)
    );
}

#[test]
#[cfg(not(any(feature = "bedrock", feature = "vertex")))]
fn a_cloud_whose_feature_is_off_says_so() {
    for name in ["bedrock", "vertex"] {
        let error = offline(&format!("{name}/m")).build().unwrap_err().to_string();
        assert!(error.contains(&format!("the Cargo feature `{name}`")), "{error}");
    }
}

#[tokio::test]
async fn a_model_in_the_process_is_given_the_body_that_a_server_would_get() {
    let echo = |request: Request, body| {
        EventStream::new(&request.cancel, futures_util::stream::iter([body]), |body, out| {
            out.text(String::from_utf8(body).unwrap());
            out.stop(StopReason::EndTurn);
        })
    };
    let model = with_env("llamacpp/x", &[]).in_process(echo).build().unwrap();
    let mut request = Request::new(["Hi"]);
    let reply = model.stream(request.clone()).await;
    assert_eq!(reply.message.text().as_bytes(), model.encode(&request).unwrap().body);

    request.settings.tool_choice = ToolChoice::Required;
    assert_eq!(model.stream(request).await.stop.error.unwrap().kind, ErrorKind::InvalidRequest);
}
