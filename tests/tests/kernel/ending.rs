use hames::{Outcome, Tool, prelude::*, protocol::ToolSpec};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::{Value, json};

struct Echo;

impl Tool for Echo {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("echo", "Echoes.", json!({"type": "object"}))
    }

    async fn call(&self, input: &Value, _: &ToolContext) -> Result<Outcome, BoxError> {
        Ok(input.to_string().into())
    }
}

#[tokio::test]
async fn a_run_calls_a_tool_and_answers() {
    let script = Script::new()
        .then(Turn::new().call("echo", json!({"a": 1})))
        .then(Turn::new().text("Done."));
    let agent = Agent::builder(FauxAdapter::new(script)).tool(Echo).build().unwrap();
    let session = Session::new();

    let result = agent.run(&session, "Go").await;

    assert_eq!(result.answer(), Ok("Done.".into()));
    let copy = Session::import(&session.export().await.unwrap()).unwrap();
    assert_eq!(copy.messages(), session.messages());
    assert_eq!(copy.messages()[2].tool_results().next().unwrap().text(), r#"{"a":1}"#);
}
