use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AnyTool, Child, ModeProfile, tool::Toolset};

/// Whether a call may run. Where several apply, the strictest (greatest) wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// It runs.
    #[default]
    Allow,
    /// It runs once approved.
    Ask,
    /// It does not run.
    Deny,
}

/// A [`Permission`] with its reason. `Allow` only means no objection: it overrides nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// No objection.
    #[default]
    Allow,
    /// Needs approval. The approver reads the reason.
    Ask(String),
    /// Must not run. The model reads the reason.
    Deny(String),
}

impl Verdict {
    fn permission(&self) -> Permission {
        match self {
            Self::Allow => Permission::Allow,
            Self::Ask(_) => Permission::Ask,
            Self::Deny(_) => Permission::Deny,
        }
    }

    pub(crate) fn strictest(self, other: Self) -> Self {
        if other.permission() > self.permission() { other } else { self }
    }

    fn tighten(self, permission: Permission, who: impl FnOnce() -> String) -> Self {
        self.strictest(match permission {
            Permission::Allow => Self::Allow,
            Permission::Ask => Self::Ask(format!("{} requires approval for this call", who())),
            Permission::Deny => Self::Deny(format!("{} does not allow this call", who())),
        })
    }
}

/// The standing rules at one moment: the caller's own first, then each ancestor's.
pub(crate) struct Rules<'a>(pub(crate) Vec<Layer<'a>>);

pub(crate) struct Layer<'a> {
    pub(crate) tools: Arc<Toolset>,
    /// The mode in force and the ceilings.
    pub(crate) modes: [Option<&'a ModeProfile>; 3],
    pub(crate) terms: Option<&'a Child>,
}

impl Rules<'_> {
    pub(crate) fn shows(&self, tool: &AnyTool) -> bool {
        let (name, attributes) = (tool.name(), tool.attributes());
        self.0.iter().all(|layer| {
            // An ancestor's mode speaks only of the ancestor's own tools.
            let exempt = attributes.always_visible || layer.tools.get(name).is_none();
            let by_mode = exempt || layer.modes.iter().flatten().all(|mode| mode.shows(name));
            by_mode
                && layer.terms.is_none_or(|terms| {
                    !terms.narrowing.hidden.contains(name)
                        && (terms.allow_nested || attributes.children.is_empty())
                })
        })
    }

    pub(crate) fn verdict(&self, tool: &AnyTool) -> Verdict {
        if !self.shows(tool) {
            return Verdict::Deny(format!("`{}` is not available in this mode", tool.name()));
        }
        let mut verdict = Verdict::Allow;
        for layer in &self.0 {
            for tool in layer.tools.get(tool.name()).into_iter().chain([tool]) {
                verdict = verdict.tighten(tool.attributes().permission, || "the tool".into());
            }
            if tool.attributes().read_only {
                continue;
            }
            for mode in layer.modes.iter().flatten() {
                let who = || format!("mode `{}`", mode.name);
                verdict = verdict.tighten(mode.permission_default, who);
            }
            if let Some(terms) = layer.terms {
                verdict = verdict.tighten(terms.narrowing.permission, || "the parent".into());
            }
        }
        verdict
    }
}
