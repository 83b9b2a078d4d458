use std::time::Duration;

use axum::http::{Method, request::Parts};
use hames::{AgentBuilder, prelude::*};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_serve::{Api, ApiError, Caller};
use hames_store::{Sql, SqlStore};
use hames_worker::{Client, Embedded, Factory};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const ORIGIN: &str = "https://app.test";

/// Pays a bill.
#[tool(permission = ask)]
pub(crate) async fn pay() -> &'static str {
    "Paid."
}

pub(crate) fn asks_to_pay() -> Turn {
    Turn::new().call("pay", json!({}))
}

/// Gives these turns, and then says "Yes." for ever.
pub(crate) fn model(turns: impl IntoIterator<Item = Turn>) -> FauxAdapter {
    FauxAdapter::new(
        turns.into_iter().fold(Script::new(), Script::then).then_always(|_| "Yes.".into()),
    )
}

pub(crate) fn agent(model: &FauxAdapter) -> AgentBuilder {
    let modes =
        Agent::builder(model.clone()).mode(ModeProfile::new("act")).mode(ModeProfile::new("root"));
    modes.mode(ModeProfile::new("plan").tools(["pay"])).initial_mode("act").tool(pay)
}

pub(crate) fn last_sent(model: &FauxAdapter) -> Vec<String> {
    model.last_request().unwrap().messages.iter().map(Message::text).collect()
}

/// `x-user` is the caller, and `x-team`, if it is given, the owner of the conversations. An `x-customer` cannot approve.
async fn authenticate(request: Parts) -> Result<Caller, ApiError> {
    let header = |name| request.headers.get(name).map(|value| value.to_str().unwrap());
    let caller = Caller::new(header("x-user").ok_or_else(ApiError::unauthorized)?);
    let caller = caller.may_approve(header("x-customer").is_none());
    Ok(header("x-team").into_iter().fold(caller, Caller::acting_for))
}

/// A server, and a client that calls it with `headers`.
pub(crate) struct Site {
    pub(crate) client: Client,
    pub(crate) api: Api,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
    url: String,
    http: reqwest::Client,
    _folder: Option<TempDir>,
}

impl Site {
    pub(crate) async fn of(model: &FauxAdapter) -> Self {
        Self::with(agent(model).build().unwrap()).await
    }

    pub(crate) async fn with(factory: impl Factory) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = SqlStore::open(folder.path().join("serve.db")).await.unwrap();
        Self::on(store, Some(folder), factory).await
    }

    /// In a new schema of the server that `.ci/postgres` starts.
    pub(crate) async fn on_postgres(model: &FauxAdapter) -> Self {
        let url = std::env::var("HAMES_TEST_POSTGRES").expect("run this under .ci/postgres");
        let schema = format!("t{}", uuid::Uuid::new_v4().simple());
        let (server, create) =
            (SqlStore::open(&url).await.unwrap(), format!("CREATE SCHEMA {schema}"));
        server.database().run(Sql::new(create.leak())).await.unwrap();
        let store = SqlStore::open(format!(
            "{url}?options[search_path]={schema}&application_name={schema}"
        ))
        .await
        .unwrap();
        Self::on(store, None, agent(model).build().unwrap()).await
    }

    async fn on(store: SqlStore, folder: Option<TempDir>, factory: impl Factory) -> Self {
        let client = Client::new(store);
        let api = Api::open(client.clone(), authenticate).await.unwrap();
        let api = api.modes(["plan", "act"]).allow_origin(ORIGIN.parse().unwrap());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let nested = axum::Router::new().nest("/{version}", api.router());
        tokio::spawn(axum::serve(listener, nested).into_future());
        let worker = hames_serve::worker(client.clone(), factory).backoff(Duration::from_millis(1));
        tokio::spawn(worker.run_until(Embedded, std::future::pending()));
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(120));
        Self {
            client,
            api,
            headers: vec![("x-user", "ada")],
            url,
            http: http.build().unwrap(),
            _folder: folder,
        }
    }

    /// `route` is a method and a path.
    pub(crate) fn request(&self, route: &str, body: &Value) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let method: Method = method.parse().unwrap();
        let request = self.http.request(method, format!("{}{path}", self.url)).json(body);
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))
    }

    /// Returns once the response has begun, and closes the connection.
    pub(crate) async fn status(&self, route: &str, body: &Value) -> u16 {
        self.request(route, body).send().await.unwrap().status().as_u16()
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.request(&format!("GET {path}"), &Value::Null)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap()
    }

    /// The whole of a run.
    pub(crate) async fn run(&self, input: &Value) -> Vec<Value> {
        let response = self.request("POST /agui", input).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert_eq!(status, 200, "{text}");
        parse_events(&text)
    }

    /// The last event of a run.
    pub(crate) async fn end_of(&self, input: &Value) -> Value {
        self.run(input).await.pop().unwrap()
    }

    /// The content of each message of the conversation `t`.
    pub(crate) async fn history(&self) -> Value {
        field(self.get("/threads/t/messages").await.as_array().unwrap(), "content")
    }

    /// Starts to follow `t` from its last event. The future gives what comes up to the first event of type `last`.
    pub(crate) async fn follow(
        &self,
        last: &'static str,
    ) -> impl Future<Output = Vec<Value>> + use<> {
        let after = self.get("/threads/t").await["events"].to_string();
        let request =
            self.request("GET /threads/t/events", &Value::Null).header("last-event-id", after);
        let mut response = request.send().await.unwrap();
        async move {
            let mut text = String::new();
            while !(text.contains(last) && text.ends_with("\n\n")) {
                text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
            }
            parse_events(&text)
        }
    }

    pub(crate) async fn titles(&self, query: &str) -> Value {
        field(self.get(&format!("/threads{query}")).await["threads"].as_array().unwrap(), "title")
    }
}

fn parse_events(stream: &str) -> Vec<Value> {
    let data = stream.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|json| serde_json::from_str(json).unwrap()).collect()
}

/// The values of `name` in those of `objects` that have it.
pub(crate) fn field(objects: &[Value], name: &str) -> Value {
    objects.iter().filter_map(|it| it.get(name).cloned()).collect()
}

/// A request to the conversation `t` with these messages of the user's. Each one's text is also its id.
pub(crate) fn says(texts: &[&str]) -> Value {
    let messages = texts.iter().map(|text| json!({"id": text, "role": "user", "content": text}));
    json!({"threadId": "t", "runId": "r", "messages": Value::from_iter(messages)})
}

pub(crate) fn with(mut input: Value, name: &str, value: Value) -> Value {
    input[name] = value;
    input
}

pub(crate) fn approves(end: &Value) -> Value {
    let id = &end["outcome"]["interrupts"][0]["id"];
    let answer = json!({"interruptId": id, "status": "resolved", "payload": {"approved": true}});
    with(says(&[]), "resume", json!([answer]))
}

pub(crate) async fn asked(model: &FauxAdapter, requests: usize) {
    for _ in 0..6_000 {
        if model.request_count() >= requests {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the model was not asked");
}
