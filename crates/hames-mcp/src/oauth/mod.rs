//! How a product signs in to a server.

mod flow;
mod store;

use std::{fmt, sync::Arc};

pub(crate) use flow::{Authorizer, Challenge};
use futures_util::{FutureExt, future::BoxFuture};
use hames_kernel::BoxError;
use store::DynTokenStore;
pub use store::TokenStore;

type Callback<A> = Arc<dyn Fn(A) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

/// OAuth for a server on HTTP. Nothing happens until the server asks for authorization.
///
/// The authorization server is discovered, and tokens are refreshed and given more scopes as the server demands.
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    grant: Grant,
    client: Option<Client>,
    metadata_url: Option<String>,
    issuer: Option<String>,
    scopes: Vec<String>,
    store: Option<Arc<dyn DynTokenStore>>,
}

#[derive(Clone)]
enum Grant {
    Code { app: String, redirect_uri: String, sign_in: Callback<String> },
    ClientCredentials,
    Enterprise { provider: IdentityProvider, id_token: Callback<()> },
}

/// A client that was registered beforehand.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) id: String,
    pub(crate) secret: Option<String>,
}

/// An organisation's identity provider, for [`OAuth::enterprise`].
#[derive(Clone, Debug)]
pub struct IdentityProvider {
    /// Its issuer URL.
    pub issuer: String,
    /// The URL of its token endpoint.
    pub token_endpoint: String,
    /// The product's id there, as a public client.
    pub client_id: String,
}

impl OAuth {
    /// The user signs in with a browser (authorization code with PKCE), to the product named `app`.
    ///
    /// `sign_in` gets the URL to open, and returns the whole URL at `redirect_uri` that the browser came back to.
    /// It has no time limit. The product registers itself, unless [`client`](Self::client) is given.
    pub fn browser<F: Future<Output = Result<String, BoxError>> + Send + 'static>(
        app: impl Into<String>,
        redirect_uri: impl Into<String>,
        sign_in: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self {
        let sign_in = Arc::new(move |url| sign_in(url).boxed());
        Self::new(Grant::Code { app: app.into(), redirect_uri: redirect_uri.into(), sign_in })
    }

    /// The product signs in as itself, with no user.
    pub fn client_credentials(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self::new(Grant::ClientCredentials).client(id, Some(&secret.into()))
    }

    /// The user's current OpenID token from `provider` is exchanged for access. It needs [`client`](Self::client).
    pub fn enterprise<F: Future<Output = Result<String, BoxError>> + Send + 'static>(
        provider: IdentityProvider,
        id_token: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        Self::new(Grant::Enterprise { provider, id_token: Arc::new(move |()| id_token().boxed()) })
    }

    fn new(grant: Grant) -> Self {
        Self {
            grant,
            client: None,
            metadata_url: None,
            issuer: None,
            scopes: Vec::new(),
            store: None,
        }
    }

    /// Uses a client that is already registered with the authorization server.
    pub fn client(mut self, id: impl Into<String>, secret: Option<&str>) -> Self {
        self.client = Some(Client { id: id.into(), secret: secret.map(Into::into) });
        self
    }

    /// Names the product by its client metadata document, where the authorization server supports that.
    pub fn client_metadata_url(mut self, url: impl Into<String>) -> Self {
        self.metadata_url = Some(url.into());
        self
    }

    /// Refuses any other authorization server. Without it, a client's secret goes to the one that the server names.
    pub fn issuer(mut self, url: impl Into<String>) -> Self {
        self.issuer = Some(url.into());
        self
    }

    /// Asks for these scopes first, in place of those that the server suggests.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Keeps tokens between processes. Without a store they last as long as the [`Mcp`](crate::Mcp).
    pub fn store(mut self, store: impl TokenStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Takes from a file's entry what the code has not set.
    pub(crate) fn or_from_file(mut self, client: Option<&Client>, scopes: &[String]) -> Self {
        self.client = self.client.or_else(|| client.cloned());
        if self.scopes.is_empty() {
            self.scopes = scopes.into();
        }
        self
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("scopes", &self.scopes).finish_non_exhaustive()
    }
}
