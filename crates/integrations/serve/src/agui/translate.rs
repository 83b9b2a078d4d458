//! A conversation's runs, from the kernel's events into AG-UI's.

use std::collections::{BTreeMap, BTreeSet};

use hames_protocol::run::{
    Awaiting, Call, Pending, RunEvent, RunResult, RunStop, Source, ToolOutput,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    event::{Custom, Event, Interrupt, Outcome, ResultMetadata, Role, RunMetadata, TextMetadata},
    input::{RunInput, set},
    message::result_id,
    reply::{Reply, tool_call},
};
use crate::front_end::is_front_end;

/// Translates the runs of one conversation. It does no I/O, and the same input always gives the same events.
///
/// Call [`start`](Self::start) for each run, and then [`push`](Self::push) with each of its events.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Translator {
    thread_id: String,
    run_id: String,
    /// The front end's state, which a snapshot must not lose.
    state: Value,
    /// The id and text of the request's prompt.
    prompt: Option<(String, String)>,
    step: Option<String>,
    reply: Reply,
    messages: u64,
    /// The calls that have been shown and have no result.
    shown: BTreeSet<String>,
    denied: BTreeSet<String>,
    /// By call, the id of the front end's message that gave its result. Under another id, the client would have it twice.
    results: BTreeMap<String, String>,
}

impl Translator {
    /// Begins a run whose prompt is `input`'s [unanswered messages](RunInput::unanswered).
    pub fn start(&mut self, input: RunInput) -> Vec<Event> {
        for resume in &input.resume {
            match resume.granted() {
                None => _ = self.denied.insert(resume.interrupt_id.clone()),
                Some(it) if it.edited_args.is_some() => _ = self.shown.remove(&resume.interrupt_id),
                Some(_) => {}
            }
        }
        for message in &input.messages {
            let call = message.answers().filter(|call| self.shown.contains(*call));
            self.results.extend(call.map(|call| (call.into(), message.id().into())));
        }
        let messages: Vec<_> = input.unanswered().cloned().collect();
        let text = input.prompt().ok().flatten().map(|prompt| prompt.text());
        // A run that was given up has not ended, and its prompt may yet be added.
        self.prompt = messages.last().map(|it| it.id().to_owned()).zip(text).or(self.prompt.take());
        let started = Event::run_started(&input.thread_id, &input.run_id, messages, input.rewind());
        (self.thread_id, self.run_id) = (input.thread_id, input.run_id);
        if !input.state.is_null() {
            self.state = input.state;
        }
        vec![started]
    }

    /// What `event` is in AG-UI.
    pub fn push(&mut self, event: RunEvent) -> Vec<Event> {
        let mut out = Vec::new();
        let custom = |event| vec![Event::Custom(event)];
        match event {
            RunEvent::Model { event } => {
                self.reply.push(event, || next_id(&self.run_id, &mut self.messages), &mut out);
            }
            RunEvent::TurnStart { turn } => {
                self.end_step(&mut out);
                let step_name = self.step.insert(format!("turn {turn}")).clone();
                out.push(Event::StepStarted { step_name });
            }
            RunEvent::TurnEnd { .. } => self.end_step(&mut out),
            RunEvent::MessageAdded { source, message } if source.is_users() => {
                self.add_users_text(message.text(), *source == Source::Prompt, &mut out);
            }
            RunEvent::ApprovalRequested { call, .. } | RunEvent::ToolDispatched { call, .. } => {
                self.show(&call, &mut out);
            }
            RunEvent::ToolProgress { call, message } => {
                return custom(Custom::Progress { tool_call_id: call.to_string(), message });
            }
            RunEvent::ToolOutputDelta { call, text } => {
                return custom(Custom::Output { tool_call_id: call.to_string(), delta: text });
            }
            RunEvent::ToolDeferred { call, ticket } if !is_front_end(&ticket) => {
                return custom(Custom::Waiting { tool_call_id: call.id.to_string() });
            }
            RunEvent::ToolResult { call, output, .. } => self.finish(&call, &output, &mut out),
            // Of a sub-agent's work, only the calls that it paused on are shown.
            RunEvent::Child { event, .. } => {
                if let RunEvent::ToolResult { call, output, .. } = *event
                    && self.shown.contains(&call.id.to_string())
                {
                    self.finish(&call, &output, &mut out);
                }
            }
            RunEvent::ModeChanged { mode } => {
                set(&mut self.state, "mode", mode.into());
                out.push(Event::StateSnapshot { snapshot: self.state.clone() });
            }
            RunEvent::Notice { notice } => return custom(Custom::Notice(*notice)),
            RunEvent::RunEnd { result } => self.end(*result, &mut out),
            _ => {}
        }
        out
    }

    /// Withdraws the reply that a crash cut short. The same run may then go on.
    pub fn resume(&mut self) -> Vec<Event> {
        let mut out = Vec::new();
        self.reply.discard(&mut out);
        self.end_step(&mut out);
        out
    }

    /// The starts of the step and the messages that are open, for a client that joins in mid-run.
    pub fn reopen(&self) -> Vec<Event> {
        let step = self.step.clone().map(|step_name| Event::StepStarted { step_name });
        step.into_iter().chain(self.reply.starts()).collect()
    }

    fn end_step(&mut self, out: &mut Vec<Event>) {
        self.reply.keep(out);
        out.extend(self.step.take().map(|step_name| Event::StepFinished { step_name }));
    }

    fn add_users_text(&mut self, text: String, is_prompt: bool, out: &mut Vec<Event>) {
        if let Some((_, shown)) = self.prompt.as_mut().filter(|_| is_prompt) {
            // A hook may have rewritten it, and this is the form in which it would be handed back.
            *shown = text;
            return;
        }
        let id = next_id(&self.run_id, &mut self.messages);
        let metadata = TextMetadata { prompt: is_prompt };
        out.extend([
            Event::TextMessageStart { message_id: id.clone(), role: Role::User, metadata },
            Event::TextMessageContent { message_id: id.clone(), delta: text },
            Event::TextMessageEnd { message_id: id },
        ]);
    }

    /// A call is shown under the kernel's id and with its repaired input, not as the model streamed it: a model's ids
    /// can repeat, and what the user approves must be what runs.
    fn show(&mut self, call: &Call, out: &mut Vec<Event>) {
        let id = call.id.to_string();
        if self.shown.insert(id.clone()) {
            out.extend(tool_call(&id, &call.name, call.input.to_string()));
        }
    }

    fn finish(&mut self, call: &Call, output: &ToolOutput, out: &mut Vec<Event>) {
        self.show(call, out);
        let id = call.id.to_string();
        self.shown.remove(&id);
        let metadata = ResultMetadata { failed: output.is_error, denied: self.denied.remove(&id) };
        let message_id = self.results.remove(&id).unwrap_or_else(|| result_id(&id));
        let content = output.content.as_slice().into();
        out.push(Event::ToolCallResult { message_id, tool_call_id: id, content, metadata });
    }

    fn end(&mut self, result: RunResult, out: &mut Vec<Event>) {
        self.end_step(out);
        let mut prompt = self.prompt.take();
        for text in result.undelivered.iter().map(|message| message.text()) {
            let message_id = prompt.take_if(|(_, shown)| *shown == text).map(|(id, _)| id);
            out.push(Event::Custom(Custom::Undelivered { text, message_id }));
        }
        let usage = Vec::from_iter((result.usage.total_tokens() > 0).then(|| result.usage.into()));
        let mut metadata = RunMetadata { cost: result.cost, ..RunMetadata::default() };
        let stop = result.stop;
        if stop.is_failure() || matches!(stop, RunStop::Rejected { .. }) {
            let (message, code) = (stop.to_string(), code(&stop));
            return out.push(Event::RunError { message, code, usage, metadata });
        }

        let (mut interrupts, mut front_end) = (Vec::new(), Vec::new());
        for Pending { call, awaiting, .. } in &result.pending {
            match awaiting {
                Awaiting::Approval { .. } => interrupts.push(interrupt(call)),
                Awaiting::Result { ticket } if is_front_end(ticket) => {
                    front_end.push(call.id.to_string());
                }
                Awaiting::Result { .. } => continue,
            }
            self.show(call, out);
        }
        let outcome = match stop {
            RunStop::Aborted => Outcome::Cancelled,
            _ if interrupts.is_empty() => {
                Outcome::Success { pending_tool_call_ids: std::mem::take(&mut front_end) }
            }
            _ => Outcome::Interrupt { interrupts },
        };
        metadata.pending_tool_call_ids = front_end;
        let (thread_id, run_id) = (self.thread_id.clone(), self.run_id.clone());
        out.push(Event::RunFinished { thread_id, run_id, outcome, usage, metadata });
    }
}

/// The count goes on across runs, because a client may give two runs one id.
fn next_id(run_id: &str, count: &mut u64) -> String {
    *count += 1;
    format!("{run_id}-{count}")
}

fn code(stop: &RunStop) -> Option<String> {
    match stop {
        RunStop::ModelError { error } => Some(error.kind.as_str().into()),
        stop => json!(stop)["type"].as_str().map(Into::into),
    }
}

fn interrupt(call: &Call) -> Interrupt {
    Interrupt {
        id: call.id.to_string(),
        tool_call_id: call.id.to_string(),
        reason: "tool_call".into(),
        message: format!("Allow {}?", call.name),
        response_schema: json!({
            "type": "object",
            "properties": {
                "approved": {"type": "boolean"},
                "editedArgs": {"type": "object"},
                "reason": {"type": "string"},
                "always": {"type": "boolean"},
            },
            "required": ["approved"],
        }),
    }
}
