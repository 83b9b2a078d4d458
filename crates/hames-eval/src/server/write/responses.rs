use hames_protocol::{StopReason, Usage};
use serde_json::{Value, json};

use super::{Block, Draft, Step, with};
use crate::{faux::Kind, server::read::AFTER_REASONING};

pub(super) fn frames(draft: &Draft, step: Step<'_>) -> Vec<Value> {
    let event =
        |name: &str, response| json!({"type": format!("response.{name}"), "response": response});
    match (step, draft.current()) {
        (Step::Begin, _) => ["created", "in_progress"]
            .map(|name| event(name, response(draft, "in_progress")))
            .into(),
        (Step::Stop, last) => {
            let cut = last.filter(|(_, block)| !block.closed);
            let done = cut.map(|(index, block)| item_event(draft, "done", index, block, true));
            let hosted = hosted_items(draft).enumerate().map(|(at, item)| {
                json!({"type": "response.output_item.done", "output_index": draft.blocks.len() + at, "item": item})
            });
            done.into_iter().chain(hosted).chain([event(ending(draft).0, whole(draft))]).collect()
        }
        (Step::Fail(refusal), _) => {
            let error = refusal.body(draft.dialect)["error"].take();
            let failed = with(response(draft, "failed"), "error", Some(error.clone()));
            let failed = with(failed, "usage", draft.usage.map(usage));
            vec![json!({"type": "error", "error": error}), event("failed", failed)]
        }
        (_, Some((index, block))) => item_frames(draft, step, index, block),
        (_, None) => Vec::new(),
    }
}

fn item_frames(draft: &Draft, step: Step<'_>, index: usize, block: &Block) -> Vec<Value> {
    let (stream, holder) = match block.kind {
        Kind::Text => ("output_text", Some(("content_part", "content_index"))),
        Kind::Thinking => {
            ("reasoning_summary_text", Some(("reasoning_summary_part", "summary_index")))
        }
        Kind::Call { .. } => ("function_call_arguments", None),
    };
    let event = |name: &str, stage: &str, key: &str, value: Value| {
        let name = format!("response.{name}.{stage}");
        let id = item_id(draft, index, block);
        let event = json!({"type": name, "item_id": id, "output_index": index, key: value});
        with(event, holder.map_or("", |(_, key)| key), holder.map(|_| 0))
    };
    let holder_event = |stage| holder.map(|(name, _)| event(name, stage, "part", part(block)));
    match step {
        Step::Open => {
            let added = item_event(draft, "added", index, block, false);
            [added].into_iter().chain(holder_event("added")).collect()
        }
        Step::Delta(text) => vec![event(stream, "delta", "delta", text.into())],
        _ => {
            let key = if block.is_call() { "arguments" } else { "text" };
            let text = event(stream, "done", key, block.text.as_str().into());
            let done = item_event(draft, "done", index, block, true);
            [text].into_iter().chain(holder_event("done")).chain([done]).collect()
        }
    }
}

pub(super) fn whole(draft: &Draft) -> Value {
    let (status, reason) = ending(draft);
    let items =
        draft.blocks.iter().enumerate().map(|(index, block)| item(draft, index, block, true));
    let mut response = response(draft, status);
    response["output"] = items.chain(hosted_items(draft)).collect();
    response["incomplete_details"] = reason.map(|reason| json!({"reason": reason})).into();
    if draft.reason == StopReason::Error {
        response["error"] = json!({"code": "server_error", "message": "The model failed."});
    }
    with(response, "usage", draft.usage.map(usage))
}

fn hosted_items(draft: &Draft) -> impl Iterator<Item = Value> {
    let searches = draft.searches().map(|(id, query, url)| {
        let action = json!({"type": "search", "query": query, "sources": [{"type": "url", "url": url}]});
        json!({"type": "web_search_call", "id": format!("ws_{id}"), "status": "completed", "action": action})
    });
    searches.chain(draft.images().enumerate().map(|(at, image)| {
        let (id, format) = (format!("ig_faux_{}_{at}", draft.number), image.media_type().trim_start_matches("image/"));
        json!({"type": "image_generation_call", "id": id, "status": "completed", "output_format": format, "result": image.base64()})
    }))
}

fn ending(draft: &Draft) -> (&'static str, Option<&'static str>) {
    match draft.reason {
        StopReason::MaxTokens => ("incomplete", Some("max_output_tokens")),
        StopReason::Refusal => ("incomplete", Some("content_filter")),
        StopReason::Error => ("failed", None),
        _ => ("completed", None),
    }
}

fn response(draft: &Draft, status: &str) -> Value {
    json!({
        "id": format!("resp_faux_{}", draft.number),
        "object": "response",
        "created_at": 0,
        "model": draft.model,
        "status": status,
        "output": [],
        "error": null,
        "incomplete_details": null,
        "usage": null,
    })
}

fn item_event(draft: &Draft, stage: &str, index: usize, block: &Block, done: bool) -> Value {
    let name = format!("response.output_item.{stage}");
    json!({"type": name, "output_index": index, "item": item(draft, index, block, done)})
}

fn item_id(draft: &Draft, index: usize, block: &Block) -> String {
    let prefix = match block.kind {
        Kind::Text => "msg",
        Kind::Thinking => "rs",
        Kind::Call { .. } => "fc",
    };
    let paired = index > 0 && draft.blocks[index - 1].kind == Kind::Thinking;
    format!("{prefix}_faux_{}_{index}{}", draft.number, if paired { AFTER_REASONING } else { "" })
}

fn item(draft: &Draft, index: usize, block: &Block, done: bool) -> Value {
    let id = item_id(draft, index, block);
    let end = block.text.chars().count();
    let cited = draft.citations(index).map(|(url, title)| json!({"type": "url_citation", "url": url, "title": title, "start_index": 0, "end_index": end}));
    let cited = Some(Vec::from_iter(cited)).filter(|cited| !cited.is_empty());
    let parts = Vec::from_iter(done.then(|| with(part(block), "annotations", cited)));
    let status = match (done, block.closed) {
        (false, _) => "in_progress",
        (true, true) => "completed",
        (true, false) => "incomplete",
    };
    match &block.kind {
        Kind::Text => {
            json!({"type": "message", "id": id, "role": "assistant", "status": status, "content": parts})
        }
        Kind::Thinking => {
            let item = json!({"type": "reasoning", "id": id, "summary": parts});
            with(item, "encrypted_content", block.signature.as_deref())
        }
        Kind::Call { id: call_id, name } => json!({
            "type": "function_call",
            "id": id,
            "call_id": call_id,
            "name": name,
            "arguments": block.text,
            "status": status,
        }),
    }
}

fn part(block: &Block) -> Value {
    match block.kind {
        Kind::Thinking => json!({"type": "summary_text", "text": block.text}),
        _ => json!({"type": "output_text", "text": block.text, "annotations": []}),
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens(),
    })
}
