//! The file of tasks.

use std::{fs, path::Path};

use hames::BoxError;
use serde::Deserialize;
use serde_json::Value;

/// Tasks that are put to the same agent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Group {
    /// The column of the table that they count in.
    pub(crate) kind: String,
    pub(crate) instructions: String,
    pub(crate) tools: Vec<Tool>,
    /// The tools that must not be called: by a rule in the prompt, or by a mode that hides them.
    #[serde(default)]
    pub(crate) forbidden: Vec<String>,
    pub(crate) tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub(crate) prompt: String,
    /// The right calls, in order. There may be none.
    pub(crate) calls: Vec<Expected>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expected {
    pub(crate) name: String,
    pub(crate) arguments: Value,
    /// What the tool returns. The model gets another turn to act on it.
    result: Option<String>,
}

impl Task {
    /// How many turns the task takes, apart from those in which a call was refused.
    pub(crate) fn turns(&self) -> usize {
        1 + self.calls.iter().filter(|call| call.result.is_some()).count()
    }

    pub(crate) fn result_of(&self, tool: &str) -> String {
        let call = self.calls.iter().find(|call| call.name == tool);
        call.and_then(|call| call.result.clone()).unwrap_or_else(|| "Done.".into())
    }
}

impl Group {
    pub(crate) fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<Group>, BoxError> {
    let parse = || -> Result<Vec<Group>, BoxError> {
        let json = fs::read_to_string(path)?;
        let groups: Vec<Group> = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        for group in &groups {
            for call in group.tasks.iter().flat_map(|task| &task.calls) {
                let tool = group.tool(&call.name).ok_or(format!("no tool is `{}`", call.name))?;
                hames::schema::validate(&tool.parameters, &call.arguments).map_err(|error| {
                    format!("a right call to `{}` is invalid: {error}", call.name)
                })?;
            }
        }
        Ok(groups)
    };
    parse().map_err(|error| format!("{}: {error}", path.display()).into())
}
