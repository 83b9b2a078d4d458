//! What every handler is given: the server's parts, and the conversation that the caller names.

use std::{fmt, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use futures_util::future::BoxFuture;
use hames_worker::Client;

use super::{
    caller::Caller,
    error::ApiError,
    index::{Index, RowId},
};

type Authenticate = dyn Fn(Parts) -> BoxFuture<'static, Result<Caller, ApiError>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Service {
    pub(super) client: Client,
    pub(super) index: Index,
    pub(super) authenticate: Arc<Authenticate>,
    /// The modes that a caller may choose.
    pub(super) modes: Vec<String>,
    pub(super) shows_errors: bool,
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("modes", &self.modes).finish_non_exhaustive()
    }
}

/// A request whose caller is known. No handler reaches the [`Service`] but through one.
pub(super) struct Admitted {
    pub(super) service: Arc<Service>,
    pub(super) caller: Caller,
}

impl FromRequestParts<Arc<Service>> for Admitted {
    type Rejection = ApiError;

    async fn from_request_parts(
        head: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, ApiError> {
        Ok(Self { caller: (service.authenticate)(head.clone()).await?, service: service.clone() })
    }
}

impl Admitted {
    pub(super) fn thread(self, id: &str) -> Result<Thread, ApiError> {
        let Self { service, caller } = self;
        let row = RowId { owner: caller.prefix().into(), id: id.into() };
        Ok(Thread { key: caller.key(id)?, row, caller, service })
    }
}

/// One of the caller's conversations. It need not exist yet.
#[derive(Clone)]
pub(super) struct Thread {
    pub(super) service: Arc<Service>,
    pub(super) caller: Caller,
    /// Its session's key.
    pub(super) key: String,
    pub(super) row: RowId,
}

/// By name, since the router may be nested under a path that has parameters of its own.
#[derive(serde::Deserialize)]
struct ThreadPath {
    thread: String,
}

impl FromRequestParts<Arc<Service>> for Thread {
    type Rejection = ApiError;

    async fn from_request_parts(
        head: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, ApiError> {
        let admitted = Admitted::from_request_parts(head, service).await?;
        let path = Path::<ThreadPath>::from_request_parts(head, service).await;
        admitted.thread(&path.map_err(|fault| ApiError::invalid(fault.body_text()))?.thread)
    }
}
