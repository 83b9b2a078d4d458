use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use hames::BoxError;

/// Why a request was not carried out.
pub(crate) struct ApiError(pub(crate) StatusCode, pub(crate) String);

impl ApiError {
    pub(crate) fn invalid(fault: &str) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, fault.into())
    }
}

impl<E: Into<BoxError>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.into().to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
