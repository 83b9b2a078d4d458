//! `execute`, `wait` and `terminate`.

use std::{sync::Arc, time::Duration};

use hames_cells::{CellId, CellLimits, CellState, CellStatus, Cells};
use hames_eval::{Gate, Script, Turn};
use hames_kernel::RunStop;
use serde_json::json;
use tokio::sync::Notify;

use crate::support::*;

fn states(played: &Played) -> Vec<Option<CellState>> {
    played.outputs.iter().map(|it| CellStatus::of(it).map(|status| status.state)).collect()
}

/// A tool that opens `gate` when called, and never returns.
fn stuck(gate: &Gate) -> hames_kernel::AnyTool {
    let gate = gate.clone();
    tool("stuck", false, move |_| {
        gate.open();
        std::future::pending::<String>()
    })
}

#[tokio::test]
async fn a_model_reads_the_error_in_its_script_and_fixes_it() {
    let buggy = "const reply = await tools.echo({ n: 20 });\nreturn JSON.parse(replay).n + 1;";
    let script = Script::new()
        .then(execute(buggy))
        .then_fn(move |request| {
            let misspelt = seen(request)[0].split_whitespace().nth(2).unwrap().to_owned();
            execute(&buggy.replace(&misspelt, "reply"))
        })
        .then_fn(|request| format!("It is {}.", seen(request)[1]).into());
    let played = play(script, |it| it.tool(echo("echo", true)).with(cells())).await;

    let error = "Uncaught ReferenceError: replay is not defined\n  at line 2: return JSON.parse(replay).n + 1;";
    assert_eq!(played.texts(), [error, "21"]);
    assert_eq!(states(&played), [Some(CellState::Failed), Some(CellState::Completed)]);
    assert_eq!(played.result.text(), "It is 21.");
}

#[tokio::test]
async fn a_slow_cell_yields_while_another_tool_runs_and_wait_collects_the_rest() {
    let (gate, released) = (Gate::new(), Arc::new(Notify::new()));
    let (reached, awaited) = (gate.clone(), released.clone());
    let slow = tool("slow", true, move |_| {
        let awaited = awaited.clone();
        reached.open();
        async move {
            awaited.notified().await;
            "late"
        }
    });
    let release = tool("release", true, move |_| {
        released.notify_one();
        async { "released" }
    });
    let script = Script::new()
        .then(start("console.log('early'); console.log(await tools.slow())"))
        .then_fn(move |request| {
            let cell = seen(request)[0].split('`').nth(1).map(str::to_owned);
            Turn::new().wait(&gate).call("wait", json!({"cell": cell, "yield_ms": 0}))
        })
        .then(Turn::new().call("release", json!({})))
        .then_fn(on_cell("wait", 0))
        .then_fn(on_cell("wait", 0));
    let played = play(script, |it| it.tool(slow).tool(release).with(cells())).await;

    let running = Some(CellState::Running);
    assert_eq!(states(&played), [running, running, None, Some(CellState::Completed), None]);
    assert_eq!(CellStatus::of(&played.outputs[0]).unwrap().cell, CellId(played.calls[0].id));
    let texts = played.texts();
    assert_eq!(texts[..2].concat().matches("early").count(), 1, "{texts:?}");
    assert_eq!(texts[2..4], ["released", "late"]);
    assert_fails(&played.outputs[4], "The cells now are: none");
}

#[tokio::test]
async fn a_cell_yields_after_the_time_that_was_set() {
    let cells = Cells::new().yield_after(Duration::from_millis(1));
    let played = play([execute("await sleep(5000)")], |it| it.with(cells)).await;
    assert_eq!(states(&played), [Some(CellState::Running)]);
}

#[tokio::test]
async fn a_cell_that_is_stuck_in_an_unsafe_call_blocks_neither_other_cells_nor_its_termination() {
    let gate = Gate::new();
    let script = Script::new()
        .then(start("await tools.stuck(); await tools.write()"))
        .then(Turn::new().wait(&gate).call("execute", json!({"code": "return 1 + 1"})))
        .then_fn(on_cell("terminate", 0))
        .then(Turn::new().call("write", json!({"n": 1})));
    let played =
        play(script, |it| it.tool(stuck(&gate)).tool(echo("write", false)).with(cells())).await;

    assert_eq!(states(&played)[1..3], [Some(CellState::Completed), Some(CellState::Terminated)]);
    assert_eq!(played.texts()[3], r#"{"n":1}"#);
    let [cancelled] = &played.nested[..] else { panic!("{:?}", played.nested) };
    assert_fails(&cancelled.output, "cancelled");
}

#[tokio::test]
async fn cells_and_their_calls_end_with_their_run() {
    let gate = Gate::new();
    let script = [start("await tools.stuck()"), Turn::new().wait(&gate).text("Bye.")];
    let played = play(script, |it| it.tool(stuck(&gate)).with(cells())).await;

    assert_eq!((played.result.stop, played.nested.len()), (RunStop::Completed, 1));
    assert_fails(&played.nested[0].output, "cancelled");
}

#[tokio::test]
async fn only_so_many_cells_run_at_once() {
    let script = Script::new()
        .then(start("await sleep(1e9)"))
        .then(execute("return 1"))
        .then_fn(on_cell("terminate", 0))
        .then(execute("return 1"));
    let limits = CellLimits { running: 1, ..CellLimits::default() };
    let played = play(script, |it| it.with(cells().limits(limits))).await;

    assert_fails(&played.outputs[1], &format!("one of: `{}`", CellId(played.calls[0].id)));
    assert_eq!(played.texts()[3], "1");
}

#[tokio::test]
async fn a_made_up_cell_id_is_an_error_that_shows_the_form() {
    let script = [Turn::new().call("wait", json!({"cell": "first"}))];
    assert_fails(&play(script, |it| it.with(cells())).await.outputs[0], "like `cell-12.0`");
}

#[tokio::test]
async fn a_model_cannot_ask_to_wait_for_more_than_ten_minutes() {
    let script = [600_000, 600_001]
        .map(|ms| Turn::new().call("execute", json!({"code": "return 1", "yield_ms": ms})));
    let played = play(script, |it| it.with(cells())).await;
    assert_eq!(played.texts()[0], "1");
    assert_fails(&played.outputs[1], "600000");
}
