//! The one path of every tool call, whether a model or a tool makes it.
//!
//! | Step | In |
//! |---|---|
//! | put a reply's calls in order | [`batch`] |
//! | resolve the tool; it repairs and validates the input | [`prepare`] |
//! | wait for a permit; `on_pre_tool`, permission, approval; journal the start | [`gate`] |
//! | run the tool; `on_post_tool`; journal the result | [`dispatch`] |

pub(crate) mod batch;
mod dispatch;
mod gate;
mod nested;
mod prepare;

use hames_protocol::run::{ChildRef, RunStop};

use crate::agent::{context::RunContext, hook::DynHook};

/// The hooks that govern the calls of `run`: its own, then each ancestor's. Each comes with the run that it belongs
/// to and, if that is an ancestor, with the child that makes the call.
fn tool_hooks(run: &RunContext) -> Vec<(&RunContext, &dyn DynHook, Option<&ChildRef>)> {
    let child = run.0.parent.as_ref().map(|parent| &parent.child);
    let hooks = run.chain().enumerate().flat_map(|(height, owner)| {
        owner.0.hooks().map(move |hook| (owner, &**hook, child.filter(|_| height > 0)))
    });
    hooks.collect()
}

/// What the model is told of the calls that `stop` closes.
pub(crate) fn closing_cause(stop: &RunStop) -> String {
    format!("the run ended ({stop})")
}
