//! Messages in the conventions' JSON form. Media data and sealed data are never included.

use serde_json::{Value, json};

use crate::{
    message::{Message, Part, Role},
    stop::StopReason,
};

pub(super) fn system(text: &str) -> String {
    json!([{ "type": "text", "content": text }]).to_string()
}

pub(super) fn input(messages: &[Message]) -> String {
    let messages = messages.iter().map(|message| {
        let role = match message.role() {
            Role::Assistant => "assistant",
            Role::User if message.tool_results().next().is_some() => "tool",
            Role::User => "user",
        };
        json!({ "role": role, "parts": parts(message) })
    });
    Value::from_iter(messages).to_string()
}

pub(super) fn output(message: &Message, reason: &str) -> String {
    json!([{ "role": "assistant", "parts": parts(message), "finish_reason": reason }]).to_string()
}

pub(super) fn finish_reason(reason: StopReason) -> &'static str {
    match reason {
        StopReason::EndTurn | StopReason::StopSequence => "stop",
        StopReason::ToolUse => "tool_call",
        StopReason::MaxTokens => "length",
        StopReason::Refusal => "content_filter",
        StopReason::Error => "error",
        StopReason::Pause => "pause",
        StopReason::Aborted => "aborted",
    }
}

fn parts(message: &Message) -> Value {
    let parts = message.parts().iter().filter_map(|part| {
        Some(match part {
            Part::Text { text, .. } => json!({ "type": "text", "content": text }),
            Part::Thinking { text, .. } => json!({ "type": "reasoning", "content": text }),
            Part::Media(media) => json!({ "type": "media", "mime_type": media.media_type() }),
            Part::ToolCall(call) => {
                let arguments = serde_json::from_str(&call.arguments)
                    .unwrap_or_else(|_| Value::from(&*call.arguments));
                json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments })
            }
            Part::ToolResult(result) => {
                json!({ "type": "tool_call_response", "id": result.call_id, "response": result.text() })
            }
            Part::ProviderCall(call) => json!({ "type": "server_tool_call", "id": call.id, "name": call.name, "server_tool_call": {"type": call.name, "arguments": call.arguments} }),
            Part::ProviderResult(result) => json!({ "type": "server_tool_call_response", "id": result.call_id, "server_tool_call_response": {"type": "text", "content": result.text} }),
            Part::Sealed(_) | Part::Citation(_) => return None,
        })
    });
    parts.collect()
}
