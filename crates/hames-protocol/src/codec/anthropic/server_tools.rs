//! The readable side of Anthropic's server-side blocks and citations.

use std::ops::Range;

use serde_json::Value;

use crate::{
    codec::readable::{self, string},
    emitter::Emitter,
    provider_parts::{Citation, ProviderCall, ProviderResult},
};

/// Emits the call or result that a whole block is, if it is either.
pub(super) fn describe(block: &str, out: &mut Emitter) {
    let block: Value = serde_json::from_str(block).unwrap_or_default();
    let text = |key| block[key].as_str().unwrap_or_default();
    if text("type").ends_with("_tool_use") {
        let (name, input) =
            (readable::tool_name(text("name")), readable::arguments(&block["input"]));
        out.provider_call(ProviderCall::new(text("id"), name, input));
    } else if text("type").ends_with("_tool_result") {
        let content = &block["content"];
        let failed = block["is_error"] == true
            || content["error_code"].is_string()
            || content["return_code"].as_i64().is_some_and(|code| code != 0);
        out.provider_result(ProviderResult::new(
            text("tool_use_id"),
            readable::text(content),
            failed,
        ));
    }
}

pub(super) fn citation(cited: &Value, range: Range<usize>) -> Citation {
    // A search result that the client supplied has a `source`, which need not be a URL.
    let source = string(&cited["source"]);
    let url = string(&cited["url"]).or(source.clone().filter(|source| source.contains("://")));
    let title = string(&cited["title"]).or(string(&cited["document_title"])).or(source);
    Citation {
        quote: string(&cited["cited_text"]),
        range: Some(range),
        ..Citation::new(url, title)
    }
}
