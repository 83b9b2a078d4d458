use std::sync::LazyLock;

use hames_protocol::{
    ToolSpec,
    guard::BoxError,
    run::{Outcome, ToolOutput},
};
use hames_session::{Excerpt, READ_BACK};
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
struct Request {
    query: Option<String>,
    id: Option<u64>,
    offset: Option<usize>,
}

impl RawTool for ReadBack {
    fn spec(&self) -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Words to search for, if you have no id."},
                "id": {"type": "integer", "minimum": 0, "description": "The id in a marker or the ledger."},
                "offset": {"type": "integer", "minimum": 0, "description": "The byte to start at. Defaults to 0."}
            }
        });
        let description = "Finds or reads back, a page at a time, earlier messages and tool results that were cleared, cut or folded away.";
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
        for (_, field) in input.as_object_mut().into_iter().flatten().filter(|it| it.0 != "query") {
            field.as_str().and_then(|it| it.parse::<u64>().ok()).inspect(|it| *field = json!(it));
        }
        Request::deserialize(&input)?;
        Ok(PreparedInput { input, repairs: Vec::new(), concurrency_safe: true, read_only: true })
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let scope = &context.0.run.0;
        let size = scope.state().result_limit.saturating_sub(FOOTER).clamp(FOOTER, MAX_PAGE);
        match Request::deserialize(input)? {
            // A model that must fill every field gives an id with its query.
            Request { query: Some(query), .. } if !query.trim().is_empty() => {
                Ok(matches(scope.writer.search(&query).await?, size).into())
            }
            Request { id: Some(id), offset, .. } => {
                let found = scope.writer.original(id, offset.unwrap_or(0)).await?;
                let found = found.ok_or_else(|| format!("nothing is kept under id {id}"))?;
                Ok(page(found, offset.unwrap_or(0), size)?.into())
            }
            Request { .. } => Err("give a `query` or an `id`".into()),
        }
    }
}

fn matches(found: Vec<Excerpt>, size: usize) -> String {
    let mut listed = String::new();
    for Excerpt { id, start, text, .. } in found {
        let line = format!("[id {id} offset {start}] {text}\n");
        if listed.is_empty() || listed.len() + line.len() <= size {
            listed += &line;
        }
    }
    if listed.is_empty() { "No earlier message has those words.".into() } else { listed }
}

fn page(excerpt: Excerpt, offset: usize, size: usize) -> Result<ToolOutput, String> {
    let Excerpt { id, start: base, text, total, media, .. } = excerpt;
    if offset > total {
        return Err(format!("offset {offset} is past the end: id {id} has {total} bytes"));
    }
    let from = text.floor_char_boundary(offset.saturating_sub(base));
    let shown = &text[from..text.floor_char_boundary(from + size)];
    let (start, end) = (base + from, base + from + shown.len());
    let footer = if end < total {
        format!("[id {id}: bytes {start}-{end} of {total}; go on with offset {end}]")
    } else {
        format!("[end of id {id}; what came next is at id {}]", id + 1)
    };
    let mut output = ToolOutput::new(format!("{shown}\n{footer}"));
    output.content.extend(media.into_iter().filter(|_| start == 0));
    Ok(output)
}
