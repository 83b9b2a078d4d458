use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use hames::{
    prelude::*,
    protocol::{
        Adapter, ErrorKind, ModelBuilder, Request,
        aws_credential_types::{
            Credentials, credential_fn::provide_credentials_fn, provider::error::CredentialsError,
        },
    },
};
use hames_eval::{FauxServer, Recorder, Replay, Script, Turn};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpListener,
};

use crate::{refusal, url, with_env};

const CLAUDE: &str = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0";
const SECRET: &str = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY";
const TOKEN: &str = "session/token+0123456789==";
const KEYS: [(&str, &str); 4] = [
    ("AWS_REGION", "eu-west-1"),
    ("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE"),
    ("AWS_SECRET_ACCESS_KEY", SECRET),
    ("AWS_SESSION_TOKEN", TOKEN),
];

/// The URL, headers and body that a model sends to a port on loopback, which then hangs up.
async fn sent(model: ModelBuilder, path: &str) -> (String, BTreeMap<String, String>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let model = model.base_url(format!("{origin}{path}")).build().unwrap();
    let read = async {
        let (mut reader, mut head) =
            (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while reader.read_line(&mut head).await.unwrap() > 2 {}
        let headers = head.lines().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<String, String> =
            headers.map(|(name, value)| (name.into(), value.into())).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body).await.unwrap();
        (
            format!("{origin}{}", head.split(' ').nth(1).unwrap()),
            headers,
            String::from_utf8(body).unwrap(),
        )
    };
    tokio::join!(read, model.ask("Grüße")).0
}

#[test]
fn the_address_follows_the_region() {
    let key = ("AWS_BEARER_TOKEN_BEDROCK", "key");
    let path = "model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse-stream";
    assert_eq!(
        url(with_env(CLAUDE, &KEYS)),
        format!("https://bedrock-runtime.eu-west-1.amazonaws.com/{path}")
    );
    assert!(
        url(with_env(CLAUDE, &KEYS).region("cn-north-1")).contains("cn-north-1.amazonaws.com.cn/")
    );
    assert!(
        url(with_env(CLAUDE, &[key, ("AWS_DEFAULT_REGION", "us-west-2")])).contains(".us-west-2.")
    );
    assert!(
        url(with_env("bedrock/arn:aws:bedrock:ap-south-1:1:inference-profile/x", &KEYS))
            .contains(".ap-south-1.")
    );
    assert_eq!(
        url(with_env(CLAUDE, &[key, ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "https://h/p/")])),
        format!("https://h/p/{path}")
    );
    assert_eq!(
        with_env(CLAUDE, &KEYS).build().unwrap().info().capabilities.context_window,
        200_000
    );
}

#[test]
fn what_is_missing_is_named() {
    assert!(
        refusal(with_env(CLAUDE, &KEYS[1..])).contains("no region for `bedrock`; set AWS_REGION")
    );
    assert!(
        refusal(with_env(CLAUDE, &KEYS[..2]))
            .contains("AWS_BEARER_TOKEN_BEDROCK or AWS_ACCESS_KEY_ID and")
    );
    assert!(
        refusal(with_env(CLAUDE, &KEYS).region("elsewhere.example/"))
            .contains("not the name of a region")
    );
}

#[tokio::test]
async fn what_is_given_in_code_wins_and_a_key_wins_over_keys_to_sign_with() {
    let both = || with_env(CLAUDE, &[&KEYS[..], &[("AWS_BEARER_TOKEN_BEDROCK", "key")]].concat());
    let own = Credentials::new("AKIDOWN", SECRET, None, None, "test");
    for (model, start, token) in [
        (with_env(CLAUDE, &KEYS), "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/", Some(TOKEN)),
        (both(), "Bearer key", None),
        (both().aws_credentials(own), "AWS4-HMAC-SHA256 Credential=AKIDOWN/", None),
    ] {
        let (_, headers, _) = sent(model, "").await;
        assert!(headers["authorization"].starts_with(start), "{headers:?}");
        assert_eq!(headers.get("x-amz-security-token").map(String::as_str), token);
    }
}

#[tokio::test]
#[ignore = "needs Python with botocore"]
async fn a_signature_equals_botocores() {
    let arn = "bedrock/arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1";
    let edited = with_env(CLAUDE, &KEYS).before_send(async |mut request| {
        request.headers.insert("x-amzn-bedrock-trace", "ENABLED  twice".parse()?);
        request.body = r#"{"edited":true}"#.into();
        Ok(request)
    });
    for (model, path, token) in [
        (with_env(CLAUDE, &KEYS), "", Some(TOKEN)),
        (with_env(arn, &KEYS[..3]), "/a b/c?z=1&a=%2F", None),
        (edited, "", Some(TOKEN)),
    ] {
        let (url, headers, body) = sent(model, path).await;
        let input =
            json!({"url": url, "headers": headers, "body": body, "secret": SECRET, "token": token});

        let mut python = Command::new("python3");
        python.args(["-c", include_str!("sign.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut python = python.spawn().unwrap();
        python.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();

        let signed: Value =
            serde_json::from_slice(&python.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(signed, headers["authorization"], "{url}");
    }
}

#[tokio::test]
async fn credentials_are_kept_until_they_are_about_to_expire() {
    let server = FauxServer::start(Script::from_fn(|_| "Hi.".into())).await.unwrap();
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let provider = provide_credentials_fn(move || {
        let seconds = [Some(30), None, Some(3600)][count.fetch_add(1, Relaxed)];
        async move {
            let expiry = SystemTime::now()
                + Duration::from_secs(
                    seconds.ok_or(CredentialsError::provider_error("the role is gone"))?,
                );
            Ok(Credentials::new("AKID", SECRET, None, Some(expiry), "test"))
        }
    });
    let model = with_env(CLAUDE, &KEYS[..1])
        .base_url(server.url())
        .aws_credentials(provider)
        .build()
        .unwrap();

    model.ask("Hi").await.unwrap();
    let error = model.stream(Request::new(["Hi"])).await.stop.error.unwrap();
    let answers = futures_util::future::join_all((0..5).map(|_| model.ask("Hi"))).await;

    assert!(error.kind == ErrorKind::Auth && error.message.contains("the role is gone"), "{error}");
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!((asked.load(Relaxed), server.request_count()), (3, 6));
}

#[tokio::test]
async fn a_token_stays_out_of_errors_and_recordings_which_replay_with_no_credentials() {
    let echo = Turn::new()
        .error(ErrorKind::Auth, format!("The canonical string is x-amz-security-token:{TOKEN}"));
    let server = FauxServer::start([echo, "Hello.".into()]).await.unwrap();
    let (recorder, folder) = (Recorder::start().await.unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("bedrock.json");
    let model = recorder.attach(with_env(CLAUDE, &KEYS).base_url(server.url())).build().unwrap();

    let recorded = [model.ask("Hi").await, model.ask("Again").await];
    recorder.save(&path).await.unwrap();

    let seen = format!(
        "{recorded:?} {model:?} {:?} {}",
        server.received(),
        fs::read_to_string(&path).unwrap()
    );
    assert!(
        seen.contains("[redacted]") && !seen.contains(TOKEN) && !seen.contains(SECRET),
        "{seen}"
    );
    let replay = Replay::open(&path).await.unwrap();
    let model = replay.attach(with_env(CLAUDE, &[]).base_url(server.url())).build().unwrap();
    assert_eq!([model.ask("Hi").await, model.ask("Again").await], recorded);
}
