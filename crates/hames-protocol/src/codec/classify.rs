//! Sorts a provider's error by what the caller can do about it. The body counts before the status: a spent quota
//! hides in a 400 or 429, a bad key in a 400, and anything in a 200.

use std::time::Duration;

use serde_json::Value;

use super::tolerant::is_blank;
use crate::error::{Error, ErrorKind};

/// The message of an error that came with no body.
pub(crate) const NO_REASON: &str = "the server gave no reason";

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "spend_limit",
    "usage_limit",
    "credit_balance",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "exceeded_current_quota",
    "exceeded your current quota",
    "reached your specified",
    "usage limit reached",
    "payment required",
    "payment_required",
    "spending limit",
    "too many tokens per day",
    " 1308 ",
    " 1113 ",
];
const RATE_LIMIT: &[&str] = &[
    "rate_limit",
    "rate limit",
    "rate-limit",
    "ratelimit",
    "too many requests",
    "throttl",
    "slow_down",
    "resource_exhausted",
    "ramp_limit_exceeded",
];
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "prompt exceeds max length",
    "input is too long",
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size",
    "request_too_large",
    "exceeds the context window",
    "context window exceed",
    "exceed context limit",
    "exceeds the available context size",
    "exceed the configured limit",
    "maximum context length",
    "maximum prompt length",
    "maximum allowed input length",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "too large for model with",
    "exceeded model token limit",
    "longer than the model's context length",
    "greater than the context length",
    "range of input length should be",
    "request payload size exceeds",
    " 1261 ",
];
/// An overflow in words that no list has: something that is counted in tokens, and too much of it.
const COUNTED: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "context_length",
    "n_ctx",
    "max_model_len",
    "max_seq_len",
    "model length",
    "sequence length",
    "`inputs`",
    "input length",
    "input token",
    "input is",
    "prompt length",
    "prompt token",
    "prompt is",
    "prompt contains",
    "total tokens",
    "total number of tokens",
    "total token count",
    "conversation is",
];
const EXCESS: &[&str] = &[
    "exceed",
    "overflow",
    "too long",
    "too large",
    "too many",
    "must be <",
    "less than",
    "longer than",
    "larger than",
    "greater than",
    "more than",
    "at most",
    "over the",
    "not fit",
    "maximum",
    "limit is",
];
/// The provider will not take what the request holds. These come as a 403, a 404 or a 500, or inside a 200.
const REFUSED_CONTENT: &[&str] = &[
    "no endpoints found that",
    "not support image",
    "n't support image",
    "not support vision",
    "not support audio",
    "not support video",
    "not support file",
    "not support tool",
    "not support multimodal",
    "not a multimodal",
    "image input",
    "images are not supported",
    "invalid image",
    "unsupported image",
    "to load image",
    "to decode image",
    "process image",
    "process input image",
    "permission to access the file",
    "items are not persisted",
    "requires moderation",
    "moderation_blocked",
    "by moderation",
    "input was flagged",
    "prompt was flagged",
    "content was flagged",
    "request was flagged",
    "content_policy",
    "content policy",
    "content_filter",
    "content filter",
    "content management policy",
    "violates usage guidelines",
    "prohibited_content",
    "data_inspection_failed",
    "inappropriate content",
    "sensitive content",
    "content exists risk",
    " 1301 ",
];
/// With a 403, these words are about the content and not about the key.
const MODERATION: &[&str] = &["moderation", "guardrail", "safety", "prompt injection"];
const AUTH: &[&str] = &[
    "authentication_error",
    "permission_error",
    "invalid_api_key",
    "api_key_invalid",
    "incorrect api key",
    "invalid api key",
    "api key not valid",
    "api key expired",
    "unauthenticated",
    "permission_denied",
];
const NOT_FOUND: &[&str] = &[
    "not_found_error",
    "model_not_found",
    "model not found",
    "invalid_model",
    "model identifier is invalid",
];
const OVERLOADED: &[&str] = &["overloaded", "insufficient_system_resource", " unavailable "];
const SERVER: &[&str] = &["server_error", "api_error", "timeout_error", "internal"];
const INVALID: &[&str] = &["invalid_", "invalid-", "_policy", "data_residency_mismatch", "image_"];
/// llama.cpp answers these mistakes with a 500, though sending them again cannot help.
const MISTAKES: &[&str] = &[
    "input is not supported",
    "requires --jinja",
    "cannot use both",
    "jinja exception",
    "template error",
];
const NEEDS_ALTERNATION: &[&str] = &[
    "must alternate",
    "should alternate",
    "successive user",
    "consecutive user",
    "role 'user' after role",
];
const REFUSED_SEAL: &[&str] = &[
    "bound to a different conversation",
    "invalid `signature`",
    "invalid signature",
    "invalid thought signature",
    "corrupted thought signature",
    "invalid_encrypted_content",
    "encrypted content",
];

/// The error that `body` describes. `otherwise` is its kind when neither body nor status tells.
pub(crate) fn classify(status: Option<u16>, body: &str, otherwise: ErrorKind) -> Error {
    let body = body.trim_start_matches('\u{feff}').trim();
    let root: Value = serde_json::from_str(body).unwrap_or_default();
    let root = root.get(0).unwrap_or(&root);
    let error = root.get("error").filter(|error| error.is_object()).unwrap_or(root);

    let message = words(error).unwrap_or_else(|| match body {
        "" => NO_REASON.to_owned(),
        body => body.to_owned(),
    });
    let details = error["details"].as_array().map_or(&[][..], Vec::as_slice);
    let labels =
        [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
    let labels = labels.into_iter().chain(details.iter().map(|detail| &detail["reason"]));
    let labels: String = labels.map(|label| format!(" {label} ").replace('"', "")).collect();
    let inner_status = ["status_code", "code", "status"].into_iter().find_map(|key| {
        error[key]
            .as_u64()
            .and_then(|code| u16::try_from(code).ok())
            .filter(|code| (400..600).contains(code))
    });
    let evidence = Evidence {
        status: status.or(inner_status),
        labels: labels.to_lowercase(),
        message: without_names(message.to_lowercase()),
        details: error["details"].to_string(),
    };

    let mut failure = Error::new(evidence.kind().unwrap_or(otherwise), message);
    // Groq reports a malformed call by the model as a bad request. Another sample may be sound.
    failure.retryable |= evidence.labels.contains("tool_use_failed");
    failure.request_id = root["request_id"].as_str().map(str::to_owned);
    let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str());
    failure.retry_after = delay.and_then(duration).or_else(|| evidence.delay());
    failure
}

/// Whether a frame that holds nothing of a reply is an error. `unnamed` says that it is an event with no name, so
/// that words with no type cannot be some server's progress note.
pub(crate) fn is_error(data: &str, unnamed: bool) -> bool {
    let frame: Value = serde_json::from_str(data).unwrap_or_default();
    let has = |key| !is_blank(&frame[key]);
    let says_so = |key| frame[key].as_str().is_some_and(|label| label.ends_with("error"));
    let has_words = has("detail") || has("message") && frame["message"].is_string();
    says_so("type") || says_so("object") || has_words && (has("code") || unnamed && !has("type"))
}

/// An error about a tool quotes names that the user chose, such as `set_rate_limit`. They are no evidence.
fn without_names(message: String) -> String {
    if !["tool", "function", "schema"].iter().any(|topic| message.contains(topic)) {
        return message;
    }
    let quoted = |piece: &str| piece.ends_with(['\'', '`']);
    let mut before = "";
    let pieces = message.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let prose = pieces.filter(|&piece| {
        let before = std::mem::replace(&mut before, piece);
        let introduced = matches!(before, "tool " | "function ") || quoted(before) && quoted(piece);
        !introduced && !piece.contains('_')
    });
    prose.collect()
}

/// Whether the provider refused a signature or encrypted reasoning that it had made.
pub(crate) fn refuses_seal(error: &Error) -> bool {
    refuses(error, REFUSED_SEAL)
}

/// Whether the model's chat template refused two messages of one role in a row.
pub(crate) fn needs_alternation(error: &Error) -> bool {
    refuses(error, NEEDS_ALTERNATION)
}

/// Whether the model has no encrypted reasoning to give, as with some Azure deployments.
pub(crate) fn refuses_encrypted_reasoning(error: &Error) -> bool {
    refuses(
        error,
        &[
            "encrypted content is not supported",
            "reasoning.encrypted_content",
            "parameter: 'include'",
        ],
    )
}

/// Whether the provider will not summarise the model's reasoning.
pub(crate) fn refuses_summaries(error: &Error) -> bool {
    refuses(error, &["reasoning summaries", "reasoning.summary", "parameter: 'reasoning'"])
}

fn refuses(error: &Error, phrases: &[&str]) -> bool {
    let message = error.message.to_lowercase();
    error.kind == ErrorKind::InvalidRequest && phrases.iter().any(|text| message.contains(text))
}

/// Reads the start of `text` as a wait, such as `11.054s`, `250ms`, `1m30s` or `20 seconds`.
fn duration(mut text: &str) -> Option<Duration> {
    let mut total = None;
    loop {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = text[..text.len() - unit.len()].parse::<f64>();
        let unit = unit.trim_start();
        text = unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let seconds = match (number, &unit[..unit.len() - text.len()]) {
            (Ok(number), "ms" | "milliseconds") => number / 1000.0,
            (Ok(number), "s" | "sec" | "second" | "seconds") => number,
            (Ok(number), "m" | "min" | "minute" | "minutes") => number * 60.0,
            (Ok(number), "h" | "hour" | "hours") => number * 3600.0,
            _ => return Duration::try_from_secs_f64(total?).ok(),
        };
        *total.get_or_insert(0.0) += seconds;
    }
}

fn words(error: &Value) -> Option<String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Array(_) | Value::Object(_) => Some(value.to_string()),
        _ => None,
    };
    let message = ["message", "Message", "error", "detail", "msg"]
        .into_iter()
        .find_map(|key| text(&error[key]))?;
    // OpenRouter's own message only says that its upstream failed.
    Some(match text(&error["metadata"]["raw"]) {
        Some(cause) => format!("{message}: {cause}"),
        None => message,
    })
}

struct Evidence {
    status: Option<u16>,
    /// The error's type and codes, each between spaces.
    labels: String,
    message: String,
    details: String,
}

impl Evidence {
    /// The wait that the message spells out.
    fn delay(&self) -> Option<Duration> {
        let leads = ["retry in ", "try again in ", "retry after ", "try again after "];
        leads.into_iter().find_map(|lead| duration(self.message.split_once(lead)?.1))
    }

    fn kind(&self) -> Option<ErrorKind> {
        let labelled = |texts: &[&str]| texts.iter().any(|text| self.labels.contains(text));
        // A fragment between spaces is a whole code, and means nothing in prose.
        let says = |texts: &[&str]| {
            labelled(texts)
                || texts.iter().any(|text| !text.starts_with(' ') && self.message.contains(text))
        };
        let mentions = |text| self.message.contains(text);
        // Google words its limits alike, and only the quota's id tells which one clears soon.
        let google = self.labels.contains("resource_exhausted");
        let spent = self.details.contains("PerDay") || mentions("limit: 0");
        let overflows = says(OVERFLOW) || says(COUNTED) && says(EXCESS);
        // Bedrock throttles with these words, and other servers begin an overflow with them.
        let throttled =
            says(RATE_LIMIT) || mentions("per minute") || mentions("too many tokens") && !overflows;
        Some(match self.status {
            Some(401) => ErrorKind::Auth,
            Some(402) => ErrorKind::Quota,
            Some(413) => ErrorKind::ContextOverflow,
            _ if google && spent => ErrorKind::Quota,
            _ if google && self.details.contains("PerMinute") => ErrorKind::RateLimit,
            _ if google && self.details.contains("retryDelay") => ErrorKind::RateLimit,
            _ if google && self.delay().is_some() => ErrorKind::RateLimit,
            _ if says(QUOTA) => ErrorKind::Quota,
            // One request above the limit for a minute: only a smaller one can pass.
            _ if mentions("request too large for") => ErrorKind::ContextOverflow,
            Some(429) if says(OVERLOADED) => ErrorKind::Overloaded,
            Some(429) => ErrorKind::RateLimit,
            _ if throttled && !labelled(OVERFLOW) => ErrorKind::RateLimit,
            _ if overflows => ErrorKind::ContextOverflow,
            _ if says(REFUSED_CONTENT) || says(NEEDS_ALTERNATION) || says(MISTAKES) => {
                ErrorKind::InvalidRequest
            }
            _ if says(REFUSED_SEAL) && !says(AUTH) && self.status != Some(403) => {
                ErrorKind::InvalidRequest
            }
            Some(403) if says(MODERATION) => ErrorKind::InvalidRequest,
            _ if says(AUTH) => ErrorKind::Auth,
            Some(403) => ErrorKind::Auth,
            Some(404) => ErrorKind::NotFound,
            _ if says(NOT_FOUND) => ErrorKind::NotFound,
            Some(503 | 529) => ErrorKind::Overloaded,
            Some(500..) | None if says(OVERLOADED) => ErrorKind::Overloaded,
            // Bedrock gives 424 when the model behind it fails.
            Some(408 | 409 | 424 | 500..) => ErrorKind::Server,
            Some(_) => ErrorKind::InvalidRequest,
            None if labelled(SERVER) => ErrorKind::Server,
            None if labelled(INVALID) => ErrorKind::InvalidRequest,
            None => return None,
        })
    }
}
