use std::{cmp::Reverse, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderValue},
};

use super::endpoint::{is_version, split_endpoint};
use crate::error::{Error, Source};

const REDACTED: &str = "[redacted]";
const MAX_MESSAGE_BYTES: usize = 4096;
/// A shorter value, such as the key `x` of a local server, is only looked for as a whole word.
const DISTINCTIVE_BYTES: usize = 8;

/// Private values that were sent, so that an error cannot echo them. Collect it from strings.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(values: I) -> Self {
        let mut secrets: Vec<_> = values.into_iter().filter(|it| !it.is_empty()).collect();
        // One that holds another goes first, or the rest of it would be left.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({})", self.0.len())
    }
}

/// The parts of a request that may hold secrets. They are worked out only if the request fails.
pub(super) struct Sent {
    url: Url,
    private: Vec<HeaderValue>,
}

impl Sent {
    pub(super) fn new(url: Url, headers: &HeaderMap) -> Self {
        Self { url, private: headers.values().filter(|it| it.is_sensitive()).cloned().collect() }
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// `error` without the request's secrets. What its URL shares with the `public` text is none.
    pub(super) fn scrub(&self, error: Error, public: &str) -> Error {
        let private = self.private.iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        // The token of `Bearer token` may be echoed alone.
        let tokens = private.map(|value| match value.split_once(' ') {
            Some((_, token)) => token.to_owned(),
            None => value.into_owned(),
        });
        let is_public = |text: &String| public.split(['/', ' ']).any(|name| name == text);
        let in_url = Secrets::in_url(&self.url).into_iter().filter(|text| !is_public(text));
        tokens.chain(in_url).collect::<Secrets>().scrub(error)
    }
}

impl Secrets {
    /// `path`, with `[redacted]` in place of all that comes before the API's own version and endpoint.
    pub fn redact_path(path: &str) -> String {
        match split_path(path) {
            ("", standard) => standard.to_owned(),
            (_, standard) => format!("/{REDACTED}{standard}"),
        }
    }

    /// The credentials that `url` may hold, in each form in which a server may echo them: as written, decoded, and as
    /// the `Basic` token that a user and password are sent as. Each value in the query counts, but for the standard
    /// ones. So does the path up to the API's own version and endpoint, and each segment of it that is 8 bytes or longer.
    pub fn in_url(url: &Url) -> Vec<String> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = url.query().unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
        let query = pairs.filter(|(name, _)| !matches!(*name, "alt" | "api-version"));
        // A user with no password is a token.
        let login = url.password().or(Some(url.username())).filter(|it| !it.is_empty());
        let basic = login.map(|_| {
            let (user, password) = (url.username(), url.password().unwrap_or_default());
            BASE64_STANDARD.encode(decoded(&format!("{user}:{password}")))
        });
        let written = query.map(|(_, value)| value).chain(login);
        let (chosen, _) = split_path(url.path());
        let whole = (!chosen.is_empty()).then(|| &url.path()[1..]);
        let segments = chosen.split('/').filter(|segment| segment.len() >= DISTINCTIVE_BYTES);
        let written = written.chain(whole).chain(segments);
        let forms = written.flat_map(|it| [it.into(), decoded(it), decoded(&it.replace('+', " "))]);
        forms.chain(basic).collect()
    }

    pub(super) fn scrub(&self, mut error: Error) -> Error {
        let redacted = self.redact(error.message.clone());
        if redacted != error.message {
            // The source says the same, and cannot be redacted.
            (error.message, error.source) = (redacted, Source::default());
        }
        error.request_id = error.request_id.map(|id| self.redact(id));
        if error.message.len() > MAX_MESSAGE_BYTES {
            error.message.truncate(error.message.floor_char_boundary(MAX_MESSAGE_BYTES));
            error.message.push('…');
        }
        error
    }

    /// `text`, with `[redacted]` in place of each secret.
    pub fn redact(&self, mut text: String) -> String {
        let ends_word = |c: char| !(c.is_alphanumeric() || matches!(c, '-' | '_' | '*'));
        for secret in &self.0 {
            let stands_alone = |at: usize| {
                let around =
                    [text[..at].chars().next_back(), text[at + secret.len()..].chars().next()];
                around.into_iter().flatten().all(ends_word)
            };
            let (mut redacted, mut from) = (String::new(), 0);
            for (at, _) in text.match_indices(secret) {
                if secret.len() >= DISTINCTIVE_BYTES || stands_alone(at) {
                    redacted.extend([&text[from..at], REDACTED]);
                    from = at + secret.len();
                }
            }
            text = redacted + &text[from..];
        }
        let pieces = text.split_inclusive(ends_word).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
            [if self.0.iter().any(|secret| is_masked(word, secret)) { REDACTED } else { word }, end]
        });
        pieces.collect()
    }
}

/// Splits a path into what its user chose, and the API's version and endpoint.
fn split_path(path: &str) -> (&str, &str) {
    let (base, _) = split_endpoint(path);
    let chosen = base.rsplit_once('/').filter(|(_, last)| is_version(last));
    path.split_at(chosen.map_or(base, |(chosen, _)| chosen).len())
}

/// Whether `word` is the secret with its middle starred out.
fn is_masked(word: &str, secret: &str) -> bool {
    word.split_once('*').zip(word.rsplit_once('*')).is_some_and(|((start, _), (_, end))| {
        start.len() + end.len() >= 4 && secret.starts_with(start) && secret.ends_with(end)
    })
}
