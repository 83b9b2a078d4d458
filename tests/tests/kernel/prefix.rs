//! Each request extends the last, except at a recorded edit, and no voided reasoning is sent.

use hames::{Adapter, journal::Entry};

use crate::support::*;

fn reasoned(tool: &str) -> Turn {
    Turn::new().thinking("Hm.").call(tool, json!({}))
}

fn busy_agent(model: impl Adapter) -> Agent {
    let toggle = tool("toggle", |_, context| {
        let change = context.mode().map_or(ModeChange::Push("plan".into()), |_| ModeChange::Pop);
        context.change_mode(change).unwrap();
        context.record_decision("Changed the mode.");
        "ok"
    });
    let clock = on_pre_llm(|it| {
        Ok(TurnPlan::default().context(Injection::new("clock", format!("{:200}", it.turn / 2))))
    });
    let plan = ModeProfile::new("plan").overlay("Plan.").tools(["a", "toggle"]);
    let agent = Agent::builder(model).instructions("Be brief.").hook(clock).mode(plan);
    agent.tool(filler("a", 2_000)).tool(filler("big", 9_000)).tool(toggle).build().unwrap()
}

/// How many requests, the first aside, follow an edit.
async fn edits(session: &Session) -> usize {
    let (mut edited, mut count) = (false, 0);
    for record in session.records().await.unwrap() {
        match record.entry {
            Entry::Framed { .. } | Entry::Compacted { .. } => edited = true,
            Entry::Requested { .. } => count += usize::from(std::mem::take(&mut edited)),
            _ => {}
        }
    }
    count - 1
}

#[tokio::test]
async fn compaction_modes_context_and_a_restart_draw_no_400_and_break_the_prefix_only_at_edits() {
    for dialect in Dialect::ALL {
        let round =
            ["a", "a", "big", "a", "toggle", "a", "a", "a", "a", "a", "toggle", "a", "a", "a"];
        let run =
            round.map(reasoned).into_iter().chain([Turn::new().thinking("So.").text("Done.")]);
        let script: Script = run.clone().chain(run).collect();
        let server = FauxServer::builder(script).context_window(8_000).start().await.unwrap();
        let mut session = Session::new();

        for _ in 0..2 {
            let result = busy_agent(server.model(dialect).unwrap()).run(&session, "Go").await;
            assert_eq!(result.stop, RunStop::Completed, "{dialect}");
            session = Session::import(&session.export().await.unwrap()).unwrap();
        }

        assert_eq!(server.rejections(), [], "{dialect}");
        assert!(compactions(&session).await.len() >= 2);
        assert_eq!(server.prefix_breaks(), edits(&session).await, "{dialect}");
    }
}

#[tokio::test]
async fn reasoning_is_sent_until_an_edit_and_the_server_would_refuse_it_after() {
    let script = ["a", "a", "toggle", "a"].map(reasoned).into_iter().collect::<Script>();
    let server = FauxServer::start(script.then("Done.").then("Again.")).await.unwrap();
    let (model, session) = (server.model(Dialect::Anthropic).unwrap(), Session::new());

    busy_agent(model.clone()).run(&session, "Go").await.answer().unwrap();

    let thoughts = |request: &Request| {
        request
            .messages
            .iter()
            .flat_map(Message::parts)
            .filter(|it| matches!(it, Part::Thinking { .. }))
            .count()
    };
    assert_eq!(server.requests().iter().map(thoughts).collect::<Vec<_>>(), [0, 1, 2, 0, 1]);
    let mut edited = Request::new(session.messages());
    edited.messages.push("More".into());
    edited.tools = server.last_request().unwrap().tools;
    assert_eq!(server.rejections(), []);
    model.stream(edited).await;
    let error = server.rejections().remove(0);
    assert!(error.message.contains("bound to a different conversation"), "{error}");
}

#[tokio::test]
async fn a_mode_that_changes_neither_prompt_nor_tools_is_no_edit() {
    let server = FauxServer::start([reasoned("lock"), "Done.".into()]).await.unwrap();
    let lock = tool("lock", |_, context| {
        format!("{:?}", context.change_mode(ModeChange::Push("locked".into())))
    });
    let agent = Agent::builder(server.model(Dialect::Anthropic).unwrap()).tool(lock);

    let (session, _) =
        go(agent.mode(ModeProfile::new("locked").permission(Permission::Deny))).await;

    assert_eq!((server.prefix_breaks(), session.identity().modes), (0, vec!["locked".into()]));
}
