//! A call's input, repaired and validated by a schema that is known only at run time.

use hames::prelude::*;
use serde_json::{Map, Value, json};

use crate::{
    cases::{HUGE, time},
    player::Player,
    prose::prose,
    table::{Table, Timed},
};

pub(crate) async fn rows(table: &Table) -> Result<(), BoxError> {
    table.row("records validated", 1_000, async |n| records(n, 0).await).await?;
    table.row("records validated, the last wrong", 1_000, async |n| records(n, 1).await).await?;
    table.row("records validated, all wrong", 1_000, async |n| records(n, n).await).await?;
    table.row("levels of a union around 1,000 records, validated", 4, nested).await?;
    table.row("unique items validated", 1_000, unique).await?;
    table.row("items validated, from an enum of as many", 500, choices).await?;
    table.row("fields validated, half of them null", 500, fields).await
}

/// Makes one call, which is to be `accepted` or refused.
async fn call(schema: Value, input: &Value, accepted: bool) -> Timed {
    let tool = FnTool::with_schema("save", "Saves it.", schema, async |_: Value, _| Ok("Saved."));
    let agent = Agent::builder(Player::new(HUGE)?.calling(1, 1, "save", input)).tool(tool);
    time(agent, &Session::new(), "Go", accepted.into()).await
}

/// A page of blocks, as pydantic describes a recursive tagged union.
fn page_schema() -> Value {
    let block = |kind: &str, field: &str, schema: Value| {
        let properties = json!({"kind": {"const": kind}, field: schema});
        json!({"type": "object", "properties": properties, "required": ["kind", field], "additionalProperties": false})
    };
    let blocks = json!({"type": "array", "items": {"$ref": "#/$defs/Block"}});
    let kinds = ["Text", "Link", "Group"].map(|name| json!({"$ref": format!("#/$defs/{name}")}));
    json!({
        "type": "object",
        "properties": {"blocks": blocks},
        "$defs": {
            "Block": {"oneOf": kinds},
            "Text": block("text", "text", json!({"type": "string", "maxLength": 500})),
            "Link": block("link", "url", json!({"type": "string", "pattern": "^https://"})),
            "Group": block("group", "blocks", blocks.clone()),
        },
    })
}

fn blocks(count: usize, wrong: usize) -> Vec<Value> {
    let block = |at: usize| match at % 2 {
        _ if at >= count - wrong => json!({"kind": "link", "url": "nowhere"}),
        0 => json!({"kind": "text", "text": prose(at, 80)}),
        _ => json!({"kind": "link", "url": format!("https://example.com/{at}")}),
    };
    (0..count).map(block).collect()
}

async fn records(count: usize, wrong: usize) -> Timed {
    call(page_schema(), &json!({"blocks": blocks(count, wrong)}), wrong == 0).await
}

async fn nested(levels: usize) -> Timed {
    let group = |inner: Vec<Value>, _| vec![json!({"kind": "group", "blocks": inner})];
    call(page_schema(), &json!({"blocks": (0..levels).fold(blocks(1_000, 0), group)}), true).await
}

async fn list(schema: Value, items: Vec<Value>) -> Timed {
    call(json!({"type": "object", "properties": {"items": schema}}), &json!({"items": items}), true)
        .await
}

async fn unique(count: usize) -> Timed {
    let item = |at| json!({"id": at, "note": prose(at, 40)});
    list(json!({"type": "array", "uniqueItems": true}), (0..count).map(item).collect()).await
}

async fn choices(count: usize) -> Timed {
    let names = Vec::from_iter((0..count).map(|at| json!(format!("product-{at}"))));
    list(json!({"type": "array", "items": {"enum": names}}), names).await
}

/// Every other field is required. The rest are sent as null, which is read as left out.
async fn fields(count: usize) -> Timed {
    let names = || (0..count).map(|at| format!("field_{at}"));
    let properties = Map::from_iter(names().map(|name| (name, json!({"type": "string"}))));
    let required = Vec::from_iter(names().step_by(2));
    let input = Map::from_iter(names().zip([json!("text"), Value::Null].into_iter().cycle()));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    call(schema, &input.into(), true).await
}
