use hames_protocol::reqwest::Url;

use crate::http::HttpRequest;

/// Any other header of a request, and any other value in its query, is taken for a credential.
const PUBLIC: [&str; 11] = [
    "host",
    "accept",
    "accept-encoding",
    "user-agent",
    "content-type",
    "content-length",
    "anthropic-version",
    "anthropic-beta",
    "x-session-id",
    "alt",
    "api-version",
];
/// A shorter value, such as the key `none` of a local server, would match ordinary text.
const SHORTEST: usize = 8;

/// The credentials of one request.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(url: &Url, request: &HttpRequest) -> Self {
        let named = request.headers.iter().cloned().chain(url.query_pairs().into_owned());
        let values =
            named.filter(|(name, _)| !PUBLIC.contains(&name.as_str())).map(|(_, value)| value);
        let values = values.chain(url.password().map(str::to_owned));
        // The token of `Bearer token` may be echoed alone.
        let tokens = values.map(|value| value.rsplit(' ').next().unwrap_or_default().to_owned());
        Self(tokens.filter(|token| token.len() >= SHORTEST).collect())
    }

    pub(super) fn remove(&self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.0.iter().fold(text, |text, secret| {
            // JSON may escape a slash.
            text.replace(secret, "[redacted]").replace(&secret.replace('/', "\\/"), "[redacted]")
        })
    }
}
