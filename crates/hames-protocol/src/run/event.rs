use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Call, CallId, ChildRef, Clearing, RunResult, Source, Tagged, ToolOutput};
use crate::{event::Event, message::Message, size::Size};

/// One step of a run. The last is always the one `RunEnd`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum RunEvent {
    /// A model call, and the tool calls that it leads to, begin. Turns count from 1.
    TurnStart { turn: u32 },
    /// The run added a message: the prompt, steering, context, a child's signal or a hook's instruction.
    MessageAdded { source: Box<Source>, message: Message },
    /// Bodies were cleared, taking the context from `before` to `after` estimated tokens.
    Compacted { clearings: Arc<[Clearing]>, before: u64, after: u64 },
    /// A request of this estimated size is about to be sent to `model`.
    ContextAssembled { model: Arc<str>, size: Size },
    /// The model's own event.
    Model { event: Event },
    /// A call needs approval, for this reason.
    ApprovalRequested { call: Arc<Call>, reason: String },
    /// A call passed every gate and its tool starts, after these repairs to its input.
    ToolDispatched { call: Arc<Call>, repairs: Vec<Repair> },
    /// A running tool says how it is doing.
    ToolProgress { call: CallId, message: String },
    /// This many `ToolProgress` events were left out here, because the consumer lagged.
    ProgressSkipped { call: CallId, count: u64 },
    /// A piece of a running tool's output. None is ever left out.
    ToolOutputDelta { call: CallId, text: String },
    /// A tool said that its result will come later.
    ToolDeferred { call: Arc<Call>, ticket: Arc<Value> },
    /// A call's one result. `latency` is how long its tool ran: zero if it did not.
    ToolResult { call: Arc<Call>, output: Arc<ToolOutput>, latency: Duration },
    /// Another mode is in force.
    ModeChanged { mode: Option<String> },
    /// A hook or tool has something to tell the product.
    Notice { notice: Box<Notice> },
    /// An event of the child at `path`, outermost first. `event` is never itself a `Child`.
    Child { path: Vec<ChildRef>, event: Box<RunEvent> },
    /// The turn is over, however it went.
    TurnEnd { turn: u32 },
    /// The run is over and its session is free.
    RunEnd { result: Box<RunResult> },
}

impl RunEvent {
    /// The new text, if this is a piece of the model's answer.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Model { event: Event::TextDelta { text, .. } } => Some(text),
            _ => None,
        }
    }

    /// This event as the parent of `child` sees it.
    #[must_use]
    pub fn under(self, child: ChildRef) -> Self {
        match self {
            Self::Child { mut path, event } => {
                path.insert(0, child);
                Self::Child { path, event }
            }
            event => Self::Child { path: vec![child], event: Box::new(event) },
        }
    }
}

/// One change made to a call before it ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// The field, such as `items[0].size`. Empty for the call as a whole.
    pub path: String,
    /// What was done.
    pub change: String,
}

/// A product's own event, from `RunContext::emit`. The model never sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The [`Tagged::TAG`] of its type.
    pub tag: String,
    /// The value, as JSON.
    pub data: Value,
}

impl Notice {
    /// The value, if it is a `T`.
    pub fn get<T: Tagged>(&self) -> Option<T> {
        (self.tag == T::TAG).then(|| T::deserialize(&self.data).ok())?
    }
}
