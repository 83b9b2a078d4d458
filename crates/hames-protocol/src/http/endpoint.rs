//! From a base URL to the URL of a request.

use reqwest::Url;

use super::secrets::{self, REDACTED};
use crate::{dialect::Dialect, digest::digest, sealed::Origin, vendor::Vendor};

/// The error says what is wrong without quoting `base`, which may hold a password.
pub(super) fn url(
    base: &str,
    vendor: &Vendor,
    dialect: Dialect,
    model: &str,
) -> Result<Url, String> {
    const NOT_HTTP: &str = "it must start with http:// or https://";
    let mut url = Url::parse(base).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(NOT_HTTP.to_owned());
    }
    if url.path() == "/" {
        url.set_path(&vendor.bare_host_path);
    }
    let is_version = |segment: &str| matches!(segment, "v1" | "v1beta" | "v1beta1" | "v1alpha");
    let segments: Vec<_> = url.path().trim_end_matches('/').split('/').collect();
    let method = format!("{}:streamGenerateContent", model.trim_start_matches("models/"));
    let tail: &[&str] = match dialect {
        Dialect::Anthropic if segments.last() == Some(&"v1") => &["messages"],
        Dialect::Anthropic => &["v1", "messages"],
        Dialect::OpenAiChat => &["chat", "completions"],
        Dialect::OpenAiResponses => &["responses"],
        // On Vertex the project, location and publisher follow the version.
        Dialect::Gemini if segments.iter().copied().any(is_version) => &["models", &method],
        Dialect::Gemini => &["v1beta", "models", &method],
    };
    url.path_segments_mut().map_err(|()| NOT_HTTP)?.pop_if_empty().extend(tail);
    if dialect == Dialect::Gemini {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    Ok(url)
}

/// `url` without the parts that may hold a credential.
pub(super) fn public(url: &Url) -> String {
    let path =
        secrets::segments(url).map(|(segment, is_key)| if is_key { REDACTED } else { segment });
    url.origin().ascii_serialization() + &path.collect::<Vec<_>>().join("/")
}

/// The stamp for a model's sealed data. Paths that differ only in what is hidden may be different providers.
pub(super) fn origin(url: &Url, dialect: Dialect, model: &str) -> Origin {
    let named = |endpoint: &str| Origin::new(format!("{dialect} {endpoint} {model}"));
    let (public, whole) = (public(url), url.origin().ascii_serialization() + url.path());
    if public == whole {
        return named(&whole);
    }
    // Enough to tell a few routes apart, and too little to confirm a guess at a key. Stored journals may have
    // stamps with the whole path.
    named(&format!("{public}#{}", &digest(&whole, 0)[..4])).alias(named(&whole))
}
