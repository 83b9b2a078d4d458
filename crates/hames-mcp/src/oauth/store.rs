//! Where tokens are kept.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hames_kernel::BoxError;
use parking_lot::Mutex;
use rmcp::transport::auth::{AuthError, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};

/// Keeps one user's tokens, such as in a keychain. `resource` is a server's URL without its query.
///
/// The text is opaque and secret. It is loaded for every request, so that processes can share a store.
pub trait TokenStore: Send + Sync + 'static {
    /// What was last saved for `resource`.
    fn load(&self, resource: &str)
    -> impl Future<Output = Result<Option<String>, BoxError>> + Send;

    /// Replaces what is saved for `resource`.
    fn save(
        &self,
        resource: &str,
        tokens: String,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

pub(super) trait DynTokenStore: Send + Sync {
    fn load<'a>(&'a self, resource: &'a str) -> BoxFuture<'a, Result<Option<String>, BoxError>>;
    fn save<'a>(&'a self, resource: &'a str, tokens: String)
    -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<T: TokenStore> DynTokenStore for T {
    fn load<'a>(&'a self, resource: &'a str) -> BoxFuture<'a, Result<Option<String>, BoxError>> {
        Box::pin(TokenStore::load(self, resource))
    }

    fn save<'a>(
        &'a self,
        resource: &'a str,
        tokens: String,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(TokenStore::save(self, resource, tokens))
    }
}

/// The store of a connection that was given none.
#[derive(Default)]
pub(super) struct InMemory(Mutex<Option<String>>);

impl TokenStore for InMemory {
    async fn load(&self, _: &str) -> Result<Option<String>, BoxError> {
        Ok(self.0.lock().clone())
    }

    async fn save(&self, _: &str, tokens: String) -> Result<(), BoxError> {
        *self.0.lock() = Some(tokens);
        Ok(())
    }
}

/// The text in a [`TokenStore`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) credentials: Option<StoredCredentials>,
    /// From dynamic registration. The SDK does not store it, and a refresh needs it.
    pub(super) client_secret: Option<String>,
}

/// One resource's place in a [`TokenStore`], as the SDK uses it.
#[derive(Clone)]
pub(super) struct Slot {
    pub(super) store: Arc<dyn DynTokenStore>,
    pub(super) resource: String,
    pub(super) client_secret: Arc<Mutex<Option<String>>>,
}

impl Slot {
    /// Text that cannot be read counts as none, so that the user can sign in again.
    pub(super) async fn read(&self) -> Result<Saved, AuthError> {
        let text = self.store.load(&self.resource).await.map_err(failed)?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    async fn write(&self, saved: Saved) -> Result<(), AuthError> {
        let text = serde_json::to_string(&saved).map_err(failed)?;
        self.store.save(&self.resource, text).await.map_err(failed)
    }
}

fn failed(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait::async_trait]
impl CredentialStore for Slot {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().await?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let client_secret = self.client_secret.lock().clone();
        self.write(Saved { credentials: Some(credentials), client_secret }).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.write(Saved::default()).await
    }
}
