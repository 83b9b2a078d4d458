//! Errors as each service words them.

use hames_protocol::{Dialect, Error, ErrorKind};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub(super) error: Error,
    /// OpenAI's code, where the kind does not settle it.
    code: Option<&'static str>,
}

/// Refuses the request with a 400 unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::server::refusal::Refusal::invalid(format!($($message)+)));
        }
    };
}
pub(super) use ensure;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, code: None }
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(format!("The request body is not valid: {error}"))
    }
}

impl Refusal {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error::new(kind, message).into()
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    pub(super) fn overflow(dialect: Dialect, tokens: u64, window: u64) -> Self {
        let message = match dialect {
            Dialect::Anthropic => format!("prompt is too long: {tokens} tokens > {window} maximum"),
            Dialect::Bedrock => "Input is too long for requested model.".into(),
            Dialect::OpenAiResponses => "Your input exceeds the context window of this model. \
                 Please adjust your input and try again."
                .into(),
            Dialect::Gemini => format!(
                "The input token count ({tokens}) exceeds the maximum number of tokens allowed \
                 ({window})."
            ),
            _ => format!(
                "This model's maximum context length is {window} tokens. However, your messages \
                 resulted in {tokens} tokens. Please reduce the length of the messages."
            ),
        };
        Self::new(ErrorKind::ContextOverflow, message)
    }

    pub(super) fn with_code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub(super) fn with_status(mut self, status: u16) -> Self {
        self.error.status = Some(status);
        self
    }

    /// Says where in the request the fault is.
    pub(super) fn at(mut self, place: std::fmt::Arguments<'_>) -> Self {
        self.error.message = format!("{place}: {}", self.error.message);
        self
    }

    pub(super) fn status(&self, dialect: Dialect) -> u16 {
        self.error.status.unwrap_or(match (self.error.kind, dialect) {
            (ErrorKind::Auth, Dialect::Gemini) => 400,
            (ErrorKind::Auth, Dialect::Bedrock) => 403,
            (ErrorKind::Auth, _) => 401,
            (ErrorKind::Quota, Dialect::Anthropic) => 402,
            (ErrorKind::Quota | ErrorKind::RateLimit, _) => 429,
            (ErrorKind::Overloaded, Dialect::Anthropic) => 529,
            (ErrorKind::Overloaded, _) => 503,
            (ErrorKind::ContextOverflow | ErrorKind::InvalidRequest, _) => 400,
            (ErrorKind::NotFound, _) => 404,
            _ => 500,
        })
    }

    pub(super) fn body(&self, dialect: Dialect) -> Value {
        match dialect {
            Dialect::Anthropic => self.anthropic(),
            Dialect::Gemini => self.gemini(),
            Dialect::Bedrock => self.bedrock(),
            _ => self.openai(),
        }
    }

    /// Anthropic and Google mark an overflow by its words alone, so a scripted one needs them.
    fn message(&self, words: &str) -> String {
        let Error { kind, message, .. } = &self.error;
        let unmarked = *kind == ErrorKind::ContextOverflow && self.error.status != Some(413);
        if unmarked && !words.split(' ').all(|word| message.contains(word)) {
            return format!("{words}: {message}");
        }
        message.clone()
    }

    /// The body has only words. A spent quota differs from throttling by those alone.
    fn bedrock(&self) -> Value {
        let is_spent = self.error.kind == ErrorKind::Quota;
        let lead = if is_spent {
            "Too many tokens per day, please wait before trying again. "
        } else {
            ""
        };
        json!({"message": lead.to_owned() + &self.message("Input is too long")})
    }

    /// The type of the exception that carries this error within a stream.
    pub(super) fn bedrock_exception(&self) -> &'static str {
        match self.status(Dialect::Bedrock) {
            429 => "throttlingException",
            403 => "accessDeniedException",
            404 => "resourceNotFoundException",
            400..500 => "validationException",
            503 => "serviceUnavailableException",
            _ => "internalServerException",
        }
    }

    fn anthropic(&self) -> Value {
        let kind = match self.error.kind {
            _ if self.error.status == Some(413) => "request_too_large",
            ErrorKind::Auth => "authentication_error",
            ErrorKind::RateLimit => "rate_limit_error",
            ErrorKind::Quota => "billing_error",
            ErrorKind::Overloaded => "overloaded_error",
            ErrorKind::ContextOverflow | ErrorKind::InvalidRequest => "invalid_request_error",
            ErrorKind::NotFound => "not_found_error",
            _ => "api_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": self.message("prompt is too long")}})
    }

    fn openai(&self) -> Value {
        let (kind, code) = match self.error.kind {
            ErrorKind::Auth => ("invalid_request_error", Some("invalid_api_key")),
            ErrorKind::RateLimit => ("requests", Some("rate_limit_exceeded")),
            ErrorKind::Quota => ("insufficient_quota", Some("insufficient_quota")),
            ErrorKind::Overloaded => ("service_unavailable_error", Some("server_is_overloaded")),
            ErrorKind::ContextOverflow => {
                ("invalid_request_error", Some("context_length_exceeded"))
            }
            ErrorKind::InvalidRequest => ("invalid_request_error", None),
            ErrorKind::NotFound => ("invalid_request_error", Some("model_not_found")),
            _ => ("server_error", Some("server_error")),
        };
        let message = &self.error.message;
        json!({"error": {"message": message, "type": kind, "param": null, "code": self.code.or(code)}})
    }

    fn gemini(&self) -> Value {
        let detail = |name: &str| format!("type.googleapis.com/google.rpc.{name}");
        let quota = |period: &str| {
            let id = format!("GenerateRequestsPer{period}PerProjectPerModel");
            json!({"@type": detail("QuotaFailure"), "violations": [{"quotaId": id}]})
        };
        let bad_key = json!({"@type": detail("ErrorInfo"), "reason": "API_KEY_INVALID"});
        let (status, cause) = match self.error.kind {
            ErrorKind::Auth => ("INVALID_ARGUMENT", Some(bad_key)),
            ErrorKind::RateLimit => ("RESOURCE_EXHAUSTED", Some(quota("Minute"))),
            ErrorKind::Quota => ("RESOURCE_EXHAUSTED", Some(quota("Day"))),
            ErrorKind::Overloaded => ("UNAVAILABLE", None),
            ErrorKind::ContextOverflow | ErrorKind::InvalidRequest => ("INVALID_ARGUMENT", None),
            ErrorKind::NotFound => ("NOT_FOUND", None),
            _ => ("INTERNAL", None),
        };
        let wait = self.error.retry_after.map(|wait| {
            json!({"@type": detail("RetryInfo"), "retryDelay": format!("{}s", wait.as_secs_f64())})
        });
        json!({"error": {
            "code": self.status(Dialect::Gemini),
            "message": self.message("The input token count exceeds the maximum"),
            "status": status,
            "details": cause.into_iter().chain(wait).collect::<Vec<_>>(),
        }})
    }
}
