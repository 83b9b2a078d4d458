//! A conversation that a front end's requests drive, served with the translators of `hames-serve`.

use std::{collections::BTreeSet, sync::LazyLock};

use hames::{
    prelude::*,
    protocol::{Part, Request},
    seams::knowledge::Injection,
};
use hames_eval::{Checks, FauxAdapter, RecordedRun, Script, Turn};
use hames_serve::{
    agui::{self, Event, History, RunInput, Translator},
    ai_sdk::{self, UiMessage},
    front_end_tool,
};
use serde_json::{Value, json};

use crate::{encode_everywhere, journal::assert_reloads};

/// One session, and what its front end has been shown.
#[derive(Default)]
pub struct Conversation {
    session: Session,
    translator: Translator,
    history: History,
}

impl Conversation {
    /// `request` with the id of the first call that waits in place of `CALL`, so that answers reach their calls.
    pub fn with_ids(&self, request: &str) -> String {
        let id = self.session.pending().first().map(|it| it.call.id.to_string());
        request.replace("CALL", &id.unwrap_or_default())
    }

    /// Runs a request, and checks the run, its events and the history. `None` if the request is refused.
    pub async fn play(&mut self, request: RunInput) -> Option<Vec<Event>> {
        let run = RecordedRun::capture(&AGENT, &self.session, input(&request)?).await.unwrap();
        run.assert(&Checks::invariants());
        run.requests.last().map(encode_everywhere);
        assert_reloads(&self.session).await;

        let mut events = self.translator.start(request);
        events.extend(run.events.into_iter().flat_map(|event| self.translator.push(event)));
        assert_well_formed(&events);
        for event in &events {
            assert_eq!(serde_json::from_value::<Event>(json!(event)).unwrap(), *event);
            self.history.push(event);
        }
        // A server keeps the translator between requests, and a client sends the history back.
        self.translator = serde_json::from_value(json!(self.translator)).unwrap();
        serde_json::from_value::<Vec<agui::Message>>(json!(self.history.messages())).unwrap();
        let chat = ai_sdk::messages(&self.history, events.last());
        assert_eq!(serde_json::from_value::<Vec<UiMessage>>(json!(chat)).unwrap(), chat);
        Some(events)
    }
}

/// All that `request` says, for the kernel.
fn input(request: &RunInput) -> Option<Input> {
    let prompt = request.prompt().ok()?;
    let words = prompt.as_ref().map(Message::text).unwrap_or_default();
    for message in request.unanswered() {
        let agui::Message::User { content, .. } = message else { panic!("not the user's") };
        let text = content.text();
        assert!(text.split_whitespace().all(|word| words.contains(word)), "{text:?} was lost");
    }

    let mut input = prompt.map_or_else(Input::resume, Input::new);
    for tool in &request.tools {
        let schema = tool.parameters.clone().unwrap_or_else(|| json!({"type": "object"}));
        let tool = front_end_tool(&tool.name, &tool.description, schema);
        input = input.tool(tool.is_usable().then_some(tool)?);
    }
    for context in &request.context {
        input = input.context(Injection::new(&context.description, context.value.as_str()));
    }
    for resume in &request.resume {
        let call = resume.interrupt_id.parse().ok()?;
        input = match resume.granted().map(|it| it.edited_args.clone()) {
            Some(Some(edited)) => input.approve_with(call, edited),
            Some(None) => input.approve(call),
            None => input.deny(call, "No."),
        };
    }
    for message in &request.messages {
        if let agui::Message::Tool { tool_call_id, content, .. } = message
            && let Ok(call) = tool_call_id.parse()
        {
            let content = content.to_kernel().ok()?.into_iter().map(|part| match part {
                Part::Media(media) => hames::protocol::Content::Media(media),
                Part::Text { text, .. } => hames::protocol::Content::text(text),
                part => panic!("a front end gave {part:?}"),
            });
            input =
                input.deliver(call, ToolOutput { content: content.collect(), ..<_>::default() });
        }
    }
    Some(request.mode().into_iter().fold(input, Input::mode))
}

/// What AG-UI's clients require: a run starts and ends once, and whatever it opens it closes.
fn assert_well_formed(events: &[Event]) {
    let [Event::RunStarted { .. }, body @ .., end] = events else { panic!("no run: {events:?}") };
    let mut open = BTreeSet::new();
    for event in body {
        let fits = match event {
            Event::StepStarted { step_name: id } => open.insert(("step", id)),
            Event::StepFinished { step_name: id } => open.remove(&("step", id)),
            Event::TextMessageStart { message_id: id, .. } => open.insert(("text", id)),
            Event::TextMessageContent { message_id: id, delta } => {
                open.contains(&("text", id)) && !delta.is_empty()
            }
            Event::TextMessageEnd { message_id: id } => open.remove(&("text", id)),
            Event::ToolCallStart { tool_call_id: id, .. } => open.insert(("call", id)),
            Event::ToolCallArgs { tool_call_id: id, .. } => open.contains(&("call", id)),
            Event::ToolCallEnd { tool_call_id: id } => open.remove(&("call", id)),
            event => !event.ends_run(),
        };
        assert!(fits, "{event:?} is out of place in {events:?}");
    }
    assert!(end.ends_run() && open.is_empty(), "the run does not end: {events:?}");
}

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let model = FauxAdapter::new(Script::from_fn(reply)).keep_requests(0);
    Agent::builder(model).tool(pay).mode(ModeProfile::new("plan")).build().unwrap()
});

/// Calls each tool that the user has named since its last reply.
fn reply(request: &Request) -> Turn {
    let is_users = |message: &&Message| message.role() == hames::protocol::Role::User;
    let said: String =
        request.messages.iter().rev().take_while(is_users).map(Message::text).collect();
    let named = request.tools.iter().filter(|tool| said.contains(tool.name()));
    named.fold(Turn::new().thinking("Hm.").text("Yes."), |turn, tool| {
        turn.call(tool.name(), json!({"amount": 5}))
    })
}

/// Pays.
#[tool(permission = ask)]
async fn pay(amount: u32) -> Value {
    json!({"paid": amount})
}
