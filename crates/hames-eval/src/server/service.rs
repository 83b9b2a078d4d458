//! What happens to a request: it is read, logged, and refused or answered.

use std::{
    any::Any,
    collections::VecDeque,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use hames_protocol::{Dialect, Error, ErrorKind, Request};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{
    Fault, Received,
    history::{Previous, Source},
    play::{Stage, refuse},
    read::{self, Asked},
    refusal::Refusal,
    route::{KEY_HEADERS, Route},
    write::Draft,
};
use crate::{
    faux::{Player, Script, Turn, prompt_tokens},
    http::{Connection, Handler, HttpRequest},
    log::Log,
};

#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) context_window: u64,
    pub(super) api_key: Option<String>,
}

#[derive(Debug)]
pub(super) struct Service {
    pub(super) script: Player,
    /// A failed assertion in the script, which would otherwise end only its connection's task.
    pub(super) panic: Mutex<Option<Box<dyn Any + Send>>>,
    pub(super) rules: Rules,
    pub(super) faults: Mutex<VecDeque<Vec<Fault>>>,
    pub(super) received: Log<Received>,
    pub(super) rejections: Log<Error>,
    pub(super) trail: Mutex<Trail>,
    /// Each reply under way holds it for reading.
    pub(super) replying: RwLock<()>,
}

/// What the accepted requests have left behind.
#[derive(Debug, Default)]
pub(super) struct Trail {
    previous: Option<Arc<Previous>>,
    digests: Vec<u64>,
    pub(super) prefix_breaks: usize,
    pub(super) max_prompt_tokens: u64,
}

impl Service {
    pub(super) fn new(script: Script, rules: Rules, keep: usize) -> Self {
        Self {
            script: Player::new(script),
            panic: Mutex::default(),
            rules,
            faults: Mutex::default(),
            received: Log::new(keep),
            rejections: Log::new(keep),
            trail: Mutex::default(),
            replying: RwLock::default(),
        }
    }

    /// Sets `tokens` as soon as it is known, so that the log has it for an overflow too.
    fn admit(
        &self,
        route: Route<'_>,
        body: &Arc<str>,
        tokens: &mut u64,
    ) -> Result<(Request, Draft), Refusal> {
        let dialect = route.dialect;
        let limit = read::max_body_bytes(dialect);
        if body.len() > limit {
            let message = format!("Request payload size exceeds the limit: {limit} bytes.");
            return Err(Refusal::new(ErrorKind::ContextOverflow, message).with_status(413));
        }
        let previous = self.trail.lock().previous.clone().filter(|old| old.dialect == dialect);
        let asked = read::read(route, &Source::new(body, previous.as_deref()))?;
        *tokens = prompt_tokens(&asked.request);
        if *tokens > self.rules.context_window {
            return Err(Refusal::overflow(dialect, *tokens, self.rules.context_window));
        }

        let (window, output) =
            (self.rules.context_window, asked.request.settings.max_output_tokens.unwrap_or(0));
        let shares_window = asked.draft.model.starts_with("claude-") || route.vendor == "vllm";
        if shares_window && tokens.saturating_add(output) > window {
            let message = format!(
                "input length and `max_tokens` exceed context limit: {tokens} + {output} > {window}"
            );
            return Err(Refusal::invalid(message));
        }

        let digests = asked.digests();
        let Asked { request, history, draft } = asked;
        let mut trail = self.trail.lock();
        trail.prefix_breaks += usize::from(!digests.starts_with(&trail.digests));
        trail.digests = digests;
        trail.max_prompt_tokens = trail.max_prompt_tokens.max(*tokens);
        trail.previous = Some(Arc::new(Previous { dialect, body: body.clone(), history }));
        Ok((request, draft))
    }

    fn receive(&self, mut http: HttpRequest) -> Result<(Request, Draft, u64), (Dialect, Refusal)> {
        let bytes = std::mem::take(&mut http.body);
        let text = str::from_utf8(&bytes);
        let body: Arc<str> =
            text.map_or_else(|_| String::from_utf8_lossy(&bytes).into(), Arc::from);
        let route = Route::of(&http);
        let dialect = route.as_ref().map_or(Dialect::OpenAiChat, |route| route.dialect);
        let mut tokens = 0;
        let admitted = route.and_then(|route| {
            route.check_headers(&http, self.rules.api_key.as_deref())?;
            text.map_err(|error| Refusal::invalid(format!("The body is not UTF-8: {error}")))?;
            self.admit(route, &body, &mut tokens)
        });

        let request = match &admitted {
            Ok((request, _)) => Ok(request.clone()),
            Err(refusal) => {
                let error = refusal.clone().with_status(refusal.status(dialect)).error;
                self.rejections.push(error.clone());
                Err(error)
            }
        };
        let HttpRequest { path, mut headers, .. } = http;
        headers.retain(|(name, _)| !KEY_HEADERS.contains(&name.as_str()));
        self.received.push(Received { path, headers, body, request, prompt_tokens: tokens });
        admitted.map(|(request, draft)| (request, draft, tokens)).map_err(|why| (dialect, why))
    }
}

/// What each kind of server says of its model. The lists have one, `scripted`.
fn describe(path: &str, window: u64) -> Option<Value> {
    Some(match path.split('?').next()?.rsplit_once('/')? {
        (_, "props") => json!({"default_generation_settings": {"n_ctx": window}}),
        (_, "ps") => json!({"models": [{"name": "scripted:latest", "context_length": window}]}),
        (_, "models") => json!({"data": [{"id": "scripted", "max_model_len": window}]}),
        (start, _) if start.ends_with("/v1/models") => json!({"max_input_tokens": window}),
        (start, _) if start.ends_with("/models") => json!({"inputTokenLimit": window}),
        _ => return None,
    })
}

impl Handler for Service {
    async fn handle(&self, http: HttpRequest, connection: &mut Connection) -> io::Result<()> {
        let _replying = self.replying.read().await;
        if http.method == "GET"
            && let Some(body) = describe(&http.path, self.rules.context_window)
        {
            return connection.respond(200, &[], body.to_string().as_bytes()).await;
        }
        let (request, draft, tokens) = match self.receive(http) {
            Ok(admitted) => admitted,
            Err((dialect, refusal)) => return refuse(connection, dialect, &refusal).await,
        };
        let faults = self.faults.lock().pop_front().unwrap_or_default();
        for fault in &faults {
            match fault {
                Fault::Reset => return connection.reset(),
                Fault::Silence => return connection.wait(std::future::pending()).await,
                Fault::Respond { status, headers, body } => {
                    return connection.respond(*status, headers, body.as_bytes()).await;
                }
                _ => {}
            }
        }
        let (number, turn) = catch_unwind(AssertUnwindSafe(|| self.script.next(&request)))
            .unwrap_or_else(|panic| {
                self.panic.lock().get_or_insert(panic);
                (0, Turn::new().error(ErrorKind::InvalidRequest, "the script panicked"))
            });
        Stage::new(connection, draft, faults).play(number, turn.events(number, tokens)).await
    }
}
