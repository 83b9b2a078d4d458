//! Any JSON, as a tool's schema and as an output schema.
#![no_main]

use hames::protocol::{OutputSchema, Request, ToolSpec};
use serde_json::Value;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let schema: Value = serde_json::from_slice(bytes).ok()?;
    let mut request = Request::new(["Hi"]);
    request.tools = [ToolSpec::new("tool", "A tool.", schema.clone())].into();
    for model in &*fuzz::MODELS {
        model.encode(&request).expect("any schema can be offered as a tool's");
    }
    request.settings.output_schema =
        Some(OutputSchema { name: "answer".into(), schema: schema.into() });
    assert!(fuzz::encode_everywhere(&request) < 1000 + 100 * bytes.len(), "the schema ran away");
    Some(())
}
