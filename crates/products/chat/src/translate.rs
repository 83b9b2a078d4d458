//! One run's events, from the kernel's terms into AG-UI's.

use std::collections::{BTreeMap, BTreeSet};

use hames::{
    Call, Event as Model, Pending, RunEvent, RunResult, RunStop, journal::Source, tools::CallId,
};
use serde_json::json;

use crate::agui::{Custom, Event, Interrupt, Outcome, Speaker, State, Verdict};

#[derive(Default)]
pub(crate) struct Translator {
    thread_id: String,
    run_id: String,
    /// The message ids of the model's current attempt, by part.
    parts: BTreeMap<usize, String>,
    /// What ends each part that is still open.
    open: BTreeMap<usize, Vec<Event>>,
    shown: BTreeSet<CallId>,
    out: Vec<Event>,
}

impl Translator {
    /// An earlier run has shown the `pending` calls.
    pub(crate) fn new(thread_id: String, run_id: String, pending: &[Pending]) -> Self {
        let shown = pending.iter().map(|pending| pending.call.id).collect();
        Self { thread_id, run_id, shown, ..Self::default() }
    }

    pub(crate) fn take(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.out)
    }

    pub(crate) fn push(&mut self, event: RunEvent) {
        match event {
            RunEvent::TurnStart { .. } => self.parts.clear(),
            RunEvent::Model { event } => self.model(event),
            RunEvent::MessageAdded { source, message } if *source == Source::Steering => {
                let message_id = new_id();
                self.out.extend([
                    Event::TextMessageStart { message_id: message_id.clone(), role: Speaker::User },
                    Event::TextMessageContent {
                        message_id: message_id.clone(),
                        delta: message.text(),
                    },
                    Event::TextMessageEnd { message_id },
                ]);
            }
            RunEvent::ApprovalRequested { call, .. } | RunEvent::ToolDispatched { call, .. } => {
                self.show(&call);
            }
            RunEvent::ToolProgress { call, message } => {
                self.custom(Custom::Progress { tool_call_id: call, message });
            }
            RunEvent::ToolResult { call, output, .. } => {
                self.show(&call);
                self.out.push(Event::ToolCallResult {
                    message_id: format!("result-{}", call.id),
                    tool_call_id: call.id,
                    content: output.content.as_slice().into(),
                    metadata: Verdict { failed: output.is_error },
                });
            }
            RunEvent::ModeChanged { mode } => {
                self.out.push(Event::StateSnapshot { snapshot: State { mode } });
            }
            RunEvent::RunEnd { result } => self.end(*result),
            _ => {}
        }
    }

    pub(crate) fn custom(&mut self, event: Custom) {
        self.out.push(Event::Custom(event));
    }

    fn model(&mut self, event: Model) {
        match event {
            Model::TextDelta { index, text } => {
                let message_id = self.part(index, |id| {
                    let role = Speaker::Assistant;
                    let start = Event::TextMessageStart { message_id: id.clone(), role };
                    (vec![start], vec![Event::TextMessageEnd { message_id: id }])
                });
                self.out.push(Event::TextMessageContent { message_id, delta: text });
            }
            Model::ThinkingDelta { index, text } => {
                let message_id = self.part(index, |id| {
                    let role = Speaker::Reasoning;
                    let start = vec![
                        Event::ReasoningStart { message_id: id.clone() },
                        Event::ReasoningMessageStart { message_id: id.clone(), role },
                    ];
                    let end = Event::ReasoningMessageEnd { message_id: id.clone() };
                    (start, vec![end, Event::ReasoningEnd { message_id: id }])
                });
                self.out.push(Event::ReasoningMessageContent { message_id, delta: text });
            }
            Model::TextEnd { index, .. } | Model::ThinkingEnd { index, .. } => {
                self.out.extend(self.open.remove(&index).into_iter().flatten());
            }
            Model::Restart { .. } if !self.parts.is_empty() => {
                self.close_parts();
                let message_ids = std::mem::take(&mut self.parts).into_values().collect();
                self.custom(Custom::Discard { message_ids });
            }
            _ => {}
        }
    }

    /// The id of a part's message. It starts with its first delta, so that a part with no text shows nothing.
    fn part(
        &mut self,
        index: usize,
        frame: impl FnOnce(String) -> (Vec<Event>, Vec<Event>),
    ) -> String {
        let id = self.parts.entry(index).or_insert_with(|| {
            let id = new_id();
            let (start, end) = frame(id.clone());
            self.out.extend(start);
            self.open.insert(index, end);
            id
        });
        id.clone()
    }

    fn close_parts(&mut self) {
        self.out.extend(std::mem::take(&mut self.open).into_values().flatten());
    }

    /// A call is shown under the kernel's id and with its repaired input, not as the model streamed it: a model's ids
    /// can repeat, and what the user approves must be what runs.
    fn show(&mut self, call: &Call) {
        let tool_call_id = call.id;
        if self.shown.insert(tool_call_id) {
            self.out.extend([
                Event::ToolCallStart { tool_call_id, tool_call_name: call.name.clone() },
                Event::ToolCallArgs { tool_call_id, delta: call.input.to_string() },
                Event::ToolCallEnd { tool_call_id },
            ]);
        }
    }

    fn end(&mut self, result: RunResult) {
        self.close_parts();
        for message in result.undelivered {
            self.custom(Custom::Undelivered { text: message.text() });
        }
        let outcome = match result.stop {
            RunStop::Aborted => Outcome::Cancelled,
            RunStop::Paused => {
                Outcome::Interrupt { interrupts: result.pending.iter().map(interrupt).collect() }
            }
            stop if stop.is_failure() => {
                return self.out.push(Event::RunError { message: stop.to_string() });
            }
            _ => Outcome::Success,
        };
        let (thread_id, run_id) = (self.thread_id.clone(), self.run_id.clone());
        self.out.push(Event::RunFinished { thread_id, run_id, outcome });
    }
}

fn interrupt(Pending { call, .. }: &Pending) -> Interrupt {
    Interrupt {
        id: call.id,
        tool_call_id: call.id,
        reason: "tool_call".into(),
        message: format!("Allow {}?", call.name),
        response_schema: json!({
            "type": "object",
            "properties": {"approved": {"type": "boolean"}, "always": {"type": "boolean"}},
            "required": ["approved"],
        }),
    }
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
