use std::{error::Error, fmt, sync::Arc};

use hames_protocol::{Adapter, Dialect, RetryPolicy};

use crate::{faux::FauxAdapter, server::model_at};

type Connect = dyn Fn(&str, &str) -> Result<Arc<dyn Adapter>, Box<dyn Error>> + Send + Sync;

/// An adapter to test, and how to put a scripted model behind it.
#[derive(Clone)]
#[must_use]
pub struct Subject {
    pub(super) name: String,
    pub(super) backend: Backend,
    pub(super) skips: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) enum Backend {
    Http(Dialect, Arc<Connect>),
    Scripted(Arc<dyn Fn(FauxAdapter) -> Arc<dyn Adapter> + Send + Sync>),
    Live(Arc<dyn Adapter>),
}

impl Subject {
    /// An adapter that speaks `dialect`. `connect` gets the [base URL](crate::FauxServer::base_url) and the key of
    /// a new faux server, at least once for each case.
    pub fn http<A: Adapter>(
        name: impl Into<String>,
        dialect: Dialect,
        connect: impl Fn(&str, &str) -> Result<A, Box<dyn Error>> + Send + Sync + 'static,
    ) -> Self {
        let connect = move |url: &str, key: &str| Ok(Arc::new(connect(url, key)?) as _);
        Self::new(name, Backend::Http(dialect, Arc::new(connect)))
    }

    /// An adapter that wraps another, or has a protocol of its own. `wrap` gets a scripted model: put it inside
    /// the wrapper, or behind a stand-in for your service. Cases about HTTP are skipped.
    pub fn scripted<A: Adapter>(
        name: impl Into<String>,
        wrap: impl Fn(FauxAdapter) -> A + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Backend::Scripted(Arc::new(move |model| Arc::new(wrap(model)))))
    }

    /// An adapter with a real model behind it. Cases that need a script are skipped; the rest spend tokens.
    pub fn live(name: impl Into<String>, adapter: impl Adapter) -> Self {
        Self::new(name, Backend::Live(Arc::new(adapter)))
    }

    /// The built-in HTTP adapter in one dialect, without retries.
    pub fn dialect(dialect: Dialect) -> Self {
        Self::http(dialect.to_string(), dialect, move |url, key| {
            Ok(model_at(dialect, url, key).retry(RetryPolicy::none()).build()?)
        })
    }

    /// Declares that a case does not apply. The report gives the reason.
    pub fn skip(mut self, case: impl Into<String>, reason: impl Into<String>) -> Self {
        self.skips.push((case.into(), reason.into()));
        self
    }

    fn new(name: impl Into<String>, backend: Backend) -> Self {
        Self { name: name.into(), backend, skips: Vec::new() }
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").field("name", &self.name).finish_non_exhaustive()
    }
}
