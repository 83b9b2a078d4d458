use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::{
    Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use tokio::sync::OnceCell;

use super::{
    ConfigError, ModelBuilder, client::LazyClient, cloud::Authorizer, discover, endpoint, resend,
    silence::Timeouts,
};
use crate::{
    adapter::Adapter,
    codec::{self, Target},
    dialect::Dialect,
    error::Error,
    info::ModelInfo,
    request::Request,
    retry::Retry,
    stream::EventStream,
    vendor::CacheHint,
    vendor::LocalServer,
};

/// The model named `vendor/model`, set up from the vendor's usual environment variables.
pub fn model(name: impl Into<String>) -> Result<Model, ConfigError> {
    Model::builder(name).build()
}

/// A model behind an HTTP API, with retries. Clones share their connections.
#[derive(Clone)]
pub struct Model(pub(super) Retry<Shared>);

impl Model {
    /// Starts setting up the model named `vendor/model`.
    pub fn builder(name: impl Into<String>) -> ModelBuilder {
        ModelBuilder::new(name.into())
    }

    /// The dialect that it speaks.
    pub fn dialect(&self) -> Dialect {
        self.http().target().dialect
    }

    /// What would be sent for `request`, less the key, the builder's headers and what a hook would change.
    pub fn encode(&self, request: &Request) -> Result<HttpRequest, Error> {
        let target = self.http().target();
        self.http().post(&target, request, target.encode(request)?.body)
    }

    /// Asks the provider for this model's limits, and uses them from then on. Anthropic, Gemini, OpenRouter and most
    /// servers with a list of models state them. llama.cpp, Ollama and vLLM are asked without this call.
    pub async fn discover(&self) -> Result<ModelInfo, Error> {
        discover::run(self.http()).await.map(|()| self.info())
    }

    /// Like [`decode_response`](crate::decode_response), with sealed data that this model can open.
    pub fn decode(&self, saved: impl Into<Vec<u8>>) -> EventStream {
        super::saved::decode(self.http().target().decoder(None), saved.into())
            .made_by(|| self.info())
    }

    fn http(&self) -> &Arc<Http> {
        &self.0.inner().0
    }
}

impl Adapter for Model {
    fn stream(&self, request: Request) -> EventStream {
        self.0.stream(request)
    }

    fn info(&self) -> ModelInfo {
        self.0.info()
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        self.0.prepare()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ModelInfo { vendor, model, .. } = self.info();
        write!(f, "Model({vendor}/{model}, {})", self.dialect())
    }
}

/// One `POST`, ready to send.
#[derive(Clone)]
pub struct HttpRequest {
    /// Where it goes.
    pub url: Url,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its JSON.
    pub body: Bytes,
}

impl fmt::Debug for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "POST {} ({} bytes)", endpoint::public(&self.url), self.body.len())
    }
}

/// Why a [hook](ModelBuilder::before_send) failed. If it is an [`Error`], its kind and retryability are kept.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

pub(super) type Hook =
    Arc<dyn Fn(HttpRequest) -> BoxFuture<'static, Result<HttpRequest, HookError>> + Send + Sync>;

pub(super) type InProcess = Box<dyn Fn(Request, Vec<u8>) -> EventStream + Send + Sync>;

/// All that an attempt needs.
pub(super) struct Http {
    /// Replaced when the server shows that it differs from what was assumed.
    pub(super) target: Mutex<Arc<Target>>,
    pub(super) url: Url,
    pub(super) private_headers: HeaderMap,
    pub(super) timeouts: Timeouts,
    /// The vendor's own URL and the model's id, no part of which is a secret.
    pub(super) public_names: String,
    pub(super) hook: Option<Hook>,
    pub(super) authorizer: Option<Arc<dyn Authorizer>>,
    pub(super) in_process: Option<InProcess>,
    pub(super) client: LazyClient,
    pub(super) local_server: Option<LocalServer>,
    /// Set once a local server has been asked for its window, and from the start if it need not be.
    pub(super) asked: OnceCell<()>,
}

impl Http {
    pub(super) fn target(&self) -> Arc<Target> {
        self.target.lock().clone()
    }

    pub(super) fn correct(&self, change: impl FnOnce(&mut Target)) {
        change(Arc::make_mut(&mut self.target.lock()));
    }

    /// Asks a local server for its window, once. One that is not up yet is asked again.
    pub(super) async fn prepare(&self) {
        if !self.asked.initialized() {
            let ask = async || match Box::pin(discover::run(self)).await {
                Err(error) if error.retryable => Err(()),
                _ => Ok(()),
            };
            _ = self.asked.get_or_try_init(ask).await;
        }
    }

    pub(super) fn post(
        &self,
        target: &Target,
        request: &Request,
        body: Bytes,
    ) -> Result<HttpRequest, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if target.dialect == Dialect::Anthropic && target.cloud.is_none() {
            // The newer version refuses every sampling setting.
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let CacheHint::Header(name) = &target.quirks.cache_hint
            && let Some(key) = codec::cache_key(request)
        {
            let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(&*key))
            else {
                return Err(codec::invalid(format!("cache hint `{name}` is not a header name")));
            };
            headers.insert(name, value);
        }
        Ok(HttpRequest { url: self.url.clone(), headers, body })
    }
}

/// The adapter that makes one attempt.
pub(super) struct Shared(Arc<Http>);

impl From<Http> for Shared {
    fn from(http: Http) -> Self {
        Self(Arc::new(http))
    }
}

impl Adapter for Shared {
    fn stream(&self, request: Request) -> EventStream {
        let Some(answer) = &self.0.in_process else {
            return resend::start(self.0.clone(), request);
        };
        let encoded = self.0.target().encode(&request);
        encoded.map_or_else(EventStream::failed, |encoded| answer(request, encoded.body.into()))
    }

    fn info(&self) -> ModelInfo {
        self.0.target().info.clone()
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.prepare())
    }
}
