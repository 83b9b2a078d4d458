//! What a product defines (an agent, its hooks, tools, modes and seams) and the contexts that those are given.
//!
//! These types refer to each other: an agent has tools, a tool has children, and a child is an agent. Nothing here
//! drives a run. The methods that do, such as `Agent::run` and `ToolContext::call`, are in the modules above this one.

pub(crate) mod builder;
pub(crate) mod child;
pub(crate) mod context;
pub(crate) mod handle;
pub(crate) mod hook;
pub(crate) mod input;
pub(crate) mod mode;
pub mod seams;
pub(crate) mod tool;
