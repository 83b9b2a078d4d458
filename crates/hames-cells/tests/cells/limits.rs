//! Runaway scripts. These run on one runtime thread, which a cell that blocked it would stop for good.

use std::{sync::Arc, time::Duration};

use hames_cells::CellLimits;
use hames_eval::{Gate, Script, Turn};
use hames_kernel::RunStop;
use serde_json::json;

use crate::support::*;

fn short() -> CellLimits {
    CellLimits { cpu_time: Duration::from_millis(200), ..CellLimits::default() }
}

fn small() -> CellLimits {
    CellLimits { memory: 8 << 20, ..CellLimits::default() }
}

/// Waits until nothing holds the agent that was given `held`, as an engine's thread does until it ends.
async fn assert_released(held: Arc<()>, code: &str) {
    for _ in 0..6000 {
        if Arc::strong_count(&held) == 1 {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the thread of `{code}` is still there");
}

/// `code` must fail with `words`, leave a neighbour and a later cell unharmed, and give up its thread.
async fn assert_contained(limits: CellLimits, code: &str, words: &str) {
    let (held, over) = (Arc::new(()), Arc::new(tokio::sync::Notify::new()));
    let signal = over.clone();
    let hold = tool("hold", true, move |_| {
        let over = over.clone();
        async move {
            over.notified().await;
            "unharmed"
        }
    });
    let script = Script::new()
        .then(start("return await tools.hold()"))
        .then(execute(code))
        .then_fn(move |request| {
            signal.notify_one();
            on_cell("wait", 0)(request)
        })
        .then(execute("return 6 * 7"));
    let played = play(script, |it| {
        it.dep(held.clone()).tool(hold).tool(echo("echo", true)).with(cells().limits(limits))
    })
    .await;

    println!("{code}");
    assert_fails(&played.outputs[1], words);
    assert_eq!(played.texts()[2..], ["unharmed", "42"]);
    assert_eq!(played.result.stop, RunStop::Completed);
    assert_released(held, code).await;
}

#[tokio::test]
async fn an_endless_loop_ends_at_the_cpu_limit() {
    for code in [
        "for (;;);",
        "for (;;) try { for (;;); } catch {} finally { continue }",
        "for (;;) await null",
        "const again = () => { Promise.resolve().then(again) }; again()",
        "const again = () => queueMicrotask(again); again()",
        "const again = () => setTimeout(again); again()",
        "await tools.echo(); for (;;);",
        "for (;;) new Promise(() => { for (;;); })",
        "for (;;) Promise.resolve({ get then() { for (;;); } })",
        "async function* spin() { for (;;); } for (;;) spin().next()",
        "/(a+)+$/.test('a'.repeat(64) + 'b')",
        "for (;;) try { /(a+)+$/.test('a'.repeat(64) + 'b') } catch {}",
        "return { toJSON() { for (;;); } }",
        "throw { toJSON() { for (;;); } }",
    ] {
        assert_contained(short(), code, "200ms of CPU time").await;
    }
}

#[tokio::test]
async fn a_slow_built_in_ends_at_the_cpu_limit_though_it_cannot_be_interrupted() {
    let held = Arc::new(());
    let script = [execute("const text = 'a'.repeat(3e7); for (;;) text.indexOf('b')")];
    let played = play(script, |it| it.dep(held.clone()).with(cells().limits(short()))).await;

    assert_fails(&played.outputs[0], "200ms of CPU time");
    assert_eq!(Arc::strong_count(&held), 2, "the result did not wait for the engine's thread");
}

#[tokio::test]
async fn a_script_that_swallows_every_interrupt_gets_its_error_and_still_counts_as_running() {
    let code =
        "const spin = { [Symbol.iterator]: () => ({ next: () => ({}), return() { for (;;); } }) };
        for (;;) try { for (const _ of spin) throw 1 } catch {}";
    let cells = cells().limits(CellLimits { running: 1, ..short() });

    let played = play([execute(code), execute("return 1")], |it| it.with(cells)).await;

    assert_fails(&played.outputs[0], "200ms of CPU time");
    assert_fails(&played.outputs[1], "1 that have ended are still stopping");
}

#[tokio::test]
async fn a_script_that_stops_when_terminated_makes_room_at_once() {
    let script = Script::new().then(start("await sleep(1e6)")).then_fn(on_cell("terminate", 0));
    let cells = cells().limits(CellLimits { running: 1, ..CellLimits::default() });

    let played =
        play(script.then(execute("return 1")).then(execute("return 2")), |it| it.with(cells)).await;

    assert_eq!(played.texts()[2..], ["1", "2"]);
}

#[tokio::test]
async fn waiting_uses_no_cpu_time() {
    assert_eq!(output_under(short(), "await sleep(2500); return 1").await.text(), "1");
}

#[tokio::test]
async fn a_spinning_cell_stops_when_it_is_terminated_or_its_run_ends() {
    for terminate in [true, false] {
        let (gate, held) = (Gate::new(), Arc::new(()));
        let opener = gate.clone();
        let begun = tool("begun", true, move |_| {
            opener.open();
            async { "" }
        });
        let script = Script::new()
            .then(start("tools.begun(); for (;;);"))
            .then(Turn::new().wait(&gate).call("echo", json!({})));
        let script = if terminate { script.then_fn(on_cell("terminate", 0)) } else { script };
        let limits = CellLimits { cpu_time: Duration::MAX, ..CellLimits::default() };
        let played = play(script, |it| {
            it.dep(held.clone()).tool(begun).tool(echo("echo", false)).with(cells().limits(limits))
        })
        .await;

        assert_eq!(played.texts().concat().contains("was terminated"), terminate);
        assert_released(held, "for (;;);").await;
    }
}

#[tokio::test]
async fn a_memory_bomb_ends_at_the_memory_limit() {
    for code in [
        "const all = []; for (;;) all.push(new Array(1e4).fill(0))",
        "globalThis.list = null; for (;;) list = { list }",
        "let text = 'x'; for (;;) text = [text, text].join('')",
        "new ArrayBuffer(2 ** 30)",
        "const all = new Map(); for (let n = 0; ; n++) all.set(n, 'x'.repeat(100) + n)",
        "const all = []; for (;;) { all.push(new Array(1e3).fill(0)); await null }",
    ] {
        assert_contained(small(), code, "8388608 bytes of memory").await;
    }
    let roomy = output("return new ArrayBuffer(16 << 20).byteLength").await;
    assert_eq!(roomy.text(), "16777216");
}

#[tokio::test]
async fn a_script_that_catches_running_out_of_memory_still_ends() {
    let limits = CellLimits { memory: 0, ..short() };
    for code in [
        "let list; for (;;) try { for (;;) list = { list } } catch {}",
        "let list; const grow = async () => { list = { list } }; for (;;) try { grow() } catch {}",
    ] {
        assert_contained(limits, code, "passed its limit").await;
    }
}

#[tokio::test]
async fn deep_recursion_ends_at_the_stack_limit() {
    for stack in [0, CellLimits::default().stack, usize::MAX] {
        for code in [
            "const f = () => f() + 1; f()",
            "const f = async () => await f(); await f()",
            "const a = { get x() { return [1].map(() => this.x) } }; a.x",
            "const f = () => { console.log(); f() }; f()",
            "JSON.parse('['.repeat(1e6))",
            "eval('('.repeat(1e6))",
        ] {
            let limits = CellLimits { stack, ..CellLimits::default() };
            assert_contained(limits, code, "bytes of stack").await;
        }
    }
}

#[tokio::test]
async fn the_stack_limit_sets_how_deep_a_script_can_go() {
    let code = "const f = (n) => (n ? f(n - 1) + 1 : 0); return f(1000)";
    assert_eq!(output(code).await.text(), "1000");
    let shallow = CellLimits { stack: 0, ..CellLimits::default() };
    assert_fails(&*output_under(shallow, code).await, "262144 bytes of stack");
}

#[tokio::test]
async fn an_output_flood_ends_at_the_output_limit_and_keeps_what_fits() {
    let limits = CellLimits { output: 1000, media: 1000, ..CellLimits::default() };
    for code in [
        "for (;;) console.log('spam')",
        "for (;;) console.log()",
        "for (;;) try { console.log('spam') } catch {}",
        "return 'é'.repeat(1e6)",
    ] {
        assert_contained(limits, code, "1000 bytes of output").await;
    }
    assert_contained(limits, &format!("for (;;) image('{PNG}')"), "1000 bytes of images").await;
    let flood = output_under(limits, "for (;;) console.log('spam')").await;
    assert_eq!(flood.text().matches("spam").count(), 200);
    assert_fails(
        &*output("for (;;) console.log('x'.repeat(999))").await,
        "1048576 bytes of output",
    );
}

#[tokio::test]
async fn a_flood_of_calls_ends_at_the_limits_on_calls_and_input() {
    let limits = CellLimits { calls: 10, input: 1000, ..CellLimits::default() };
    assert_contained(limits, "for (;;) try { tools.echo() } catch {}", "10 tool calls").await;
    assert_contained(
        limits,
        "for (;;) await tools.echo({ a: 'x'.repeat(400) })",
        "1000 bytes of tool input",
    )
    .await;

    let setup =
        |it: hames_kernel::AgentBuilder| it.tool(echo("echo", true)).with(cells().limits(limits));
    assert_eq!(play([execute("for (;;) await tools.echo()")], setup).await.nested.len(), 10);
}

/// QuickJS aborts the process if settling an async function fails, so the edge is tried at many places.
#[tokio::test]
#[ignore = "slow; run it after updating the engine"]
async fn no_exact_point_of_running_out_crashes_the_host() {
    let codes = [
        "let l; const f = async () => { l = { l }; await null; return l }; for (;;) try { await f() } catch {}",
        "let l; const f = async () => { l = [l] }; for (;;) try { f() } catch {}",
        "let l; async function* g() { for (;;) try { yield l = { l } } catch {} } for await (const _ of g());",
        "let l; try { for (;;) l = { l } } catch {} for (;;) try { console.log(await tools.echo({ a: 1 })) } catch {}",
        "let l; try { for (;;) l = { l } } catch {} for (;;) try { new Promise(() => { for (;;) l = [l] }) } catch {}",
        "let l; for (;;) try { l = { l, r: new RegExp('a' + Math.random()), e: eval('() => 1'), m: new Map([[1, 2]]) } } catch {}",
        "const f = async () => { try { await f() } catch { await f() } }; await f()",
        "const f = async () => ({ get then() { f() } }); for (;;) await f()",
        "const f = () => { try { f() } catch { new Promise(f); tools.echo() } }; f()",
    ];
    for (step, code) in (0..40).flat_map(|step| codes.map(|code| (step, code))) {
        let limits = CellLimits {
            memory: (2 << 20) + step * 1032,
            stack: (256 << 10) + step * 136,
            cpu_time: Duration::from_millis(60 + step as u64),
            ..CellLimits::default()
        };
        println!("{step}: {code}");
        assert!(output_under(limits, code).await.is_error, "{code}");
    }
}
