//! No session is ever stuck: whatever came before, a plain new prompt is answered.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::*;

/// What happens to one prompt. The strict server's model reads it from the prompt.
#[derive(Clone, Copy, Debug)]
enum Mishap {
    AbortBeforeReply,
    AbortInReply,
    AbortInCall,
    RefusedPrompt,
    RefusedImage,
    RefusedResult,
    RefusedToolImage,
    ModelRefuses,
    ServerFails,
    WaitsForApproval,
    WaitsForJob,
    ProviderPauses,
    HugePrompt,
    HugeResult,
    ManyCalls,
    CutOff,
    /// The journal loses this many of its last records.
    Crash(usize),
}

fn mishap() -> impl Strategy<Value = Mishap> {
    use Mishap::*;
    let others = [
        AbortBeforeReply,
        AbortInReply,
        AbortInCall,
        RefusedPrompt,
        RefusedImage,
        RefusedResult,
        RefusedToolImage,
        ModelRefuses,
        ServerFails,
        WaitsForApproval,
        WaitsForJob,
        ProviderPauses,
        HugePrompt,
        HugeResult,
        ManyCalls,
        CutOff,
    ];
    prop_oneof![6 => prop::sample::select(others.to_vec()), 1 => (1..6_usize).prop_map(Crash)]
}

fn model(request: &Request) -> Turn {
    let seen = [said(&request.messages), results(&request.messages)].concat();
    if seen.iter().any(|text| text.contains("poison")) {
        return Turn::new().error(ErrorKind::InvalidRequest, "not allowed");
    }
    let last = request.messages.last().map(Message::text).unwrap_or_default();
    match last.rsplit(['\n', '#']).next().unwrap_or_default() {
        "AbortBeforeReply" => Turn::new().stall(),
        "AbortInReply" => Turn::new().text("Step 1").stall(),
        "AbortInCall" => calls(&["hang"]),
        "RefusedResult" => calls(&["toxic"]),
        "RefusedToolImage" => calls(&["bitmap"]),
        "ModelRefuses" => Turn::new().text("No.").stop(StopReason::Refusal),
        "ServerFails" => Turn::new().text("Hm").error(ErrorKind::Server, "down"),
        "WaitsForApproval" => calls(&["pay"]),
        "WaitsForJob" => calls(&["job"]),
        "ProviderPauses" => Turn::new().text("Searching.").stop(StopReason::Pause),
        "HugeResult" => calls(&["huge"]),
        "ManyCalls" => calls(&["small"; 40]),
        "CutOff" => Turn::new().cut_call("small", r#"{"a":"#),
        _ => "Fine.".into(),
    }
}

fn agent(server: &FauxServer, dialect: Dialect) -> Agent {
    let model = server.model_builder(dialect).retry(hames::protocol::RetryPolicy::none());
    let model = model.capabilities(|it| (it.context_window, it.max_output_tokens) = (8_000, 1_000));
    Agent::builder(model.build().unwrap())
        .tool(slow_tool("hang", |_, _| std::future::pending()))
        .tool(tool("toxic", |_, _| "poison"))
        .tool(tool("bitmap", |_, _| image("image/bmp", 9)))
        .tool(needing(Permission::Ask, filler("pay", 1)))
        .tool(tool("job", |_, _| Outcome::Pending(json!(1))))
        .tool(filler("huge", 200_000))
        .tool(filler("small", 2_000))
        .build()
        .unwrap()
}

async fn suffer(agent: &Agent, session: Session, mishap: Mishap) -> Session {
    let prompt: Message = match mishap {
        Mishap::RefusedPrompt => "poison".into(),
        Mishap::RefusedImage => with_media("Look", image("image/bmp", 9)),
        Mishap::HugePrompt => "p".repeat(200_000).into(),
        Mishap::Crash(_) => "#ManyCalls".into(),
        _ => format!("#{mishap:?}").into(),
    };
    let max_turns = if matches!(mishap, Mishap::ProviderPauses) { 1 } else { 4 };
    let mut run =
        agent.run(&session, Input::new(prompt).limits(Limits { max_turns, ..Limits::default() }));
    while let Some(event) = run.next().await {
        let aborts = match mishap {
            Mishap::AbortBeforeReply => matches!(event, RunEvent::ContextAssembled { .. }),
            Mishap::AbortInReply => event.text().is_some(),
            _ => matches!(&event, RunEvent::ToolDispatched { call, .. } if call.name == "hang"),
        };
        if aborts {
            run.handle().abort();
        }
    }
    let journal = session.export().await.unwrap();
    let lost = if let Mishap::Crash(lost) = mishap { lost } else { 0 };
    let lines: Vec<_> = journal.lines().collect();
    Session::import(&lines[..lines.len().saturating_sub(lost)].join("\n")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn after_any_mishaps_a_plain_prompt_is_answered_in_every_dialect(
        mishaps in prop::collection::vec(mishap(), 1..7),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for dialect in Dialect::ALL {
            let answer = runtime.block_on(async {
                let server = FauxServer::builder(Script::from_fn(model)).context_window(8_000);
                let server = server.start().await.unwrap();
                let (agent, mut session) = (agent(&server, dialect), Session::new());
                for mishap in &mishaps {
                    session = suffer(&agent, session, *mishap).await;
                }
                agent.run(&session, "#Hello").await.answer()
            });

            prop_assert_eq!(answer, Ok("Fine.".into()), "{}", dialect);
        }
    }
}
