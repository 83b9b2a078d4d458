use hames_protocol::{StopReason, Usage};
use serde_json::{Value, json};

use super::{Block, Draft, Step, with};
use crate::faux::Kind;

pub(super) fn frames(draft: &Draft, step: Step<'_>) -> Vec<Value> {
    let chunk = |choices| completion(draft, "chat.completion.chunk", choices);
    let delta = |delta| vec![chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]))];
    let call_index = || draft.blocks.iter().filter(|block| block.is_call()).count() - 1;
    match (step, draft.current()) {
        (Step::Begin, _) => delta(json!({"role": "assistant", "content": ""})),
        (Step::Open, Some((_, block))) => call(block).map_or_else(Vec::new, |call| {
            delta(json!({"tool_calls": [with(call, "index", Some(call_index()))]}))
        }),
        (Step::Delta(text), Some((_, block))) => delta(match block.kind {
            Kind::Text => json!({"content": text}),
            Kind::Thinking => json!({draft.reasoning_field: text}),
            Kind::Call { .. } => {
                json!({"tool_calls": [{"index": call_index(), "function": {"arguments": text}}]})
            }
        }),
        (Step::Stop, _) => {
            let finish = chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason(draft)}]));
            let used = draft.usage.filter(|_| draft.streams_usage);
            let used = used.map(|used| with(chunk(json!([])), "usage", Some(usage(used))));
            let added = with_extras(draft, json!({}));
            let added = if draft.extras.is_empty() { Vec::new() } else { delta(added) };
            added.into_iter().chain([finish]).chain(used).collect()
        }
        (Step::Fail(refusal), _) => vec![refusal.body(draft.dialect)],
        (Step::Close, _) | (_, None) => Vec::new(),
    }
}

pub(super) fn whole(draft: &Draft) -> Value {
    let joined = |kind: Kind| {
        let blocks = draft.blocks.iter().filter(|block| block.kind == kind);
        Some(blocks.map(|block| block.text.as_str()).collect::<String>()).filter(|t| !t.is_empty())
    };
    let calls: Vec<Value> = draft.blocks.iter().filter_map(call).collect();
    let message = json!({"role": "assistant", "content": joined(Kind::Text)});
    let message = with(message, draft.reasoning_field, joined(Kind::Thinking));
    let message = with(message, "tool_calls", Some(calls).filter(|calls| !calls.is_empty()));
    let choices = json!([{"index": 0, "message": with_extras(draft, message), "finish_reason": reason(draft)}]);
    with(completion(draft, "chat.completion", choices), "usage", draft.usage.map(usage))
}

/// Citations and images as OpenRouter sends them, and searches as Groq does.
fn with_extras(draft: &Draft, mut message: Value) -> Value {
    let cited = draft.citations(draft.first_text().unwrap_or(0)).map(|(url, title)| json!({"type": "url_citation", "url_citation": {"url": url, "title": title}}));
    let searched = draft.searches().enumerate().map(|(index, (_, query, url))| {
        json!({"index": index, "type": "search", "arguments": json!({"query": query}).to_string(), "output": url})
    });
    let drawn = draft.images().map(|image| json!({"type": "image_url", "image_url": {"url": format!("data:{};base64,{}", image.media_type(), image.base64())}}));
    let lists: [(_, Vec<_>); 3] = [
        ("annotations", cited.collect()),
        ("executed_tools", searched.collect()),
        ("images", drawn.collect()),
    ];
    for (key, list) in lists {
        message = with(message, key, Some(list).filter(|list| !list.is_empty()));
    }
    message
}

fn completion(draft: &Draft, object: &str, choices: Value) -> Value {
    let id = format!("chatcmpl-faux-{}", draft.number);
    json!({"id": id, "object": object, "created": 0, "model": draft.model, "choices": choices})
}

fn call(block: &Block) -> Option<Value> {
    let Kind::Call { id, name } = &block.kind else { return None };
    Some(json!({"id": id, "type": "function", "function": {"name": name, "arguments": block.text}}))
}

fn reason(draft: &Draft) -> &'static str {
    match draft.reason {
        StopReason::ToolUse => "tool_calls",
        StopReason::MaxTokens => "length",
        StopReason::Refusal => "content_filter",
        StopReason::Error => "error",
        _ => "stop",
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens(),
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    })
}
