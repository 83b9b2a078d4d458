use std::{num::NonZeroUsize, time::Duration};

use hames_protocol::{Error, ErrorKind, Media, StopReason, Usage};
use serde_json::Value;

use super::{
    Gate,
    event::{Extra, Kind, Wait},
};

/// One scripted reply, written in the order that it is streamed.
///
/// Neighbouring pieces of text, or of thinking, are deltas of one part. Unless told otherwise the turn ends
/// normally, and its usage is counted as by [`prompt_tokens`](crate::prompt_tokens).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Turn {
    pub(super) steps: Vec<Step>,
    pub(super) ending: Option<Ending>,
    pub(super) usage: Option<Usage>,
    pub(super) chunk: Option<NonZeroUsize>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Write(Kind, String),
    Call { id: Option<String>, name: String, arguments: String, cut: bool },
    Wait(Wait),
    Extra(Extra),
}

#[derive(Clone, Debug)]
pub(super) enum Ending {
    Stop(StopReason),
    Fail(Error),
    Stall,
}

impl Turn {
    /// A reply with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes text.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.step(Step::Write(Kind::Text, text.into()))
    }

    /// Writes reasoning, which is signed as the provider would sign it.
    pub fn thinking(self, text: impl Into<String>) -> Self {
        self.step(Step::Write(Kind::Thinking, text.into()))
    }

    /// Calls a tool. The second call in the script's third reply has the id `call_3_2`.
    pub fn call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.raw_call(name, arguments.to_string())
    }

    /// Calls a tool under an id of your choice.
    pub fn call_with_id(
        self,
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: Value,
    ) -> Self {
        let arguments = arguments.to_string();
        self.step(Step::Call { id: Some(id.into()), name: name.into(), arguments, cut: false })
    }

    /// Calls a tool with arguments that need not be JSON.
    pub fn raw_call(self, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        let arguments = arguments.into();
        self.step(Step::Call { id: None, name: name.into(), arguments, cut: false })
    }

    /// Begins a last call and never finishes it. Unless it is given another ending, the turn hits the output limit.
    pub fn cut_call(mut self, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        self.ending.get_or_insert(Ending::Stop(StopReason::MaxTokens));
        let arguments = arguments.into();
        self.step(Step::Call { id: None, name: name.into(), arguments, cut: true })
    }

    /// Cites a web page for the turn's first text.
    pub fn cite(self, url: impl Into<String>, title: impl Into<String>) -> Self {
        self.step(Step::Extra(Extra::Citation { url: url.into(), title: title.into() }))
    }

    /// Has the provider search the web itself, and find one page. Each dialect has its own place for that in a reply.
    pub fn search(self, query: impl Into<String>, found_url: impl Into<String>) -> Self {
        self.step(Step::Extra(Extra::Search { query: query.into(), url: found_url.into() }))
    }

    /// Generates an image. The Anthropic and Bedrock dialects leave it out.
    pub fn image(self, image: Media) -> Self {
        self.step(Step::Extra(Extra::Image(image)))
    }

    /// Goes silent for a while, on tokio's clock.
    pub fn delay(self, duration: Duration) -> Self {
        self.step(Step::Wait(Wait::Delay(duration)))
    }

    /// Withholds what follows until `gate` is opened.
    pub fn wait(self, gate: &Gate) -> Self {
        self.step(Step::Wait(Wait::Gate(gate.clone())))
    }

    /// Ends for this reason.
    pub fn stop(self, reason: StopReason) -> Self {
        self.ending(Ending::Stop(reason))
    }

    /// Ends with an error: a refused request if nothing was written, or else a failure in mid-reply.
    pub fn error(self, kind: ErrorKind, message: impl Into<String>) -> Self {
        self.fail(Error::new(kind, message))
    }

    /// Like [`Turn::error`], for an error with a status, a request id or a wait hint.
    pub fn fail(self, error: Error) -> Self {
        self.ending(Ending::Fail(error))
    }

    /// Never ends: goes silent until the request is cancelled or dropped.
    pub fn stall(self) -> Self {
        self.ending(Ending::Stall)
    }

    /// Reports these counts. [`Usage::UNKNOWN`] reports none at all.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Splits text, reasoning and arguments into deltas of at most this many characters. 0 leaves them whole.
    pub fn chunks(mut self, characters: usize) -> Self {
        self.chunk = NonZeroUsize::new(characters);
        self
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn ending(mut self, ending: Ending) -> Self {
        self.ending = Some(ending);
        self
    }
}

impl From<&str> for Turn {
    fn from(text: &str) -> Self {
        Self::new().text(text)
    }
}

impl From<String> for Turn {
    fn from(text: String) -> Self {
        Self::new().text(text)
    }
}
