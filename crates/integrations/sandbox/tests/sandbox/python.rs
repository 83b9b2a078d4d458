//! Python cells, through an agent.

use std::time::Duration;

use hames_cells::{CellLimits, Cells};
use hames_eval::{Script, Turn};
use hames_kernel::{AgentBuilder, ModeProfile, Permission};
use hames_protocol::{Content, Request, ToolSpec};
use hames_sandbox::Python;
use hames_tools::FnTool;
use serde_json::{Value, json};

use crate::support::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

fn echo(name: &str) -> FnTool {
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    FnTool::with_schema(name, "Echoes.", schema, |input: Value, _| async move { Ok(input) })
}

/// Calls `tool` on the cell that the model's result number `index` names.
fn on_cell(tool: &'static str, index: usize) -> impl Fn(&Request) -> Turn {
    move |request| {
        let result = request.messages.iter().flat_map(|it| it.tool_results()).nth(index).unwrap();
        Turn::new().call(tool, json!({"cell": result.text().split('`').nth(1)}))
    }
}

fn start(code: &str) -> Turn {
    Turn::new().call("execute", json!({"code": code, "yield_ms": 0}))
}

#[test]
fn a_signature_is_python() {
    use hames_cells::Sandbox;
    let fields = json!({"path": {"type": "string"}, "limit": {"type": ["integer", "null"]}});
    let schema = json!({"type": "object", "properties": fields, "required": ["path"]});
    let signature =
        |name| Python::new(sandbox()).signature(&ToolSpec::new(name, "", schema.clone()));
    assert_eq!(signature("read"), "await tools.read(path: str, limit: int | None = ...) -> str");
    assert!(signature("a-b").starts_with("await tools[\"a-b\"]("));
}

#[tokio::test]
async fn a_mode_that_only_reads_refuses_a_cell_that_could_write() {
    let world = World::new();
    for sandbox in [world.sandbox(), sandbox().network(), sandbox().unconfined()] {
        let plan = ModeProfile::new("plan").permission(Permission::Deny);
        let setup = |it: AgentBuilder| it.with(cells(sandbox)).mode(plan).initial_mode("plan");
        assert_has(&play([execute("1")], setup).await[0].text(), "does not allow this call");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn variables_last_through_a_run_and_its_exceptions_but_no_longer() {
    let world = World::new();
    std::fs::write(world.workspace.join("json.py"), "raise SystemExit('shadowed')").unwrap();
    std::fs::write(world.workspace.join("mine.py"), "start = 20").unwrap();
    let scripts = [
        "from mine import start\ndef half(n):\n    return n / 0\nprint('a', end='')\nimport os; os.system('echo b');",
        "x = start + 1\nprint('before')\nhalf(x)",
        "if x\n    pass",
        "raise SystemExit(2)",
        "async def double(): return x * 2\nasyncio.run(double())",
        "input()",
        LOCK,
    ];
    let texts = python(world.sandbox(), CellLimits::default(), &scripts).await;

    assert_eq!(texts[0], "ab\n0\n");
    assert!(
        texts[1].starts_with("Traceback (most recent call last):\n  File \"<cell 2>\", line 3")
    );
    for line in
        ["half(x)", "\"<cell 1>\", line 3, in half", "return n / 0", "ZeroDivision", "before"]
    {
        assert_has(&texts[1], line);
    }
    assert_has(&texts[2], "if x");
    assert_has(&texts[2], "SyntaxError");
    assert_has(&texts[3], "SystemExit: 2");
    assert_eq!(texts[4], "42\n");
    assert_has(&texts[5], "EOFError");
    eventually(|| !world.is_alive()).await;
    assert_has(&python(world.sandbox(), CellLimits::default(), &["x"]).await[0], "NameError");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_script_s_calls_are_repaired_gated_and_counted() {
    let script = [
        "await asyncio.gather(tools.look(n='1'), tools.look({'n': 2}))",
        "n = 1\nawait tools.change(n=n)",
        "(await tools.missing.raw())['is_error']",
        "for n in range(9): await tools.look(n=n)",
    ];
    let outputs = play(script.map(execute), |agent| {
        let cells = cells(sandbox()).limits(CellLimits { calls: 3, ..CellLimits::default() });
        let agent = agent.tool(echo("look").read_only()).tool(echo("change")).with(cells);
        agent.mode(ModeProfile::new("plan").permission(Permission::Deny)).initial_mode("plan")
    })
    .await;

    assert_eq!(outputs[0].text(), "['{\"n\":1}', '{\"n\":2}']\n");
    for words in ["line 2", "await tools.change(n=n)", "ToolError: change:", "does not allow"] {
        assert_has(&outputs[1].text(), words);
    }
    assert_eq!(outputs[2].text(), "True\n");
    assert_has(&outputs[3].text(), "limit of 3 tool calls");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_saved_image_is_a_result_once() {
    let save = format!(
        "import base64; png = base64.b64decode('{PNG}')\nopen('plot.png', 'wb').write(png);"
    );
    let elsewhere = "import os, shutil; os.system('cp plot.png copy.png; mkdir a'); shutil.copy('plot.png', 'a')";
    let script =
        [&save, "print('next')", "image('plot.png'); image(png)", "image(b'text')", elsewhere];
    let outputs = play(script.map(execute), |agent| agent.with(cells(sandbox()))).await;

    let is_png = |piece: &&Content| matches!(piece, Content::Media(it) if it.base64() == PNG);
    let images = outputs.iter().map(|output| output.content.iter().filter(is_png).count());
    assert_eq!(images.collect::<Vec<_>>(), [1, 0, 2, 0, 2]);
    assert_has(&outputs[3].text(), "not a PNG");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_cell_that_passes_a_limit_leaves_nothing_and_the_next_starts_afresh() {
    let usual = CellLimits::default();
    for (limits, code, words) in [
        (
            CellLimits { cpu_time: Duration::from_secs(1), ..usual },
            "for _ in range(10**10): pass",
            "1s of CPU",
        ),
        (
            CellLimits { output: 9000, ..usual },
            "for _ in range(10**9): print('y')",
            "9000 bytes of output",
        ),
        (usual, "import time; x = b'x' * 200_000_000; time.sleep(100)", "bytes of memory"),
        (usual, "os._exit(7)", "exit code 7"),
    ] {
        let world = World::new();
        let children = format!("import os; kept = os.system({CHILDREN:?})");
        let texts = python(world.sandbox(), limits, &[&children, code, "kept"]).await;
        assert_has(&texts[1], words);
        assert_has(&texts[2], "NameError");
        assert_has(&texts[2], "The interpreter was restarted");
        eventually(|| !world.is_alive()).await;
    }
}

/// What an overflow then does depends on the version of Python.
#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn the_stack_is_limited() {
    let limits = CellLimits { stack: 1 << 20, ..CellLimits::default() };
    let code = "import resource; resource.getrlimit(resource.RLIMIT_STACK)";
    assert_eq!(python(sandbox(), limits, &[code]).await, ["(1048576, 1048576)\n"]);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn each_cell_has_its_own_cpu_time_and_waiting_is_free() {
    let spin =
        "import time\nend = time.process_time() + 0.5\nwhile time.process_time() < end: pass\n'ok'";
    let limits = CellLimits { cpu_time: Duration::from_secs(1), ..CellLimits::default() };
    let texts = python(sandbox(), limits, &[spin, spin, spin, "time.sleep(1.2); 'ok'"]).await;
    assert_eq!(texts, ["'ok'\n"; 4]);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_slow_cell_can_be_waited_for_or_terminated_while_others_run() {
    let world = World::new();
    let slow = "import os, time\nfor _ in range(9000):\n    if os.path.exists('go'): break\n    time.sleep(0.01)\nx = 1";
    let script = Script::new()
        .then(start(slow))
        .then(execute("open('go', 'w').close(); 'beside'"))
        .then_fn(on_cell("wait", 0))
        .then(execute("x"))
        .then(start("time.sleep(100)"))
        .then_fn(on_cell("terminate", 4))
        .then(execute(LOCK))
        .then(start("import time; time.sleep(100)"));
    let outputs = play(script, |agent| agent.with(cells(world.sandbox()))).await;
    let texts: Vec<_> = outputs.iter().map(|output| output.text()).collect();

    assert_has(&texts[1], "shares no variables.]\n'beside'");
    assert_eq!(texts[2..4], ["The cell finished with no new output.", "1\n"]);
    assert_has(&texts[5], "terminated");
    eventually(|| !world.is_alive()).await;
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_missing_interpreter_is_named() {
    let cells = Cells::on(Python::new(sandbox()).interpreter("python0"));
    assert_has(
        &play([execute("1")], |it| it.with(cells)).await[0].text(),
        "cannot start `python0`",
    );
}
