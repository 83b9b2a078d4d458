//! The agent: its instructions, tools, modes and who approves.

use std::collections::BTreeSet;

use hames::{
    Adapter, BuildError, Pending, RunContext, Skills,
    prelude::*,
    seams::surface::{Approver, Decision},
    session::Tagged,
};
use hames_serve::{Request, agui::Resume};
use hames_skills::SkillFolder;
use hames_worker::Job;
use serde::{Deserialize, Serialize};

use crate::notes::{Notebook, delete_note, find_notes, save_note};

pub(crate) const PLAN: &str = "plan";
pub(crate) const ACT: &str = "act";

pub(crate) fn build(
    model: impl Adapter,
    notebook: Notebook,
    skills: SkillFolder,
) -> Result<Agent, BuildError> {
    let plan = ModeProfile::new(PLAN)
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
        .mode(ModeProfile::new(ACT))
        .initial_mode(ACT)
        .build()
}

/// Records the user's "always allow" answers in the session, before the run that they start.
pub(crate) async fn trust_chosen_tools(job: &Job) -> Result<(), BoxError> {
    let answers = Request::of(job).map(|request| request.input.resume).unwrap_or_default();
    for Pending { call, .. } in job.session.pending() {
        let answer = answers.iter().find(|it| it.interrupt_id == call.id.to_string());
        if answer.and_then(Resume::granted).is_some_and(|approval| approval.always) {
            let trust = |Trusted(tools): &mut Trusted| _ = tools.insert(call.name.clone());
            job.session.edit(|notes| notes.update_state(trust)).await??;
        }
    }
    Ok(())
}

/// The tools that the user always allows in this conversation.
#[derive(Default, Serialize, Deserialize)]
struct Trusted(BTreeSet<String>);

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
