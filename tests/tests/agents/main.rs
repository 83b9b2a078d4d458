//! Sub-agents, background children, skills and profiles.
#![allow(clippy::unwrap_used, clippy::panic)]

mod approvals;
mod background;
mod bounds;
mod delegation;
mod profile_fields;
mod profile_files;
mod recovery;
mod skills;
mod support;
