use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json, value::RawValue};

use super::wire::{Counts, Delta, Frame, Output, Reasoning, Start, ToolResult, ToolUse};
use crate::{
    codec::{
        Decoder, Fault, Flow, classify,
        decoder::{failed, loosely, report},
        readable::{self, string},
        text::{Slot, Text, some},
        tolerant,
    },
    emitter::Emitter,
    error::{Error, ErrorKind},
    media::Media,
    provider_parts::{Citation, ProviderCall, ProviderResult},
    sealed::{Origin, Sealed},
    stop::StopReason,
    usage::Usage,
};

const SERVER_TOOL_USE: &str = "server_tool_use";

enum Block {
    Text(Slot),
    Thinking(Box<Thinking>),
    Call(Slot),
    /// A call that Bedrock runs itself.
    ServerCall(Box<ToolUse>),
    ServerResult(Box<ToolResult>),
    Image {
        format: String,
        bytes: Vec<u8>,
    },
}

struct Thinking {
    slot: Slot,
    text: Text,
    signature: Text,
    redacted: Vec<u8>,
}

pub(in crate::codec) struct Reader {
    origin: Origin,
    blocks: BTreeMap<u64, Block>,
    stop_reason: Option<Box<str>>,
    has_usage: bool,
}

impl Reader {
    pub(in crate::codec) fn new(origin: Origin) -> Self {
        Self { origin, blocks: BTreeMap::new(), stop_reason: None, has_usage: false }
    }

    /// A reply that was not streamed.
    fn whole(&mut self, output: &RawValue, out: &mut Emitter) -> Result<(), Fault> {
        let output: Output<'_> = serde_json::from_str(output.get())?;
        for block in output.message.content {
            self.start(0, block, out)?;
        }
        // A call that the limit cut off comes with whatever could be parsed.
        if let (Ok(StopReason::MaxTokens), Some(Block::Call(slot))) =
            (self.reason(), self.blocks.get(&0))
        {
            out.cut(slot.index);
            self.blocks.clear();
        }
        Ok(())
    }

    fn start(&mut self, index: u64, start: &RawValue, out: &mut Emitter) -> Result<(), Fault> {
        self.stop(index, out);
        let Start { text, reasoning_content, tool_use, tool_result, citations_content, image } =
            serde_json::from_str(start.get())?;
        let block = match (tool_use, tool_result) {
            (Some(call), _) if call.r#type.as_deref() == Some(SERVER_TOOL_USE) => {
                Block::ServerCall(Box::new(call))
            }
            (Some(call), _) => {
                let mut slot =
                    Slot::new(out.start_call(call.tool_use_id.unwrap_or_default(), call.name));
                slot.push(call.input.unwrap_or_default(), out);
                Block::Call(slot)
            }
            (None, Some(result)) => Block::ServerResult(Box::new(result)),
            (None, None) if let Some(image) = image => {
                Block::Image { bytes: binary(&image.source.bytes)?, format: image.format }
            }
            (None, None) => {
                if let Some(cited) = citations_content {
                    let start = out.text_len();
                    cited.content.into_iter().for_each(|piece| self.text(index, piece.text, out));
                    for source in cited.citations {
                        let range = Some(start..out.text_len()).filter(|range| !range.is_empty());
                        out.citation(Citation { range, ..citation(&source) });
                    }
                }
                return self.delta(
                    index,
                    Delta { text, reasoning_content, ..Delta::default() },
                    out,
                );
            }
        };
        out.charge(start.get().len());
        self.blocks.insert(index, block);
        Ok(())
    }

    fn delta(&mut self, index: u64, delta: Delta<'_>, out: &mut Emitter) -> Result<(), Fault> {
        if let Some(reasoning) = delta.reasoning_content {
            self.reasoning(index, *reasoning, out);
        }
        self.text(index, delta.text, out);
        if let Some(more) = delta.image
            && let Some(Block::Image { bytes, .. }) = self.blocks.get_mut(&index)
        {
            out.charge(more.source.bytes.len());
            bytes.append(&mut binary(&more.source.bytes)?);
        }
        delta.citation.inspect(|source| out.citation(citation(&loosely(Some(source)))));
        let input = some(delta.tool_use.and_then(|it| it.input));
        if input.is_none() && delta.tool_result.is_none() {
            return Ok(());
        }
        match (self.blocks.get_mut(&index), input, delta.tool_result) {
            (Some(Block::Call(slot)), Some(input), _) => slot.push(input, out),
            (Some(Block::ServerCall(call)), Some(input), _) => {
                out.charge(input.as_bytes().len());
                call.input.get_or_insert_default().append(&input);
            }
            (Some(Block::ServerResult(result)), _, Some(more)) => {
                out.charge(more.get().len());
                result.content.append(&mut serde_json::from_str(more.get())?);
            }
            _ => {
                let message = format!("a tool's delta came for block {index}, which is not open");
                return Err(Error::new(ErrorKind::Protocol, message).into());
            }
        }
        Ok(())
    }

    /// Text and reasoning have no start event, so their first delta opens the block.
    fn text(&mut self, index: u64, text: Option<Text>, out: &mut Emitter) {
        let Some(text) = some(text) else { return };
        if let Some(Block::Text(slot)) = self.blocks.get_mut(&index) {
            return slot.push(text, out);
        }
        self.stop(index, out);
        let mut slot = Slot::new(out.start_text());
        slot.push(text, out);
        self.blocks.insert(index, Block::Text(slot));
    }

    fn reasoning(&mut self, index: u64, mut more: Reasoning, out: &mut Emitter) {
        if let Some(nested) = more.reasoning_text.take() {
            more = *nested;
        }
        if !matches!(self.blocks.get(&index), Some(Block::Thinking(_))) {
            self.stop(index, out);
            let (slot, (text, signature, redacted)) =
                (Slot::new(out.start_thinking()), Default::default());
            self.blocks.insert(
                index,
                Block::Thinking(Box::new(Thinking { slot, text, signature, redacted })),
            );
        }
        let Some(Block::Thinking(thinking)) = self.blocks.get_mut(&index) else { return };
        let (signature, redacted) =
            (more.signature.unwrap_or_default(), more.redacted_content.unwrap_or_default());
        out.charge(signature.as_bytes().len() + redacted.len());
        thinking.signature.append(&signature);
        thinking.redacted.extend(binary(&redacted).unwrap_or_default());
        if let Some(text) = more.text {
            thinking.text.append(&text);
            thinking.slot.push(text, out);
        }
    }

    fn stop(&mut self, index: u64, out: &mut Emitter) {
        match self.blocks.remove(&index) {
            None => {}
            Some(Block::Text(slot) | Block::Call(slot)) => slot.end(None, out),
            Some(Block::Thinking(thinking)) => {
                let Thinking { slot, text, signature, redacted } = *thinking;
                // Models that do not sign their reasoning refuse to take it back.
                let content = match some(Some(signature)) {
                    Some(signature) => Some(
                        json!({"reasoningText": {"text": text.into_string(), "signature": signature.into_string()}}),
                    ),
                    None if redacted.is_empty() => None,
                    None => Some(json!({"redactedContent": BASE64_STANDARD.encode(redacted)})),
                };
                let block = content.map(|content| json!({"reasoningContent": content}).to_string());
                slot.end(block.map(|block| Sealed::bound(&self.origin, block)), out);
            }
            // Bedrock may give an error in place of the data.
            Some(Block::Image { bytes, .. }) if bytes.is_empty() => {}
            Some(Block::Image { format, bytes }) => {
                out.media(Media::new(format!("image/{format}"), bytes))
            }
            Some(Block::ServerCall(call)) => {
                let input = some(call.input).unwrap_or("{}".into());
                // A call that the output limit cut off cannot be sent back.
                let Ok(input) = serde_json::from_slice::<Value>(input.as_bytes()) else { return };
                let id = call.tool_use_id.as_deref().unwrap_or_default();
                out.provider_call(ProviderCall::new(
                    id,
                    readable::tool_name(&call.name),
                    input.to_string(),
                ));
                // The billed input then sums several passes.
                out.details().prompt_tokens = Some(0);
                let call = json!({"toolUseId": call.tool_use_id, "name": call.name, "type": SERVER_TOOL_USE, "input": input});
                out.sealed(Sealed::new(&self.origin, json!({"toolUse": call}).to_string()));
            }
            Some(Block::ServerResult(mut result)) => {
                let (text, failed) = (
                    readable::text(&json!(result.content)),
                    result.status.as_deref() == Some("error"),
                );
                out.provider_result(ProviderResult::new(&result.tool_use_id, text, failed));
                // Bedrock may send an empty result, but refuses one.
                if result.content.is_empty() {
                    result.content.push(json!({"json": null}));
                }
                out.sealed(Sealed::new(&self.origin, json!({"toolResult": result}).to_string()));
            }
        }
    }

    fn reason(&self) -> Result<StopReason, Error> {
        Ok(match self.stop_reason.as_deref().ok_or_else(Error::cut)? {
            "max_tokens" | "model_context_window_exceeded" => StopReason::MaxTokens,
            "stop_sequence" => StopReason::StopSequence,
            "guardrail_intervened" | "content_filtered" | "refusal" => StopReason::Refusal,
            reason @ ("malformed_model_output" | "malformed_tool_use") => {
                return Err(failed(reason));
            }
            _ => StopReason::EndTurn,
        })
    }
}

/// Each piece of binary data is base64 of its own, so pieces are joined as bytes.
fn binary(piece: &str) -> Result<Vec<u8>, Error> {
    BASE64_STANDARD
        .decode(piece)
        .map_err(|_| Error::new(ErrorKind::Protocol, "a block's data is not base64"))
}

fn citation(source: &Value) -> Citation {
    let quote = Some(readable::text(&source["sourceContent"])).filter(|quote| !quote.is_empty());
    Citation {
        quote,
        ..Citation::new(string(&source["location"]["web"]["url"]), string(&source["title"]))
    }
}

/// Bedrock's input count leaves out the cache.
fn usage(counts: &Counts) -> Usage {
    let read = counts.cache_read_input_tokens.unwrap_or(0);
    let written = counts.cache_write_input_tokens.unwrap_or(0);
    let input = counts.input_tokens.unwrap_or(0).saturating_add(read).saturating_add(written);
    Usage {
        cache_read_tokens: read,
        cache_write_tokens: written,
        unknown: counts.input_tokens.is_none() || counts.output_tokens.is_none(),
        ..Usage::new(input, counts.output_tokens.unwrap_or(0))
    }
}

impl Decoder for Reader {
    fn frame(&mut self, data: &str, out: &mut Emitter) -> Result<Flow, Fault> {
        let frame: Frame<'_> = serde_json::from_str(data)?;
        match (frame.content_block_index, frame.delta, frame.start) {
            (index, Some(delta), _) => self.delta(index.unwrap_or(0), delta, out)?,
            (index, _, Some(start)) => self.start(index.unwrap_or(0), start, out)?,
            (Some(index), ..) => self.stop(index, out),
            _ if tolerant::error(frame.error).is_some() => {
                return Err(classify(None, data, ErrorKind::Server).into());
            }
            _ if frame.stop_reason.is_none() && frame.usage.is_none() => return Ok(Flow::Aside),
            _ => {}
        }
        if frame.stop_reason.is_some() {
            self.stop_reason = frame.stop_reason;
        }
        if let Some(output) = frame.output {
            self.whole(output, out)?;
        }
        if let Some(counts) = frame.usage {
            self.has_usage = true;
            report(usage(&counts), out);
        }
        Ok(if self.is_over() && self.has_usage { Flow::Done } else { Flow::More })
    }

    fn reads(&self, event_type: &str) -> bool {
        super::EVENTS.contains(&event_type)
    }

    fn is_whole(&self) -> bool {
        self.is_over()
    }

    fn is_over(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn finish(&mut self, out: &mut Emitter) -> Result<StopReason, Error> {
        let reason = self.reason()?;
        while let Some(index) = self.blocks.keys().next().copied() {
            self.stop(index, out);
        }
        Ok(reason)
    }
}
