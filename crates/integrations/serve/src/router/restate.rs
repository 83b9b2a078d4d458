//! A conversation's events, made from its journal. They replace those that an erasure removed, or that a rewind or
//! a run outside a worker left behind.

use std::{collections::HashMap, time::Duration};

use hames_kernel::{
    CallId, RunEvent, RunResult, RunStop, Session, SessionError, Speaker, ToolOutput,
    journal::{Entry, Record},
};
use hames_protocol::{
    Content, Event as Model, Part, Usage,
    run::{Call, Pending, Source},
};

use crate::agui::{Custom, Event, Message, RunInput, Translator};

/// What the first `records` of the session's journal say, as a run for each prompt. The first event has a client drop
/// what it holds.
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
    let journal = session.records().await?;
    // The records that no run has been given yet, and the id of the last message so far.
    let (mut rest, mut last) = (journal.as_slice(), 0);
    let mut end = |before: u64, last: u64, pending| {
        let run;
        (run, rest) = rest.split_at(rest.partition_point(|it| it.seq < before));
        RunEvent::RunEnd { result: result(run, last, pending).into() }
    };

    let conversation = session.conversation(None, usize::MAX).await?;
    for said in conversation.into_iter().take_while(|it| it.id < records) {
        let is_prompt = said.speaker == Speaker::User;
        if is_prompt && !events.is_empty() {
            events.extend(translator.push(end(said.id, last, Vec::new())));
        }
        last = said.id;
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
        events.extend(translator.push(end(records, last, pending)));
    }
    if let mode @ Some(_) = session.identity().modes.pop() {
        events.extend(translator.push(RunEvent::ModeChanged { mode }));
    }
    events.insert(0, Event::Custom(Custom::Rewound { kept: 0 }));
    Ok(events)
}

/// What the `records` of one prompt used, and how the run of its `last` message ended.
fn result(records: &[Record], last: u64, pending: Vec<Pending>) -> RunResult {
    let stop = records.iter().find_map(|record| match &record.entry {
        Entry::RunEnded { stop } if record.seq > last && record.child.is_none() => Some(stop),
        _ => None,
    });
    let is_cut_short = |stop: &&RunStop| stop.is_failure() || **stop == RunStop::Aborted;
    let stop = stop.filter(is_cut_short).filter(|_| pending.is_empty());
    let mut result = RunResult::new(stop.cloned().unwrap_or(RunStop::Completed));
    (result.pending, result.cost) = (pending, Some(0.0));
    for record in records {
        if let Entry::Replied { usage, cost, .. } | Entry::Failed { usage, cost, .. } = record.entry
            && usage != Usage::default()
        {
            result.usage += usage;
            result.cost = [result.cost, cost].into_iter().sum();
        }
    }
    result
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
