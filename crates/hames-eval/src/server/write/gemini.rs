use hames_protocol::{StopReason, Usage};
use serde_json::{Value, json};

use super::{Block, Draft, Step, with};
use crate::{faux::Kind, server::read::is_early_gemini};

pub(super) fn frames(draft: &Draft, step: Step<'_>) -> Vec<Value> {
    let part = match (step, draft.current()) {
        (Step::Delta(text), Some((_, block))) => text_part(block, text),
        (Step::Close, Some((index, block))) => call_part(draft, index, block),
        (Step::Stop, _) => return vec![last_chunk(draft, Vec::new())],
        (Step::Fail(refusal), _) => return vec![refusal.body(draft.dialect)],
        _ => None,
    };
    // Every chunk has the totals so far.
    let so_far = draft.usage.map(|total| Usage {
        output_tokens: total.output_tokens.min(total.reasoning_tokens.saturating_add(draft.frames)),
        ..total
    });
    Vec::from_iter(part.map(|part| chunk(draft, vec![part], None, so_far)))
}

pub(super) fn whole(draft: &Draft) -> Value {
    let parts = draft.blocks.iter().enumerate().filter_map(|(index, block)| {
        text_part(block, &block.text).or_else(|| call_part(draft, index, block))
    });
    last_chunk(draft, parts.collect())
}

fn last_chunk(draft: &Draft, mut parts: Vec<Value>) -> Value {
    let has = |wanted: fn(&Block) -> bool| draft.blocks.iter().any(wanted);
    for (id, query, _) in draft.searches() {
        parts.push(json!({"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": [query]}, "id": id}}));
        parts.push(
            json!({"toolResponse": {"toolType": "GOOGLE_SEARCH_WEB", "response": {}, "id": id}}),
        );
    }
    parts.extend(
        draft
            .images()
            .map(|it| json!({"inlineData": {"mimeType": it.media_type(), "data": it.base64()}})),
    );
    // With no call to carry it, the signature comes on a last, empty text.
    let signed = has(|block| block.kind == Kind::Thinking) && !has(Block::is_call);
    parts.push(with(json!({"text": ""}), "thoughtSignature", signed.then(|| signature(draft))));
    let reason = match draft.reason {
        StopReason::MaxTokens => "MAX_TOKENS",
        StopReason::Refusal => "SAFETY",
        StopReason::Error => "OTHER",
        _ if has(|block| block.is_call() && block.arguments().is_none()) => {
            "MALFORMED_FUNCTION_CALL"
        }
        _ => "STOP",
    };
    let mut last = chunk(draft, parts, Some(reason), draft.usage);
    if !draft.extras.is_empty() {
        last["candidates"][0]["groundingMetadata"] = grounding(draft);
    }
    last
}

fn grounding(draft: &Draft) -> Value {
    let index = draft.first_text().unwrap_or(0);
    let chunks: Vec<_> = draft
        .citations(index)
        .map(|(url, title)| json!({"web": {"uri": url, "title": title}}))
        .collect();
    let segment = json!({"endIndex": draft.blocks.get(index).map(|block| block.text.len())});
    json!({
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": Vec::from_iter(0..chunks.len())}],
        "groundingChunks": chunks,
        "webSearchQueries": Vec::from_iter(draft.searches().map(|(_, query, _)| query)),
    })
}

fn chunk(draft: &Draft, parts: Vec<Value>, reason: Option<&str>, used: Option<Usage>) -> Value {
    let candidate = json!({"content": {"role": "model", "parts": parts}, "index": 0});
    let chunk = json!({
        "candidates": [with(candidate, "finishReason", reason)],
        "modelVersion": draft.model,
        "responseId": format!("faux-{}", draft.number),
    });
    with(chunk, "usageMetadata", used.map(usage))
}

fn text_part(block: &Block, text: &str) -> Option<Value> {
    let thought = (block.kind == Kind::Thinking).then_some(true);
    (!block.is_call()).then(|| with(json!({"text": text}), "thought", thought))
}

/// Calls arrive whole or not at all, and only the first is signed.
fn call_part(draft: &Draft, index: usize, block: &Block) -> Option<Value> {
    let Kind::Call { id, name } = &block.kind else { return None };
    let call = json!({"name": name, "args": block.arguments().filter(|_| block.closed)?});
    let call = with(call, "id", (!is_early_gemini(&draft.model)).then_some(id.as_str()));
    let first = !draft.blocks[..index].iter().any(Block::is_call);
    Some(with(json!({"functionCall": call}), "thoughtSignature", first.then(|| signature(draft))))
}

/// It is bound to the model, and to nothing else.
fn signature(draft: &Draft) -> String {
    { draft.chain }.sign(draft.dialect, &draft.model)
}

fn usage(usage: Usage) -> Value {
    let counts = [
        ("promptTokenCount", usage.input_tokens),
        ("cachedContentTokenCount", usage.cache_read_tokens),
        ("candidatesTokenCount", usage.output_tokens.saturating_sub(usage.reasoning_tokens)),
        ("thoughtsTokenCount", usage.reasoning_tokens),
        ("totalTokenCount", usage.total_tokens()),
    ];
    counts.into_iter().filter(|&(_, count)| count > 0).collect()
}
