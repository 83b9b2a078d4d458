//! A scripted model writes a script with a bug, reads the error, and fixes it.
//!
//! `cargo run -p hames-cells --example cells`

use hames_cells::Cells;
use hames_eval::{FauxAdapter, Script, Turn};
use hames_kernel::{Agent, Attributes, BoxError, Outcome, RunEvent, Session, ToolContext};
use hames_protocol::ToolSpec;
use hames_tools::Tool;
use serde_json::{Value, json};

struct Order;

impl Tool for Order {
    fn spec(&self) -> ToolSpec {
        let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]});
        ToolSpec::new("order", "One order, as JSON.", schema)
    }

    fn attributes(&self) -> Attributes {
        Attributes { read_only: true, ..Attributes::default() }
    }

    async fn call(&self, input: &Value, _: &ToolContext) -> Result<Outcome, BoxError> {
        let id = input["id"].as_u64().ok_or("`id` must be a whole number")?;
        Ok(json!({"id": id, "price": {"cents": 250 + id % 7}}).to_string().into())
    }
}

const FIRST_TRY: &str = "\
const ids = Array.from({ length: 100 }, (_, i) => i + 1);
const orders = await Promise.all(ids.map((id) => tools.order({ id })));
return orders.reduce((sum, order) => sum + order.price.cents, 0);";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let execute = |code: &str| Turn::new().call("execute", json!({ "code": code }));
    let script = Script::new()
        .then(execute(FIRST_TRY))
        .then(execute(&FIRST_TRY.replace("order.price", "JSON.parse(order).price")))
        .then_fn(|request| {
            let last = request.messages.iter().flat_map(|it| it.tool_results()).last();
            format!("The orders come to {} cents.", last.map(|it| it.text()).unwrap_or_default())
                .into()
        });
    let agent = Agent::builder(FauxAdapter::new(script)).tool(Order).with(Cells::new()).build()?;

    let mut run = agent.run(&Session::new(), "What do orders 1 to 100 come to?");
    let mut nested = 0;
    while let Some(event) = run.next().await {
        match event {
            RunEvent::ToolResult { call, .. } if call.parent.is_some() => nested += 1,
            RunEvent::ToolResult { output, .. } => {
                println!(
                    "-- a cell made {} calls:\n{}",
                    std::mem::take(&mut nested),
                    output.text()
                );
            }
            _ => {}
        }
    }
    println!("-- {}", run.await.text());
    Ok(())
}
