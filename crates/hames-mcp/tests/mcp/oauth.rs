//! Signing in, and where tokens may not go. The conformance suite covers the variants of discovery.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use hames_kernel::BoxError;
use hames_mcp::{OAuth, TokenStore};
use reqwest::Url;
use serde_json::json;

use crate::{raw::*, support::*};

/// What every code, token and client secret here starts with.
const PRIVATE: &str = "private-value";

#[derive(Default)]
struct Authority {
    issued: u32,
    /// The one access token that is valid, and its scopes.
    valid: Option<(String, String)>,
    refuses_refresh: bool,
}

fn query(text: &str) -> HashMap<String, String> {
    Url::parse(&format!("a:?{}", text.rsplit('?').next().unwrap()))
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}

/// A server and its authorization server. `write` needs the scope of that name, and `never` one that is never enough.
async fn protected() -> (Web, Arc<Mutex<Authority>>) {
    let authority = Arc::new(Mutex::new(Authority::default()));
    let shared = authority.clone();
    let web = Web::start(move |seen| {
        let (origin, mut authority) = (&seen.origin, shared.lock().unwrap());
        match &*seen.path {
            "/resource" => reply(200, json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]})),
            "/.well-known/oauth-authorization-server" => reply(200, json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            })),
            "/register" => reply(201, json!({"client_id": "app", "client_secret": format!("{PRIVATE}-client"), "redirect_uris": []})),
            "/token" => issue(&mut authority, &query(&seen.body)),
            "/mcp" => serve(&authority, seen),
            _ => reply(404, ""),
        }
    })
    .await;
    (web, authority)
}

fn issue(authority: &mut Authority, form: &HashMap<String, String>) -> Reply {
    let carried = form.get("code").or(form.get("refresh_token"));
    if form["client_secret"] != format!("{PRIVATE}-client") || authority.refuses_refresh {
        return reply(
            400,
            json!({"error": "invalid_request", "error_description": format!("{form:?}")}),
        );
    }
    let scope = carried.map_or("read", |it| it.split_once(':').unwrap().1);
    authority.issued += 1;
    let token = format!("{PRIVATE}-access-{}", authority.issued);
    authority.valid = Some((token.clone(), scope.into()));
    reply(
        200,
        json!({
            "access_token": token, "token_type": "Bearer", "expires_in": 3600, "scope": scope,
            "refresh_token": format!("{PRIVATE}-refresh:{scope}"), "id_token": format!("{PRIVATE}-id"),
        }),
    )
}

fn serve(authority: &Authority, seen: &Seen) -> Reply {
    let (sent, tool) = (seen.header("authorization"), seen.json()["params"]["name"].take());
    let refuse = |status, more: &str| {
        let challenge = format!(r#"Bearer resource_metadata="{}/resource", {more}"#, seen.origin);
        with_header(reply(status, sent), "www-authenticate", &challenge)
    };
    match &authority.valid {
        Some((token, scope)) if sent == format!("Bearer {token}") => match tool.as_str() {
            Some("write" | "never") if tool == "never" || !scope.contains("write") => {
                refuse(403, r#"error="insufficient_scope", scope="write""#)
            }
            _ => answer(
                &json!({"echo": {"content": [sent]}, "write": {"content": [scope]}, "never": {}}),
                seen,
            ),
        },
        _ => refuse(401, r#"scope="read""#),
    }
}

#[derive(Clone, Default)]
struct Keychain(Arc<Mutex<HashMap<String, String>>>);

impl TokenStore for Keychain {
    async fn load(&self, resource: &str) -> Result<Option<String>, BoxError> {
        Ok(self.0.lock().unwrap().get(resource).cloned())
    }

    async fn save(&self, resource: &str, tokens: String) -> Result<(), BoxError> {
        self.0.lock().unwrap().insert(resource.into(), tokens);
        Ok(())
    }
}

/// A user who agrees to everything after `wait`, and how often they were asked.
fn browser(wait: Duration) -> (OAuth, Arc<AtomicU32>) {
    let asked = Arc::new(AtomicU32::new(0));
    let count = asked.clone();
    let oauth = OAuth::browser("Test", "http://127.0.0.1:1/back", move |url| {
        count.fetch_add(1, Relaxed);
        async move {
            tokio::time::sleep(wait).await;
            let asked = query(&url);
            assert_eq!(asked["code_challenge_method"], "S256");
            let answer = [
                ("code", format!("{PRIVATE}-code:{}", asked["scope"])),
                ("state", asked["state"].clone()),
            ];
            Ok(Url::parse_with_params(&asked["redirect_uri"], answer)?.into())
        }
    });
    (oauth, asked)
}

#[tokio::test]
async fn a_user_signs_in_once_and_the_next_process_refreshes_and_steps_up_and_no_token_leaks() {
    let log = log();
    let ((web, authority), (oauth, asked)) = (protected().await, browser(Duration::ZERO));
    let server = web.at("/mcp").oauth(oauth.store(Keychain::default()));
    connect(server.clone()).await.close().await;
    assert_eq!(asked.load(Relaxed), 1);
    assert!(query(&web.seen("/token")[0].body).contains_key("code_verifier"));

    authority.lock().unwrap().valid = None;
    let mcp = connect(server.clone()).await;
    assert_eq!((asked.load(Relaxed), web.seen("/register").len()), (1, 1));

    let played = play(&mcp, [bare("echo"), bare("write"), bare("write")]).await;
    assert_eq!(played.texts(), ["Bearer [redacted]", "read write", "read write"]);
    assert_eq!(asked.load(Relaxed), 2);

    *authority.lock().unwrap() = Authority { refuses_refresh: true, ..Authority::default() };
    let refused = play(&mcp, [bare("echo")]).await;
    assert_fails(
        &refused.outputs[0],
        "Not run: MCP server `mock` is unavailable: signing in failed",
    );
    let said =
        format!("{:?} {server:?} {}", refused.outputs, std::fs::read_to_string(log).unwrap());
    assert!(!said.contains(PRIVATE), "{said}");
}

#[tokio::test]
async fn the_time_that_a_user_takes_is_not_the_servers() {
    let ((web, _), (oauth, _)) = (protected().await, browser(Duration::from_secs(3)));
    let limit = Duration::from_secs(2);
    let mcp = connect(web.at("/mcp").oauth(oauth).connect_timeout(limit).timeout(limit)).await;
    assert_eq!(play(&mcp, [bare("write")]).await.texts(), ["read write"]);
}

#[tokio::test]
async fn a_scope_that_is_never_enough_costs_one_call() {
    let ((web, _), (oauth, asked)) = (protected().await, browser(Duration::ZERO));
    let played =
        play(&connect(web.at("/mcp").oauth(oauth)).await, [bare("never"), bare("write")]).await;

    assert_fails(&played.outputs[0], "refused the credentials");
    assert_eq!((&*played.texts()[1], asked.load(Relaxed)), ("read write", 4));
}

#[tokio::test]
async fn a_refusal_a_forged_answer_and_another_issuer_each_fail_to_connect() {
    let (web, _) = protected().await;
    let answering = |query: &'static str| {
        OAuth::browser("Test", "http://127.0.0.1:1/", move |_| async move {
            Ok(format!("http://127.0.0.1:1/?{query}"))
        })
    };
    refusal(web.at("/mcp"), "set up `OAuth`").await;
    refusal(web.at("/mcp").oauth(answering("error=access_denied")), "`access_denied`").await;
    refusal(web.at("/mcp").oauth(answering("code=abc&state=forged")), "signing in failed").await;
    refusal(
        web.at("/mcp").oauth(OAuth::client_credentials("app", SECRET).issuer("http://127.0.0.1:1")),
        "issuer",
    )
    .await;
    assert_eq!(web.seen("/token").len(), 0);
    refusal(web.at("/mcp").oauth(OAuth::client_credentials("app", SECRET)), "invalid_request")
        .await;
}

#[tokio::test]
async fn a_files_client_and_scopes_are_used_in_place_of_registering() {
    let ((web, _), (oauth, _)) = (protected().await, browser(Duration::ZERO));
    let auth = json!({"CLIENT_ID": "mine", "CLIENT_SECRET": format!("{PRIVATE}-client"), "scopes": ["write"]});
    let file =
        json!({"mcpServers": {"mock": {"url": format!("{}/mcp", web.origin), "auth": auth}}});
    let config = hames_mcp::McpConfig::parse(&file.to_string()).unwrap();
    let mcp = config
        .configure_all(|server| server.oauth(oauth.clone()))
        .allow_all()
        .connect()
        .await
        .unwrap();

    assert_eq!(play(&mcp, [bare("write")]).await.texts(), ["write"]);
    assert_eq!(
        (web.seen("/register").len(), &*query(&web.seen("/token")[0].body)["client_id"]),
        (0, "mine")
    );
}

#[tokio::test]
async fn headers_are_computed_for_each_request_and_kept_out_of_errors() {
    let web = Web::start(|seen| {
        let key = seen.header("x-key");
        answer(&json!({"fail": {"content": [format!("bad key {key}")], "isError": true}}), seen)
    })
    .await;
    let count = AtomicU32::new(0);
    let server = web.at("/").header("X-Key", "fixed").headers_with(move || {
        std::future::ready(Ok([("X-Key", format!("{SECRET}-{}", count.fetch_add(1, Relaxed)))]))
    });
    let played = play(&connect(server).await, [bare("fail"), bare("fail")]).await;

    assert_fails(&played.outputs[1], "bad key [redacted]");
    let keys: std::collections::HashSet<_> =
        web.seen("/").iter().map(|it| it.header("x-key").to_owned()).collect();
    assert_eq!(keys.len(), web.seen("/").len());
    let failing = web
        .at("/")
        .headers_with(async || Err::<[(String, String); 0], _>("the vault is shut".into()));
    refusal(failing, "the vault is shut").await;
}
