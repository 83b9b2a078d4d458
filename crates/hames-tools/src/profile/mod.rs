//! Agents as data.

mod build;
mod catalog;
mod read;

use std::{num::NonZeroU64, path::PathBuf};

pub use catalog::Catalog;
use hames_kernel::{BoxError, BuildError, Keep, Permission};
use hames_protocol::Settings;
use serde::{Deserialize, Serialize};

/// An agent, declared in TOML or JSON. What it names, a [`Catalog`] supplies.
///
/// ```
/// # use hames_tools::{AgentProfile, ProfileError};
/// let profile = AgentProfile::from_json(r#"{"name": "helper", "limits": {"max_turns": 5}}"#)?;
/// assert_eq!(profile.limits.max_turns, Some(5));
///
/// let typo = AgentProfile::from_json(r#"{"name": "helper", "tols": []}"#).unwrap_err();
/// assert_eq!(typo.to_string(), "line 1: unknown key `tols`; the nearest is `tools`");
/// # Ok::<(), ProfileError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentProfile {
    /// What reports call it. A sub-agent's tool has this name too.
    pub name: String,
    /// Its model, by a name that the catalog knows. A sub-agent without one has its parent's.
    pub model: Option<String>,
    /// The system prompt.
    #[serde(default)]
    pub instructions: String,
    /// Tools and tool sources from the catalog.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Its skills. Without this it has none.
    pub skills: Option<SkillsSpec>,
    /// The modes that it can enter.
    #[serde(default)]
    pub modes: Vec<ModeSpec>,
    /// The mode that it starts in.
    pub initial_mode: Option<String>,
    /// The mode whose tools and permission it can never exceed.
    pub ceiling: Option<String>,
    /// The agents that it can delegate to.
    #[serde(default)]
    pub sub_agents: Vec<SubAgentSpec>,
    /// What each run may spend.
    #[serde(default)]
    pub limits: LimitsSpec,
    /// How its model generates.
    #[serde(default)]
    pub settings: Settings,
}

/// Which of the catalog's [`Skills`](crate::Skills) a profile has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SkillsSpec {
    /// These and no others. Without it, all that there are, now or later.
    pub only: Option<Vec<String>>,
    /// The most tokens that the index may take.
    pub index_tokens: Option<u64>,
}

/// A [`ModeProfile`](hames_kernel::ModeProfile), as data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModeSpec {
    /// What it is chosen by.
    pub name: String,
    /// Added to the system prompt.
    pub overlay: Option<String>,
    /// The only tools that it shows. Without it, all.
    pub tools: Option<Vec<String>>,
    /// The most lenient permission for tools that are not read-only.
    #[serde(default)]
    pub permission: Permission,
    /// What compaction must also spare.
    #[serde(default)]
    pub keep: Vec<Keep>,
    /// Ends the run after a turn in which one of these tools succeeded.
    #[serde(default)]
    pub stop_after: Vec<String>,
}

/// A [`Child`](hames_kernel::Child) and its tool, as data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SubAgentSpec {
    /// Tells the parent's model what it is for.
    pub description: String,
    /// The agent, with its own tools.
    pub agent: AgentProfile,
    /// How it runs beside the parent.
    #[serde(default)]
    pub runs: Runs,
    /// The most lenient permission for its tools that are not read-only.
    #[serde(default)]
    pub permission: Permission,
    /// Whether its requests for approval go to the root, rather than being denied.
    #[serde(default)]
    pub forward_approvals: bool,
    /// Whether it may use its own sub-agents.
    #[serde(default)]
    pub allow_nested: bool,
    /// How far below the root it and its descendants may be.
    pub max_depth: Option<usize>,
}

/// How a sub-agent runs beside its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runs {
    /// One at a time, while the parent waits.
    #[default]
    Alone,
    /// Several at once, while the parent waits.
    Parallel,
    /// While the parent carries on, as [`BackgroundAgents`](crate::BackgroundAgents).
    Background,
}

/// [`Limits`](hames_kernel::Limits), as data. What is left out has its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsSpec {
    /// Model calls.
    pub max_turns: Option<u32>,
    /// Input and output tokens, children's included.
    pub max_tokens: Option<u64>,
    /// US dollars, children's included.
    pub max_cost: Option<f64>,
    /// Tool calls, children's included.
    pub max_tool_calls: Option<u64>,
    /// Wall time.
    pub max_seconds: Option<NonZeroU64>,
    /// How long a call may wait for approval or for a late result.
    pub max_wait_seconds: Option<NonZeroU64>,
    /// At a limit, take one more turn without tools.
    pub last_turn: bool,
    /// Safe calls that run at once.
    pub max_parallel_calls: Option<u16>,
    /// How long a hook or seam may take.
    pub hook_timeout_seconds: Option<NonZeroU64>,
}

/// Why a profile could not be read, or made into an agent.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum ProfileError {
    /// The file at `path` is unreadable, or what it holds is.
    #[error("{}: {fault}", path.display())]
    File { path: PathBuf, fault: BoxError },
    /// The text is not a profile, for a reason found at this `line`, from 1.
    #[error("line {line}: {fault}")]
    Syntax { line: usize, fault: String },
    /// The profile of `agent` refers to something that is not there.
    #[error("agent `{agent}`: {fault}")]
    Reference { agent: String, fault: String },
    /// The catalog could not supply the `model` of `agent`.
    #[error("agent `{agent}`: model `{model}`: {fault}")]
    Model { agent: String, model: String, fault: BoxError },
    /// The catalog's skills could not be listed.
    #[error("the skills could not be listed: {0}")]
    Skills(BoxError),
    /// A sub-agent could not be built.
    #[error("agent `{agent}`: {fault}")]
    Build { agent: String, fault: BuildError },
}
