//! `cargo xtask sweep`: our workloads under every fault, against the strict server.

use std::{process::ExitCode, sync::Arc};

use hames::{
    Agent, AgentBuilder, Awaiting, BackgroundAgents, BoxError, Child, Dep, Input,
    MicroCompactPolicy, ModeProfile, Outcome, Pending, RunStop, Session, ToolContext,
    protocol::{Dialect, Request},
    sub_agent_tool, tool,
};
use hames_eval::{
    FauxServer, Script, Turn,
    sweep::{Ending, Interruption, Report, Sweep, Workload},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

/// Aborts, drops and crashes each workload at every event and journal write, and resumes it.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these workloads.
    workloads: Vec<String>,
}

/// Among a story's prompts, this one is sent as a signal.
const SIGNAL: &str = "Ding.";

struct Story {
    name: &'static str,
    dialect: Dialect,
    prompts: &'static [&'static str],
    /// The user's words that are in view at the end, if they are not the prompts.
    words: Option<&'static [&'static str]>,
    turns: Vec<Turn>,
    setup: fn(AgentBuilder, Child) -> AgentBuilder,
}

fn calls(tools: &[&str]) -> Turn {
    let call = |turn: Turn, tool: &&str| match *tool {
        "clerk" => turn.call(*tool, json!({ "task": "Settle up." })),
        _ => turn.call(*tool, json!({})),
    };
    tools.iter().fold(Turn::new(), call)
}

fn stories() -> Vec<Story> {
    let story = |name, dialect, turns: &[Turn], setup| {
        let turns = turns.iter().cloned().chain(["Done.".into()]).collect();
        Story { name, dialect, prompts: &["Go."], words: None, turns, setup }
    };
    let thinks = |tool| Turn::new().thinking("Hm.").call(tool, json!({}));
    let batch = calls(&["look", "look", "save", "nest"]);
    let looks = [thinks("look"), "Seen.".into(), thinks("look")];
    vec![
        story("batch", Dialect::Gemini, &[batch], |agent, _| agent),
        story("pause", Dialect::Anthropic, &[calls(&["note", "ship", "pay", "pay"])], |it, _| it),
        story("child", Dialect::OpenAiResponses, &[calls(&["clerk"])], |agent, clerk| {
            agent.tool(sub_agent_tool(clerk, "Settles up."))
        }),
        story("background", Dialect::OpenAiChat, &[calls(&["clerk"])], |agent, clerk| {
            agent.with(BackgroundAgents::new().child(clerk, "Settles up."))
        }),
        story("mode_stop", Dialect::OpenAiChat, &[calls(&["note"])], |agent, _| {
            let mode = ModeProfile::new("once").stop_when(|turn| !turn.calls.is_empty());
            agent.mode(mode).initial_mode("once")
        }),
        Story {
            prompts: &["Look.", "Look again."],
            ..story("compaction", Dialect::Anthropic, &looks, |agent, _| {
                let policy = MicroCompactPolicy::default();
                agent.compaction(MicroCompactPolicy { every_turn: true, keep_recent: 0, ..policy })
            })
        },
        story("amend", Dialect::OpenAiChat, &[calls(&["pay"])], |agent, _| agent),
        story("checkpoint", Dialect::OpenAiChat, &[calls(&["dump"])], |agent, _| agent.tool(dump)),
        Story {
            words: Some(&["Go.", "Thanks."]),
            ..story("job", Dialect::Anthropic, &[calls(&["ship"])], |agent, _| agent)
        },
        Story {
            prompts: &["Go.", SIGNAL],
            words: Some(&["Go."]),
            ..story("signal", Dialect::Gemini, &[], |agent, _| agent)
        },
        Story {
            prompts: &["Go.", "Undo."],
            words: Some(&["Go."]),
            ..story("rewind", Dialect::Anthropic, &["Hm.".into(), calls(&["note"])], |agent, _| {
                agent
            })
        },
        Story {
            prompts: &["Secret.", "Go."],
            words: Some(&["[erased]", "Go."]),
            ..story("erase", Dialect::Anthropic, &[thinks("look")], |agent, _| agent)
        },
        Story {
            prompts: &["Go.", "Old.", "New."],
            words: Some(&["Go.", "New."]),
            ..story("condense", Dialect::OpenAiChat, &[], |agent, _| agent)
        },
    ]
}

/// The idempotency keys of the effects that must not repeat.
#[derive(Clone, Default)]
struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    fn keys(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock()
    }

    fn add(&self, context: &ToolContext) {
        self.keys().push(context.idempotency_key());
    }

    fn has_repeat(&self) -> bool {
        let keys = self.keys();
        keys.iter().enumerate().any(|(place, key)| keys[..place].contains(key))
    }
}

/// Reads the shelves.
#[tool(read_only)]
async fn look() -> String {
    "Tea, rice and lamp oil. ".repeat(40)
}

/// Reads the whole ledger.
#[tool(read_only)]
async fn dump() -> String {
    "Tea, rice and lamp oil. ".repeat(12_000)
}

/// Overwrites the day's total.
#[tool(idempotent)]
async fn save() -> &'static str {
    "Saved."
}

/// Adds a line to the book.
#[tool]
async fn note(effects: Dep<Effects>, context: &ToolContext) -> &'static str {
    effects.add(context);
    "Noted."
}

/// Adds a line through `note`.
#[tool]
async fn nest(context: &ToolContext) -> String {
    context.call("note", json!({})).await.text()
}

/// Pays a bill.
#[tool(permission = ask)]
async fn pay(effects: Dep<Effects>, context: &ToolContext) -> &'static str {
    effects.add(context);
    "Paid."
}

/// Sends a parcel, which takes days.
#[tool]
async fn ship(effects: Dep<Effects>, context: &ToolContext) -> Outcome {
    effects.add(context);
    Outcome::Pending(json!("parcel 7"))
}

struct World {
    keeper: FauxServer,
    clerk: FauxServer,
    effects: Effects,
}

impl Workload for Story {
    type World = World;

    async fn world(&self) -> Result<World, BoxError> {
        let keeper = FauxServer::start(Script::positional(self.turns.clone())).await?;
        let clerk = Script::positional([calls(&["note", "pay"]), "Settled.".into()]);
        Ok(World { keeper, clerk: FauxServer::start(clerk).await?, effects: Effects::default() })
    }

    async fn agent(&self, world: &World) -> Result<Agent, BoxError> {
        let clerk =
            Agent::builder(world.clerk.model(self.dialect)?).tool(note).tool(pay).build()?;
        let keeper = Agent::builder(world.keeper.model(self.dialect)?).dep(world.effects.clone());
        let keeper = keeper.tool(look).tool(save).tool(note).tool(nest).tool(pay).tool(ship);
        Ok((self.setup)(keeper, Child::new("clerk", clerk).forward_approvals(true)).build()?)
    }

    fn prompts(&self) -> Vec<Input> {
        let input = |text: &&str| {
            if *text == SIGNAL { Input::signal("timer", SIGNAL) } else { Input::new(*text) }
        };
        self.prompts.iter().map(input).collect()
    }

    async fn maintain(&self, _: &World, session: &Session) -> Result<(), BoxError> {
        let said = session.conversation(None, 99).await?;
        let id = |text: &str| said.iter().find(|it| it.message.text() == text).map(|it| it.id);
        let in_view = |text: &str| session.identity().user_words.iter().any(|it| it == text);
        match (session.last_stop(), id("Undo."), id("Secret.")) {
            (Some(RunStop::Completed), Some(prompt), _) => session.rewind(prompt).await?,
            (Some(RunStop::Completed), _, Some(message)) => session.erase(message).await?,
            (Some(RunStop::Completed), ..) if in_view("Old.") && in_view("New.") => {
                session.edit(|notes| notes.condense(.., "They spoke.")).await??;
            }
            _ => {}
        }
        Ok(())
    }

    fn answer(&self, world: &World, pending: &[Pending]) -> Input {
        let thanks =
            |request: &Request| request.messages.iter().any(|it| it.text().contains("Thanks."));
        if self.name == "job" && !world.keeper.requests().iter().any(thanks) {
            return "Thanks.".into();
        }
        pending.iter().fold(Input::resume(), |input, Pending { call, awaiting, .. }| match awaiting
        {
            Awaiting::Result { ticket } => input.deliver(call.id, ticket.to_string()),
            _ if self.name == "amend" => input.approve_with(call.id, json!({})).by("the keeper"),
            _ => input.approve(call.id),
        })
    }

    async fn check(&self, world: &World, ending: &Ending) -> Result<(), BoxError> {
        if let Some(rejection) = world.keeper.rejections().pop().or(world.clerk.rejections().pop())
        {
            return Err(rejection.into());
        }
        if world.effects.has_repeat() {
            return Err("an effect was repeated".into());
        }
        // Resuming an aborted run is a decision to go on; a crash must change nothing.
        let was_aborted = ending.point.is_some_and(|point| {
            matches!(point.interruption, Interruption::Abort | Interruption::Drop)
        });
        // A job that was aborted or lost in a crash is never thanked for.
        let words = ending.session.identity().user_words;
        let never_paused = self.name == "job" && ending.point.is_some() && words == self.prompts;
        if words != self.words.unwrap_or(self.prompts) && !never_paused {
            return Err(format!("a prompt was lost or repeated: {words:?}").into());
        }
        match ending.stop {
            RunStop::ModeStop { .. } => Ok(()),
            _ if self.name == "mode_stop" && !was_aborted => Err("it went past its stop".into()),
            _ => ending.completed(),
        }
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut stories = stories();
    let known: Vec<_> = stories.iter().map(|story| story.name).collect();
    if let Some(unknown) = args.workloads.iter().find(|name| !known.contains(&name.as_str())) {
        anyhow::bail!("there is no workload `{unknown}`; there are {}", known.join(", "));
    }
    stories.retain(|it| args.workloads.is_empty() || args.workloads.iter().any(|n| n == it.name));

    let mut reports = Vec::new();
    for story in stories {
        let name = story.name;
        let report = Sweep::new().run(story).await;
        println!("{name}: {report}");
        reports.push(report);
    }
    let passed: usize = reports.iter().map(|report| report.passed).sum();
    let failed: usize = reports.iter().map(|report| report.failures.len()).sum();
    println!("{passed} passed, {failed} failed");
    Ok(if reports.iter().all(Report::is_green) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
