//! A [`Turn`] laid out flat, so that the adapter and the server play the same thing.

use std::{num::NonZeroUsize, time::Duration};

use hames_protocol::{Error, StopReason, Usage};

use super::{
    Gate, Turn,
    tokens::tokens,
    turn::{Ending, Step},
};

/// Parts never overlap, so a delta or a close belongs to the part opened last.
#[derive(Clone, Debug)]
pub(crate) enum Beat {
    Open(Kind),
    Delta(String),
    Close,
    Wait(Wait),
    Usage(Usage),
    Stop(StopReason),
    Fail(Error),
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
    /// The beats of the script's reply `number`, to a prompt of `prompt_tokens`.
    pub(crate) fn beats(self, number: usize, prompt_tokens: u64) -> Vec<Beat> {
        let ending = self.ending.unwrap_or(Ending::Stop(StopReason::EndTurn));
        let finishes = matches!(ending, Ending::Stop(_));
        let mut score = Score { chunk: self.chunk, ..Score::default() };
        let mut calls = 0;
        for step in self.steps {
            match step {
                Step::Write(kind, text) => score.write(kind, text),
                Step::Call { id, name, arguments, cut } => {
                    calls += 1;
                    let id = id.unwrap_or_else(|| format!("call_{number}_{calls}"));
                    score.close();
                    score.write(Kind::Call { id, name }, arguments);
                    if cut {
                        score.open = None;
                    }
                    score.close();
                }
                Step::Wait(wait) => score.beats.push(Beat::Wait(wait)),
            }
        }
        if finishes {
            score.close();
        }
        let usage = self.usage.or(finishes.then_some(Usage {
            reasoning_tokens: tokens(score.thought),
            ..Usage::new(prompt_tokens, tokens(score.written))
        }));
        score.beats.extend(usage.filter(|&usage| usage != Usage::UNKNOWN).map(Beat::Usage));
        score.beats.push(match ending {
            Ending::Stop(reason) => Beat::Stop(reason),
            Ending::Fail(error) => Beat::Fail(error),
            Ending::Stall => Beat::Wait(Wait::Forever),
        });
        score.beats
    }
}

#[derive(Default)]
struct Score {
    beats: Vec<Beat>,
    open: Option<Kind>,
    chunk: Option<NonZeroUsize>,
    written: usize,
    thought: usize,
}

impl Score {
    fn write(&mut self, kind: Kind, text: String) {
        self.written += text.len();
        if kind == Kind::Thinking {
            self.thought += text.len();
        }
        if self.open.as_ref() != Some(&kind) {
            self.close();
            self.beats.push(Beat::Open(kind.clone()));
            self.open = Some(kind);
        }
        match self.chunk {
            None => self.beats.push(Beat::Delta(text)),
            Some(size) => {
                let characters: Vec<char> = text.chars().collect();
                let deltas = characters.chunks(size.get()).map(String::from_iter);
                self.beats.extend(deltas.map(Beat::Delta));
            }
        }
    }

    fn close(&mut self) {
        if self.open.take().is_some() {
            self.beats.push(Beat::Close);
        }
    }
}
