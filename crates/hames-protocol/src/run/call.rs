use std::{fmt, str::FromStr, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ToolOutput;

/// Names one call within a session, children included. It is written `12.0`.
///
/// The kernel makes it, because the ids that models supply can repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CallId {
    /// The sequence number of the journal entry that made the call.
    pub entry: u64,
    /// Its place among that entry's calls.
    pub index: usize,
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.entry, self.index)
    }
}

impl FromStr for CallId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |(entry, index): (&str, &str)| {
            Some(Self { entry: entry.parse().ok()?, index: index.parse().ok()? })
        };
        let id = text.split_once('.').and_then(parse);
        id.ok_or_else(|| format!("`{text}` is not a call id; one looks like `12.0`"))
    }
}

impl From<CallId> for String {
    fn from(id: CallId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CallId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A call to a tool, as gates, tools and surfaces see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// What approvals and late results quote.
    pub id: CallId,
    /// The id in the model's own events. Empty for a nested call.
    pub model_id: String,
    /// The tool.
    pub name: String,
    /// The input after repair: exactly what runs. Input that is not JSON is given as a string.
    pub input: Arc<Value>,
    /// The call whose tool made this one, such as a script.
    pub parent: Option<CallId>,
}

impl Call {
    /// A call that the model made under `model_id`, or that the tool of call `parent` made.
    pub fn new(
        id: CallId,
        model_id: &str,
        name: &str,
        input: Arc<Value>,
        parent: Option<CallId>,
    ) -> Self {
        Self { id, model_id: model_id.into(), name: name.into(), input, parent }
    }
}

/// A call as it was finally resolved and repaired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    /// The tool.
    pub tool: String,
    /// The input.
    pub input: Arc<Value>,
    /// Whether it may not overlap its neighbours.
    pub alone: bool,
    /// Whether it changes nothing. If this is absent, its tool's attributes say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
}

/// A call and its one result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedCall {
    /// The call.
    pub call: Arc<Call>,
    /// Its result, whole.
    pub output: Arc<ToolOutput>,
}

/// A call that waits for an answer from outside. Give it one with `Input::resume`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The call, with its final input.
    pub call: Arc<Call>,
    /// The children between the root and the caller, outermost first.
    pub path: Vec<ChildRef>,
    /// What it waits for.
    pub awaiting: Awaiting,
    /// When it stops waiting: an approval is then denied, and a job's call fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<SystemTime>,
}

impl Pending {
    /// A call of the agent at `path` that is `awaiting` an answer.
    pub fn new(call: Arc<Call>, path: Vec<ChildRef>, awaiting: Awaiting) -> Self {
        Self { call, path, awaiting, deadline: None }
    }
}

/// What a [`Pending`] call waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Awaiting {
    /// To be approved or denied.
    Approval {
        /// Why it must be asked.
        reason: String,
    },
    /// The result that its tool said would come later.
    Result {
        /// What the tool gave to find its job by.
        ticket: Arc<Value>,
    },
}

/// Names one child within a session: the sequence number of the entry that spawned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ChildId(pub u64);

impl fmt::Display for ChildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One step of the path from the root to a child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChildRef {
    /// This instance.
    pub id: ChildId,
    /// The name of its `Child`.
    pub name: Arc<str>,
}
