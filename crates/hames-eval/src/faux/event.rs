//! A [`Turn`] as a flat list of events, which both the faux adapter and the faux server play.

use std::{num::NonZeroUsize, time::Duration};

use hames_protocol::{Error, Media, StopReason, Usage};

use super::{
    Gate, Turn,
    tokens::tokens,
    turn::{Ending, Step},
};

/// Parts never overlap, so a delta or a close belongs to the part opened last.
#[derive(Clone, Debug)]
pub(crate) enum ScriptEvent {
    Open(Kind),
    Delta(String),
    Close,
    Wait(Wait),
    Extra(Extra),
    Usage(Usage),
    Stop(StopReason),
    Fail(Error),
}

/// What a provider adds to the model's own words.
#[derive(Clone, Debug)]
pub(crate) enum Extra {
    Citation { url: String, title: String },
    Search { query: String, url: String },
    Image(Media),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Text,
    Thinking,
    Call { id: String, name: String },
}

#[derive(Clone, Debug)]
pub(crate) enum Wait {
    Delay(Duration),
    Gate(Gate),
    Forever,
}

impl Wait {
    pub(crate) async fn over(&self) {
        match self {
            Self::Delay(duration) => tokio::time::sleep(*duration).await,
            Self::Gate(gate) => gate.pass().await,
            Self::Forever => std::future::pending().await,
        }
    }
}

impl Turn {
    /// The events of the script's reply `number`, to a prompt of `prompt_tokens`.
    pub(crate) fn events(self, number: usize, prompt_tokens: u64) -> Vec<ScriptEvent> {
        let ending = self.ending.unwrap_or(Ending::Stop(StopReason::EndTurn));
        let finishes = matches!(ending, Ending::Stop(_));
        let mut builder = Builder { chunk: self.chunk, ..Builder::default() };
        let mut calls = 0;
        for step in self.steps {
            match step {
                Step::Write(kind, text) => builder.write(kind, text),
                Step::Call { id, name, arguments, cut } => {
                    calls += 1;
                    let id = id.unwrap_or_else(|| format!("call_{number}_{calls}"));
                    builder.close();
                    builder.write(Kind::Call { id, name }, arguments);
                    if cut {
                        builder.open = None;
                    }
                    builder.close();
                }
                Step::Extra(extra) => builder.events.push(ScriptEvent::Extra(extra)),
                Step::Wait(wait) => builder.events.push(ScriptEvent::Wait(wait)),
            }
        }
        if finishes {
            builder.close();
        }
        let usage = self.usage.or(finishes.then_some(Usage {
            reasoning_tokens: tokens(builder.thought),
            ..Usage::new(prompt_tokens, tokens(builder.written))
        }));
        builder
            .events
            .extend(usage.filter(|&usage| usage != Usage::UNKNOWN).map(ScriptEvent::Usage));
        builder.events.push(match ending {
            Ending::Stop(reason) => ScriptEvent::Stop(reason),
            Ending::Fail(error) => ScriptEvent::Fail(error),
            Ending::Stall => ScriptEvent::Wait(Wait::Forever),
        });
        builder.events
    }
}

#[derive(Default)]
struct Builder {
    events: Vec<ScriptEvent>,
    open: Option<Kind>,
    chunk: Option<NonZeroUsize>,
    written: usize,
    thought: usize,
}

impl Builder {
    fn write(&mut self, kind: Kind, text: String) {
        self.written += text.len();
        if kind == Kind::Thinking {
            self.thought += text.len();
        }
        if self.open.as_ref() != Some(&kind) {
            self.close();
            self.events.push(ScriptEvent::Open(kind.clone()));
            self.open = Some(kind);
        }
        match self.chunk {
            None => self.events.push(ScriptEvent::Delta(text)),
            Some(size) => {
                let characters: Vec<char> = text.chars().collect();
                let deltas = characters.chunks(size.get()).map(String::from_iter);
                self.events.extend(deltas.map(ScriptEvent::Delta));
            }
        }
    }

    fn close(&mut self) {
        if self.open.take().is_some() {
            self.events.push(ScriptEvent::Close);
        }
    }
}
