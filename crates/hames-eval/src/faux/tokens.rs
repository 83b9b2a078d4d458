use hames_protocol::{Content, Message, Part, Request};

const BYTES_PER_TOKEN: usize = 4;
const MEDIA_BYTES: usize = 256 * BYTES_PER_TOKEN;

/// The size of a prompt as scripted models count it: a token for 4 bytes of text, and 256 for an image or a file.
pub fn prompt_tokens(request: &Request) -> u64 {
    let tools = request
        .tools
        .iter()
        .map(|tool| tool.name().len() + tool.description().len() + tool.schema().to_string().len());
    let parts = request.messages.iter().flat_map(Message::parts).map(part_bytes);
    tokens(request.system.len() + tools.chain(parts).sum::<usize>()).max(1)
}

pub(crate) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

fn part_bytes(part: &Part) -> usize {
    match part {
        Part::Text { text, .. } | Part::Thinking { text, .. } => text.len(),
        Part::Media(_) => MEDIA_BYTES,
        Part::ToolCall(call) => call.name.len() + call.arguments.len(),
        Part::ToolResult(result) => result.content.iter().map(content_bytes).sum(),
        _ => 0,
    }
}

fn content_bytes(content: &Content) -> usize {
    match content {
        Content::Text { text } => text.len(),
        _ => MEDIA_BYTES,
    }
}
