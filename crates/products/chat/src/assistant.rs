//! The agent: its instructions, tools, modes and who approves.

use std::collections::BTreeSet;

use hames::{
    Adapter, BuildError, Pending, RunContext, Skills,
    prelude::*,
    seams::surface::{Approver, Decision},
    session::Tagged,
};
use hames_skills::SkillFolder;
use serde::{Deserialize, Serialize};

use crate::notes::{Notebook, delete_note, find_notes, save_note};

pub(crate) fn build(
    model: impl Adapter,
    notebook: Notebook,
    skills: SkillFolder,
) -> Result<Agent, BuildError> {
    let plan = ModeProfile::new(Mode::Plan.name())
        .overlay("The user chose plan mode: you can change nothing. Say what you would do.")
        .tools(["find_notes", Skills::LOAD, Skills::FIND]);
    Agent::builder(model)
        .name("chat")
        .instructions("You are a helpful assistant who keeps the user's notes. Be brief.")
        .tool(save_note)
        .tool(find_notes)
        .tool(delete_note)
        .dep(notebook.clone())
        .context(notebook)
        .with(Skills::new(skills))
        .approver(AskUnlessTrusted)
        .mode(plan)
        .mode(ModeProfile::new(Mode::Act.name()))
        .initial_mode(Mode::Act.name())
        .build()
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Plan,
    Act,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Act => "act",
        }
    }
}

/// The tools that the user always allows in this conversation.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Trusted(pub(crate) BTreeSet<String>);

impl Tagged for Trusted {
    const TAG: &'static str = "chat.trusted";
}

/// Any other call pauses the run, which then holds nothing and can be answered on any replica, days later.
struct AskUnlessTrusted;

impl Approver for AskUnlessTrusted {
    async fn approve(&self, request: &Pending, run: &RunContext) -> Result<Decision, BoxError> {
        let Trusted(tools) = run.state()?;
        Ok(if tools.contains(&request.call.name) { Decision::Allow } else { Decision::Later })
    }
}
