use hames_protocol::{StopReason, Usage};
use serde_json::{Value, json};

use super::{Block, Draft, Step, with};
use crate::{event_stream::Message, faux::Kind};

/// The frames as server-sent events, so that faults can edit them as text. [`to_binary`] then encodes them.
pub(super) fn frames(draft: &Draft, step: Step<'_>) -> String {
    let of_block = |name, index: usize, key, value: Option<Value>| {
        (name, with(json!({"contentBlockIndex": index}), key, value))
    };
    let delta = |index, delta| of_block("contentBlockDelta", index, "delta", Some(delta));
    let stop = |index| of_block("contentBlockStop", index, "", None);
    let events = match (step, draft.current()) {
        (Step::Begin, _) => vec![("messageStart", json!({"role": "assistant"}))],
        (Step::Open, Some((index, Block { kind: Kind::Call { id, name }, .. }))) => {
            let start = json!({"toolUse": {"toolUseId": id, "name": name}});
            vec![of_block("contentBlockStart", index, "start", Some(start))]
        }
        (Step::Delta(text), Some((index, block))) => vec![delta(
            index,
            match block.kind {
                Kind::Text => json!({"text": text}),
                Kind::Thinking => json!({"reasoningContent": {"text": text}}),
                Kind::Call { .. } => json!({"toolUse": {"input": text}}),
            },
        )],
        (Step::Close, Some((index, block))) => {
            let signed = block
                .signature
                .iter()
                .map(|it| delta(index, json!({"reasoningContent": {"signature": it}})));
            let cited = citations(draft, index).map(|it| delta(index, json!({"citation": it})));
            signed.chain(cited).chain([stop(index)]).collect()
        }
        (Step::Stop, last) => {
            let open = last.filter(|(_, block)| !block.closed).map(|(index, _)| stop(index));
            let hosted =
                (draft.blocks.len()..).zip(server_blocks(draft)).flat_map(|(index, block)| {
                    [of_block("contentBlockStart", index, "start", Some(block)), stop(index)]
                });
            let first_image = draft.blocks.len() + server_blocks(draft).count();
            let images = (first_image..).zip(images(draft)).flat_map(|(index, image)| {
                let only = |key: &str| json!({"image": {key: image["image"][key]}});
                [
                    of_block("contentBlockStart", index, "start", Some(only("format"))),
                    delta(index, only("source")),
                    stop(index),
                ]
            });
            open.into_iter()
                .chain(hosted)
                .chain(images)
                .chain([
                    ("messageStop", json!({"stopReason": reason(draft)})),
                    ("metadata", metadata(draft)),
                ])
                .collect()
        }
        (Step::Fail(refusal), _) => {
            vec![(refusal.bedrock_exception(), refusal.body(draft.dialect))]
        }
        (Step::Open, _) | (_, None) => Vec::new(),
    };
    // Bedrock pads each payload, so that its length says nothing of its text.
    let padded =
        events.into_iter().map(|(name, payload)| (name, with(payload, "p", Some("abcdefgh"))));
    padded.map(|(name, payload)| format!("event: {name}\ndata: {payload}\n\n")).collect()
}

pub(in crate::server) fn to_binary(frames: &str) -> Vec<u8> {
    let messages = frames.split("\n\n").filter_map(|frame| {
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
        Some(Message::new(field("event: ").unwrap_or("contentBlockDelta"), field("data: ")?))
    });
    messages.flat_map(|message| message.encode()).collect()
}

pub(super) fn whole(draft: &Draft) -> Value {
    let blocks = draft.blocks.iter().enumerate().map(|(index, block)| match &block.kind {
        Kind::Text if citations(draft, index).next().is_some() => {
            json!({"citationsContent": {"content": [{"text": block.text}], "citations": Vec::from_iter(citations(draft, index))}})
        }
        Kind::Text => json!({"text": block.text}),
        Kind::Thinking => json!({"reasoningContent": {"reasoningText": {"text": block.text, "signature": block.signature}}}),
        Kind::Call { id, name } => {
            json!({"toolUse": {"toolUseId": id, "name": name, "input": block.arguments().unwrap_or(json!({}))}})
        }
    });
    let output = json!({"message": {"role": "assistant", "content": Vec::from_iter(blocks.chain(server_blocks(draft)).chain(images(draft)))}});
    with(with(metadata(draft), "output", Some(output)), "stopReason", Some(reason(draft)))
}

fn citations(draft: &Draft, index: usize) -> impl Iterator<Item = Value> {
    draft
        .citations(index)
        .map(|(url, title)| json!({"title": title, "location": {"web": {"url": url}}}))
}

fn server_blocks(draft: &Draft) -> impl Iterator<Item = Value> {
    draft.searches().flat_map(|(id, query, url)| {
        [
            json!({"toolUse": {"toolUseId": id, "name": "nova_grounding", "type": "server_tool_use", "input": {"query": query}}}),
            json!({"toolResult": {"toolUseId": id, "type": "nova_grounding_result", "status": "success", "content": [{"text": url}]}}),
        ]
    })
}

fn images(draft: &Draft) -> impl Iterator<Item = Value> {
    draft.images().map(|image| {
        let format = image.media_type().trim_start_matches("image/");
        json!({"image": {"format": format, "source": {"bytes": image.base64()}}})
    })
}

fn reason(draft: &Draft) -> &'static str {
    match draft.reason {
        StopReason::ToolUse => "tool_use",
        StopReason::MaxTokens => "max_tokens",
        StopReason::StopSequence => "stop_sequence",
        StopReason::Refusal => "content_filtered",
        StopReason::Error => "malformed_model_output",
        _ => "end_turn",
    }
}

fn metadata(draft: &Draft) -> Value {
    let usage = draft.usage.map(|usage: Usage| {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        json!({
            "inputTokens": usage.input_tokens.saturating_sub(cached),
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.total_tokens(),
            "cacheReadInputTokens": usage.cache_read_tokens,
            "cacheWriteInputTokens": usage.cache_write_tokens,
        })
    });
    with(json!({"metrics": {"latencyMs": 1}}), "usage", usage)
}
