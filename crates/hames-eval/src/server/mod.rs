//! A scripted model behind real HTTP. Nothing here uses the client's codecs, so that it can catch their faults.

mod fault;
mod history;
mod play;
mod read;
mod refusal;
mod route;
mod service;
mod signature;
mod write;

use std::{io, sync::Arc};

pub use fault::Fault;
use hames_protocol::{Capabilities, ConfigError, Dialect, Error, Model, ModelBuilder, Request};
use service::{Rules, Service};

use crate::{faux::Script, http::Listener};

/// Plays a [`Script`] over HTTP on loopback, in every dialect, and refuses what the real service refuses.
///
/// A refused request uses no turn. The server runs on the caller's runtime and stops when it is dropped, which
/// is also when its script is [verified](Script#panics) and a panic inside the script is passed on.
///
/// ```
/// use hames_eval::{FauxServer, Script};
/// use hames_protocol::{Adapter, Dialect, Request};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = FauxServer::start(Script::new().then("Hello.")).await?;
///
/// let reply = server.model(Dialect::Anthropic)?.stream(Request::new(["Hi"])).await;
///
/// assert_eq!(reply.message.text(), "Hello.");
/// assert!(server.rejections().is_empty());
/// # Ok(())
/// # }
/// ```
///
/// # What it refuses
///
/// Each refusal has the status and the form of error body that the real service uses.
///
/// | Dialect | Refused |
/// |---|---|
/// | All | a prompt past the window, with its output limit for Claude and under `/vllm`; a call without its result, or a result without its call; media of a wrong type, size or count; illegal tool names and schemas; settings out of range; under `/alternating`, two messages of one role in a row |
/// | `anthropic` | blank text; illegal or repeated ids; a last message from the assistant; over four cache markers; a server-side call left without its result; images over 8,000 pixels, or 2,000 among more than 20; unknown fields; reasoning that was altered, or whose system prompt, tools or earlier messages were |
/// | `openai-chat` | anything between a call and its results; empty messages; media outside user messages; arguments that are not JSON; each vendor's own rules, under a path such as `/mistral/v1` |
/// | `openai-responses` | reasoning without the item after it, or that item without its reasoning; foreign or unstored reasoning; unknown fields; under `/azure`, encrypted reasoning from GPT-4 |
/// | `gemini` | calls that do not follow a user turn; results split up or followed by text; unsigned calls in the current turn; foreign signatures; a last turn from the model; built-in tools beside functions, unless their calls are to be shown |
/// | `bedrock` | roles that do not alternate; calls without results or without `toolConfig`; blank text; unsigned or edited reasoning; illegal or repeated document names; what the model's maker lacks. It does not check SigV4. |
///
/// It states its window to the requests by which a client asks for one, which are not logged.
#[derive(Debug)]
pub struct FauxServer {
    service: Arc<Service>,
    listener: Listener,
}

/// A request as the server received it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// The path, with its query.
    pub path: String,
    /// The headers, with names in lower case. Those that carry a key are left out.
    pub headers: Vec<(String, String)>,
    /// The raw body.
    pub body: Arc<str>,
    /// What it asked for, or why it was refused.
    pub request: Result<Request, Error>,
    /// Its size as by [`prompt_tokens`](crate::prompt_tokens); 0 if it could not be read.
    pub prompt_tokens: u64,
}

/// Sets up a [`FauxServer`].
#[derive(Debug)]
#[must_use]
pub struct FauxServerBuilder {
    script: Script,
    rules: Rules,
    keep: usize,
}

impl FauxServerBuilder {
    /// Refuses prompts of more tokens than this, counted as by [`prompt_tokens`](crate::prompt_tokens). Defaults
    /// to the window of an unknown model. [`FauxServer::model`] reports the same window.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.rules.context_window = tokens;
        self
    }

    /// Refuses requests that lack this key. By default any key passes, and so does none.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.rules.api_key = Some(key.into());
        self
    }

    /// How many of the latest requests the log keeps, and how many rejections. Defaults to 256.
    pub fn keep_requests(mut self, limit: usize) -> Self {
        self.keep = limit;
        self
    }

    /// Starts listening on a free port.
    pub async fn start(self) -> io::Result<FauxServer> {
        let service = Arc::new(Service::new(self.script, self.rules, self.keep));
        Ok(FauxServer { listener: Listener::start(service.clone())?, service })
    }
}

impl FauxServer {
    /// Starts a server with default settings.
    pub async fn start(script: impl Into<Script>) -> io::Result<Self> {
        Self::builder(script).start().await
    }

    /// A server to set up before it starts.
    pub fn builder(script: impl Into<Script>) -> FauxServerBuilder {
        let rules = Rules { context_window: Capabilities::default().context_window, api_key: None };
        FauxServerBuilder { script: script.into(), rules, keep: 256 }
    }

    /// `http://127.0.0.1:PORT`. The end of a path chooses the dialect, so any prefix may follow this.
    ///
    /// A first segment of `/openai`, `/mistral`, `/deepseek`, `/moonshot`, `/groq`, `/cerebras`, `/openrouter` or
    /// `/llamacpp` applies that vendor's own rules for Chat Completions. `/alternating` applies, in every dialect, the
    /// rule of chat templates that user and assistant take turns.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// The base URL that a client of `dialect` expects: [`FauxServer::url`], with `/v1` for OpenAI's two.
    pub fn base_url(&self, dialect: Dialect) -> String {
        match dialect {
            Dialect::Anthropic | Dialect::Gemini | Dialect::Bedrock => self.url(),
            _ => format!("{}/v1", self.url()),
        }
    }

    /// The real HTTP adapter, pointed at this server. It retries as it does by default.
    pub fn model(&self, dialect: Dialect) -> Result<Model, ConfigError> {
        self.model_builder(dialect).build()
    }

    /// Like [`FauxServer::model`], with settings left to change.
    pub fn model_builder(&self, dialect: Dialect) -> ModelBuilder {
        let Rules { context_window, api_key } = self.service.rules.clone();
        model_at(dialect, &self.base_url(dialect), api_key.as_deref().unwrap_or("faux-api-key"))
            .capabilities(move |model| model.context_window = context_window)
    }

    /// Makes one accepted request suffer all of `faults`. Each call is for the next request that has none yet.
    pub fn inject(&self, faults: impl IntoIterator<Item = Fault>) {
        self.service.faults.lock().push_back(faults.into_iter().collect());
    }

    /// The logged requests, accepted or not, oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.service.received.entries()
    }

    /// The logged requests that were accepted, oldest first.
    ///
    /// Whatever the dialect, neighbouring messages of one role are merged.
    pub fn requests(&self) -> Vec<Request> {
        self.received().into_iter().filter_map(|received| received.request.ok()).collect()
    }

    /// The latest logged request that was accepted.
    pub fn last_request(&self) -> Option<Request> {
        self.requests().pop()
    }

    /// How many requests have arrived, accepted or not, whether or not the log kept them.
    pub fn request_count(&self) -> usize {
        self.service.received.count()
    }

    /// Why the latest refused requests were refused. Scripted errors and injected faults are not among them.
    pub fn rejections(&self) -> Vec<Error> {
        self.service.rejections.entries()
    }

    /// How many accepted requests did not extend the one before: the model, the system prompt, the tools or an
    /// earlier part differed. Cache markers are not compared.
    pub fn prefix_breaks(&self) -> usize {
        self.service.trail.lock().prefix_breaks
    }

    /// The size of the largest prompt that was accepted.
    pub fn max_prompt_tokens(&self) -> u64 {
        self.service.trail.lock().max_prompt_tokens
    }

    /// How many connections have been opened.
    pub fn connections(&self) -> usize {
        self.listener.connections()
    }

    /// Resolves when no reply is under way: each has ended, or its client has hung up.
    pub async fn idle(&self) {
        drop(self.service.replying.write().await);
    }
}

impl Drop for FauxServer {
    fn drop(&mut self) {
        if let Some(panic) = self.service.panic.lock().take().filter(|_| !std::thread::panicking())
        {
            std::panic::resume_unwind(panic);
        }
        self.service.script.verify();
    }
}

pub(crate) fn model_at(dialect: Dialect, base_url: &str, api_key: &str) -> ModelBuilder {
    let name = match dialect {
        Dialect::Anthropic => "anthropic/scripted",
        Dialect::OpenAiResponses => "openai/scripted",
        Dialect::Gemini => "google/scripted",
        // The vendor `bedrock` needs a feature. The maker's name in the id chooses Claude's rules.
        Dialect::Bedrock => "compatible/anthropic.scripted",
        _ => "compatible/scripted",
    };
    // The caller's own keys and endpoints must not come into it.
    Model::builder(name).env(|_| None).dialect(dialect).base_url(base_url).api_key(api_key)
}
