//! A conversation's events, made from its journal. They stand in for those that an erasure removed.

use std::{collections::HashMap, time::Duration};

use hames_kernel::{
    CallId, RunEvent, RunResult, RunStop, Session, SessionError, Speaker, ToolOutput,
};
use hames_protocol::{
    Content, Event as Model, Part,
    run::{Call, Source},
};

use crate::agui::{Custom, Event, Message, RunInput, Translator};

/// What the first `records` of the session's journal say, as a run for each prompt.
pub(super) async fn restate(
    session: &Session,
    thread_id: &str,
    records: u64,
) -> Result<Vec<Event>, SessionError> {
    let (mut translator, mut events) = (Translator::default(), Vec::new());
    let mut pending = session.pending();
    pending.retain(|it| it.call.id.entry < records);
    // A call that waits is shown with the input that will run, which may have been repaired.
    let mut calls: HashMap<_, _> = pending.iter().map(|it| (it.call.id, it.call.clone())).collect();
    let end = |pending| {
        let mut result = RunResult::new(RunStop::Completed);
        result.pending = pending;
        RunEvent::RunEnd { result: result.into() }
    };

    let conversation = session.conversation(None, usize::MAX).await?;
    for said in conversation.into_iter().take_while(|it| it.id < records) {
        let is_prompt = said.speaker == Speaker::User;
        if is_prompt && !events.is_empty() {
            events.extend(translator.push(end(Vec::new())));
        }
        if is_prompt || events.is_empty() {
            let id = format!("said-{}", said.id);
            let mut input = RunInput::new(thread_id, &id);
            input.messages.extend(
                is_prompt
                    .then(|| Message::user(id, content(said.message.parts()).as_slice().into())),
            );
            events.extend(translator.start(input));
        }
        match said.speaker {
            Speaker::Steering => {
                let (source, message) = (Source::Steering.into(), said.message);
                events.extend(translator.push(RunEvent::MessageAdded { source, message }));
            }
            Speaker::Model | Speaker::Interrupted => {
                events.extend(reply(&mut translator, &said.message));
                for (index, it) in said.message.tool_calls().enumerate() {
                    let id = CallId { entry: said.id, index };
                    let input = serde_json::from_str(&it.arguments)
                        .unwrap_or_else(|_| serde_json::Value::from(&*it.arguments));
                    let made = Call::new(id, &it.id, &it.name, input.into(), None);
                    let call = calls.entry(id).or_insert_with(|| made.into()).clone();
                    events.extend(
                        translator.push(RunEvent::ToolDispatched { call, repairs: Vec::new() }),
                    );
                }
            }
            Speaker::Tool(id, is_error) => {
                let Some(call) = calls.remove(&id) else { continue };
                let output = ToolOutput {
                    content: content(said.message.parts()),
                    is_error,
                    ..ToolOutput::default()
                }
                .into();
                events.extend(translator.push(RunEvent::ToolResult {
                    call,
                    output,
                    latency: Duration::ZERO,
                }));
            }
            _ => {}
        }
    }
    if !events.is_empty() {
        events.extend(translator.push(end(pending)));
    }
    if let mode @ Some(_) = session.identity().modes.pop() {
        events.extend(translator.push(RunEvent::ModeChanged { mode }));
    }
    Ok(events)
}

/// All of a reply but its calls.
fn reply(translator: &mut Translator, message: &hames_protocol::Message) -> Vec<Event> {
    let mut events = Vec::new();
    for part in message.parts() {
        let model = |event| RunEvent::Model { event };
        events.extend(match part.clone() {
            Part::Text { text, .. } => translator.push(model(Model::TextDelta { index: 0, text })),
            Part::Thinking { text, .. } => {
                translator.push(model(Model::ThinkingDelta { index: 1, text }))
            }
            Part::Citation(citation) => vec![Event::Custom(Custom::Citation(citation))],
            Part::Media(media) => vec![Event::Custom(Custom::File((&media).into()))],
            _ => continue,
        });
    }
    events.extend(translator.push(RunEvent::TurnEnd { turn: 0 }));
    events
}

/// The texts and files among `parts`.
pub(super) fn content(parts: &[Part]) -> Vec<Content> {
    let parts = parts.iter().cloned().filter_map(|part| match part {
        Part::Text { text, .. } => Some(Content::text(text)),
        Part::Media(media) => Some(Content::Media(media)),
        _ => None,
    });
    parts.collect()
}
