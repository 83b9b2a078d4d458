use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use futures_util::StreamExt;
use hames::Adapter;
use hames_chat::{Auth, Chat, SkillFolder};
use hames_eval::FauxAdapter;
use hames_store::SqlStore;
use reqwest::{RequestBuilder, Response};
use reqwest_eventsource::{Event, EventSource};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;
use tokio::task::AbortHandle;

pub(crate) const PATIENCE: Duration = Duration::from_secs(300);
pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// An empty database, and an empty folder for skills.
pub(crate) struct Place {
    pub(crate) database: String,
    folder: TempDir,
}

impl Place {
    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { database: folder.path().join("chat.db").display().to_string(), folder }
    }

    pub(crate) async fn postgres() -> Self {
        let url = std::env::var("HAMES_TEST_POSTGRES").expect("run this under .ci/postgres");
        let schema = uuid::Uuid::new_v4().simple();
        let create = AssertSqlSafe(format!("CREATE SCHEMA t{schema}"));
        PgConnection::connect(&url).await.unwrap().execute(create).await.unwrap();
        Self { database: format!("{url}?options[search_path]=t{schema}"), ..Self::sqlite() }
    }

    pub(crate) fn skills(&self) -> &Path {
        self.folder.path()
    }

    /// A replica within this process.
    pub(crate) async fn serve(&self, model: impl Adapter) -> Client {
        self.serve_with(model, None).await
    }

    pub(crate) async fn serve_with(&self, model: impl Adapter, token: Option<&str>) -> Client {
        let store = SqlStore::open(&self.database).await.unwrap();
        let skills = SkillFolder::open(self.skills()).await.unwrap();
        let chat = Chat::open(store, model, skills).await.unwrap();
        let auth = Auth::new("127.0.0.1:0".parse().unwrap(), token).unwrap();
        let server = auth.bind(chat).await.unwrap();
        let client = Client::new(format!("http://{}", server.address().unwrap()));
        let task = tokio::spawn(server.serve(std::future::pending())).abort_handle();
        Client { server: Some(task), ..client }
    }

    /// A replica in a process of its own, on the scripted model.
    pub(crate) fn launch(&self, address: &str) -> (Process, Client) {
        let (process, mut out) =
            Process::start(&["--listen", address, "--database", &self.database]);
        (process, Client::new(out.next().expect("the server did not start")))
    }
}

/// It is killed when dropped.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn start(arguments: &[&str]) -> (Self, impl Iterator<Item = String> + use<>) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hames-chat"));
        let mut child = command.env_clear().args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (Self(child), lines.map_while(Result::ok))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) url: String,
    http: reqwest::Client,
    server: Option<AbortHandle>,
}

impl Client {
    fn new(url: String) -> Self {
        let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        Self { url, http, server: None }
    }

    /// Ends a replica within this process, so that it takes no run that is meant for another model.
    pub(crate) fn shut_down(self) {
        self.server.unwrap().abort();
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.url))
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.url)).json(body)
    }

    pub(crate) fn run(&self, input: &Value) -> Events {
        Events(EventSource::new(self.post("/agui", input)).unwrap())
    }

    /// The whole of a run.
    pub(crate) async fn say(&self, thread: &str, text: &str) -> Seen {
        self.run(&prompt(thread, text)).until_end().await
    }

    pub(crate) fn follow(&self, thread: &str, after: u64) -> Events {
        let mut request = self.get(&format!("/threads/{thread}/events"));
        if after > 0 {
            request = request.header("last-event-id", after);
        }
        Events(EventSource::new(request).unwrap())
    }

    pub(crate) async fn command(&self, thread: &str, command: Value) -> u16 {
        send(self.post(&format!("/threads/{thread}/commands"), &command)).await.0
    }
}

pub(crate) async fn send(request: RequestBuilder) -> (u16, String) {
    let response: Response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub(crate) fn prompt(thread: &str, content: impl Into<Value>) -> Value {
    let message =
        json!({"id": uuid::Uuid::new_v4().to_string(), "role": "user", "content": content.into()});
    json!({"threadId": thread, "runId": "r", "messages": [message]})
}

pub(crate) fn resume(thread: &str, id: &Value, payload: Value) -> Value {
    let answer = json!({"interruptId": id, "status": "resolved", "payload": payload});
    json!({"threadId": thread, "runId": "r", "messages": [], "resume": [answer]})
}

pub(crate) struct Events(EventSource);

impl Events {
    /// Reads up to the first event whose type is one of `kinds`.
    pub(crate) async fn until(&mut self, kinds: &[&str]) -> Seen {
        let mut seen = Vec::new();
        loop {
            let Event::Message(message) = self.0.next().await.unwrap().unwrap() else { continue };
            let event: Value = serde_json::from_str(&message.data).unwrap();
            let is_last = kinds.iter().any(|kind| event["type"] == *kind);
            seen.push((message.id.parse().unwrap(), event));
            if is_last {
                return Seen(seen);
            }
        }
    }

    pub(crate) async fn until_text(&mut self) -> Seen {
        self.until(&["TEXT_MESSAGE_CONTENT"]).await
    }

    pub(crate) async fn until_end(&mut self) -> Seen {
        self.until(&["RUN_FINISHED", "RUN_ERROR"]).await
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Seen(pub(crate) Vec<(u64, Value)>);

impl Seen {
    pub(crate) fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    /// The `field` of each event of one `kind`.
    pub(crate) fn all(&self, kind: &str, field: &str) -> Vec<Value> {
        let events = self.0.iter().filter(|(_, event)| event["type"] == kind);
        events.map(|(_, event)| event[field].clone()).collect()
    }

    pub(crate) fn custom(&self, name: &str) -> Vec<Value> {
        let events = self.0.iter().filter(|(_, event)| event["name"] == name);
        events.map(|(_, event)| event["value"].clone()).collect()
    }

    pub(crate) fn text(&self) -> String {
        self.all("TEXT_MESSAGE_CONTENT", "delta").iter().filter_map(Value::as_str).collect()
    }

    /// The text that is left once the discarded messages are taken out.
    pub(crate) fn kept_text(&self) -> String {
        let discards = self.custom("discard");
        let is_kept = |id: &Value| {
            !discards.iter().any(|it| it["messageIds"].as_array().unwrap().contains(id))
        };
        let deltas =
            self.0.iter().map(|(_, event)| event).filter(|it| it["type"] == "TEXT_MESSAGE_CONTENT");
        deltas
            .filter(|it| is_kept(&it["messageId"]))
            .filter_map(|it| it["delta"].as_str())
            .collect()
    }

    pub(crate) fn results(&self) -> Vec<Value> {
        self.all("TOOL_CALL_RESULT", "content")
    }

    pub(crate) fn last(&self) -> &(u64, Value) {
        self.0.last().unwrap()
    }

    pub(crate) fn outcome(&self) -> &Value {
        &self.last().1["outcome"]["type"]
    }

    pub(crate) fn interrupt(&self) -> &Value {
        &self.last().1["outcome"]["interrupts"][0]["id"]
    }

    pub(crate) fn assert_numbered_from_one(&self) {
        let numbers: Vec<_> = self.0.iter().map(|(number, _)| *number).collect();
        assert_eq!(numbers, (1..=numbers.len() as u64).collect::<Vec<_>>());
    }
}

pub(crate) fn last_sent(model: &FauxAdapter) -> Vec<String> {
    model.last_request().unwrap().messages.iter().map(|message| message.text()).collect()
}
