use hames_protocol::reqwest::Url;
use serde_json::Value;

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
pub(super) struct Secrets {
    keys: Vec<String>,
    /// Pieces of the URL's path. They may be keys or ordinary words, so they stay in what the model reads and writes.
    path: Vec<String>,
}

impl Secrets {
    pub(super) fn of(url: &Url, request: &HttpRequest) -> Self {
        let private = request.headers.iter().filter(|(name, _)| !PUBLIC.contains(&name.as_str()));
        // The token of `Bearer token` may be echoed alone.
        let tokens = private.map(|(_, value)| value.rsplit(' ').next().unwrap_or_default().into());
        let mut pathless = url.clone();
        pathless.set_path("");
        let keys = tokens.chain(hames_protocol::Secrets::in_url(&pathless));
        let long = |token: &String| token.len() >= SHORTEST;
        let path = hames_protocol::Secrets::in_url(url).into_iter().filter(long).collect();
        Self { keys: keys.filter(long).collect(), path }
    }

    pub(super) fn remove_from_request(&self, body: &[u8]) -> String {
        replace(&self.keys, String::from_utf8_lossy(body).into_owned())
    }

    /// Removes them from a header, or from one line of a response that succeeded.
    pub(super) fn remove(&self, bytes: &[u8]) -> String {
        let text = self.remove_from_request(bytes);
        let json = text.strip_prefix("data:").unwrap_or(&text);
        let is_content = serde_json::from_str::<Value>(json).is_ok_and(|frame| {
            let error = [&frame["error"], &frame["response"]["error"], &frame["detail"]];
            frame["type"] != "error" && error.into_iter().all(Value::is_null)
        });
        if is_content { text } else { replace(&self.path, text) }
    }

    /// An error may also quote the two ends of a key. Elsewhere that could be ordinary text, such as `sk-proj-*`.
    pub(super) fn remove_from_error(&self, bytes: &[u8]) -> String {
        let all = self.keys.iter().chain(&self.path).cloned();
        let text = replace(&self.path, self.remove_from_request(bytes));
        hames_protocol::Secrets::from_iter(all).redact(text)
    }
}

fn replace(secrets: &[String], text: String) -> String {
    secrets.iter().fold(text, |text, secret| {
        // JSON may escape a slash.
        text.replace(secret, "[redacted]").replace(&secret.replace('/', "\\/"), "[redacted]")
    })
}
