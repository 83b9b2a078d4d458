//! What a script has, lacks and prints.

use crate::support::*;

#[tokio::test]
async fn values_are_printed_as_text_or_json() {
    let code = r#"
        const shared = { n: 1n }, ring = { a: shared, b: shared };
        ring.self = ring;
        console.log("Tromsø 🌧", 1.5, null, undefined, "\ud800");
        console.error(new Map([["k", new Set([NaN])]]), ring, new TypeError("no"), tools.echo());
        return { ok: [true] };"#;
    let printed = "Tromsø 🌧 1.5 null undefined \u{fffd}\n\
        [[\"k\",[\"NaN\"]]] {\"a\":{\"n\":\"1\"},\"b\":{\"n\":\"1\"},\"self\":\"[circular]\"} \
        TypeError: no \"[Promise: await it]\"";
    let pieces = [printed, r#"{"ok":[true]}"#].map(hames_protocol::Content::text);
    assert_eq!(output(code).await.content, pieces);
    assert_eq!(output("// nothing").await.text(), "The cell finished with no new output.");
}

#[tokio::test]
async fn errors_name_their_lines_and_keep_the_output() {
    let thrown = output("console.log('first');\r\nfunction f() {\r\n  null.x;\r\n}\r\nf();").await;
    assert_eq!(
        thrown.text(),
        "Uncaught TypeError: cannot read property 'x' of null\n  at line 3: null.x;\n  at line 5: f();\nOutput:\nfirst"
    );
    for (code, words) in [
        ("let a = 1;\nlet b = ;\n", "at line 2: let b = ;"),
        ("if (true) {\n  return 1;", "at line 2: return 1;"),
        ("throw { code: 7 }", r#"Uncaught {"code":7}"#),
        ("throw Symbol()", "cannot be shown"),
        ("setTimeout(() => {\n  missing();\n})", "at line 2: missing();"),
        ("tools.missing()", "there is no tool `missing`"),
        ("await new Promise(() => {})", "nothing can settle"),
        ("image({ type: 'image/png', data: btoa('text') })", "takes a PNG"),
        (
            "let a = []; for (let i = 0; i < 200; i++) a = [a]; await tools.echo({ a })",
            "invalid input",
        ),
    ] {
        assert_fails(&*output(code).await, words);
    }
}

#[tokio::test]
async fn a_failure_that_is_handled_late_is_no_error() {
    let code = "const call = tools.missing(); await tools.echo(); await sleep(5);
        try { await call } catch (error) { return error.name }";
    assert_eq!(output(code).await.text(), "ToolError");
}

#[tokio::test]
async fn a_cell_ends_only_when_its_timers_and_calls_have() {
    let code = "setTimeout(() => tools.echo({ n: 2 }).then(console.log), 20);
        clearTimeout(setTimeout(console.log, 1, 'cleared'));
        console.log(1)";
    assert_eq!(output(code).await.text(), "1\n{\"n\":2}");
}

#[tokio::test]
async fn a_script_has_no_files_network_environment_or_imports() {
    let code = "return ['require', 'process', 'fetch', 'std', 'os', 'native'].filter((it) => eval(`typeof ${it}`) != 'undefined')";
    assert_eq!(output(code).await.text(), "[]");
    for module in ["qjs:std", "os", "./Cargo.toml"] {
        assert_fails(&*output(&format!("await import('{module}')")).await, "could not load module");
    }
}

#[tokio::test]
async fn cells_share_no_state() {
    let script = [execute("globalThis.kept = 1"), execute("return typeof kept")];
    assert_eq!(play(script, |it| it.with(cells())).await.texts()[1], "undefined");
}

#[tokio::test]
async fn a_script_can_list_the_tools_that_it_may_call() {
    let listed =
        output("return ['echo', 'execute', 'wait'].map((it) => Object.keys(tools).includes(it))")
            .await;
    assert_eq!(listed.text(), "[true,false,false]");
}
