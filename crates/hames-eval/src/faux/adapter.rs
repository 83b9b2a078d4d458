use std::sync::Arc;

use futures_util::{StreamExt, stream};
use hames_protocol::{
    Adapter, Capabilities, Citation, Emitter, Error, ErrorKind, EventStream, ModelInfo, Origin,
    ProviderCall, ProviderResult, ProviderTool, Request, Sealed,
};
use serde_json::json;

use super::{
    Script,
    event::{Extra, Kind, ScriptEvent},
    prompt_tokens,
    script::Player,
};
use crate::log::Log;

const NAME: &str = "faux";

/// A model that plays a [`Script`], in process. Clones share the script and the log.
///
/// A prompt larger than the window is refused with [`ErrorKind::ContextOverflow`] and uses no turn. Reasoning
/// carries a [bound](Sealed::bound) seal.
#[derive(Clone, Debug)]
pub struct FauxAdapter {
    script: Arc<Verified>,
    log: Arc<Log<Request>>,
    info: ModelInfo,
}

#[derive(Debug)]
struct Verified(Player);

impl Drop for Verified {
    fn drop(&mut self) {
        self.0.verify();
    }
}

impl FauxAdapter {
    /// The model `faux/scripted`, with default [`Capabilities`], which logs every request.
    pub fn new(script: impl Into<Script>) -> Self {
        Self {
            script: Arc::new(Verified(Player::new(script.into()))),
            log: Arc::new(Log::new(usize::MAX)),
            info: ModelInfo { vendor: NAME.into(), model: "scripted".into(), ..Default::default() },
        }
    }

    /// Changes the model's id, to tell several apart.
    #[must_use]
    pub fn named(mut self, model: impl Into<Arc<str>>) -> Self {
        self.info.model = model.into();
        self
    }

    /// Changes what the model says it can take. Of these, it enforces the window.
    #[must_use]
    pub fn capabilities(mut self, change: impl FnOnce(&mut Capabilities)) -> Self {
        change(&mut self.info.capabilities);
        self
    }

    /// Starts a new log that keeps only the latest `limit` requests, for a very long run.
    #[must_use]
    pub fn keep_requests(mut self, limit: usize) -> Self {
        self.log = Arc::new(Log::new(limit));
        self
    }

    /// The logged requests, oldest first. A request arrives when its stream is first polled.
    pub fn requests(&self) -> Vec<Request> {
        self.log.entries()
    }

    /// The latest logged request.
    pub fn last_request(&self) -> Option<Request> {
        self.log.last()
    }

    /// How many requests have arrived, whether or not the log kept them.
    pub fn request_count(&self) -> usize {
        self.log.count()
    }

    fn answer(&self, request: Request) -> Vec<ScriptEvent> {
        self.log.push(request.clone());
        let (tokens, window) = (prompt_tokens(&request), self.info.capabilities.context_window);
        if tokens > window {
            let message = format!("prompt is too long: {tokens} tokens > {window} maximum");
            return vec![ScriptEvent::Fail(Error::new(ErrorKind::ContextOverflow, message))];
        }
        let (number, turn) = self.script.0.next(&request);
        turn.events(number, tokens)
    }
}

impl Adapter for FauxAdapter {
    fn stream(&self, request: Request) -> EventStream {
        let (this, cancel) = (self.clone(), request.cancel.clone());
        let events = stream::once(async move { stream::iter(this.answer(request)) });
        let events = events.flatten().then(|event| async move {
            if let ScriptEvent::Wait(wait) = &event {
                wait.over().await;
            }
            event
        });
        let mut part = OpenPart::default();
        EventStream::new(&cancel, events, move |event, out| part.play(event, out))
    }

    fn info(&self) -> ModelInfo {
        self.info.clone()
    }
}

#[derive(Default)]
struct OpenPart {
    index: usize,
    seal: Option<Sealed>,
}

impl OpenPart {
    fn play(&mut self, event: ScriptEvent, out: &mut Emitter) {
        match event {
            ScriptEvent::Open(Kind::Text) => self.index = out.start_text(),
            ScriptEvent::Open(Kind::Thinking) => {
                self.index = out.start_thinking();
                self.seal = Some(Sealed::bound(&Origin::new(NAME), "signature"));
            }
            ScriptEvent::Open(Kind::Call { id, name }) => self.index = out.start_call(id, name),
            ScriptEvent::Delta(text) => out.delta(self.index, text),
            ScriptEvent::Close => out.end(self.index, self.seal.take()),
            ScriptEvent::Extra(Extra::Citation { url, title }) => {
                out.citation(Citation::new(Some(url), Some(title)))
            }
            ScriptEvent::Extra(Extra::Search { query, url }) => {
                let (name, input) =
                    (ProviderTool::WebSearch.name(), json!({"query": query}).to_string());
                out.provider_call(ProviderCall::new("", name, input));
                out.provider_result(ProviderResult::new("", url, false));
                out.details().searches += 1;
            }
            ScriptEvent::Extra(Extra::Image(image)) => out.media(image),
            ScriptEvent::Wait(_) => {}
            ScriptEvent::Usage(usage) => out.usage(usage),
            ScriptEvent::Stop(reason) => out.stop(reason),
            ScriptEvent::Fail(error) => out.fail(error),
        }
    }
}
