use std::collections::HashMap;

use super::message::{
    ApprovalPart, FilePart, Part, Role, ToolPart, ToolState, UiMessage, input, output, parts,
    reply_id,
};
use crate::agui::{Event, History, Message};

/// For each id, the message and the part of the latest call that has it.
type Places<'a> = HashMap<&'a str, (usize, usize)>;

/// A conversation as `useChat`'s initial `messages`. `last_end` is the event that ended its last run, which says what
/// waits for the user or the front end.
pub fn messages(history: &History, last_end: Option<&Event>) -> Vec<UiMessage> {
    let (mut chat, mut calls) = (Vec::new(), Places::new());
    for message in history.messages() {
        match message {
            Message::User { id, content, metadata } if metadata.steering => {
                reply(&mut chat)
                    .push(Part::SteeringMessage { id: id.clone(), parts: parts(content) });
            }
            Message::User { id, content, .. } => {
                chat.push(UiMessage { id: id.clone(), role: Role::User, parts: parts(content) });
            }
            Message::Reasoning { content, .. } => {
                step(&mut chat).push(Part::Reasoning { text: content.clone() });
            }
            Message::Assistant { content, tool_calls, metadata, .. } => {
                if let Some(text) = content.clone() {
                    step(&mut chat).push(Part::Text { text });
                }
                let first = reply(&mut chat).len();
                let places = (first..).map(|part| (chat.len() - 1, part));
                calls.extend(tool_calls.iter().map(|call| &*call.id).zip(places));
                let reply = reply(&mut chat);
                reply.extend(tool_calls.iter().map(|call| {
                    Part::Tool(ToolPart {
                        kind: format!("tool-{}", call.function.name),
                        tool_call_id: call.id.clone(),
                        input: input(&call.function.arguments),
                        state: ToolState::InputAvailable,
                        provider_executed: true,
                    })
                }));
                reply.extend(metadata.citations.iter().map(|it| Part::Source(it.clone().into())));
                reply.extend(metadata.files.iter().filter_map(FilePart::of).map(Part::File));
            }
            Message::Tool { tool_call_id: id, content, error, metadata, .. } => {
                let Some(call) = find_call(&mut chat, &calls, id) else { continue };
                call.state = match error.clone() {
                    _ if metadata.denied => {
                        ToolState::OutputDenied { approval: approval(id, Some(false)) }
                    }
                    Some(error_text) => ToolState::OutputError { error_text },
                    None => ToolState::OutputAvailable { output: output(content) },
                };
            }
            Message::Other => {}
        }
    }
    for interrupt in last_end.iter().flat_map(|end| end.interrupts()) {
        if let Some(call) = find_call(&mut chat, &calls, &interrupt.tool_call_id) {
            call.state = ToolState::ApprovalRequested { approval: approval(&interrupt.id, None) };
        }
    }
    for id in last_end.iter().flat_map(|end| end.front_end_calls()) {
        find_call(&mut chat, &calls, id)
            .into_iter()
            .for_each(|call| call.provider_executed = false);
    }
    chat
}

/// The parts of the assistant's message that ends the chat, which is added if need be.
fn reply(chat: &mut Vec<UiMessage>) -> &mut Vec<Part> {
    let message = chat.pop_if(|last| last.role == Role::Assistant).unwrap_or_else(|| UiMessage {
        id: reply_id(chat.last().map_or("", |prompt| &prompt.id)),
        role: Role::Assistant,
        parts: vec![Part::StepStart],
    });
    &mut chat.push_mut(message).parts
}

/// As [`reply`], in a new step if the last has ended: the model writes again only after its calls' results.
fn step(chat: &mut Vec<UiMessage>) -> &mut Vec<Part> {
    let parts = reply(chat);
    if matches!(parts.last(), Some(Part::Tool(_) | Part::SteeringMessage { .. })) {
        parts.push(Part::StepStart);
    }
    parts
}

fn find_call<'a>(
    chat: &'a mut [UiMessage],
    calls: &Places<'_>,
    id: &str,
) -> Option<&'a mut ToolPart> {
    let &(message, part) = calls.get(id)?;
    if let Part::Tool(call) = &mut chat[message].parts[part] { Some(call) } else { None }
}

fn approval(id: &str, approved: Option<bool>) -> ApprovalPart {
    ApprovalPart { id: id.into(), approved, reason: None }
}
