//! Servers that write their own bytes, for what an SDK would never send.

use std::{
    convert::Infallible,
    io::BufRead,
    sync::{Arc, Mutex},
};

use hames_mcp::McpServer;
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Method, Request, Response,
    body::{Bytes, Incoming},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use crate::server::stdio;

/// The answer to `request` from a table of results' texts, by the tool that is called, or else by `method` and any
/// cursor. `$PARAMS` stands for the request's parameters. A text with `$ID` is the whole message.
pub(crate) fn canned(table: &Value, request: &Value) -> Option<String> {
    let (id, method, params) =
        (request.get("id")?, request["method"].as_str()?, &request["params"]);
    let key = match (params["name"].as_str(), params.get("cursor")) {
        (Some(name), _) => name.into(),
        (_, Some(cursor)) => format!("{method} {cursor}"),
        _ => method.to_owned(),
    };
    let result = match (&table[&key], method) {
        (Value::String(text), _) => text.clone(),
        (Value::Null, "initialize") => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "raw", "version": "1"},
        })
        .to_string(),
        (Value::Null, "tools/list") if key == method => {
            let names = table
                .as_object()
                .unwrap()
                .keys()
                .filter(|key| !key.contains('/') && *key != "initialize");
            json!({"tools": Vec::from_iter(names.map(|name| json!({"name": name, "inputSchema": {}})))}).to_string()
        }
        (Value::Null, _) => {
            r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32601,"message":"No."}}"#.into()
        }
        (result, _) => result.to_string(),
    };
    let whole = if result.contains("$ID") {
        result
    } else {
        format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#)
    };
    Some(whole.replace("$ID", &id.to_string()).replace("\"$PARAMS\"", &params.to_string()))
}

/// The body of a child process that answers from the table in `TABLE`, and stops reading at a call to `freeze`.
pub(crate) fn serve_stdio() {
    let table = serde_json::from_str(&std::env::var("TABLE").unwrap()).unwrap();
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if request["params"]["name"] == "freeze" {
            std::thread::sleep(std::time::Duration::from_secs(60));
        }
        if let Some(answer) = canned(&table, &request) {
            println!("\nlog line\n{}", answer.replace("$PID", &std::process::id().to_string()));
        }
    }
}

pub(crate) fn raw_stdio(table: &Value) -> McpServer {
    stdio("raw").env("TABLE", table.to_string())
}

/// The table's server as a child process, and over HTTP with JSON and with events, with what must outlive them.
pub(crate) async fn raw_every_way(table: Value) -> ([McpServer; 3], Web) {
    let child = raw_stdio(&table);
    let web = Web::start(move |seen| match (&*seen.path, canned(&table, &seen.json())) {
        ("/events", Some(answer)) => events(&[answer]),
        _ => answer(&table, seen),
    })
    .await;
    ([child, web.at("/json"), web.at("/events")], web)
}

/// One HTTP request.
#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) method: Method,
    pub(crate) origin: String,
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Seen {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |it| it.to_str().unwrap())
    }
}

pub(crate) type Reply = Response<Full<Bytes>>;

pub(crate) fn reply(status: u16, body: impl ToString) -> Reply {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(body.to_string().into()).unwrap()
}

pub(crate) fn with_header(mut reply: Reply, name: &'static str, value: &str) -> Reply {
    reply.headers_mut().insert(name, value.parse().unwrap());
    reply
}

pub(crate) fn events(messages: &[String]) -> Reply {
    let events = messages.iter().map(|it| format!("data: {}\n\n", it.replace('\n', "\ndata: ")));
    with_header(reply(200, events.collect::<String>()), "content-type", "text/event-stream")
}

pub(crate) fn answer(table: &Value, seen: &Seen) -> Reply {
    match canned(table, &seen.json()) {
        Some(answer) => reply(200, answer),
        None => reply(if seen.method == Method::POST { 202 } else { 405 }, ""),
    }
}

pub(crate) struct Web {
    pub(crate) origin: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _task: AbortOnDropHandle<()>,
}

impl Web {
    pub(crate) async fn start(respond: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let shared = (origin.clone(), seen.clone(), Arc::new(Mutex::new(respond)));
        let route = service_fn(move |request: Request<Incoming>| {
            let (origin, log, respond) = shared.clone();
            async move {
                let (head, body) = request.into_parts();
                let body =
                    String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
                let seen = Seen {
                    method: head.method,
                    origin,
                    path: head.uri.path().into(),
                    headers: head.headers,
                    body,
                };
                log.lock().unwrap().push(seen.clone());
                Ok::<_, Infallible>(respond.lock().unwrap()(&seen))
            }
        });
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                connections.spawn(http.serve_connection(TokioIo::new(socket), route.clone()));
            }
        });
        Self { origin, seen, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) async fn of(table: Value) -> Self {
        Self::start(move |seen| answer(&table, seen)).await
    }

    pub(crate) fn at(&self, path: &str) -> McpServer {
        McpServer::http("mock", format!("{}{path}", self.origin))
    }

    /// The requests with this JSON-RPC method or path.
    pub(crate) fn seen(&self, what: &str) -> Vec<Seen> {
        let all = self.seen.lock().unwrap();
        all.iter().filter(|it| it.path == what || it.json()["method"] == what).cloned().collect()
    }
}

/// The table of a server that speaks only the protocol that has no `initialize`.
pub(crate) fn modern() -> Value {
    json!({
        "initialize": r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32601,"message":"No."}}"#,
        "server/discover": {
            "resultType": "complete",
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {"listChanged": true}},
            "ttlMs": 0,
            "cacheScope": "private",
        },
    })
}
