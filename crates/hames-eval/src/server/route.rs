use hames_protocol::{Dialect, ErrorKind};

use super::refusal::{Refusal, ensure};
use crate::http::HttpRequest;

/// The headers that carry a key.
pub(super) const KEY_HEADERS: [&str; 5] =
    ["authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token"];

/// What a request's path says.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route<'a> {
    pub(super) dialect: Dialect,
    /// The first segment, which may name a vendor.
    pub(super) vendor: &'a str,
    /// Gemini, Bedrock and Claude on Vertex name the model in the path. The first two also say there whether to stream.
    pub(super) model: &'a str,
    pub(super) stream: bool,
    pub(super) on_vertex: bool,
}

impl<'a> Route<'a> {
    pub(super) fn of(http: &'a HttpRequest) -> Result<Self, Refusal> {
        let (path, query) = http.path.split_once('?').unwrap_or((&http.path, ""));
        let vendor = path.split('/').nth(1).unwrap_or_default();
        let on_vertex = path.contains("/publishers/");
        let route = |dialect| Self { dialect, vendor, model: "", stream: false, on_vertex };
        let gemini = path.rsplit_once("/models/").and_then(|(_, rest)| rest.rsplit_once(':'));
        let bedrock = path.rsplit_once("/model/").and_then(|(_, rest)| rest.split_once('/'));
        let found = match gemini {
            _ if http.method != "POST" || path.contains("/v1/v1") || path.contains("//") => None,
            Some((model, "generateContent")) => Some(Self { model, ..route(Dialect::Gemini) }),
            Some((model, "streamGenerateContent")) => {
                let stream = query.split('&').any(|pair| pair == "alt=sse");
                Some(Self { model, stream, ..route(Dialect::Gemini) })
            }
            Some((model, "rawPredict" | "streamRawPredict")) => {
                Some(Self { model, ..route(Dialect::Anthropic) })
            }
            _ if let Some((model, method @ ("converse" | "converse-stream"))) = bedrock => {
                Some(Self { model, stream: method == "converse-stream", ..route(Dialect::Bedrock) })
            }
            _ if path.ends_with("/v1/messages") => Some(route(Dialect::Anthropic)),
            _ if path.ends_with("/chat/completions") => Some(route(Dialect::OpenAiChat)),
            _ if path.ends_with("/responses") => Some(route(Dialect::OpenAiResponses)),
            _ => None,
        };
        found.ok_or_else(|| {
            Refusal::new(ErrorKind::NotFound, format!("Invalid URL ({} {path})", http.method))
        })
    }

    pub(super) fn check_headers(
        &self,
        http: &HttpRequest,
        key: Option<&str>,
    ) -> Result<(), Refusal> {
        let bearer = http.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let own = http.header(match self.dialect {
            Dialect::Anthropic => "x-api-key",
            Dialect::Gemini => "x-goog-api-key",
            _ => "api-key",
        });
        if key.is_some() && own.or(bearer) != key {
            return Err(Refusal::new(ErrorKind::Auth, "Incorrect API key provided."));
        }
        let json = http.header("content-type").is_some_and(|value| value.contains("json"));
        ensure!(json, "Invalid Content-Type header, expected application/json.");
        if self.dialect == Dialect::Anthropic && !self.on_vertex {
            let versioned = http.header("anthropic-version").is_some();
            ensure!(versioned, "anthropic-version: header is required");
            ensure!(own.and(bearer).is_none(), "Send one of x-api-key and Authorization, not both");
        }
        Ok(())
    }
}
