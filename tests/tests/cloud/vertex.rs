use std::{fs, process::Command, sync::Arc};

use hames::{
    prelude::*,
    protocol::{Adapter, ErrorKind, Request, gcp_auth::CustomServiceAccount},
};
use hames_eval::{Fault, FauxServer, Recorder, Script, Turn};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{refusal, url, with_env};

const GEMINI: &str = "vertex/gemini-3-pro";
const CLAUDE: &str = "vertex/claude-sonnet-4-5@20250929";
const TOKEN: &str = "ya29.token-0123456789";
const GIVEN: [(&str, &str); 2] = [("GOOGLE_CLOUD_PROJECT", "shop"), ("VERTEX_ACCESS_TOKEN", TOKEN)];

/// The time.
#[tool(read_only)]
async fn clock() -> u8 {
    12
}

#[test]
fn the_address_follows_the_model_the_project_and_the_location() {
    let gemini = "publishers/google/models/gemini-3-pro:streamGenerateContent?alt=sse";
    let claude = "publishers/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict";
    let in_region =
        [&GIVEN[..], &[("CLOUD_ML_REGION", "us-east5"), ("VERTEX_API_KEY", "for Gemini")]].concat();
    for (model, start, end) in [
        (
            with_env(GEMINI, &GIVEN),
            "aiplatform.googleapis.com/v1beta1/projects/shop/locations/global",
            gemini,
        ),
        (
            with_env(CLAUDE, &in_region),
            "us-east5-aiplatform.googleapis.com/v1/projects/shop/locations/us-east5",
            claude,
        ),
        (
            with_env(CLAUDE, &GIVEN).region("eu").project("own"),
            "aiplatform.eu.rep.googleapis.com/v1/projects/own/locations/eu",
            claude,
        ),
        (
            with_env(GEMINI, &[("VERTEX_API_KEY", "key")]),
            "aiplatform.googleapis.com/v1beta1",
            gemini,
        ),
        (
            with_env(CLAUDE, &GIVEN).base_url("https://h/v1/"),
            "h/v1/projects/shop/locations/global",
            claude,
        ),
    ] {
        assert_eq!(url(model), format!("https://{start}/{end}"));
    }
}

#[test]
fn what_is_missing_is_named() {
    assert!(
        refusal(with_env(GEMINI, &GIVEN[1..]))
            .contains("no project for `vertex`; set GOOGLE_CLOUD_PROJECT")
    );
    assert!(refusal(with_env(CLAUDE, &GIVEN[..1])).contains("set GOOGLE_APPLICATION_CREDENTIALS"));
    assert!(refusal(with_env(GEMINI, &GIVEN).project("a/b")).contains("not the name of a project"));
    let pasted = refusal(with_env(
        GEMINI,
        &[("GOOGLE_APPLICATION_CREDENTIALS", r#"{"private_key": "hunter2"}"#)],
    ));
    assert!(
        pasted.contains("does not name a service account's key file")
            && !pasted.contains("hunter2")
    );
}

#[tokio::test]
async fn both_makers_run_tools_with_reasoning_and_the_token_stays_private() {
    for name in [GEMINI, CLAUDE] {
        let script = Script::new()
            .then(Turn::new().thinking("Look.").call("clock", json!({})))
            .then("Noon.");
        let server = FauxServer::builder(script)
            .context_window(1_000_000)
            .api_key(TOKEN)
            .start()
            .await
            .unwrap();
        let (recorder, folder) = (Recorder::start().await.unwrap(), tempfile::tempdir().unwrap());
        let model = recorder.attach(with_env(name, &GIVEN).base_url(server.url())).build().unwrap();
        assert!(model.info().capabilities.context_window >= 200_000);
        let (agent, session) =
            (Agent::builder(model.clone()).tool(clock).build().unwrap(), Session::new());

        assert_eq!(agent.run(&session, "Time?").await.answer(), Ok("Noon.".into()), "{name}");
        server.inject([Fault::respond(
            401,
            &[],
            format!("Bad token {TOKEN} for projects/shop/locations/global"),
        )]);
        let error = model.ask("Hi").await.unwrap_err();
        recorder.save(folder.path().join("vertex.json")).await.unwrap();

        assert_eq!(
            (
                server.rejections(),
                error.to_string().contains("[redacted] for projects/shop/locations/global")
            ),
            (vec![], true)
        );
        let stored = fs::read_to_string(folder.path().join("vertex.json")).unwrap()
            + &session.export().await.unwrap();
        assert!(!stored.contains(TOKEN));
    }
}

/// A service account with a new key, whose token endpoint is on loopback and gives these answers in turn.
async fn service_account(answers: Vec<(u16, serde_json::Value)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let token_uri = format!("http://{}/token", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for (status, body) in answers {
            let (mut socket, _) = listener.accept().await.unwrap();
            let body = body.to_string();
            _ = socket.read(&mut [0; 8192]).await.unwrap();
            let head = format!(
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            socket.write_all((head + &body).as_bytes()).await.unwrap();
            _ = socket.read_to_end(&mut Vec::new()).await;
        }
    });
    let key =
        Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]).output().unwrap().stdout;
    let key = String::from_utf8(key).unwrap();
    json!({"project_id": "from-key", "private_key": key, "client_email": "a@example.com", "token_uri": token_uri}).to_string()
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_service_accounts_token_is_renewed_when_it_expires() {
    let token =
        |token: &str, seconds: u32| (200, json!({"access_token": token, "expires_in": seconds}));
    let key_file = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &key_file,
        service_account(vec![token("ya29.expiring", 1), token(TOKEN, 3600)]).await,
    )
    .unwrap();
    let server = FauxServer::builder(["One.", "Two."]).api_key(TOKEN).start().await.unwrap();
    let variables = [("GOOGLE_APPLICATION_CREDENTIALS", key_file.path().to_str().unwrap())];
    let model = with_env(CLAUDE, &variables).base_url(server.url()).build().unwrap();

    let answers =
        [model.ask("Hi").await.ok(), model.ask("Hi").await.ok(), model.ask("Hi").await.ok()];

    assert_eq!(answers, [None, Some("One.".into()), Some("Two.".into())]);
    assert!(server.received()[0].path.starts_with("/v1/projects/from-key/"));
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_provider_given_in_code_wins_and_its_failure_is_an_auth_error() {
    let account = service_account(vec![(400, json!({"error": "invalid_grant"})); 8]).await;
    let account = Arc::new(CustomServiceAccount::from_json(&account).unwrap());
    let server = FauxServer::start(Script::new()).await.unwrap();
    let model = with_env(GEMINI, &GIVEN)
        .base_url(server.url())
        .google_credentials(account)
        .build()
        .unwrap();

    let error = model.stream(Request::new(["Hi"])).await.stop.error.unwrap();

    assert_eq!((error.kind, server.request_count()), (ErrorKind::Auth, 0), "{error}");
}
