//! Replies as each service writes them.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod responses;

pub(super) use bedrock::to_binary;
use hames_protocol::{Dialect, Media, StopReason, Usage};
use serde_json::Value;

use super::{refusal::Refusal, signature::Chain};
use crate::faux::{Extra, Kind};

/// What just happened to a [`Draft`].
#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Begin,
    Open,
    Delta(&'a str),
    Close,
    Stop,
    Fail(&'a Refusal),
}

/// The reply so far, and what the request said about its form.
#[derive(Debug)]
pub(super) struct Draft {
    pub(super) dialect: Dialect,
    pub(super) model: String,
    pub(super) stream: bool,
    pub(super) number: usize,
    pub(super) usage: Option<Usage>,
    pub(super) chain: Chain,
    /// Chat Completions streams usage only on request, and its vendors name reasoning differently.
    pub(super) streams_usage: bool,
    pub(super) reasoning_field: &'static str,
    /// The ids of the server-side calls that a paused turn left, which this reply answers.
    pub(super) open_server_calls: Vec<String>,
    pub(super) extras: Vec<Extra>,
    blocks: Vec<Block>,
    reason: StopReason,
    frames: u64,
}

#[derive(Debug)]
struct Block {
    kind: Kind,
    text: String,
    closed: bool,
    signature: Option<String>,
}

impl Block {
    fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
    }

    /// For a dialect that sends arguments as an object.
    fn arguments(&self) -> Option<Value> {
        let text = if self.text.is_empty() { "{}" } else { &self.text };
        serde_json::from_str(text).ok().filter(Value::is_object)
    }
}

impl Draft {
    pub(super) fn new(dialect: Dialect, model: impl Into<String>, stream: bool) -> Self {
        Self {
            dialect,
            model: model.into(),
            stream,
            number: 0,
            usage: None,
            chain: Chain::default(),
            streams_usage: true,
            reasoning_field: "reasoning_content",
            open_server_calls: Vec::new(),
            extras: Vec::new(),
            blocks: Vec::new(),
            reason: StopReason::EndTurn,
            frames: 0,
        }
    }

    pub(super) fn open(&mut self, kind: Kind) {
        self.blocks.push(Block { kind, text: String::new(), closed: false, signature: None });
    }

    pub(super) fn append(&mut self, text: &str) {
        if let Some(block) = self.blocks.last_mut() {
            block.text.push_str(text);
        }
    }

    pub(super) fn close(&mut self) {
        if let Some(block) = self.blocks.last_mut() {
            block.closed = true;
            // Only Claude's signature covers the visible text.
            let signed = if matches!(self.dialect, Dialect::Anthropic | Dialect::Bedrock) {
                &block.text
            } else {
                ""
            };
            block.signature =
                (block.kind == Kind::Thinking).then(|| self.chain.sign(self.dialect, signed));
        }
    }

    pub(super) fn stop(&mut self, reason: StopReason) {
        let calls = reason == StopReason::EndTurn && self.blocks.iter().any(Block::is_call);
        self.reason = if calls { StopReason::ToolUse } else { reason };
    }

    pub(super) fn frames(&mut self, step: Step<'_>) -> String {
        let values = match self.dialect {
            Dialect::Anthropic => anthropic::frames(self, step),
            Dialect::OpenAiResponses => responses::frames(self, step),
            Dialect::Gemini => gemini::frames(self, step),
            Dialect::Bedrock => return bedrock::frames(self, step),
            _ => chat::frames(self, step),
        };
        let mut text = String::new();
        for mut value in values {
            if self.dialect == Dialect::OpenAiResponses {
                value["sequence_number"] = self.frames.into();
            }
            self.frames += 1;
            text += &match value["type"].as_str() {
                Some(name) => format!("event: {name}\ndata: {value}\n\n"),
                None if self.dialect == Dialect::Gemini => format!("data: {value}\r\n\r\n"),
                None => format!("data: {value}\n\n"),
            };
        }
        if self.dialect == Dialect::OpenAiChat && matches!(step, Step::Stop) {
            text += "data: [DONE]\n\n";
        }
        text
    }

    /// The finished reply as one document.
    pub(super) fn whole(&self) -> Value {
        match self.dialect {
            Dialect::Anthropic => anthropic::whole(self),
            Dialect::OpenAiResponses => responses::whole(self),
            Dialect::Gemini => gemini::whole(self),
            Dialect::Bedrock => bedrock::whole(self),
            _ => chat::whole(self),
        }
    }

    /// The URL and title of each source, if block `index` is the text that cites them.
    fn citations(&self, index: usize) -> impl Iterator<Item = (&str, &str)> {
        let cites = self.first_text() == Some(index);
        self.extras.iter().filter_map(move |extra| match extra {
            Extra::Citation { url, title } if cites => Some((&**url, &**title)),
            _ => None,
        })
    }

    fn first_text(&self) -> Option<usize> {
        self.blocks.iter().position(|block| block.kind == Kind::Text)
    }

    /// The id, query and found URL of each search.
    fn searches(&self) -> impl Iterator<Item = (String, &str, &str)> {
        self.extras.iter().enumerate().filter_map(|(at, extra)| match extra {
            Extra::Search { query, url } => {
                Some((format!("srvtoolu_faux_{}_{at}", self.number), &**query, &**url))
            }
            _ => None,
        })
    }

    fn images(&self) -> impl Iterator<Item = &Media> {
        self.extras
            .iter()
            .filter_map(|extra| if let Extra::Image(image) = extra { Some(image) } else { None })
    }

    /// The part being written, and its index.
    fn current(&self) -> Option<(usize, &Block)> {
        self.blocks.iter().enumerate().next_back()
    }
}

/// `object`, with one more field if there is a value for it.
fn with(mut object: Value, key: &str, value: Option<impl Into<Value>>) -> Value {
    if let Some(value) = value {
        object[key] = value.into();
    }
    object
}
