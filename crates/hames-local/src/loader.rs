//! Turns a name into a [`Model`].

use std::{
    collections::BTreeMap,
    fmt,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use hames_protocol::{CacheHint, Dialect, Model, Price, ProviderToolSupport, RetryPolicy, Vendor};
use tokio::sync::Mutex;

use crate::{
    cache::PrefixCache,
    engine::{Engine, Options},
    error::LoadError,
    files::Source,
    grammar::Grammars,
    hub::Hub,
    network::{Config, Network},
    queue,
    template::Template,
    vocabulary::Vocabulary,
};

/// Ordinary text has about four bytes to a token. A request over this many is refused without being tokenised.
const MAX_BYTES_PER_TOKEN: u64 = 16;

/// The model in the folder `name`, or else the one that Hugging Face has as `owner/name`, with default settings.
///
/// This blocks while it downloads and loads. Models that it gives for the same name share one copy in memory.
pub fn model(name: &str) -> Result<Model, LoadError> {
    type Loaded = BTreeMap<String, (Weak<Mutex<Engine>>, Options)>;
    static LOADED: parking_lot::Mutex<Loaded> = parking_lot::Mutex::new(BTreeMap::new());

    let mut loaded = LOADED.lock();
    let alive = loaded.get(name).and_then(|(engine, options)| Some((engine.upgrade()?, *options)));
    let (engine, options) = alive.map_or_else(|| Loader::new(name).engine(), Ok)?;
    loaded.insert(name.into(), (Arc::downgrade(&engine), options));
    serve(name, engine, options)
}

/// Loads a copy of a model with settings of your own. What is set here wins over the environment.
#[derive(Clone)]
#[must_use = "call `load` to get the model"]
pub struct Loader {
    name: String,
    hub: Hub,
    options: Options,
}

impl Loader {
    /// `name` is a folder, or else a Hugging Face model written `owner/name`.
    pub fn new(name: impl Into<String>) -> Self {
        let options = Options { window: 8192, constrained: true };
        Self { name: name.into(), hub: Hub::from_env(), options }
    }

    /// Tokens of prompt and reply together, up to the model's own limit. Memory grows with it. Defaults to 8,192.
    pub fn context_window(mut self, tokens: usize) -> Self {
        self.options.window = tokens;
        self
    }

    /// Lets the model write any call, to measure what the constraint is worth. A request that sets a tool choice or
    /// an output schema is still constrained.
    pub fn unconstrained(mut self) -> Self {
        self.options.constrained = false;
        self
    }

    /// The hub or mirror to download from, in place of `HF_ENDPOINT`.
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.hub.endpoint = Some(url.into());
        self.hub.offline = false;
        self
    }

    /// Where downloads are kept, in place of `HF_HUB_CACHE`.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.hub.cache = folder.into();
        self
    }

    /// How long a download may stand still, in place of `HF_HUB_DOWNLOAD_TIMEOUT`. Defaults to 30 seconds.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.hub.idle_timeout = timeout;
        self
    }

    /// Downloads what the cache lacks, with a progress bar if standard error is a terminal, and loads the model.
    /// This blocks.
    pub fn load(&self) -> Result<Model, LoadError> {
        let (engine, options) = self.engine()?;
        serve(&self.name, engine, options)
    }

    fn engine(&self) -> Result<(Arc<Mutex<Engine>>, Options), LoadError> {
        let source = Source::find(&self.name, &self.hub)?;
        // First, so that no weights are downloaded for a model that cannot run.
        let config = source.read("config.json")?.parse_text(|json| Config::parse(&json))?;
        let config =
            config.map_err(|reason| LoadError::Unsupported { model: self.name.clone(), reason })?;
        let window = self.options.window.min(config.max_window()).max(1);
        let options = Options { window, ..self.options };

        let template = source.read("chat_template.jinja")?.parse_text(Template::parse)?;
        let (vocabulary, grammars) = source.read("tokenizer.json")?.parse_text(|json| {
            let vocabulary = Vocabulary::parse(&json, config.vocabulary_size(), config.end_token)?;
            let vocabulary = Arc::new(vocabulary);
            Ok((vocabulary.clone(), Grammars::new(vocabulary)?))
        })?;
        let weights = source.read("model.safetensors")?;
        let network = weights.parse(|weights| Network::load(&config, window, weights))?;
        // Room for a full window twice: as it was before its last reply, and after.
        let cache = PrefixCache::new(2 * window);
        let engine = Engine { network, vocabulary, template, grammars, cache, options };
        Ok((Arc::new(Mutex::new(engine)), options))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("name", &self.name).finish_non_exhaustive()
    }
}

fn serve(name: &str, engine: Arc<Mutex<Engine>>, options: Options) -> Result<Model, LoadError> {
    // Nothing is sent to this URL.
    let mut vendor = Vendor::new("local", Dialect::OpenAiChat, "http://local.invalid");
    vendor.needs_key = false;
    vendor.quirks.stream_options = false;
    vendor.quirks.cache_hint = CacheHint::None;
    vendor.quirks.pdf = false;
    vendor.quirks.provider_tools = ProviderToolSupport::None;
    let builder = Model::builder(format!("local/{name}")).vendor(vendor).env(|_| None);
    let builder = builder.retry(RetryPolicy::none()).capabilities(move |model| {
        model.context_window = options.window as u64;
        model.max_output_tokens = options.max_output_tokens();
        model.max_request_bytes = model.context_window * MAX_BYTES_PER_TOKEN;
        (model.vision, model.audio, model.video, model.reasoning) = (false, false, false, false);
        model.price = Some(Price::new(0.0, 0.0));
    });
    Ok(builder
        .in_process(move |request, body| queue::stream(engine.clone(), request, body))
        .build()?)
}
