//! What `useChat` posts, one request to a line. Each is refused, or gives chunks that the client can apply.
#![no_main]

use std::collections::BTreeSet;

use fuzz::conversation::Conversation;
use hames_serve::{
    agui::RunInput,
    ai_sdk::{ChatRequest, Chunk, Part, Translator, UiMessage},
};
use serde_json::json;

fuzz::target!(|bytes| _ = str::from_utf8(bytes).map(|text| fuzz::block_on(check(text))));

async fn check(text: &str) {
    let mut conversation = Conversation::default();
    for line in text.lines().take(6) {
        let Ok(request) = serde_json::from_str::<ChatRequest>(&conversation.with_ids(line)) else {
            continue;
        };
        let continued = request.continued().cloned();
        let request = request.into_run_input("run");
        let stored: RunInput = serde_json::from_value(json!(request)).unwrap();
        assert_eq!((stored.prompt(), &stored.resume), (request.prompt(), &request.resume));

        let Some(events) = conversation.play(request).await else { continue };
        let mut translator = continued.as_ref().map(Translator::continuing).unwrap_or_default();
        let chunks: Vec<_> = events.into_iter().flat_map(|event| translator.push(event)).collect();
        assert_applies(&chunks, continued.as_ref());
    }
}

/// The client throws on a chunk for a text or a call that its message does not have.
fn assert_applies(chunks: &[Chunk], message: Option<&UiMessage>) {
    let [Chunk::Start { .. }, body @ .., Chunk::Finish { .. } | Chunk::Error { .. } | Chunk::Abort] =
        chunks
    else {
        panic!("no message: {chunks:?}");
    };
    let calls = message.iter().flat_map(|it| &it.parts).filter_map(|part| match part {
        Part::Tool(call) => Some(&call.tool_call_id),
        _ => None,
    });
    let (mut calls, mut open) = (BTreeSet::from_iter(calls), BTreeSet::new());
    for chunk in body {
        let fits = match chunk {
            Chunk::TextStart { id } | Chunk::ReasoningStart { id } => open.insert(id),
            Chunk::TextDelta { id, .. } | Chunk::ReasoningDelta { id, .. } => open.contains(id),
            Chunk::TextEnd { id } | Chunk::ReasoningEnd { id } => open.remove(id),
            Chunk::ToolInputAvailable { tool_call_id, .. } => {
                calls.insert(tool_call_id);
                true
            }
            Chunk::ToolApprovalRequest { tool_call_id, .. }
            | Chunk::ToolOutputAvailable { tool_call_id, .. }
            | Chunk::ToolOutputError { tool_call_id, .. }
            | Chunk::ToolOutputDenied { tool_call_id } => calls.contains(tool_call_id),
            _ => true,
        };
        assert!(fits, "{chunk:?} is out of place in {}", json!(chunks));
    }
    assert!(open.is_empty(), "a text does not end: {chunks:?}");
}
