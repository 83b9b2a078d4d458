//! From a base URL to the URL of a request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;

use crate::{
    dialect::Dialect,
    digest::digest,
    error::{Error, ErrorKind},
    sealed::Origin,
    vendor::{Cloud, Vendor},
};

/// What AWS's SDKs escape in a model's id.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const NOT_HTTP: &str = "it must start with http:// or https://";

/// Splits off the end of a path that is a dialect's endpoint.
pub(super) fn split_endpoint(path: &str) -> (&str, Option<Dialect>) {
    let path = path.trim_end_matches('/');
    let ends = [
        ("/chat/completions", Dialect::OpenAiChat),
        ("/responses", Dialect::OpenAiResponses),
        ("/messages", Dialect::Anthropic),
    ];
    let gemini = path.rsplit_once("/models/").filter(|(_, method)| {
        method.ends_with(":streamGenerateContent") || method.ends_with(":generateContent")
    });
    let bedrock = path
        .rsplit_once("/model/")
        .filter(|(_, rest)| rest.ends_with("/converse-stream") || rest.ends_with("/converse"));
    let found =
        ends.into_iter().find_map(|(end, dialect)| Some((path.strip_suffix(end)?, dialect)));
    let found = found.or(gemini.map(|(base, _)| (base, Dialect::Gemini)));
    let found = found.or(bedrock.map(|(base, _)| (base, Dialect::Bedrock)));
    found.map_or((path, None), |(base, dialect)| (base, Some(dialect)))
}

/// Whether a path segment is such as `v1` or `v1beta`.
pub(super) fn is_version(segment: &str) -> bool {
    let word = segment.trim_end_matches(|c: char| c.is_ascii_digit());
    let word = word.strip_suffix("beta").or(word.strip_suffix("alpha")).unwrap_or(word);
    (2..=8).contains(&segment.len()) && word.trim_end_matches(|c: char| c.is_ascii_digit()) == "v"
}

/// The base URL in `text`, and the dialect whose endpoint followed it, if one did. The error says what is wrong
/// without quoting `text`, which may hold a password.
pub(super) fn base(text: &str) -> Result<(Url, Option<Dialect>), String> {
    let mut url = Url::parse(text).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(NOT_HTTP.to_owned());
    }
    let (path, dialect) = split_endpoint(url.path());
    let path = path.to_owned();
    url.set_path(&path);
    Ok((url, dialect))
}

pub(super) fn url(
    mut url: Url,
    vendor: &Vendor,
    dialect: Dialect,
    model: &str,
) -> Result<Url, String> {
    let own = vendor.base_url.as_deref().and_then(|own| Url::parse(own).ok());
    let extends = |own: &Url| own.origin() == url.origin() && own.path().starts_with(url.path());
    match own.filter(extends) {
        // The vendor's own address, without the end of its path.
        Some(own) => url.set_path(own.path()),
        None if url.path() == "/" => url.set_path(&vendor.bare_host_path),
        None => {}
    }
    let segments: Vec<_> = url.path().split('/').collect();
    let method = format!("{}:streamGenerateContent", model.trim_start_matches("models/"));
    let raw_predict = format!("{model}:streamRawPredict");
    let tail: &[&str] = match dialect {
        Dialect::Bedrock => {
            let id = utf8_percent_encode(model, RESERVED);
            url.set_path(&format!(
                "{}/model/{id}/converse-stream",
                url.path().trim_end_matches('/')
            ));
            return Ok(url);
        }
        Dialect::Anthropic if vendor.cloud == Some(Cloud::Vertex) => &["models", &raw_predict],
        Dialect::Anthropic if segments.last() == Some(&"v1") => &["messages"],
        Dialect::Anthropic => &["v1", "messages"],
        Dialect::OpenAiChat => &["chat", "completions"],
        Dialect::OpenAiResponses => &["responses"],
        // On Vertex the project, location and publisher follow the version.
        Dialect::Gemini if segments.iter().any(|it| it.starts_with("v1") && is_version(it)) => {
            &["models", &method]
        }
        Dialect::Gemini => &["v1beta", "models", &method],
    };
    url.path_segments_mut().map_err(|()| NOT_HTTP)?.pop_if_empty().extend(tail);
    if dialect == Dialect::Gemini && !url.query_pairs().any(|(name, _)| name == "alt") {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    Ok(url)
}

/// Adds the likely cause to an error that says only that nothing is served at `url`.
pub(super) fn explain(error: &mut Error, url: &Url, model: &str) {
    let (base, _) = split_endpoint(url.path());
    let words = error.message.replace(url.path(), "").to_lowercase();
    let is_about_model = words.contains("model")
        || words.contains("deployment")
        || model.len() > 3 && words.contains(model);
    let is_missing =
        error.status == Some(405) || error.status == Some(404) && error.kind == ErrorKind::NotFound;
    if !is_missing || is_about_model {
        return;
    }
    let advice = if base.split('/').any(is_version) {
        "check the base URL and the dialect"
    } else {
        "the base URL has no `/v1` at its end, which most servers need"
    };
    let endpoint = &url.path()[base.len()..];
    error.kind = ErrorKind::NotFound;
    error.message += &format!("; {} has no `{endpoint}` there: {advice}", public(url));
}

/// All of `url` that is ever shown. A path, like a query or a password, may hold a key.
pub(super) fn public(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The stamp for a model's sealed data. Two paths at one origin may be different providers.
pub(super) fn origin(url: &Url, dialect: Dialect, model: &str) -> Origin {
    let (host, path) = (format!("{dialect} {}", public(url)), url.path());
    // Enough to tell a few routes apart, and too little to confirm a guess at a key.
    let route = format!("#{} {model}", &digest(&(public(url) + path), 0)[..4]);
    // Stored journals have stamps with the whole path, and with a part of it before the digest.
    let (whole, start, end) = (format!("{host}{path} {model}"), format!("{host}/"), route.clone());
    Origin::new(host + &route)
        .also_opening(move |name| name == whole || name.starts_with(&start) && name.ends_with(&end))
}
