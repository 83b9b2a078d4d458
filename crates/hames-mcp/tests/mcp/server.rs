//! A small rmcp server, as a child process or on loopback.

use std::{
    borrow::Cow,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use hames_mcp::McpServer;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, Request, Response, body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::*,
    service::{RequestContext, SubscriptionContext},
    transport::{
        StreamableHttpService, streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
    task::{JoinHandle, JoinSet},
};

pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const PAGE: usize = 4;

#[derive(Clone)]
pub(crate) struct Mock {
    pub(crate) tools: Arc<Mutex<Vec<Tool>>>,
    /// It speaks only the protocol that has no `initialize`.
    pub(crate) modern: bool,
    cancelled: Arc<Notify>,
    grown: watch::Sender<()>,
}

pub(crate) fn tool(name: &str) -> Tool {
    Tool::new(name.to_owned(), name.to_owned(), object(json!({"type": "object"})))
}

impl Mock {
    pub(crate) fn new() -> Self {
        let names = ["say", "reject", "hang", "cancelled", "grow", "exit", "flood", "about"];
        let reader = |name| tool(name).annotate(ToolAnnotations::new().read_only(true));
        let put = tool("put").annotate(ToolAnnotations::new().idempotent(true));
        Self::with(names.map(tool).into_iter().chain([reader("look"), reader("count"), put]))
    }

    pub(crate) fn with(tools: impl IntoIterator<Item = Tool>) -> Self {
        let (cancelled, grown) = Default::default();
        Self { tools: Arc::new(Mutex::new(Vec::from_iter(tools))), modern: false, cancelled, grown }
    }
}

impl ServerHandler for Mock {
    fn get_info(&self) -> ServerConfig {
        let capabilities = json!({"tools": {"listChanged": true}, "resources": {}});
        ServerConfig::new(serde_json::from_value(capabilities).unwrap())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        if self.modern {
            vec![ProtocolVersion::LATEST].into()
        } else {
            ProtocolVersion::KNOWN_VERSIONS.into()
        }
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut grown = self.grown.subscribe();
        grown.mark_changed();
        while grown.changed().await.is_ok()
            && context.sink().notify_tool_list_changed().await.is_ok()
        {}
        Ok(())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools.lock().unwrap().clone();
        if tools.iter().any(|it| it.name == "stop_listing") {
            std::future::pending::<()>().await;
        }
        let start = page.and_then(|it| it.cursor).map_or(0, |it| it.parse().unwrap());
        let mut result =
            ListToolsResult::with_all_items(tools.iter().skip(start).take(PAGE).cloned().collect());
        result.next_cursor = (start + PAGE < tools.len()).then(|| (start + PAGE).to_string());
        Ok(result)
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        Ok(ReadResourceResult::new(vec![ResourceContents::text("Its text.", request.uri)]).into())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = Value::Object(request.arguments.unwrap_or_default());
        let report = async |step: u64| {
            let token = context.meta.get_progress_token().unwrap();
            let report = ProgressNotificationParam::new(token, step as f64).with_total(30.0);
            context
                .peer
                .notify_progress(report.with_message(input["as"].to_string()))
                .await
                .unwrap();
        };
        let text = match &*request.name {
            "say" => return Ok(serde_json::from_value::<CallToolResult>(input).unwrap().into()),
            "ask" => {
                let answer = context
                    .peer
                    .send_request(serde_json::from_value(input).unwrap())
                    .await
                    .unwrap();
                return Ok(CallToolResult::structured(json!(answer)).into());
            }
            "reject" => return Err(ErrorData::invalid_params(input["why"].to_string(), None)),
            "count" => {
                for step in 1..=input["to"].as_u64().unwrap() {
                    tokio::time::sleep(Duration::from_millis(input["ms"].as_u64().unwrap())).await;
                    report(step).await;
                }
                "counted".into()
            }
            "hang" => {
                let cancelled = self.cancelled.clone();
                let token = context.ct.clone();
                tokio::spawn(async move {
                    token.cancelled().await;
                    cancelled.notify_one();
                });
                report(0).await;
                std::future::pending().await
            }
            "cancelled" => {
                self.cancelled.notified().await;
                "it was".into()
            }
            "grow" => {
                self.tools.lock().unwrap().push(tool(input["name"].as_str().unwrap()));
                self.grown.send_replace(());
                if !self.modern {
                    context.peer.notify_tool_list_changed().await.unwrap();
                }
                "grown".into()
            }
            "exit" => die(),
            "flood" => "x".repeat(16 << 20),
            "about" => {
                let env: serde_json::Map<_, _> =
                    std::env::vars().map(|(k, v)| (k, v.into())).collect();
                let (cwd, args) =
                    (std::env::current_dir().unwrap(), Vec::from_iter(std::env::args()));
                json!({"pid": std::process::id(), "env": env, "cwd": cwd, "args": args}).to_string()
            }
            name => format!("{name} ran"),
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

fn die() -> ! {
    eprintln!("fatal: bad key {}", std::env::var("API_KEY").unwrap_or_default());
    std::process::exit(3)
}

pub(crate) const CHILD_ARGS: [&str; 5] =
    ["--exact", "server::child", "--ignored", "--nocapture", "-q"];

pub(crate) fn child_program() -> String {
    std::env::current_exe().unwrap().display().to_string()
}

/// This test program, started again as a server that behaves as `role` says.
pub(crate) fn stdio(role: &str) -> McpServer {
    McpServer::stdio("mock", child_program()).args(CHILD_ARGS).env("ROLE", role)
}

/// A server that ignores the end of its input, as the grandchild of this process, as it would be under `npx`.
pub(crate) fn behind_a_launcher() -> McpServer {
    let launcher = McpServer::stdio("mock", "sh").args([
        "-c",
        "trap '' TERM; \"$@\"; true",
        "sh",
        &child_program(),
    ]);
    launcher.args(CHILD_ARGS).env("ROLE", "stay")
}

#[tokio::test]
#[ignore = "not a test: the child process that the others start"]
async fn child() {
    let Ok(role) = std::env::var("ROLE") else { return };
    match &*role {
        "crash" => die(),
        "raw" => crate::raw::serve_stdio(),
        "host" => {
            let mcp = crate::support::connect(behind_a_launcher()).await;
            println!("\npid {}", crate::support::about(&mcp).await["pid"]);
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
        "mute" => tokio::time::sleep(Duration::from_secs(60)).await,
        _ => {
            let mock = Mock { modern: role == "new", ..Mock::new() };
            _ = mock.serve(rmcp::transport::stdio()).await.unwrap().waiting().await;
        }
    }
    if role == "stay" {
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    std::process::exit(0)
}

/// Serves `/mcp`. `/to?URL` redirects, and any other path is an error that quotes the request's headers.
pub(crate) struct Site {
    pub(crate) origin: String,
    pub(crate) requests: Arc<Mutex<Vec<HeaderMap>>>,
    pub(crate) task: JoinHandle<()>,
}

impl Site {
    pub(crate) async fn start(mock: Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let sessions = Arc::new(LocalSessionManager::default());
        let mcp =
            StreamableHttpService::new(move || Ok(mock.clone()), sessions, Default::default());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = requests.clone();
        let route = move |request: Request<Incoming>| {
            log.lock().unwrap().push(request.headers().clone());
            let mcp = mcp.clone();
            async move {
                let response = match request.uri().path() {
                    "/mcp" => return Ok::<_, Infallible>(mcp.handle(request).await),
                    "/to" => Response::builder()
                        .status(307)
                        .header("location", request.uri().query().unwrap()),
                    "/locked" => {
                        Response::builder().status(401).header("www-authenticate", "Bearer")
                    }
                    _ => Response::builder().status(500),
                };
                let sent = request.headers().values().map(|it| it.to_str().unwrap());
                let body = format!("you sent {:?}", Vec::from_iter(sent));
                Ok(response.body(Full::from(body).boxed()).unwrap())
            }
        };
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                connections
                    .spawn(http.serve_connection(TokioIo::new(socket), service_fn(route.clone())));
            }
        });
        Self { origin, requests, task }
    }

    pub(crate) fn at(&self, path: &str) -> McpServer {
        McpServer::http("mock", format!("{}{path}", self.origin))
    }

    pub(crate) fn server(&self) -> McpServer {
        self.at("/mcp")
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.task.abort();
    }
}
