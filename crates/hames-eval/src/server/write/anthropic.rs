use hames_protocol::{StopReason, Usage};
use serde_json::{Value, json};

use super::{Block, Draft, Step, with};
use crate::faux::Kind;

pub(super) fn frames(draft: &Draft, step: Step<'_>) -> Vec<Value> {
    let start = |index: usize, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: usize, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stop = |index: usize| json!({"type": "content_block_stop", "index": index});
    let first = server_blocks(draft).count();
    match (step, draft.current().map(|(index, block)| (first + index, block))) {
        (Step::Begin, _) => {
            let so_far = draft.usage.map(|total| Usage {
                output_tokens: total.output_tokens.min(1),
                reasoning_tokens: 0,
                ..total
            });
            let message = message(draft, Vec::new(), None, so_far);
            let mut frames =
                vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
            for (index, block) in server_blocks(draft).enumerate() {
                frames.extend([start(index, block), stop(index)]);
            }
            frames
        }
        (Step::Open, Some((index, block))) => vec![start(index, content(block))],
        (Step::Delta(text), Some((index, block))) => vec![delta(
            index,
            match block.kind {
                Kind::Text => json!({"type": "text_delta", "text": text}),
                Kind::Thinking => json!({"type": "thinking_delta", "thinking": text}),
                Kind::Call { .. } => json!({"type": "input_json_delta", "partial_json": text}),
            },
        )],
        (Step::Close, Some((index, block))) => {
            let signed = block.signature.iter().map(|signature| {
                delta(index, json!({"type": "signature_delta", "signature": signature}))
            });
            let cited = citations(draft, index - first)
                .map(|it| delta(index, json!({"type": "citations_delta", "citation": it})));
            signed.chain(cited).chain([stop(index)]).collect()
        }
        (Step::Stop, last) => {
            let mut frames = Vec::new();
            frames.extend(last.filter(|(_, block)| !block.closed).map(|(index, _)| stop(index)));
            if let Some(block) = paused_on(draft) {
                let index = first + draft.blocks.len();
                frames.extend([start(index, block), stop(index)]);
            }
            let ending = json!({"stop_reason": reason(draft), "stop_sequence": null});
            let ending = json!({"type": "message_delta", "delta": ending});
            frames.push(with(ending, "usage", draft.usage.map(|used| usage(draft, used))));
            frames.push(json!({"type": "message_stop"}));
            frames
        }
        (Step::Fail(refusal), _) => vec![refusal.body(draft.dialect)],
        (_, None) => Vec::new(),
    }
}

pub(super) fn whole(draft: &Draft) -> Value {
    let written = draft.blocks.iter().enumerate().map(|(index, block)| {
        with(
            content(block),
            "citations",
            Some(Vec::from_iter(citations(draft, index))).filter(|all| !all.is_empty()),
        )
    });
    let blocks = server_blocks(draft).chain(written).chain(paused_on(draft));
    message(draft, blocks.collect(), Some(reason(draft)), draft.usage)
}

fn message(draft: &Draft, content: Vec<Value>, reason: Option<&str>, used: Option<Usage>) -> Value {
    let message = json!({
        "id": format!("msg_faux_{}", draft.number),
        "type": "message",
        "role": "assistant",
        "model": draft.model,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": null,
    });
    with(message, "usage", used.map(|used| usage(draft, used)))
}

fn content(block: &Block) -> Value {
    match &block.kind {
        Kind::Text => json!({"type": "text", "text": block.text}),
        Kind::Thinking => {
            let signature = block.signature.as_deref().unwrap_or_default();
            json!({"type": "thinking", "thinking": block.text, "signature": signature})
        }
        Kind::Call { id, name } => {
            let input = block.arguments().unwrap_or(json!({}));
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }
    }
}

/// The blocks that come first: the results of a paused turn's calls, and this turn's searches.
fn server_blocks(draft: &Draft) -> impl Iterator<Item = Value> {
    let result = |id| json!({"type": "web_search_tool_result", "tool_use_id": id, "content": []});
    let searches = draft.searches().flat_map(|(id, query, url)| {
        let page = json!({"type": "web_search_result", "url": url, "title": "", "encrypted_content": "Faux"});
        [
            json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": query}}),
            json!({"type": "web_search_tool_result", "tool_use_id": id, "content": [page]}),
        ]
    });
    draft.open_server_calls.iter().map(result).chain(searches)
}

fn citations(draft: &Draft, index: usize) -> impl Iterator<Item = Value> {
    draft.citations(index).map(|(url, title)| json!({"type": "web_search_result_location", "url": url, "title": title, "cited_text": ""}))
}

/// A turn pauses in a server-side tool, and that block is what lets the next request end with it.
fn paused_on(draft: &Draft) -> Option<Value> {
    let id = format!("srvtoolu_faux_{}", draft.number);
    (draft.reason == StopReason::Pause)
        .then(|| json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}))
}

fn reason(draft: &Draft) -> &'static str {
    match draft.reason {
        StopReason::ToolUse => "tool_use",
        StopReason::MaxTokens => "max_tokens",
        StopReason::StopSequence => "stop_sequence",
        StopReason::Refusal => "refusal",
        StopReason::Pause => "pause_turn",
        StopReason::Error => "schema_enforcement_failed",
        _ => "end_turn",
    }
}

fn usage(draft: &Draft, usage: Usage) -> Value {
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    json!({
        "input_tokens": usage.input_tokens.saturating_sub(cached),
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "server_tool_use": {"web_search_requests": draft.searches().count()},
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    })
}
