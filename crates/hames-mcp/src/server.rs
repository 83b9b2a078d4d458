//! How to reach one server, and how far to trust it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use hames_kernel::{BoxError, Permission};
use hames_protocol::Secrets;
use reqwest::Url;

use crate::{
    elicit::{DynElicitor, Elicitor},
    oauth::{Client, OAuth},
};

type ComputeHeaders =
    dyn Fn() -> BoxFuture<'static, Result<Vec<(String, String)>, BoxError>> + Send + Sync;

/// A shorter variable is a setting, such as `1` or `false`, and redacting it would only garble errors.
const MIN_SECRET: usize = 6;

/// How to reach one server, and how far to trust it. `Debug` leaves out whatever may be a secret.
///
/// Its tools are offered as `server__tool`. Methods here take the server's own names for them.
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    pub(crate) name: String,
    pub(crate) address: Address,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) current_dir: Option<PathBuf>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) computed_headers: Option<Arc<ComputeHeaders>>,
    pub(crate) oauth: Option<OAuth>,
    /// The OAuth client and scopes that its entry in a file names.
    pub(crate) file_client: Option<Client>,
    pub(crate) file_scopes: Vec<String>,
    pub(crate) elicitor: Option<Arc<dyn DynElicitor>>,
    pub(crate) roots: Vec<PathBuf>,
    /// The values that were put in place of `${VAR}`.
    pub(crate) expanded: Vec<String>,
    pub(crate) timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) trusted: bool,
    allow_all: bool,
    allowed: BTreeSet<String>,
    only: Option<BTreeSet<String>>,
    hidden: BTreeSet<String>,
}

#[derive(Clone)]
pub(crate) enum Address {
    Command(String),
    Url(String),
    /// A file's entry with this fault. It is reported on connecting, so that the entry can first be left out.
    Unusable(String),
}

impl McpServer {
    /// A child process that speaks on its standard input and output.
    ///
    /// Of this process's environment it gets only what programs need to start, such as `PATH` and `HOME`.
    pub fn stdio(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self::at(name.into(), Address::Command(command.into()))
    }

    /// A server on streamable HTTP. A redirect to another origin is never followed.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::at(name.into(), Address::Url(url.into()))
    }

    pub(crate) fn at(name: String, address: Address) -> Self {
        Self {
            name,
            address,
            args: Vec::new(),
            env: BTreeMap::new(),
            current_dir: None,
            headers: BTreeMap::new(),
            computed_headers: None,
            oauth: None,
            file_client: None,
            file_scopes: Vec::new(),
            elicitor: None,
            roots: Vec::new(),
            expanded: Vec::new(),
            timeout: Duration::from_secs(60),
            connect_timeout: Duration::from_secs(60),
            trusted: false,
            allow_all: false,
            allowed: BTreeSet::new(),
            only: None,
            hidden: BTreeSet::new(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds arguments for a child process. No shell reads them.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for a child process.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets a variable for a child process, unless it has been given one of that name.
    pub fn default_env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        if self.url().is_none() {
            self.env.entry(name.into()).or_insert(value.into());
        }
        self
    }

    /// Sets the folder that a child process starts in.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.current_dir = Some(folder.into());
        self
    }

    /// Sets the folder that a child process starts in, unless it has one, as from a file's `cwd`.
    pub fn default_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        if self.url().is_none() {
            self.current_dir.get_or_insert(folder.into());
        }
        self
    }

    /// Sets a header for every HTTP request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into().to_ascii_lowercase(), value.into());
        self
    }

    /// Computes headers for each HTTP request, such as a short-lived token. They replace fixed ones of the same name.
    pub fn headers_with<F, H, N, V>(
        mut self,
        compute: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<H, BoxError>> + Send + 'static,
        H: IntoIterator<Item = (N, V)> + 'static,
        N: Into<String> + 'static,
        V: Into<String> + 'static,
    {
        let owned = |headers: H| {
            headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
        };
        self.computed_headers = Some(Arc::new(move || compute().map_ok(owned).boxed()));
        self
    }

    /// Signs in when a server on HTTP asks for it. A child process has no use for it.
    pub fn oauth(mut self, oauth: OAuth) -> Self {
        self.oauth = Some(oauth);
        self
    }

    /// Sets who answers the server's questions for the user. Without one, each is declined.
    pub fn elicitor(mut self, elicitor: impl Elicitor) -> Self {
        self.elicitor = Some(Arc::new(elicitor));
        self
    }

    /// Tells the server which folders to work in. This is advice: nothing confines the server to them.
    pub fn roots(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.roots.extend(folders.into_iter().map(Into::into));
        self
    }

    /// Sets how long a call may go without a result or progress before it is cancelled. Defaults to 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how long it may take to start, and then to list its tools. Defaults to 60 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Lets these tools run without approval.
    pub fn allow(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allowed.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Lets all of its tools, present and future, run without approval. Modes and hooks still apply.
    pub fn allow_all(mut self) -> Self {
        self.allow_all = true;
        self
    }

    /// Gives the model the server's instructions, and believes its hints. A read-only tool then runs in parallel and
    /// in read-only modes, and an idempotent one is run again after a crash. It allows nothing.
    pub fn trust(mut self) -> Self {
        self.trusted = true;
        self
    }

    /// Offers no tools but these.
    pub fn only(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    /// Never offers these tools.
    pub fn hide(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.hidden.extend(tools.into_iter().map(Into::into));
        self
    }

    pub(crate) fn offers(&self, tool: &str) -> bool {
        !self.hidden.contains(tool) && self.only.as_ref().is_none_or(|only| only.contains(tool))
    }

    pub(crate) fn permission(&self, tool: &str) -> Permission {
        if self.allow_all || self.allowed.contains(tool) {
            Permission::Allow
        } else {
            Permission::Ask
        }
    }

    /// All that a server, or a library on the way to it, might echo in an error.
    pub(crate) fn secrets(&self) -> Secrets {
        // The token of `Bearer token` may be echoed alone.
        let tokens = self.headers.values().filter_map(|it| Some(it.trim().split_once(' ')?.1));
        let mut secrets: Vec<_> = tokens.map(str::to_owned).collect();
        let variables = self.env.values().chain(&self.expanded).filter(|it| it.len() >= MIN_SECRET);
        secrets.extend(self.headers.values().chain(variables).map(|it| it.trim().to_owned()));
        if let Some(url) = self.url() {
            secrets.extend(Secrets::in_url(&url));
            // Some services put the key in the path.
            secrets.push(url.into());
        }
        secrets.into_iter().collect()
    }

    pub(crate) fn url(&self) -> Option<Url> {
        let Address::Url(url) = &self.address else { return None };
        Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("McpServer");
        out.field("name", &self.name);
        match &self.address {
            Address::Command(command) => out
                .field("command", command)
                .field("args", &self.args.len())
                .field("env", &self.env.keys()),
            Address::Url(_) => out
                .field("origin", &self.url().map(|url| url.origin().ascii_serialization()))
                .field("headers", &self.headers.keys()),
            Address::Unusable(fault) => out.field("unusable", fault),
        };
        out.finish_non_exhaustive()
    }
}
