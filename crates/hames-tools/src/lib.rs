//! Tools for agents.

mod background;
mod nearest;
mod profile;
mod skills;
mod sub_agent;

pub use background::BackgroundAgents;
pub use profile::{
    AgentProfile, Catalog, LimitsSpec, ModeSpec, ProfileError, Runs, SkillsSpec, SubAgentSpec,
};
pub use skills::Skills;
pub use sub_agent::{SubAgentTool, sub_agent_tool};
