//! Folders in the [Agent Skills](https://agentskills.io) format, and `AGENTS.md` files, for an agent.
//!
//! A file that cannot be used costs only itself: it is skipped, and reported as a [`FileProblem`].
//!
//! ```
//! use hames_kernel::{Agent, BuildError};
//! use hames_skills::{AgentsMd, SkillFolder};
//! use hames_tools::Skills;
//!
//! fn agent(model: impl hames_protocol::Adapter) -> Result<Agent, BuildError> {
//!     let skills = SkillFolder::new([".agents/skills", ".claude/skills"]);
//!     Agent::builder(model).with(Skills::new(skills)).context(AgentsMd::new(".")).build()
//! }
//! ```

mod agents_md;
mod bundle;
mod file;
mod folder;
mod front_matter;
mod scan;

pub use agents_md::AgentsMd;
pub use file::FileProblem;
pub use folder::SkillFolder;
pub use scan::Skill;
