//! Getting, refreshing and widening one server's access token, with the SDK's OAuth client.

use std::sync::{Arc, LazyLock};

use hames_kernel::BoxError;
use hames_protocol::Secrets;
use oauth2::{ClientSecret, TokenResponse};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata,
    ClientCredentialsConfig, OAuthClientConfig, default_oauth_http_client,
    enterprise::{EmaAuthorizationServer, EmaClientAuthentication, EmaExchangeRequest},
};
use tokio::sync::Mutex;
use tracing::{Dispatch, instrument::WithSubscriber, subscriber::NoSubscriber};

use super::{
    Callback, Grant, IdentityProvider, OAuth,
    store::{InMemory, Slot},
};
use crate::{clock::Clock, fault::causes};

/// The SDK logs authorization codes and ID tokens, so its OAuth calls run with this in place of the subscriber.
static UNLOGGED: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));

fn unlogged<F: Future>(work: F) -> impl Future<Output = F::Output> {
    Box::pin(work.with_subscriber(UNLOGGED.clone()))
}

/// One server's authorization. Requests take turns, so that the user is asked once and a refresh token is spent once.
pub(crate) struct Authorizer {
    settings: OAuth,
    slot: Slot,
    clock: Clock,
    /// Set up at first use.
    state: Mutex<Option<State>>,
}

struct State {
    manager: AuthorizationManager,
    has_client: bool,
    /// The token of an enterprise exchange, which the SDK does not store.
    exchanged: Option<String>,
    /// The last authorization code or ID token, to keep out of errors.
    proof: Option<String>,
}

/// Why the server refused a request.
pub(crate) struct Challenge<'a> {
    /// Its `WWW-Authenticate` header.
    pub(crate) header: Option<&'a str>,
    pub(crate) needs_more_scope: bool,
    pub(crate) refused_token: Option<&'a str>,
    /// Whether a refreshed token has already been refused.
    pub(crate) is_repeat: bool,
    /// Whether someone waits for the request, so that the user may be asked to sign in.
    pub(crate) may_sign_in: bool,
}

impl Authorizer {
    pub(crate) fn new(settings: OAuth, url: &Url, clock: Clock) -> Self {
        let store = settings.store.clone().unwrap_or_else(|| Arc::new(InMemory::default()));
        let resource = url.origin().ascii_serialization() + url.path();
        let slot = Slot { store, resource, client_secret: Arc::default() };
        Self { settings, slot, clock, state: Mutex::new(None) }
    }

    /// The access token, refreshed if it has expired. `None` before the first sign-in.
    pub(crate) async fn token(&self) -> Result<Option<String>, String> {
        let mut state = self.state.lock().await;
        let token = async { self.current(self.restored(&mut state).await?).await }.await;
        self.explained(token, None).await
    }

    /// Gets a token that may meet the challenge. False if there is no other to try.
    pub(crate) async fn meet(&self, challenge: Challenge<'_>) -> Result<bool, String> {
        let mut state = self.state.lock().await;
        let met = async { self.renew(self.restored(&mut state).await?, challenge).await }.await;
        self.explained(met, state.as_mut().and_then(|it| it.proof.take())).await
    }

    async fn restored<'s>(&self, state: &'s mut Option<State>) -> Result<&'s mut State, BoxError> {
        if let Some(state) = state {
            return Ok(state);
        }
        let mut manager = unlogged(AuthorizationManager::new(&self.slot.resource)).await?;
        manager.set_credential_store(self.slot.clone());
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let has_client = unlogged(manager.initialize_from_store()).await?;
        let saved = self.slot.read().await?;
        if let Some(credentials) = saved.credentials.filter(|_| has_client) {
            let own =
                self.settings.client.as_ref().filter(|client| client.id == credentials.client_id);
            let redirect_uri = match &self.settings.grant {
                Grant::Code { redirect_uri, .. } => redirect_uri,
                _ => &self.slot.resource,
            };
            let mut client = OAuthClientConfig::new(credentials.client_id, redirect_uri);
            client.client_secret =
                own.and_then(|it| it.secret.clone()).or(saved.client_secret.clone());
            *self.slot.client_secret.lock() = saved.client_secret;
            manager.configure_client(client)?;
        }
        Ok(state.insert(State { manager, has_client, exchanged: None, proof: None }))
    }

    async fn current(&self, state: &State) -> Result<Option<String>, BoxError> {
        if !state.has_client {
            return Ok(state.exchanged.clone());
        }
        match unlogged(state.manager.get_access_token()).await {
            Err(AuthError::AuthorizationRequired) => Ok(None),
            token => Ok(Some(token?)),
        }
    }

    async fn renew(&self, state: &mut State, challenge: Challenge<'_>) -> Result<bool, BoxError> {
        let current = self.current(state).await?;
        if current.is_some() && current.as_deref() != challenge.refused_token {
            // Another request has renewed it meanwhile.
            return Ok(true);
        }
        if current.is_some()
            && state.has_client
            && !challenge.needs_more_scope
            && !challenge.is_repeat
        {
            match unlogged(state.manager.refresh_token()).await {
                Ok(_) => return Ok(true),
                Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if !challenge.may_sign_in {
            return Ok(false);
        }
        let metadata = unlogged(state.manager.resolve_metadata_from_challenge(challenge.header))
            .await?
            .metadata;
        state.manager.set_metadata(metadata.clone());
        let scopes = self.scopes(state, challenge.needs_more_scope).await?;
        match &self.settings.grant {
            Grant::Code { app, redirect_uri, sign_in } => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                if !(state.has_client && challenge.needs_more_scope) {
                    self.choose_client(state, &metadata, app, redirect_uri, &scopes).await?;
                }
                let url = unlogged(state.manager.get_authorization_url(&scopes)).await?;
                let back = self.clock.paused(sign_in(url)).await?;
                let AuthorizationCallback { code, csrf_token, issuer, .. } = read_callback(&back)?;
                let code = state.proof.insert(code);
                unlogged(state.manager.exchange_code_for_token_with_issuer(
                    code,
                    &csrf_token,
                    issuer.as_deref(),
                ))
                .await?;
            }
            Grant::ClientCredentials => self.sign_in_as_client(state, scopes).await?,
            Grant::Enterprise { provider, id_token } => {
                self.exchange(state, metadata, provider, id_token, scopes).await?;
            }
        }
        Ok(true)
    }

    /// A step-up keeps the scopes that were granted before.
    async fn scopes(&self, state: &State, is_step_up: bool) -> Result<Vec<String>, BoxError> {
        let mut scopes = self.settings.scopes.clone();
        if is_step_up {
            scopes.extend(
                self.slot.read().await?.credentials.into_iter().flat_map(|it| it.granted_scopes),
            );
        }
        if is_step_up || scopes.is_empty() {
            scopes.extend(state.manager.select_initial_scopes(&[]).await);
        }
        scopes.sort();
        scopes.dedup();
        Ok(scopes)
    }

    /// In the specification's order: a registered client, a metadata document, dynamic registration.
    async fn choose_client(
        &self,
        state: &mut State,
        metadata: &AuthorizationMetadata,
        app: &str,
        redirect_uri: &str,
        scopes: &[&str],
    ) -> Result<(), BoxError> {
        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported");
        let document = self
            .settings
            .metadata_url
            .as_ref()
            .filter(|_| takes_documents.is_some_and(|it| it == true));
        let registered = self.settings.client.as_ref();
        let secret_to_store = match registered.map(|it| &it.id).or(document) {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, redirect_uri);
                client.client_secret = registered.and_then(|it| it.secret.clone());
                state.manager.configure_client(client)?;
                None
            }
            None => {
                unlogged(state.manager.register_client(app, redirect_uri, scopes))
                    .await?
                    .client_secret
            }
        };
        *self.slot.client_secret.lock() = secret_to_store;
        state.has_client = true;
        Ok(())
    }

    async fn sign_in_as_client(
        &self,
        state: &mut State,
        scopes: Vec<String>,
    ) -> Result<(), BoxError> {
        let client = self.settings.client.clone().ok_or("it needs `OAuth::client`")?;
        let grant = ClientCredentialsConfig::ClientSecret {
            client_id: client.id,
            client_secret: client.secret.ok_or("it needs the client's secret")?,
            scopes,
            resource: Some(self.slot.resource.clone()),
        };
        state.manager.configure_client_credentials(&grant)?;
        unlogged(state.manager.exchange_client_credentials(&grant)).await?;
        state.has_client = true;
        Ok(())
    }

    async fn exchange(
        &self,
        state: &mut State,
        metadata: AuthorizationMetadata,
        provider: &IdentityProvider,
        id_token: &Callback<()>,
        scopes: Vec<String>,
    ) -> Result<(), BoxError> {
        let client = self.settings.client.clone().ok_or("it needs `OAuth::client`")?;
        let issuer = metadata.issuer.ok_or("the authorization server names no issuer")?;
        let mut server = EmaAuthorizationServer::new(issuer, metadata.token_endpoint, client.id);
        if let Some(secret) = client.secret {
            server = server.with_client_authentication(EmaClientAuthentication::ClientSecretBasic(
                ClientSecret::new(secret),
            ));
        }
        let provider = EmaAuthorizationServer::new(
            &provider.issuer,
            &provider.token_endpoint,
            &provider.client_id,
        );
        let id_token = state.proof.insert(self.clock.paused(id_token(())).await?);
        let request =
            EmaExchangeRequest::new_with_id_token(provider, server, &self.slot.resource, id_token);
        let http = default_oauth_http_client()?;
        let granted = unlogged(request.with_scopes(scopes).exchange(&http, &http)).await?;
        state.exchanged = Some(granted.access_token.into_secret());
        Ok(())
    }

    /// An authorization server may quote what it refuses.
    async fn explained<T>(
        &self,
        result: Result<T, BoxError>,
        proof: Option<String>,
    ) -> Result<T, String> {
        let error = match result {
            Ok(value) => return Ok(value),
            Err(error) => causes(&*error),
        };
        let saved = self.slot.read().await.unwrap_or_default();
        let mut secrets = vec![proof, saved.client_secret, self.slot.client_secret.lock().clone()];
        secrets.push(self.settings.client.as_ref().and_then(|it| it.secret.clone()));
        if let Some(tokens) = saved.credentials.and_then(|it| it.token_response) {
            secrets.push(Some(tokens.access_token().secret().clone()));
            secrets.push(tokens.refresh_token().map(|it| it.secret().clone()));
        }
        Err(secrets
            .into_iter()
            .flatten()
            .collect::<Secrets>()
            .redact(format!("signing in failed: {error}")))
    }
}

fn read_callback(url: &str) -> Result<AuthorizationCallback, BoxError> {
    let refusal = Url::parse(url)?
        .query_pairs()
        .find(|(name, _)| name == "error")
        .map(|it| it.1.into_owned());
    match refusal {
        Some(error) => Err(format!("the authorization server answered `{error}`").into()),
        None => Ok(AuthorizationCallback::from_redirect_url(url)?),
    }
}
