use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
    deltas: usize,
}

impl Player {
    pub(crate) fn new(window: u64) -> Result<Self, BoxError> {
        let encoder = Model::builder("anthropic/bench").api_key("unused");
        let encoder = encoder.capabilities(move |it| it.context_window = window).build()?;
        Ok(Self { encoder, rounds: AtomicUsize::new(0), calls: Vec::new(), deltas: 1 })
    }

    /// For `rounds` turns, makes `batch` calls.
    pub(crate) fn calling(self, rounds: usize, batch: usize, tool: &str, input: &Value) -> Self {
        let calls = vec![ToolCall::new("", tool, input.to_string()); batch];
        Self { rounds: rounds.into(), calls, ..self }
    }

    pub(crate) fn saying(self, deltas: usize) -> Self {
        Self { deltas, ..self }
    }
}

impl Adapter for Player {
    fn stream(&self, request: Request) -> EventStream {
        if let Err(error) = self.encoder.encode(&request) {
            return EventStream::failed(error);
        }
        let left = self.rounds.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        let mut calls = left.map_or_else(|_| Vec::new(), |_| self.calls.clone());
        let deltas = self.deltas;
        EventStream::new(
            &request.cancel,
            futures_util::stream::iter(0..=deltas),
            move |step, out| {
                if step < deltas {
                    return out.text(" word");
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
