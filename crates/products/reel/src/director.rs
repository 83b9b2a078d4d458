//! The agents: a profile, and the tools and hooks that it names.

use std::sync::Arc;

use anyhow::Result;
use hames::{
    Adapter, AgentProfile, Catalog,
    hooks::{BeforeStop, PreStop},
    prelude::*,
};

use crate::{costs::Accountant, film};

/// The built-in profile, in TOML.
pub const PROFILE: &str = include_str!("../director.toml");

/// Builds the agents of `profile`. The model that it calls `default` is the one given.
pub async fn director(profile: &AgentProfile, default: impl Adapter) -> Result<Agent> {
    let default: Arc<dyn Adapter> = Arc::new(default);
    let find_model = move |name: &str| match name {
        "default" => Ok(default.clone()),
        name => hames::model(name).map(|model| Arc::new(model) as _),
    };
    let catalog = Catalog::new(find_model)
        .tool(film::write_script)
        .tool(film::set_card)
        .tool(film::lock_storyboard)
        .tool(film::render);
    Ok(profile.builder(&catalog).await?.meter(Accountant).hook(KeepGoing).build()?)
}

/// The work ends only with the render, so a director that stops early is told to continue.
struct KeepGoing;

impl Hook for KeepGoing {
    async fn on_pre_stop(&self, ending: PreStop<'_>) -> HookResult<BeforeStop> {
        Ok(match ending.stop {
            RunStop::Refused => BeforeStop::Stop,
            _ => BeforeStop::Continue("The video is not rendered yet. Use your tools.".into()),
        })
    }
}
