//! A script's calls take the model's path.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use hames_cells::{QuickJs, Sandbox};
use hames_eval::Turn;
use hames_kernel::{
    seams::surface::{Approver, Decision},
    *,
};
use hames_protocol::{Content, Media, ToolSpec};
use serde_json::json;
use tokio::sync::Barrier;

use crate::support::*;

const HUNDRED: &str = "const all = Array.from({ length: 100 }, (_, n) => tools.work({ n }));
    return (await Promise.all(all)).reduce((sum, it) => sum + JSON.parse(it).n, 0)";

#[tokio::test]
async fn one_script_makes_a_hundred_calls_in_one_turn_and_safe_ones_overlap() {
    // No call returns until ten are running.
    let barrier = Arc::new(Barrier::new(10));
    let work = tool("work", true, move |input| {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            input.to_string()
        }
    });
    let played = play([execute(HUNDRED)], |it| it.tool(work).with(cells())).await;

    assert_eq!((played.texts(), played.result.turns), (vec!["4950".into()], 2));
    let parents: Vec<_> = played.nested.iter().map(|it| it.call.parent).collect();
    assert_eq!(parents, [Some(played.calls[0].id); 100]);
    assert_eq!(seen(&played.model.last_request().unwrap()), ["4950"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn unsafe_calls_never_overlap_and_one_lane_is_enough() {
    for max_parallel_calls in [1, 32] {
        let running = Arc::new(AtomicUsize::new(0));
        let work = tool("work", false, move |input| {
            let running = running.clone();
            async move {
                assert_eq!(running.fetch_add(1, SeqCst), 0);
                tokio::task::yield_now().await;
                running.fetch_sub(1, SeqCst);
                input.to_string()
            }
        });
        let limits = Limits { max_parallel_calls, ..Limits::default() };
        let played =
            play([execute(HUNDRED)], |it| it.limits(limits).tool(work).with(cells())).await;
        assert_eq!(played.texts(), ["4950"]);
    }
}

struct Forbid;

impl Hook for Forbid {
    async fn on_pre_tool(&self, call: PreTool<'_>) -> HookResult<Verdict> {
        Ok(if call.call.name == "hooked" { Verdict::Deny("no".into()) } else { Verdict::Allow })
    }
}

#[tokio::test]
async fn a_denied_or_hidden_tool_answers_a_script_as_it_answers_the_model() {
    for name in ["hidden", "denied", "hooked", "write", "unheard_of"] {
        let ran = Arc::new(AtomicUsize::new(0));
        let counted = |name: &str, read_only| {
            let ran = ran.clone();
            tool(name, read_only, move |_| std::future::ready(ran.fetch_add(1, SeqCst).to_string()))
        };
        let plan = ModeProfile::new("plan")
            .tools(["execute", "denied", "hooked", "write"])
            .permission(Permission::Deny);
        let script = [
            Turn::new().call(name, json!({})),
            execute(&format!("return (await tools.{name}.raw()).text")),
        ];
        let played = play(script, |it| {
            it.tool(counted("hidden", true))
                .tool(counted("denied", true).configure(|it| it.permission = Permission::Deny))
                .tool(counted("hooked", true))
                .tool(counted("write", false))
                .hook(Forbid)
                .mode(plan)
                .initial_mode("plan")
                .with(cells())
        })
        .await;

        assert!(played.outputs[0].is_error, "{name}");
        assert_eq!((&played.texts()[1], ran.load(SeqCst)), (&played.texts()[0], 0));
    }
}

struct Yes;

impl Approver for Yes {
    async fn approve(&self, _: &Pending, _: &RunContext) -> Result<Decision, BoxError> {
        Ok(Decision::Allow)
    }
}

#[tokio::test]
async fn a_nested_ask_goes_to_the_approver_and_is_denied_without_one() {
    let setup = |it: AgentBuilder| {
        it.tool(echo("pay", false).configure(|it| it.permission = Permission::Ask)).with(cells())
    };
    let script = || [execute("\nreturn await tools.pay()")];

    let alone = play(script(), setup).await;
    assert_eq!(alone.result.stop, RunStop::Completed);
    assert_fails(&alone.outputs[0], "needs approval");
    assert_fails(&alone.outputs[0], "at line 2: return await tools.pay()");
    assert_eq!(play(script(), |it| setup(it).approver(Yes)).await.texts(), ["{}"]);
}

#[tokio::test]
async fn a_script_spends_the_runs_budget_of_calls() {
    let limits = Limits { max_tool_calls: Some(6), ..Limits::default() };
    let script = [execute("for (;;) await tools.work()")];
    let played = play(script, |it| it.limits(limits).tool(echo("work", true)).with(cells())).await;

    assert_eq!(played.result.stop, RunStop::BudgetExceeded { budget: Budget::ToolCalls });
    assert_eq!(played.nested.iter().filter(|it| !it.output.is_error).count(), 5);
}

#[tokio::test]
async fn a_script_cannot_start_cells() {
    for name in ["execute", "Execute"] {
        let nested = output(&format!("await tools.{name}({{ code: 'return 1' }})")).await;
        assert_fails(&nested, "only the model can");
    }
}

#[tokio::test]
async fn a_script_gets_a_results_media_and_never_its_details() {
    let pixel = Media::from_base64("image/png", PNG);
    let shot = ToolOutput::new("A dot.").with_media(pixel.clone()).with_details(json!("private"));
    let shot = tool("shot", true, move |_| std::future::ready(shot.clone()));
    let code = "const { media, ...rest } = await tools.shot.raw(); image(media[0]); return rest";
    let played = play([execute(code)], |it| it.tool(shot).with(cells())).await;

    let rest = Content::text(r#"{"text":"A dot.","isError":false}"#);
    assert_eq!(played.outputs[0].content, [Content::Media(pixel), rest]);
}

/// Gives one more tool each time that it is asked.
#[derive(Default)]
struct Growing(AtomicUsize);

impl ToolSource for Growing {
    async fn tools(&self, _: &RunContext) -> Result<Vec<AnyTool>, BoxError> {
        Ok((0..=self.0.fetch_add(1, SeqCst)).map(|n| echo(&format!("new{n}"), true)).collect())
    }
}

#[tokio::test]
async fn each_turn_the_model_is_told_the_signatures_of_that_turns_tools() {
    let script = [execute("return 1")];
    let played = play(script, |it| it.tool_source(Growing::default()).with(cells())).await;

    for request in played.model.requests() {
        let told =
            request.messages.iter().rev().map(|it| it.text()).find(|it| it.contains("tools."));
        let offered = request.tools.iter().filter(|it| it.name().starts_with("new"));
        let signatures: Vec<_> = offered.map(|it| QuickJs.signature(it)).collect();
        assert!(told.unwrap().contains(&format!("now:\n{}", signatures.join("\n"))));
    }
}

#[tokio::test]
async fn a_hidden_tool_is_in_no_signature_and_hidden_cells_add_nothing() {
    for (visible, signatures) in [(["execute", "shown"], 1), (["secret", "shown"], 0)] {
        let played = play([Turn::from("Hi.")], |it| {
            let it = it.tool(echo("shown", true)).tool(echo("secret", true)).with(cells());
            it.mode(ModeProfile::new("few").tools(visible)).initial_mode("few")
        })
        .await;
        let sent = format!("{:?}", played.model.last_request().unwrap().messages);
        assert_eq!(
            (sent.matches("tools.shown(").count(), sent.contains("secret")),
            (signatures, false)
        );
    }
}

#[test]
fn a_signature_shows_types_and_ends_on_a_schema_that_recurses() {
    let schema = json!({
        "type": "object",
        "properties": {
            "a-b": {"type": ["integer", "null"]},
            "items": {"type": "array", "items": {"$ref": "#/$defs/Size"}},
            "more": {"anyOf": [{"type": "object", "additionalProperties": {"type": "boolean"}}, {"const": 0}]},
        },
        "required": ["items"],
        "$defs": {"Size": {"enum": ["s", "m"]}},
    });
    assert_eq!(
        QuickJs.signature(&ToolSpec::new("get-it", "", schema)),
        r#"tools["get-it"](input: {"a-b"?: number | null, items: Array<"s" | "m">, more?: Record<string, boolean> | 0}): Promise<string>"#
    );
    let fields: serde_json::Map<_, _> =
        (0..50).map(|n| (format!("f{n}"), json!({"$ref": "#"}))).collect();
    let tree = QuickJs.signature(&ToolSpec::new("tree", "", json!({"properties": fields})));
    assert!(tree.len() < 20_000, "{}", tree.len());
}
