use std::{cmp::Reverse, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use reqwest::{Url, header::HeaderMap};

use crate::error::{Error, Source};

pub(super) const REDACTED: &str = "[redacted]";
const MAX_MESSAGE_BYTES: usize = 4096;
/// A shorter value, such as the key `x` of a local server, is only looked for as a whole word.
const DISTINCTIVE_BYTES: usize = 8;
const LONGEST_WORD: usize = "completions".len();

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

impl Secrets {
    pub(super) fn of(url: &Url, headers: &HeaderMap) -> Self {
        let private = headers.values().filter(|value| value.is_sensitive());
        let private = private.map(|value| String::from_utf8_lossy(value.as_bytes()));
        // The token of `Bearer token` may be echoed alone.
        let tokens = private.map(|value| match value.split_once(' ') {
            Some((_, token)) => token.to_owned(),
            None => value.into_owned(),
        });
        tokens.chain(Self::in_url(url)).collect()
    }

    /// The credentials in `url`, in each form in which a server may echo them: as written, decoded, and as the
    /// `Basic` token that a user and password are sent as. Each value in the query counts, but for the standard ones;
    /// and so does each segment of the path that may be a key. One that reads as a name, such as `support-bot`, counts
    /// only with the rest of the path after it, since alone it may be ordinary text.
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
        let keys = || segments(url).filter_map(|(it, is_key)| is_key.then_some(it));
        let named = keys().find(|it| reads_as_name(it)).and_then(|it| url.path().find(it));
        let written = named.map(|at| &url.path()[at..]).into_iter().chain(written);
        let written = written.chain(keys().filter(|it| !reads_as_name(it)));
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

/// Each segment of the path, and whether it may be a key, as it is for some gateways.
pub(super) fn segments(url: &Url) -> impl Iterator<Item = (&str, bool)> {
    let befores = [""].into_iter().chain(url.path().split('/'));
    url.path().split('/').zip(befores).map(|(segment, before)| {
        let is_word = segment == "compatible-mode" || is_word(segment);
        let is_name = matches!(before, "models" | "deployments" | "projects" | "locations");
        (segment, segment.len() >= DISTINCTIVE_BYTES && !is_word && !is_name)
    })
}

fn is_word(text: &str) -> bool {
    text.len() <= LONGEST_WORD && text.bytes().all(|it| it.is_ascii_lowercase())
}

/// Whether it is words and short numbers, joined as in `llama-3.1-70b`.
fn reads_as_name(segment: &str) -> bool {
    segment.split(['-', '_', '.']).all(|piece| {
        let is_plain = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit();
        is_word(piece) || (piece.len() <= 4 && piece.bytes().all(is_plain))
    })
}

/// Whether `word` is the secret with its middle starred out.
fn is_masked(word: &str, secret: &str) -> bool {
    word.split_once('*').zip(word.rsplit_once('*')).is_some_and(|((start, _), (_, end))| {
        start.len() + end.len() >= 4 && secret.starts_with(start) && secret.ends_with(end)
    })
}
