use std::sync::LazyLock;

use hames_protocol::{
    Content, ToolSpec,
    guard::BoxError,
    run::{Outcome, ToolOutput},
};
use hames_session::READ_BACK;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AnyTool, Attributes, PreparedInput, RawTool, RepairContext, ToolContext};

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
        let mut input: Value = serde_json::from_str(arguments)?;
        // Small models quote numbers.
        for field in input.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            field.as_str().and_then(|it| it.parse::<u64>().ok()).inspect(|it| *field = json!(it));
        }
        Page::deserialize(&input)?;
        Ok(PreparedInput { input, repairs: Vec::new(), concurrency_safe: true, read_only: true })
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let Page { id, offset } = Page::deserialize(input)?;
        let size =
            context.0.run.0.state().result_limit.saturating_sub(FOOTER).clamp(FOOTER, MAX_PAGE);
        let found = context.0.run.0.journal.original(id).await?;
        let (id, content) = found.ok_or_else(|| format!("nothing is kept under id {id}"))?;
        Ok(page(id, content, offset.unwrap_or(0), size)?.into())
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
