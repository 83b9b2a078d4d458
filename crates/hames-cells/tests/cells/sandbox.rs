//! A sandbox of the user's own.

use hames_cells::{CellError, CellLimits, Cells, Host, Sandbox};
use hames_protocol::ToolSpec;

use crate::support::*;

/// Each word of a script is a tool to call.
struct Words;

impl Sandbox for Words {
    fn guide(&self) -> String {
        "Write the names of tools.".into()
    }

    fn signature(&self, tool: &ToolSpec) -> String {
        format!("the word {}", tool.name())
    }

    async fn run(&self, code: &str, host: Host) -> Result<(), CellError> {
        assert_ne!(code, "crash");
        for word in code.split_whitespace() {
            host.print(&host.call(word, "{}")?.await.text())?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn another_sandbox_gets_the_same_protocol_and_limits_and_may_panic() {
    let cells = Cells::on(Words).limits(CellLimits { calls: 2, ..CellLimits::default() });
    let script = ["echo echo", "echo echo echo", "crash"].map(execute);
    let played = play(script, |it| it.tool(echo("echo", true)).with(cells)).await;

    assert_eq!(played.texts()[0], "{}\n{}");
    assert_fails(&played.outputs[1], "2 tool calls");
    assert_fails(&played.outputs[2], "The sandbox failed");
    let request = played.model.last_request().unwrap();
    assert!(request.tools[1].description().ends_with(&Words.guide()));
    assert!(format!("{:?}", request.messages).contains("the word echo"));
}
