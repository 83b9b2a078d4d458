//! The agent: its instructions, tools and rules. One is built for each turn, from the mode and model of the moment.

use hames::{
    Adapter, AgentBuilder, BuildError, Child, DeferredTools, PreTool, Skills, prelude::*,
    sub_agent_tool,
};
use hames_cells::{CellLimits, Cells};
use hames_sandbox::Python;
use hames_skills::{AgentsMd, SkillFolder};

use crate::{
    home::SKILL_FOLDERS,
    mode::Mode,
    project::Project,
    tools::{
        bash::{Command, bash},
        change::{Request, Seen},
        files::{edit, read, write},
        search::{glob, grep},
    },
    undo::Turn,
};

const INSTRUCTIONS: &str = "You are a coding agent. Do the user's task with your tools. Paths are relative to the \
project's folder. Read code before you change it, and test your change if you can. Answer briefly.";
const SEARCH_INSTRUCTIONS: &str = "Search the project's files to answer the question. Answer briefly, with paths and \
line numbers.";
const SEARCH_DESCRIPTION: &str =
    "Has a read-only sub-agent answer a question that takes many searches.";
const MAX_MODEL_CALLS: u32 = 200;

/// The agent for a turn that begins when its session has `records` records.
pub fn agent(
    project: &Project,
    model: impl Adapter + Clone,
    mode: Mode,
    records: u64,
) -> Result<AgentBuilder, BuildError> {
    let reader = |instructions| {
        Agent::builder(model.clone()).instructions(instructions).tool(read).tool(grep).tool(glob)
    };
    let search = Child::new("search", reader(SEARCH_INSTRUCTIONS).build()?);
    let limits = CellLimits { memory: 2 << 30, stack: 8 << 20, ..CellLimits::default() };
    let agents_md = AgentsMd::new(project.workspace.root())
        .confine()
        .user_file(project.home.config.join("AGENTS.md"));
    let agent = match mode {
        Mode::Plan => reader(INSTRUCTIONS),
        Mode::Ask | Mode::Auto => reader(INSTRUCTIONS).tool(write).tool(edit),
    };
    Ok(agent
        .tool(bash(project.clone(), mode))
        .tool(sub_agent_tool(search, SEARCH_DESCRIPTION).parallel(true))
        .with(Cells::on(Python::new(project.confined(mode))).limits(limits))
        .with(Skills::new(skills(project)))
        .with(DeferredTools::new().keep(["read", "write", "edit", "grep", "glob", "bash"]))
        .context(agents_md)
        .dep(project.clone())
        .dep(Turn { project: project.clone(), start: records })
        .hook(Guard)
        .mode(mode.profile())
        .initial_mode(mode.to_string())
        .max_turns(MAX_MODEL_CALLS))
}

pub(crate) fn skills(project: &Project) -> SkillFolder {
    let root = project.workspace.root();
    let projects = SKILL_FOLDERS.map(|folder| root.join(folder));
    SkillFolder::new(projects.into_iter().chain(project.home.skills())).confine(root)
}

/// The rules that depend on a call's input.
struct Guard;

impl Hook for Guard {
    async fn on_pre_tool(&self, PreTool { run, call, .. }: PreTool<'_>) -> HookResult<Verdict> {
        if Command::of(call).is_some_and(|command| command.outside_sandbox) {
            return Ok(Verdict::Ask("it would run outside the sandbox".into()));
        }
        // Nobody is asked about a change that cannot be made. This hook is asked again after the approval, and by
        // then the file counts as read, so what is written is the diff that was shown.
        let Some(request) = Request::of(call) else { return Ok(Verdict::Allow) };
        match request.plan(&run.dep::<Project>()?.workspace, run) {
            Ok(change) => Seen::note(run, &change.path, &change.old_bytes.unwrap_or_default())?,
            Err(fault) => return Ok(Verdict::Deny(format!("{fault:#}"))),
        }
        Ok(Verdict::Allow)
    }
}
