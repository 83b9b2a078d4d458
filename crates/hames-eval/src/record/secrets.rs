use hames_protocol::reqwest::Url;

use crate::http::HttpRequest;

/// Any other header of a request is taken for a credential.
const PUBLIC: [&str; 9] = [
    "host",
    "accept",
    "accept-encoding",
    "user-agent",
    "content-type",
    "content-length",
    "anthropic-version",
    "anthropic-beta",
    "x-session-id",
];
/// A shorter value, such as the key `none` of a local server, would match ordinary text.
const SHORTEST: usize = 8;

/// The credentials of one request.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(url: &Url, request: &HttpRequest) -> Self {
        let private = request.headers.iter().filter(|(name, _)| !PUBLIC.contains(&name.as_str()));
        // The token of `Bearer token` may be echoed alone.
        let tokens = private.map(|(_, value)| value.rsplit(' ').next().unwrap_or_default().into());
        let all = tokens.chain(hames_protocol::Secrets::in_url(url));
        Self(all.filter(|token| token.len() >= SHORTEST).collect())
    }

    pub(super) fn remove(&self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.0.iter().fold(text, |text, secret| {
            // JSON may escape a slash.
            text.replace(secret, "[redacted]").replace(&secret.replace('/', "\\/"), "[redacted]")
        })
    }

    /// An error may also quote the two ends of a key. Elsewhere that could be ordinary text, such as `sk-proj-*`.
    pub(super) fn remove_from_error(&self, bytes: &[u8]) -> String {
        hames_protocol::Secrets::from_iter(self.0.clone()).redact(self.remove(bytes))
    }
}
