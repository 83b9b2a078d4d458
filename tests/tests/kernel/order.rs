//! The order of events and hooks in a whole run.

use hames::{
    PostTool, PreLlm, PreTool,
    hooks::{Paused, PostCompact, PreCompact, PreStop, Stopped},
    session::Tagged,
};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Planned(u8);

impl Tagged for Planned {
    const TAG: &'static str = "planned";
}

struct Trace(Log);

fn describe(event: &RunEvent) -> String {
    let json = serde_json::to_value(event).unwrap();
    assert_eq!(&serde_json::from_value::<RunEvent>(json.clone()).unwrap(), event);
    let details = [
        "/type",
        "/turn",
        "/source/type",
        "/model",
        "/event/type",
        "/call/name",
        "/reason",
        "/mode",
        "/notice/tag",
        "/result/stop/type",
    ];
    let words = details.iter().filter_map(|path| json.pointer(path));
    words.map(|word| word.to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

impl Hook for Trace {
    async fn on_pre_llm(&self, turn: PreLlm<'_>) -> HookResult<TurnPlan> {
        self.0.push(format!("on_pre_llm {}", turn.turn));
        Ok(TurnPlan::default().context(Injection::new("clock", "noon")))
    }

    fn on_event(&self, event: &RunEvent, _: &RunContext) {
        self.0.push(format!("    {}", describe(event)));
    }

    async fn on_pre_tool(&self, tool: PreTool<'_>) -> HookResult<Verdict> {
        self.0.push(format!("on_pre_tool {}", tool.call.name));
        Ok(Verdict::Allow)
    }

    async fn on_post_tool(&self, tool: PostTool<'_>) -> HookResult<AfterTool> {
        self.0.push(format!("on_post_tool {}", tool.call.name));
        Ok(AfterTool::default())
    }

    async fn on_pre_compact(&self, plan: PreCompact<'_>) -> HookResult<BeforeCompact> {
        self.0.push(format!("on_pre_compact {}", plan.clearings.len()));
        Ok(BeforeCompact::Proceed)
    }

    async fn on_post_compact(&self, done: PostCompact<'_>) -> HookResult<()> {
        self.0.push(format!("on_post_compact {}", done.clearings.len()));
        Ok(())
    }

    async fn on_pre_stop(&self, end: PreStop<'_>) -> HookResult<BeforeStop> {
        self.0.push(format!("on_pre_stop {}", end.stop));
        Ok(BeforeStop::Stop)
    }

    async fn on_pause(&self, pause: Paused<'_>) -> HookResult<()> {
        self.0.push(format!("on_pause {}", pause.pending[0].call.name));
        Ok(())
    }

    async fn on_stop(&self, end: Stopped<'_>) -> HookResult<()> {
        self.0.push(format!("on_stop {}", end.result.stop));
        Ok(())
    }
}

#[tokio::test]
async fn events_and_hooks_come_in_the_documented_order() {
    let log: Log = Log::new();
    let plan = slow_tool("plan", |_, context| async move {
        context.progress("half way");
        context.change_mode(ModeChange::Push("act".into())).unwrap();
        context.emit(Planned(3)).await.unwrap();
        "x".repeat(400).into()
    });
    let first = Turn::new().thinking("Hm.").text("Planning.").call("plan", json!({}));
    let agent = scripted([first, calls(&["write"]), "Done.".into()])
        .1
        .tool(plan)
        .tool(filler("write", 2))
        .mode(ModeProfile::new("act").permission(Permission::Ask))
        .compaction(MicroCompactPolicy { every_turn: true, keep_recent: 1, ..Default::default() })
        .hook(Trace(log.clone()))
        .build()
        .unwrap();
    let session = Session::new();

    let (mut events, paused) = watch(agent.run(&session, "Go")).await;
    let approval = Input::resume().approve(paused.pending[0].call.id);
    events.extend(watch(agent.run(&session, approval)).await.0);

    let trace = log.take();
    insta::assert_snapshot!(trace.join("\n"));
    let hooks_saw = trace.iter().filter_map(|line| line.strip_prefix("    "));
    let hooks_saw: Vec<_> = hooks_saw.filter(|line| !line.starts_with("run_end")).collect();
    assert_eq!(events.iter().map(describe).collect::<Vec<_>>(), hooks_saw);
    let notices = events.iter().filter_map(|event| match event {
        RunEvent::Notice { notice } => notice.get::<Planned>(),
        _ => None,
    });
    assert_eq!(notices.collect::<Vec<_>>(), [Planned(3)]);
}
