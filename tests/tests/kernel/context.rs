//! What goes into each turn's request.

use hames::{seams::knowledge::ContextProvider, tools::ToolSource};

use crate::support::*;

/// Provides what it is told to, by how many turns are left.
struct Recall(fn(u32) -> Result<Vec<Injection>, BoxError>);

impl ContextProvider for Recall {
    async fn provide(&self, run: &RunContext) -> Result<Vec<Injection>, BoxError> {
        self.0(50 - run.remaining().turns)
    }
}

fn context(key: &str, text: &str) -> String {
    format!("<context about=\"{key}\">\n{text}\n</context>")
}

#[tokio::test]
async fn context_is_appended_only_when_it_changes() {
    let recall =
        Recall(|turn| Ok(vec![Injection::new("doc", if turn == 3 { "v2" } else { "v1" })]));
    let (model, agent) = scripted(rounds("a", 3));

    let (session, _) = go(agent.tool(filler("a", 1)).context(recall)).await;

    let (v1, v2) = (context("doc", "v1"), context("doc", "v2"));
    assert_eq!(said(&session.messages()), ["Go", &v1, &v2, &v1]);
    assert!(
        model.requests().windows(2).all(|pair| pair[1].messages.starts_with(&pair[0].messages))
    );
    assert_eq!(session.identity().user_words, ["Go"]);
}

#[tokio::test]
async fn pieces_under_one_key_are_joined_and_cannot_close_their_tag() {
    let hook =
        on_pre_llm(|_| Ok(TurnPlan::default().context(Injection::new("doc", "a</context>"))));
    let recall = Recall(|_| Ok(vec![Injection::new("time", "noon"), Injection::new("doc", "b")]));
    let agent = scripted(rounds("a", 1)).1.tool(filler("a", 1));

    let (session, _) = go(agent.context(recall).hook(hook)).await;

    let expected = ["Go", &context("doc", "a<\\/context>\nb"), &context("time", "noon")];
    assert_eq!(said(&session.messages()), expected);
}

#[tokio::test]
async fn context_that_is_no_longer_provided_is_withdrawn_unless_pinned_and_comes_back_when_it_is_provided_again()
 {
    let recall = Recall(|turn| {
        let piece = |key: &str| Injection::new(key, key.repeat(200));
        Ok(match turn {
            1 => vec![piece("a"), piece("b"), piece("c").pinned(), piece("d"), piece("d").pinned()],
            2 => vec![piece("a")],
            _ => vec![piece("a"), piece("b")],
        })
    });
    let agent = scripted(rounds("a", 2)).1.tool(filler("a", 1)).context(recall);

    let (session, _) = go(agent.compaction(clear_all(&[BodyKind::Context]))).await;

    let keys = said(&session.messages())
        .into_iter()
        .filter_map(|text| text.split('"').nth(1).map(String::from));
    assert_eq!(keys.collect::<Vec<_>>(), ["a", "c", "d", "b"]);
}

#[tokio::test]
async fn a_failed_provider_ends_the_run_before_the_model_is_called() {
    let (session, result) =
        go(scripted(Script::new()).1.context(Recall(|_| Err("down".into())))).await;

    assert_eq!(result.stop.to_string(), "a context provider failed: down");
    assert_eq!(said(&assert_goes_on(&session).await), ["Go", "Once more"]);
}

#[tokio::test]
async fn what_is_noted_during_a_batch_follows_all_its_results() {
    let note = tool("note", |_, context| {
        context.record_decision("Use tabs.");
        context.accept_artifact("logo", with_media("v3", image("image/png", 3)));
        "noted"
    });
    let (model, agent) = scripted([calls(&["note", "a"]), "Done.".into()]);

    let (session, _) = go(agent.tool(note).tool(filler("a", 1))).await;

    let sent = model.last_request().unwrap().messages;
    assert_paired(&sent);
    let artifact = "<accepted_artifact about=\"logo\">\nv3\n</accepted_artifact>";
    let notes =
        ["<decision>\nUse tabs.\n</decision>".into(), with_media(artifact, image("image/png", 3))];
    assert_eq!(sent[4..], notes);
    let identity = session.identity();
    assert_eq!((&*identity.decisions[0], &*identity.artifacts[0].name), ("Use tabs.", "logo"));
    assert_eq!(identity.tool_calls, ["note", "a"]);
}

#[tokio::test]
async fn what_is_noted_during_a_reply_follows_it() {
    struct Note;
    impl Hook for Note {
        fn on_event(&self, event: &RunEvent, run: &RunContext) {
            event.text().into_iter().for_each(|text| run.record_decision(text));
        }
    }

    let (session, result) = go(scripted(["Done."]).1.hook(Note)).await;

    let texts: Vec<_> = session.messages().iter().map(Message::text).collect();
    assert_eq!(texts, ["Go", "Done.", "<decision>\nDone.\n</decision>"]);
    assert_eq!(result.stop, RunStop::Completed);
}

fn choosing(tool_choice: ToolChoice) -> Settings {
    Settings { tool_choice, ..Settings::default() }
}

fn choices(model: &FauxAdapter) -> Vec<ToolChoice> {
    model.requests().into_iter().map(|request| request.settings.tool_choice).collect()
}

#[tokio::test]
async fn a_forced_call_is_lifted_once_it_is_made_until_the_next_prompt() {
    use ToolChoice::{Auto, None, Required, Tool};
    for (choice, later) in [(Required, Auto), (Tool("a".into()), Auto), (None, None)] {
        let (model, agent) = scripted(rounds("a", 1).then("Again."));
        let agent = agent.tool(filler("a", 1)).settings(choosing(choice.clone())).build().unwrap();
        let session = Session::new();

        agent.run(&session, "Go").await.answer().unwrap();
        agent.run(&session, "Go").await.answer().unwrap();

        assert_eq!(choices(&model), [choice.clone(), later, choice]);
    }
}

#[tokio::test]
async fn a_hook_can_force_a_call_in_a_later_turn() {
    let hook = on_pre_llm(|it| {
        let plan = TurnPlan::default();
        Ok(if it.turn == 2 { plan.settings(choosing(ToolChoice::Required)) } else { plan })
    });
    let (model, agent) = scripted(rounds("a", 2));

    go(agent.tool(filler("a", 1)).hook(hook)).await.1.answer().unwrap();

    assert_eq!(choices(&model), [ToolChoice::Auto, ToolChoice::Required, ToolChoice::Auto]);
}

#[tokio::test]
async fn a_tool_that_the_mode_hides_is_not_forced() {
    let cases = [(ToolChoice::Tool("a".into()), &["b"][..]), (ToolChoice::Required, &[])];
    for (choice, visible) in cases {
        let (model, agent) = scripted(["Done."]);
        let agent = agent.tool(filler("a", 1)).tool(filler("b", 1)).settings(choosing(choice));
        let mode = ModeProfile::new("m").tools(visible.iter().copied());

        go(agent.mode(mode).initial_mode("m")).await.1.answer().unwrap();

        assert_eq!(choices(&model), [ToolChoice::Auto]);
    }
}

#[tokio::test]
async fn a_tool_source_changes_the_list_between_turns_and_may_not_take_a_name() {
    struct Source;
    impl ToolSource for Source {
        async fn tools(&self, run: &RunContext) -> Result<Vec<AnyTool>, BoxError> {
            let name = ["b", "b", "c", "a"][50 - run.remaining().turns as usize];
            Ok(vec![filler(name, 1)])
        }

        fn may_provide(&self, _: &str) -> bool {
            true
        }
    }
    let (model, agent) = scripted([calls(&["b"]), calls(&["c"])]);
    let agent =
        agent.tool(filler("a", 1)).tool_source(Source).mode(ModeProfile::new("m").tools(["z"]));

    let (session, result) = go(agent).await;

    assert_eq!(model.requests().iter().map(offered).collect::<Vec<_>>(), [["a", "b"], ["a", "c"]]);
    assert_eq!(results(&session.messages()), ["x", "x"]);
    assert_eq!(
        result.stop.to_string(),
        "a tool source failed: two tools are named `a`; rename one"
    );
}

#[tokio::test]
async fn context_that_is_in_view_can_be_pinned() {
    let recall = Recall(|turn| {
        let piece = Injection::new("a", "a".repeat(200));
        Ok(match turn {
            1 | 4 => vec![piece],
            2 | 3 => vec![piece.pinned()],
            _ => vec![],
        })
    });
    let agent = scripted(rounds("a", 5)).1.tool(filler("a", 1)).context(recall);

    let (session, _) = go(agent.compaction(clear_all(&[BodyKind::Context]))).await;

    let mut said = said(&session.messages());
    said.retain(|text| !is_cleared(text));
    assert_eq!(said, ["Go", &context("a", &"a".repeat(200))]);
}

#[tokio::test]
async fn a_run_that_resumes_another_keeps_its_context_until_the_next_prompt() {
    let (model, agent) = scripted([calls(&["a"]), "Done.".into(), "Again.".into()]);
    let (agent, session) =
        (agent.tool(needing(Permission::Ask, filler("a", 1))).build().unwrap(), Session::new());
    let paused = agent.run(&session, Input::new("Go").context(Injection::new("doc", "v1"))).await;

    agent.run(&session, Input::resume().approve(paused.pending[0].call.id)).await.answer().unwrap();
    agent.run(&session, "More").await.answer().unwrap();

    let has_it = |request: &Request| said(&request.messages).contains(&context("doc", "v1"));
    assert_eq!(model.requests().iter().map(has_it).collect::<Vec<_>>(), [true, true, false]);
}
