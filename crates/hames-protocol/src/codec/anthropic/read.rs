use std::collections::BTreeMap;

use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    server_tools,
    usage::Tally,
    wire::{Delta, Frame, Message, Start},
};
use crate::{
    codec::{
        Decoder, Fault, Flow, classify,
        decoder::{failed, identify, loosely, type_of},
        json::Json,
        text::{Slot, Text, some},
        tolerant,
    },
    emitter::Emitter,
    error::{Error, ErrorKind},
    sealed::{Origin, Sealed},
    stop::StopReason,
};

enum Block {
    /// `start` is where it starts in the reply's text.
    Text {
        slot: Slot,
        start: usize,
        citations: Vec<Value>,
    },
    Thinking {
        slot: Slot,
        text: Text,
        signature: Text,
    },
    /// `input` is what the start held, which stands if no delta follows.
    Call {
        slot: Slot,
        input: Option<Text>,
        seal: Option<Sealed>,
    },
    /// A server-side block, with what its deltas have added to its `input` or `content`.
    Other {
        start: String,
        input: Text,
        content: Text,
        encrypted: Option<Box<RawValue>>,
    },
}

pub(in crate::codec) struct Reader {
    origin: Origin,
    blocks: BTreeMap<u64, Block>,
    tally: Tally,
    stop_reason: Option<Box<str>>,
    /// The closing usage has come. Some gateways send nothing after it.
    counted: bool,
    done: bool,
}

impl Reader {
    pub(in crate::codec) fn new(origin: Origin) -> Self {
        Self {
            origin,
            blocks: BTreeMap::new(),
            tally: Tally::default(),
            stop_reason: None,
            counted: false,
            done: false,
        }
    }

    fn message(&mut self, json: &str, out: &mut Emitter) -> Result<(), Fault> {
        let message: Message<'_> = serde_json::from_str(json)?;
        identify(message.id, message.model, out);
        explain(message.stop_details, out);
        self.tally.count(message.usage, out);
        if message.stop_reason.is_none() {
            self.tally.end_first_pass();
        }
        self.stop_reason = message.stop_reason;
        let truncated = matches!(self.reason(), Ok(StopReason::MaxTokens));
        let mut blocks = message.content.into_iter().flatten().peekable();
        while let Some(block) = blocks.next() {
            match self.start(block, out)? {
                // A call that the limit cut off comes with `{}` or whatever could be parsed.
                Some(Block::Call { slot, .. }) if truncated && blocks.peek().is_none() => {
                    out.cut(slot.index)
                }
                Some(block) => self.stop(block, out)?,
                None => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, block: &RawValue, out: &mut Emitter) -> Result<Option<Block>, Fault> {
        let kind = type_of(block.get())?;
        self.tally.block(&kind);
        let start = match &*kind {
            "text" | "thinking" | "tool_use" => serde_json::from_str(block.get())?,
            _ => Start::default(),
        };
        let mut block = match &*kind {
            "text" => {
                let citations =
                    serde_json::from_value(loosely(start.citations)).unwrap_or_default();
                Block::Text { slot: Slot::new(out.start_text()), start: out.text_len(), citations }
            }
            "thinking" => Block::Thinking {
                slot: Slot::new(out.start_thinking()),
                text: Text::default(),
                signature: Text::default(),
            },
            "redacted_thinking" => {
                let index = out.start_thinking();
                out.end(index, Some(Sealed::bound(&self.origin, block.get())));
                return Ok(None);
            }
            "tool_use" => {
                let index =
                    out.start_call(start.id.unwrap_or_default(), start.name.unwrap_or_default());
                let input = start.input.filter(|input| input.as_bytes() != b"{}");
                let caller = start.caller.filter(|caller| !caller.get().contains(r#""direct""#));
                let seal = caller.map(|caller| Json::text(|json| json.field("caller", caller)));
                let seal = seal.map(|seal| Sealed::new(&self.origin, seal));
                Block::Call { slot: Slot::new(index), input, seal }
            }
            _ => {
                out.charge(block.get().len());
                let (input, content, encrypted) = Default::default();
                Block::Other { start: block.get().to_owned(), input, content, encrypted }
            }
        };
        let Start { text, thinking, signature, .. } = start;
        let rest = Delta { text, thinking, signature, ..Delta::default() };
        block.push(rest, out);
        Ok(Some(block))
    }

    fn stop(&self, block: Block, out: &mut Emitter) -> Result<(), Fault> {
        match block {
            Block::Text { slot, start, citations } => {
                slot.end(None, out);
                for cited in citations {
                    out.citation(server_tools::citation(&cited, start..out.text_len()));
                }
            }
            Block::Thinking { slot, text, signature } => {
                let whole = some(Some(signature)).map(|signature| {
                    Json::text(|json| {
                        json.word("type", "thinking");
                        json.field("thinking", text.into_string());
                        json.field("signature", signature.into_string());
                    })
                });
                slot.end(whole.map(|whole| Sealed::bound(&self.origin, whole)), out);
            }
            Block::Call { mut slot, input, seal } => {
                slot.push(input.unwrap_or_default(), out);
                slot.end(seal, out);
            }
            Block::Other { mut start, input, content, encrypted } => {
                if !input.is_empty() || !content.is_empty() || encrypted.is_some() {
                    let mut whole: BTreeMap<String, Box<RawValue>> = serde_json::from_str(&start)?;
                    whole.extend(encrypted.map(|data| ("encrypted_content".into(), data)));
                    if !content.is_empty() {
                        whole.insert("content".into(), to_raw_value(&content.into_string())?);
                    }
                    if !input.is_empty() {
                        // If the output limit cut it off, it cannot be sent back.
                        let Ok(input) = RawValue::from_string(input.into_string()) else {
                            return Ok(());
                        };
                        whole.insert("input".into(), input);
                    }
                    start = serde_json::to_string(&whole)?;
                }
                server_tools::describe(&start, out);
                out.sealed(Sealed::new(&self.origin, start));
            }
        }
        Ok(())
    }

    fn reason(&self) -> Result<StopReason, Error> {
        Ok(match self.stop_reason.as_deref() {
            Some("max_tokens" | "model_context_window_exceeded") => StopReason::MaxTokens,
            Some("stop_sequence") => StopReason::StopSequence,
            Some("refusal") => StopReason::Refusal,
            Some("pause_turn" | "compaction") => StopReason::Pause,
            Some(reason @ ("schema_enforcement_failed" | "server_timeout")) => {
                return Err(failed(reason));
            }
            None if !self.blocks.is_empty() => return Err(Error::cut()),
            _ => StopReason::EndTurn,
        })
    }
}

fn explain(stop_details: Option<&RawValue>, out: &mut Emitter) {
    let details = loosely(stop_details);
    if let Some(words) = details["explanation"].as_str().or(details["category"].as_str()) {
        out.details().refusal = Some(words.to_owned());
    }
}

impl Block {
    fn push(&mut self, delta: Delta, out: &mut Emitter) {
        let mut keep = |kept: &mut Text, more: Option<&Text>| {
            if let Some(more) = more {
                out.charge(more.as_bytes().len());
                kept.append(more);
            }
        };
        match self {
            Self::Text { slot, citations, .. } => {
                if let Some(cited) = delta.citation.filter(|cited| out.charge(cited.0.get().len()))
                {
                    citations.push(loosely(Some(&cited.0)));
                }
                slot.push(delta.text.unwrap_or_default(), out);
            }
            Self::Thinking { slot, text, signature } => {
                keep(signature, delta.signature.as_deref());
                if let Some(more) = delta.thinking {
                    text.append(&more);
                    slot.push(more, out);
                }
            }
            Self::Call { slot, input, .. } => {
                if let Some(more) = some(delta.partial_json) {
                    *input = None;
                    slot.push(more, out);
                }
            }
            Self::Other { input, content, encrypted, .. } => {
                *encrypted = delta.encrypted_content.map(|it| it.0).or(encrypted.take());
                keep(input, delta.partial_json.as_ref());
                let more = delta.content.and_then(|more| serde_json::from_str(more.0.get()).ok());
                keep(content, more.as_ref());
            }
        }
    }
}

impl Decoder for Reader {
    fn frame(&mut self, data: &str, out: &mut Emitter) -> Result<Flow, Fault> {
        let frame = Frame::parse(data)?;
        let index = frame.index.unwrap_or(0);
        match &*frame.r#type {
            "content_block_delta" => match (self.blocks.get_mut(&index), frame.delta) {
                (Some(block), Some(delta)) => block.push(delta, out),
                (None, Some(Delta { text: None, partial_json: None, .. })) | (_, None) => {}
                (None, Some(_)) => {
                    let message = format!("a delta came for block {index}, which is not open");
                    return Err(Error::new(ErrorKind::Protocol, message).into());
                }
            },
            "content_block_start" => {
                if let Some(unstopped) = self.blocks.remove(&index) {
                    self.stop(unstopped, out)?;
                }
                let block = frame.content_block.map(|block| self.start(block, out)).transpose()?;
                if let Some(block) = block.flatten() {
                    self.blocks.insert(index, block);
                }
            }
            "content_block_stop" => match (self.blocks.remove(&index), frame.incomplete) {
                (Some(Block::Call { slot, .. }), Some(true)) => out.cut(slot.index),
                (Some(Block::Other { .. }), Some(true)) | (None, _) => {}
                (Some(block), _) => self.stop(block, out)?,
            },
            "message_start" => self.message(frame.message.map_or("{}", RawValue::get), out)?,
            "message_delta" => {
                let Delta { stop_reason: reason, stop_details, .. } =
                    frame.delta.unwrap_or_default();
                explain(stop_details.as_ref().map(|it| &*it.0), out);
                self.stop_reason = reason.or(self.stop_reason.take());
                self.counted |= frame.usage.is_some();
                self.tally.count(frame.usage.map(|counts| *counts), out);
            }
            "message_stop" => self.done = true,
            "message" => {
                self.message(data, out)?;
                self.done = true;
            }
            kind if kind == "error"
                || kind.is_empty() && tolerant::error(frame.error).is_some() =>
            {
                return Err(classify(None, data, ErrorKind::Server).into());
            }
            "" => return Ok(Flow::Aside),
            _ => {}
        }
        Ok(if self.done { Flow::Done } else { Flow::More })
    }

    fn reads(&self, event_type: &str) -> bool {
        let read = ["start", "delta", "stop"];
        let step =
            event_type.strip_prefix("content_block_").or(event_type.strip_prefix("message_"));
        event_type == "message" || step.is_some_and(|step| read.contains(&step))
    }

    fn is_over(&self) -> bool {
        self.counted && self.stop_reason.is_some()
    }

    fn finish(&mut self, out: &mut Emitter) -> Result<StopReason, Error> {
        if !self.done && !self.is_over() {
            return Err(Error::cut());
        }
        let reason = self.reason()?;
        out.details().prompt_tokens = Some(self.tally.context());
        for block in std::mem::take(&mut self.blocks).into_values() {
            self.stop(block, out)?;
        }
        Ok(reason)
    }
}
