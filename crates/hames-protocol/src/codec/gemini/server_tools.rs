//! The readable side of Gemini's built-in tools, generated media and grounding.

use serde_json::{Value, json};

use crate::{
    codec::readable::{self, string},
    emitter::Emitter,
    media::Media,
    provider_parts::{Citation, ProviderCall, ProviderResult},
    settings::ProviderTool,
};

/// Emits what the member `key` of a part holds.
pub(super) fn describe(key: &str, member: &Value, out: &mut Emitter) {
    let text = |key| member[key].as_str().unwrap_or_default();
    match key {
        "executableCode" => {
            let input = json!({"language": member["language"], "code": member["code"]}).to_string();
            out.provider_call(ProviderCall::new(
                text("id"),
                ProviderTool::CodeExecution.name(),
                input,
            ));
        }
        "codeExecutionResult" => {
            out.provider_result(ProviderResult::new(
                text("id"),
                text("output"),
                text("outcome") != "OUTCOME_OK",
            ));
        }
        "toolCall" => {
            let (name, input) =
                (readable::tool_name(text("toolType")), readable::arguments(&member["args"]));
            out.provider_call(ProviderCall::new(text("id"), name, input));
        }
        "toolResponse" => {
            out.provider_result(ProviderResult::new(
                text("id"),
                readable::text(&member["response"]),
                false,
            ));
        }
        "inlineData" => out.media(Media::from_base64(text("mimeType"), text("data"))),
        _ => out.media(Media::from_url(text("mimeType"), text("fileUri"))),
    }
}

/// A reply's sources. A stream lists them a few at a time, and its supports count through all of them.
#[derive(Default)]
pub(super) struct Grounding {
    sources: Vec<Citation>,
    supports: Vec<Value>,
    recited: Vec<Citation>,
    queries: Vec<Value>,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

fn spanning(segment: &Value, source: Citation, text_len: usize) -> Citation {
    let [start, end] =
        ["startIndex", "endIndex"].map(|key| segment[key].as_u64().unwrap_or(0) as usize);
    Citation { range: (start < end && end <= text_len).then_some(start..end), ..source }
}

impl Grounding {
    /// Takes a frame's `groundingMetadata` and `citationMetadata`.
    pub(super) fn push(&mut self, grounding: &Value, recitation: &Value, out: &mut Emitter) {
        let source = |it: &Value| Citation::new(string(&it["uri"]), string(&it["title"]));
        let chunks = list(&grounding["groundingChunks"]).map(|chunk| {
            let inner = chunk.as_object().and_then(|chunk| chunk.values().next()).unwrap_or(chunk);
            Citation { quote: string(&inner["text"]), ..source(inner) }
        });
        let chunks: Vec<_> = chunks.collect();
        // Some streams repeat the whole list in place of adding to it.
        let repeated = if chunks.starts_with(&self.sources) { self.sources.len() } else { 0 };
        self.sources.extend(chunks.into_iter().skip(repeated));
        self.supports.extend(list(&grounding["groundingSupports"]).cloned());
        let queries = list(&grounding["webSearchQueries"]).filter(|query| *query != "");
        if queries.clone().next().is_some() {
            self.queries = queries.cloned().collect();
        }
        let recited = list(&recitation["citationSources"]).chain(list(&recitation["citations"]));
        self.recited.extend(recited.map(|it| spanning(it, source(it), out.text_len())));
    }

    pub(super) fn end(self, out: &mut Emitter) {
        let details = out.details();
        // Before Gemini 3 a grounded prompt is billed once, however many queries it took.
        let per_prompt = details.model.as_deref().is_some_and(super::is_legacy);
        details.searches = self.queries.len().min(if per_prompt { 1 } else { usize::MAX }) as u64;

        for support in &self.supports {
            let cited = list(&support["groundingChunkIndices"])
                .filter_map(|at| self.sources.get(at.as_u64()? as usize));
            for source in cited {
                if out.is_stopped() {
                    return;
                }
                out.citation(spanning(&support["segment"], source.clone(), out.text_len()));
            }
        }
        let unplaced = if self.supports.is_empty() { self.sources } else { Vec::new() };
        let named = self
            .recited
            .into_iter()
            .filter(|source| source.url.is_some() || source.title.is_some());
        unplaced.into_iter().chain(named).for_each(|source| out.citation(source));
    }
}
