use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use hames_kernel::{BoxError, SessionError, seams::ops::StoreError};

use crate::agui::InvalidContent;

/// Why a request was not carried out. The response is its status, and its message as plain text.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    status: StatusCode,
    message: String,
    source: Option<BoxError>,
}

impl ApiError {
    /// A refusal that the caller reads.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), source: None }
    }

    /// 401, for a request that does not show who sent it.
    pub fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "the request has no valid credentials")
    }

    /// 503. The cause is logged through `tracing`, and the caller is not shown it.
    pub fn unavailable(cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        tracing::error!(error = %cause, "a request failed");
        let message = "the server could not do that now; try again";
        Self { source: Some(cause), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, message) }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(super) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}

impl From<InvalidContent> for ApiError {
    fn from(fault: InvalidContent) -> Self {
        Self::invalid(fault.to_string())
    }
}

impl From<hames_worker::Error> for ApiError {
    fn from(error: hames_worker::Error) -> Self {
        match error {
            hames_worker::Error::Invalid(fault) => Self::invalid(fault),
            hames_worker::Error::Cursor { .. } => {
                Self::new(StatusCode::GONE, "the conversation was deleted")
            }
            error => Self::unavailable(error),
        }
    }
}

macro_rules! unavailable_from {
    ($($error:ty),*) => {$(
        impl From<$error> for ApiError {
            fn from(error: $error) -> Self {
                Self::unavailable(error)
            }
        }
    )*};
}

unavailable_from!(StoreError, SessionError, serde_json::Error);
