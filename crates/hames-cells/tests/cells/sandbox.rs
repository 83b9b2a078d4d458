//! A sandbox of the user's own.

use std::sync::Arc;

use hames_cells::{CellError, CellLimits, Cells, Host, Sandbox};
use hames_eval::Script;
use hames_protocol::ToolSpec;
use parking_lot::Mutex;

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

/// Keeps each script's `Host`, as a thread that cannot be interrupted does.
#[derive(Clone, Default)]
struct Unstoppable(Arc<Mutex<Vec<Host>>>);

impl Sandbox for Unstoppable {
    fn guide(&self) -> String {
        String::new()
    }

    fn signature(&self, _: &ToolSpec) -> String {
        String::new()
    }

    async fn run(&self, _: &str, host: Host) -> Result<(), CellError> {
        self.0.lock().push(host);
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn scripts_that_outlive_their_cells_count_in_every_run_and_session_until_they_stop() {
    for terminate in [true, false] {
        let sandbox = Unstoppable::default();
        let cells = Cells::on(sandbox.clone());
        let run = async || {
            let script = Script::new().then(execute("work"));
            let script = if terminate { script.then_fn(on_cell("terminate", 0)) } else { script };
            play(script, |it| it.with(cells.clone())).await.outputs.remove(0)
        };

        for _ in 0..80 {
            _ = run().await;
        }
        assert_eq!(sandbox.0.lock().len(), 8);
        assert_fails(&*run().await, "8 that have ended are still stopping");

        sandbox.0.lock().pop();
        assert!(run().await.text().contains("is still running"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_running_cells_of_one_session_do_not_count_against_another() {
    let sandbox = Unstoppable::default();
    let cells =
        Cells::on(sandbox.clone()).limits(CellLimits { running: 1, ..CellLimits::default() });
    let run = || play([execute("work")], |it| it.with(cells.clone()));

    tokio::join!(run(), run(), run());

    assert_eq!(sandbox.0.lock().len(), 3);
}
