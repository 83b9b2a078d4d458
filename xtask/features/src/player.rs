use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use hames::{
    Adapter, BoxError, Model,
    protocol::{EventStream, ModelInfo, Request, StopReason, ToolCall},
};
use serde_json::Value;

/// A model with no network: it encodes each request as Anthropic's, makes the same calls for some rounds, and
/// then answers.
pub(crate) struct Player {
    encoder: Model,
    rounds: AtomicUsize,
    calls: Vec<ToolCall>,
    /// Whether it calls only in reply to a prompt.
    once_a_prompt: bool,
    deltas: Arc<[String]>,
}

impl Player {
    pub(crate) fn new(window: u64) -> Result<Self, BoxError> {
        let encoder = Model::builder("anthropic/bench").api_key("unused");
        let encoder = encoder.capabilities(move |it| it.context_window = window).build()?;
        let (rounds, calls, once_a_prompt, deltas) = Default::default();
        Ok(Self { encoder, rounds, calls, once_a_prompt, deltas }.saying(1))
    }

    /// For `rounds` turns, makes `batch` calls.
    pub(crate) fn calling(self, rounds: usize, batch: usize, tool: &str, input: &Value) -> Self {
        let calls = vec![ToolCall::new("", tool, input.to_string()); batch];
        Self { rounds: rounds.into(), calls, ..self }
    }

    /// After every prompt, makes one call.
    pub(crate) fn always_calling(self, tool: &str, input: &Value) -> Self {
        Self { once_a_prompt: true, ..self.calling(usize::MAX, 1, tool, input) }
    }

    pub(crate) fn saying(self, words: usize) -> Self {
        self.writing(vec![" word".into(); words])
    }

    /// Starts each reply with these deltas of text.
    pub(crate) fn writing(self, deltas: Vec<String>) -> Self {
        Self { deltas: deltas.into(), ..self }
    }
}

impl Adapter for Player {
    fn stream(&self, request: Request) -> EventStream {
        if let Err(error) = self.encoder.encode(&request) {
            return EventStream::failed(error);
        }
        let left = self.rounds.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        let has_result = request.messages.last().is_some_and(|it| it.tool_results().count() > 0);
        let left = left.ok().filter(|_| !(self.once_a_prompt && has_result));
        let mut calls = left.map_or_else(Vec::new, |_| self.calls.clone());
        let deltas = self.deltas.clone();
        EventStream::new(
            &request.cancel,
            futures_util::stream::iter(0..=deltas.len()),
            move |step, out| {
                if let Some(text) = deltas.get(step) {
                    return out.text(text);
                }
                for (index, call) in calls.drain(..).enumerate() {
                    out.call(ToolCall {
                        id: format!("call_{}_{index}", left.unwrap_or(0)),
                        ..call
                    });
                }
                out.stop(StopReason::EndTurn);
            },
        )
    }

    fn info(&self) -> ModelInfo {
        self.encoder.info()
    }
}
