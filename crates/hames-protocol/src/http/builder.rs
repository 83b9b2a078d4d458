use std::{fmt, sync::Arc, time::Duration};

use reqwest::{
    ClientBuilder,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use super::{
    HookError, HttpRequest, Model,
    client::{Configure, LazyClient},
    cloud::{self, CloudSettings},
    endpoint,
    model::{Hook, Http, InProcess},
    silence::Timeouts,
};
use crate::{
    codec::Target,
    dialect::{Dialect, UnknownDialect},
    info::Capabilities,
    request::Request,
    retry::{Retry, RetryPolicy},
    stream::EventStream,
    vendor::Vendor,
};

/// Why a [`Model`] could not be set up. It never holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant and its fields")]
pub enum ConfigError {
    #[error("model `{name}` must be written `vendor/model`; the vendors are {}", vendors.join(", "))]
    Name { name: String, vendors: Vec<String> },
    #[error("unknown vendor `{vendor}`; the vendors are {}", vendors.join(", "))]
    UnknownVendor { vendor: String, vendors: Vec<String> },
    #[error("no key for `{vendor}`; set {} or call `api_key`", variables.join(" or "))]
    MissingKey { vendor: String, variables: Vec<String> },
    #[error("no base URL for `{vendor}`; set {} or call `base_url`", variables.join(" or "))]
    MissingBaseUrl { vendor: String, variables: Vec<String> },
    #[error("the base URL for `{vendor}` is not valid ({reason}); write it as `https://host/path`")]
    BaseUrl { vendor: String, reason: String },
    #[error("{variable}: {source}")]
    UnknownDialect { variable: String, source: UnknownDialect },
    #[error(
        "`{vendor}` does not speak `{dialect}`; use the vendor `compatible` for a server that does"
    )]
    UnspokenDialect { vendor: String, dialect: Dialect },
    #[error("header `{name}` has a character in its name or value that HTTP does not allow")]
    Header { name: String },
    #[error("{WINDOW_VAR} is `{value}`; it must be a number of tokens above zero, such as 131072")]
    Window { value: String },
    #[error(
        "the vendor `{feature}` needs the Cargo feature `{feature}` of `hames` or `hames-protocol`"
    )]
    MissingFeature { feature: &'static str },
    #[error("no {setting} for `{vendor}`; set {} or call `{setting}`", variables.join(" or "))]
    MissingPlace { vendor: String, setting: &'static str, variables: &'static [&'static str] },
    #[error("`{value}` is not the name of a {setting}")]
    Place { setting: &'static str, value: String },
    #[error("{variable} does not name a service account's key file: {reason}")]
    KeyFile { variable: &'static str, reason: String },
    #[error("cannot load `{name}`: {reason}")]
    Load { name: String, reason: String },
}

/// The variable that sets the window of a model whose code does not.
const WINDOW_VAR: &str = "HAMES_CONTEXT_WINDOW";

type Lookup = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;
type Adjust = Box<dyn FnOnce(&mut Capabilities) + Send + Sync>;

/// Sets a [`Model`] up in code. What is set here wins over the environment.
#[must_use = "call `build` to get the model"]
pub struct ModelBuilder {
    name: String,
    vendors: Vec<Vendor>,
    env: Lookup,
    pub(super) base_url: Option<String>,
    api_key: Option<String>,
    dialect: Option<Dialect>,
    headers: Vec<(String, String)>,
    capabilities: Vec<Adjust>,
    retry: RetryPolicy,
    idle_timeout: Duration,
    content_timeout: Option<Duration>,
    hook: Option<Hook>,
    in_process: Option<InProcess>,
    http: Option<Configure>,
    pub(super) cloud: CloudSettings,
}

impl ModelBuilder {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            vendors: Vendor::known(),
            env: Box::new(|name| std::env::var(name).ok()),
            base_url: None,
            api_key: None,
            dialect: None,
            headers: Vec::new(),
            capabilities: Vec::new(),
            retry: RetryPolicy::default(),
            idle_timeout: Duration::from_secs(300),
            content_timeout: None,
            hook: None,
            in_process: None,
            http: None,
            cloud: CloudSettings::default(),
        }
    }

    /// Adds a vendor, or replaces the built-in one of the same name.
    pub fn vendor(mut self, vendor: Vendor) -> Self {
        self.vendors.retain(|known| known.name != vendor.name);
        self.vendors.push(vendor);
        self
    }

    /// Reads variables with `lookup` instead of from the process's environment, and turns the
    /// [`credential_chain`](Self::credential_chain) off, since that reads the process's.
    pub fn env(mut self, lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        self.env = Box::new(lookup);
        self.credential_chain(false)
    }

    /// Where the server is, as its own SDK takes it: with the version (`/v1`) for the OpenAI dialects, and with
    /// or without for the others. The whole URL of an endpoint is taken too, and chooses its dialect.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// The key.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(key.into());
        self
    }

    /// Chooses among the dialects that the vendor speaks.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.dialect = Some(dialect);
        self
    }

    /// Sends a header with every request, in place of any of that name. Its value is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Corrects what the catalogue says that this model can take and costs.
    pub fn capabilities(
        mut self,
        adjust: impl FnOnce(&mut Capabilities) + Send + Sync + 'static,
    ) -> Self {
        self.capabilities.push(Box::new(adjust));
        self
    }

    /// When to send a request again. Retries are on by default.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.retry = policy;
        self
    }

    /// How long the server may stay silent, before or during a reply. Defaults to 5 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    /// How long the server may send keep-alives and nothing of the reply. Defaults to 12 idle timeouts, an hour,
    /// which is as long as providers let a model think.
    pub fn content_timeout(mut self, timeout: Duration) -> Self {
        self.content_timeout = Some(timeout);
        self
    }

    /// Runs before each attempt and may change its URL, headers and body, to sign it or to add a fresh token.
    /// With a hook no key is needed. If it fails, the reply fails with an auth error. Hooks run in the order added.
    pub fn before_send<F>(mut self, hook: impl Fn(HttpRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<HttpRequest, HookError>> + Send + 'static,
    {
        let (earlier, hook) = (self.hook.take(), Arc::new(hook));
        self.hook = Some(Arc::new(move |mut request| {
            let (earlier, hook) = (earlier.clone(), hook.clone());
            Box::pin(async move {
                if let Some(earlier) = earlier {
                    request = earlier(request).await?;
                }
                hook(request).await
            })
        }));
        self
    }

    /// Your own HTTP settings, such as a proxy or root certificates. The redirect policy cannot be changed.
    pub fn http(
        mut self,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.http = Some(Box::new(configure));
        self
    }

    /// Gives each request, with its body in the model's dialect, to `answer` and sends nothing. A model that runs in
    /// the process thus gets the same mended history and checked settings as one behind a server.
    pub fn in_process(
        mut self,
        answer: impl Fn(Request, Vec<u8>) -> EventStream + Send + Sync + 'static,
    ) -> Self {
        self.in_process = Some(Box::new(answer));
        self
    }

    /// Checks the settings. Nothing is sent.
    pub fn build(mut self) -> Result<Model, ConfigError> {
        let (mut vendor, model) =
            self.find_vendor().map(|(vendor, model)| (vendor.clone(), model.to_owned()))?;
        let authorizer = self.locate(&mut vendor, &model)?;
        let (vendor, model) = (&vendor, &*model);
        let base_url = self.base_url.clone().or_else(|| self.first_var(&vendor.base_url_vars));
        let base_url = base_url.or_else(|| vendor.base_url.clone()).ok_or_else(|| {
            let variables = vendor.base_url_vars.clone();
            ConfigError::MissingBaseUrl { vendor: vendor.name.clone(), variables }
        })?;
        let invalid = |reason| ConfigError::BaseUrl { vendor: vendor.name.clone(), reason };
        let (base, implied) = endpoint::base(&base_url).map_err(invalid)?;
        let dialect = self.choose_dialect(vendor, implied)?;
        let url = endpoint::url(base, vendor, dialect, model).map_err(invalid)?;
        let private_headers = self.private_headers(vendor, dialect)?;

        let public_names = format!("{} {model}", vendor.base_url.as_deref().unwrap_or_default());
        let mut target =
            Target::new(vendor, dialect, model, endpoint::origin(&url, dialect, model));
        let (capabilities, from_env) = (&mut target.info.capabilities, self.window_from_env()?);
        let listed = *capabilities;
        capabilities.context_window = from_env.unwrap_or(listed.context_window);
        for adjust in self.capabilities {
            adjust(capabilities);
        }
        let is_set = from_env.is_some() || capabilities.context_window != listed.context_window;
        // A hook may send a request anywhere, such as to a recording, which has no answer to this one.
        let asks = vendor.local_server.is_some() && !is_set && self.hook.is_none();
        let http = Http {
            client: LazyClient::new(&url, self.http),
            target: Arc::new(target).into(),
            public_names,
            url,
            private_headers,
            timeouts: Timeouts {
                idle: self.idle_timeout,
                content: self.content_timeout.unwrap_or(self.idle_timeout.saturating_mul(12)),
            },
            hook: self.hook,
            authorizer,
            local_server: vendor.local_server,
            asked: tokio::sync::OnceCell::new_with((!asks).then_some(())),
            in_process: self.in_process,
        };
        Ok(Model(Retry::new(http.into(), self.retry)))
    }

    fn window_from_env(&self) -> Result<Option<u64>, ConfigError> {
        let parse = |value: String| {
            value
                .replace(['_', ','], "")
                .parse()
                .ok()
                .filter(|&tokens| tokens > 0)
                .ok_or(ConfigError::Window { value })
        };
        self.first_var([WINDOW_VAR]).map(parse).transpose()
    }

    fn find_vendor(&self) -> Result<(&Vendor, &str), ConfigError> {
        let vendors = || self.vendors.iter().map(|vendor| vendor.name.clone()).collect();
        let halves = self.name.trim().split_once('/').filter(|(_, model)| !model.is_empty());
        let (name, model) = halves
            .ok_or_else(|| ConfigError::Name { name: self.name.clone(), vendors: vendors() })?;
        let vendor = self.vendors.iter().find(|vendor| vendor.name.eq_ignore_ascii_case(name));
        let unknown = || ConfigError::UnknownVendor { vendor: name.to_owned(), vendors: vendors() };
        Ok((vendor.ok_or_else(unknown)?, model))
    }

    /// `implied` is the dialect whose endpoint the base URL ended in.
    pub(super) fn choose_dialect(
        &self,
        vendor: &Vendor,
        implied: Option<Dialect>,
    ) -> Result<Dialect, ConfigError> {
        let dialect = match (self.dialect, self.first_var([&vendor.dialect_var])) {
            (Some(dialect), _) => dialect,
            (None, Some(name)) => name.parse().map_err(|source| ConfigError::UnknownDialect {
                variable: vendor.dialect_var.clone(),
                source,
            })?,
            (None, None) => {
                implied.or(vendor.dialects.first().copied()).unwrap_or(Dialect::OpenAiChat)
            }
        };
        if !vendor.dialects.contains(&dialect) {
            return Err(ConfigError::UnspokenDialect { vendor: vendor.name.clone(), dialect });
        }
        Ok(dialect)
    }

    fn private_headers(&self, vendor: &Vendor, dialect: Dialect) -> Result<HeaderMap, ConfigError> {
        let from_vars = vendor.header_vars.iter().filter_map(|(name, variable)| {
            self.first_var([variable]).map(|value| (name.clone(), value))
        });
        let all = self.credential(vendor, dialect)?.into_iter().chain(from_vars);
        let mut headers = HeaderMap::new();
        for (name, value) in all.chain(self.headers.iter().cloned()) {
            let (Ok(name), Ok(mut value)) =
                (HeaderName::try_from(&name), HeaderValue::try_from(value))
            else {
                return Err(ConfigError::Header { name });
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// The header that carries the key or token, if there is one.
    fn credential(
        &self,
        vendor: &Vendor,
        dialect: Dialect,
    ) -> Result<Option<(String, String)>, ConfigError> {
        let bearer = |token| ("authorization".to_owned(), format!("Bearer {token}"));
        if let Some(key) = self.key(vendor) {
            return Ok(Some(match (&vendor.key_header, dialect) {
                (Some(header), _) => (header.clone(), key),
                (None, Dialect::Anthropic) => ("x-api-key".to_owned(), key),
                (None, Dialect::Gemini) => ("x-goog-api-key".to_owned(), key),
                (None, Dialect::OpenAiChat | Dialect::OpenAiResponses | Dialect::Bedrock) => {
                    bearer(key)
                }
            }));
        }
        let token = self.first_var(&vendor.token_var).map(bearer);
        let by_header =
            self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        if token.is_none() && vendor.needs_key && self.hook.is_none() && !by_header {
            let variables = [&vendor.key_vars[..], &cloud::other_credentials(vendor)].concat();
            return Err(ConfigError::MissingKey { vendor: vendor.name.clone(), variables });
        }
        Ok(token)
    }

    pub(super) fn key(&self, vendor: &Vendor) -> Option<String> {
        self.api_key.as_deref().and_then(tidy).or_else(|| self.first_var(&vendor.key_vars))
    }

    pub(super) fn first_var(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Option<String> {
        names.into_iter().find_map(|name| tidy(&(self.env)(name.as_ref())?))
    }
}

/// A value without the line ending or byte-order mark of the file that it came from. A blank one counts as unset.
fn tidy(value: &str) -> Option<String> {
    let value = value.trim_start_matches('\u{feff}').trim();
    (!value.is_empty()).then(|| value.to_owned())
}

impl fmt::Debug for ModelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
