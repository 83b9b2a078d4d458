use std::sync::LazyLock;

use hames_protocol::{Content, Message, Part, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    AnyTool, Attributes, Outcome, PreparedInput, RawTool, RepairContext, ToolContext, ToolOutput,
};
use crate::{BoxError, ChildId, journal::Entry};

/// The name of the built-in tool that reads back what was cleared or cut. It is offered once anything has been.
pub const READ_BACK: &str = "read_back";

const MAX_PAGE: usize = 16 * 1024;
/// Room for a page's footer, so that a page is never itself cut.
const FOOTER: usize = 128;

pub(crate) fn read_back() -> &'static AnyTool {
    static TOOL: LazyLock<AnyTool> = LazyLock::new(|| AnyTool::new(ReadBack));
    &TOOL
}

struct ReadBack;

#[derive(Deserialize)]
struct Page {
    id: u64,
    offset: Option<usize>,
}

impl RawTool for ReadBack {
    fn spec(&self) -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {
                "id": {"type": "integer", "minimum": 0, "description": "The id in a marker or the ledger."},
                "offset": {"type": "integer", "minimum": 0, "description": "The byte to start at. Defaults to 0."}
            },
            "required": ["id"]
        });
        let description = "Reads back, a page at a time, an earlier message or tool result that was cleared or cut.";
        ToolSpec::new(READ_BACK, description, schema)
    }

    fn attributes(&self) -> Attributes {
        Attributes {
            read_only: true,
            idempotent: true,
            always_visible: true,
            ..Attributes::default()
        }
    }

    fn prepare(
        &self,
        arguments: &str,
        _: &Attributes,
        _: &RepairContext<'_>,
    ) -> Result<PreparedInput, BoxError> {
        let input = serde_json::from_str(arguments)?;
        Page::deserialize(&input)?;
        Ok(PreparedInput { input, repairs: Vec::new(), concurrency_safe: true, read_only: true })
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let Page { id, offset } = Page::deserialize(input)?;
        let size = context.result_limit().saturating_sub(FOOTER).clamp(FOOTER, MAX_PAGE);
        let (mut from, retracted) = (id, context.thread(|thread| thread.retracted.clone()));
        loop {
            let records = context.journal.read(from, 32).await?;
            let Some(last) = records.last() else {
                return Err(format!("nothing is kept under id {id}").into());
            };
            from = last.seq + 1;
            // An agent reads only its own conversation.
            let mut own = records.iter().filter(|record| match record.entry {
                Entry::Spawned(_) => Some(ChildId(record.seq)) == context.thread,
                _ => record.child == context.thread && !retracted.contains(&record.seq),
            });
            if let Some((id, content)) = own.find_map(|it| Some((it.seq, body(&it.entry)?))) {
                return Ok(page(id, content, offset.unwrap_or(0), size)?.into());
            }
        }
    }
}

fn body(entry: &Entry) -> Option<Vec<Content>> {
    let of_message = |message: &Message| {
        let pieces = message.parts().iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(Content::text(text)),
            Part::Media(media) => Some(Content::Media(media.clone())),
            Part::ToolCall(call) => {
                Some(Content::text(format!("{}({})", call.name, call.arguments)))
            }
            _ => None,
        });
        pieces.collect()
    };
    match entry {
        Entry::Added { message, .. } | Entry::Replied { message, .. } => Some(of_message(message)),
        Entry::Spawned(spawn) => Some(of_message(&spawn.prompt)),
        Entry::Finished { output, .. } => Some(output.content.clone()),
        _ => None,
    }
}

fn page(id: u64, content: Vec<Content>, offset: usize, size: usize) -> Result<ToolOutput, String> {
    let text = Content::join_text(&content);
    let total = text.len();
    if offset > total {
        return Err(format!("offset {offset} is past the end: id {id} has {total} bytes"));
    }
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + size);
    let footer = if end < total {
        format!("[id {id}: bytes {start}-{end} of {total}; go on with offset {end}]")
    } else {
        format!("[end of id {id}; what came next is at id {}]", id + 1)
    };
    let mut output = ToolOutput::new(format!("{}\n{footer}", &text[start..end]));
    if start == 0 {
        output.content.extend(content.into_iter().filter(|it| matches!(it, Content::Media(_))));
    }
    Ok(output)
}
