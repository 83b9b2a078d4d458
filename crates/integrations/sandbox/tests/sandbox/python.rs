//! Python cells, through an agent.

use std::time::Duration;

use hames_cells::{CellLimits, Cells};
use hames_eval::{Script, Turn};
use hames_kernel::{AgentBuilder, BoxError, ModeProfile, Permission};
use hames_protocol::{Content, Request, ToolSpec};
use hames_sandbox::Python;
use hames_tools::FnTool;
use serde_json::{Value, json};

use crate::support::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

/// Fails unless all that held the lock ends while the run goes on.
const WAIT_FOR_LOCK: &str = "import os; assert os.system('flock --timeout 20 alive true') == 0";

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
        let after = format!("{WAIT_FOR_LOCK}; kept");
        let texts = python(world.sandbox(), limits, &[&children, code, &after]).await;
        assert_has(&texts[1], words);
        assert_has(&texts[2], "NameError");
        assert_has(&texts[2], "The interpreter was restarted");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_saved_image_past_the_limit_is_left_out_and_fails_nothing() {
    let save = format!(
        "import base64; png = base64.b64decode('{PNG}')\n\
         for name, size in ('a', 600), ('b', 600), ('c', 0): open(name + '.png', 'wb').write(png + bytes(size))"
    );
    let limits = CellLimits { media: 1100, ..CellLimits::default() };
    let outputs = play([execute(&save)], |agent| agent.with(cells(sandbox()).limits(limits))).await;

    let images = outputs[0].content.iter().filter(|it| matches!(it, Content::Media(_)));
    assert_eq!((images.count(), outputs[0].is_error), (2, false));
    assert_has(&outputs[0].text(), "too large to show: 1.");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn what_a_script_leaves_in_a_buffer_is_written() {
    let world = World::new();
    let scripts = [
        "import csv, io, sys; rows = csv.writer(open('rows', 'w')); rows.writerow([1, 2]); open('rows').close()",
        "text, data = io.TextIOWrapper(io.BytesIO()), open('data', 'wb'); data.write(b'data');",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('shown')",
    ];

    let texts = python(world.sandbox(), CellLimits::default(), &scripts).await;

    let read = |name| std::fs::read_to_string(world.workspace.join(name)).unwrap();
    assert_eq!([read("rows"), read("data")], ["1,2\r\n", "data"]);
    assert_eq!(texts[1..], ["4\n", "shown\n"]);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_script_s_slip_with_tasks_processes_or_inputs_hangs_nothing() {
    let stubborn = "async def poll():\n    while True:\n        try: await asyncio.sleep(9)\n        except: pass\n\
                    await asyncio.sleep(0)\nasyncio.create_task(poll()) and 'left'";
    let forked = "import multiprocessing\ndef look(n): return asyncio.run(tools.look(n=n))\n\
                  with multiprocessing.Pool(1) as pool: pool.map(look, [1])";
    let (scripts, expected): (Vec<_>, Vec<_>) = [
        ("asyncio.run(asyncio.sleep(0))", "no new output"),
        ("asyncio.get_event_loop().run_until_complete(tools.look(n=1))", "{\"n\":1}"),
        ("asyncio.get_event_loop().close()", "no new output"),
        ("import pathlib; await tools.look(n=pathlib.Path('2'))", "{\"n\":2}"),
        ("await tools.look('1')", "as in `tools.look(field=value)`"),
        (forked, "only in the cell's own process"),
        ("import os\nif not os.fork(): raise SystemExit(3)\nos.WEXITSTATUS(os.wait()[1])", "3\n"),
        ("if not os.fork(): 1 / 0\nos.WEXITSTATUS(os.wait()[1])", "division by zero\n1\n"),
        (stubborn, "'left'"),
    ]
    .into_iter()
    .map(|(code, words)| (execute(code), words))
    .unzip();
    let script = Script::from_iter(scripts);

    let outputs = play(script, |it| it.tool(echo("look").read_only()).with(cells(sandbox()))).await;

    assert_eq!(outputs.len(), expected.len());
    outputs.iter().zip(expected).for_each(|(output, words)| assert_has(&output.text(), words));
}

/// An unsafe call runs alone, so the second can start only if the first has been cancelled.
#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_call_that_the_script_gives_up_is_cancelled() {
    let endless =
        FnTool::with_schema("endless", "Waits.", json!({"type": "object"}), |_: Value, _| {
            std::future::pending::<Result<Value, BoxError>>()
        });
    let code = "try: await asyncio.wait_for(tools.endless(), 0.2)\n\
                except asyncio.TimeoutError: print(await asyncio.wait_for(tools.change(n=1), 20))";
    let setup = |it: AgentBuilder| it.tool(endless).tool(echo("change")).with(cells(sandbox()));
    assert_eq!(play([execute(code)], setup).await[0].text(), "{\"n\":1}\n");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn an_interpreter_that_ends_between_cells_is_started_again() {
    let world = World::new();
    let (alive, go) = (world.workspace.join("alive"), world.workspace.join("go"));
    let end =
        FnTool::with_schema("end", "Ends it.", json!({"type": "object"}), move |_: Value, _| {
            let (alive, go) = (std::fs::File::open(&alive).unwrap(), go.clone());
            async move {
                std::fs::write(go, "").unwrap();
                eventually(|| alive.try_lock_shared().is_ok()).await;
                // Its launcher ends a moment later.
                tokio::time::sleep(Duration::from_secs(1)).await;
                Ok("Ended.")
            }
        });
    let code = format!(
        "{LOCK}; import os, threading\n\
         threading.Thread(target=lambda: os._exit(os.system('until [ -e go ]; do sleep 0.01; done'))).start()"
    );
    let script = [execute(&code), Turn::new().call("end", json!({})), execute("6 * 7")];

    let outputs = play(script, |agent| agent.tool(end).with(cells(world.sandbox()))).await;

    assert_has(&outputs[2].text(), "The interpreter was restarted");
    assert_has(&outputs[2].text(), "42");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn memory_that_forked_workers_share_counts_once() {
    let code = "import multiprocessing, time; shared = b'x' * 50_000_000\n\
                with multiprocessing.Pool(4) as pool: print(len(pool.map(time.sleep, [0.3] * 4)))";
    assert_eq!(python(sandbox(), CellLimits::default(), &[code]).await, ["4\n"]);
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
        .then(execute(&format!("os.system({CHILDREN:?}); x")))
        .then(start("time.sleep(100)"))
        .then_fn(on_cell("terminate", 4))
        .then(execute(&format!("{WAIT_FOR_LOCK}; {LOCK}; 'free'")))
        .then(start("import time; time.sleep(100)"));
    let outputs = play(script, |agent| agent.with(cells(world.sandbox()))).await;
    let texts: Vec<_> = outputs.iter().map(|output| output.text()).collect();

    assert_has(&texts[1], "shares no variables.]\n'beside'");
    assert_eq!(texts[2..4], ["The cell finished with no new output.", "1\n"]);
    assert_has(&texts[5], "terminated");
    assert!(texts[6].ends_with("'free'\n"), "{}", texts[6]);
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
