//! The calls that are open, and how far each has come.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use hames_protocol::{
    Content, Message, Part, Role, is_too_deep,
    run::{
        Answer, Awaiting, Call, CallId, ChildId, ChildRef, FinishedCall, Pending, Prepared, Source,
        ToolOutput,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{entry::joined, view::Item};

/// How far a call has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum CallState {
    /// No gate has seen it.
    #[default]
    New,
    /// It waits for approval, for this reason.
    Asked(String),
    /// It was approved, and has not started.
    Approved,
    /// It was approved with other `arguments`, and has not started.
    Amended,
    /// It will not run, and the model is to be told this.
    Refused(String),
    /// It is running; or, after a crash, it may have run.
    Started,
    /// Its child paused.
    Suspended,
    /// It waits for the result of the job with this ticket.
    Deferred(Arc<Value>),
    /// That result has come, and `on_post_tool` has not seen it. Until then it is held in memory, not journalled.
    Delivered(Arc<ToolOutput>),
    /// Its result is in `entry`. The model sees `shown` bytes of the text, or all.
    Done { entry: u64, output: Arc<ToolOutput>, shown: Option<usize> },
}

/// A call as the journal knows it, until the run has moved on from its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenCall {
    /// Its id.
    pub id: CallId,
    /// The id in the model's own events.
    pub model_id: String,
    /// The tool, as the caller spelled it.
    pub name: String,
    /// The input, as the caller wrote it.
    pub arguments: Arc<str>,
    /// The call whose tool made this one.
    pub parent: Option<CallId>,
    /// Its final tool and input, once it has been shown to an approver or has started.
    pub prepared: Option<Prepared>,
    /// How far it has come.
    pub state: CallState,
    /// Whether a call nested in it has started that is not read-only.
    pub has_nested_effects: bool,
    /// Whether the conversation has gone on without its result.
    pub is_detached: bool,
    /// When its present or next wait for an answer ends.
    pub deadline: Option<SystemTime>,
    /// The pages of its result's text that come before the result.
    pub(crate) continued: String,
    /// The children that it has started, by ordinal, so that running it again starts none twice.
    pub(crate) children: BTreeMap<usize, ChildId>,
    /// What to go back to if a start is withdrawn.
    before_start: CallState,
}

impl OpenCall {
    pub(crate) fn new(id: CallId, model_id: &str, name: &str, arguments: &Arc<str>) -> Self {
        Self {
            id,
            model_id: model_id.into(),
            name: name.into(),
            arguments: arguments.clone(),
            parent: None,
            prepared: None,
            state: CallState::New,
            has_nested_effects: false,
            is_detached: false,
            deadline: None,
            continued: String::new(),
            children: BTreeMap::new(),
            before_start: CallState::New,
        }
    }

    /// The name of its tool.
    pub fn tool(&self) -> &str {
        self.prepared.as_ref().map_or(&self.name, |prepared| &prepared.tool)
    }

    /// The call, as gates, tools and surfaces see it.
    pub fn call(&self) -> Arc<Call> {
        let as_sent = || {
            let parsed = serde_json::from_str(&self.arguments).ok().filter(|it| !is_too_deep(it));
            Arc::new(parsed.unwrap_or_else(|| Value::from(&*self.arguments)))
        };
        self.call_with(
            self.tool(),
            self.prepared.as_ref().map_or_else(as_sent, |it| it.input.clone()),
        )
    }

    /// The call, with this tool and input.
    pub fn call_with(&self, tool: &str, input: Arc<Value>) -> Arc<Call> {
        Arc::new(Call::new(self.id, &self.model_id, tool, input, self.parent))
    }

    /// The call and its result, if it has one.
    pub fn finished(&self) -> Option<FinishedCall> {
        let CallState::Done { output, .. } = &self.state else { return None };
        Some(FinishedCall { call: self.call(), output: output.clone() })
    }

    /// The truthful result for a call that goes no further, because of `cause`.
    pub fn closed(&self, cause: &str) -> ToolOutput {
        ToolOutput::error(match &self.state {
            CallState::Refused(text) => text.clone(),
            CallState::New | CallState::Asked(_) | CallState::Approved | CallState::Amended => {
                format!("Not run: {cause}.")
            }
            CallState::Started if self.changes_nothing() => format!("Not finished: {cause}."),
            _ => format!(
                "Outcome unknown: this call was started, but {cause}. It may have taken effect."
            ),
        })
    }

    /// The truthful result for a call that a gate denies.
    pub fn denied(&self, reason: &str) -> ToolOutput {
        match self.state {
            CallState::Started | CallState::Suspended => {
                self.closed(&format!("it may not go on: {reason}"))
            }
            _ => ToolOutput::error(denied(reason)),
        }
    }

    /// The call as a caller sees it, if it waits for an answer. Its agent is at `path`.
    pub fn pending(&self, path: &[ChildRef]) -> Option<Pending> {
        let awaiting = match &self.state {
            CallState::Asked(reason) => Awaiting::Approval { reason: reason.clone() },
            CallState::Deferred(ticket) => Awaiting::Result { ticket: ticket.clone() },
            _ => return None,
        };
        let mut pending = Pending::new(self.call(), path.into(), awaiting);
        pending.deadline = self.deadline;
        Some(pending)
    }

    fn changes_nothing(&self) -> bool {
        let is_read_only = self.prepared.as_ref().is_some_and(|it| it.read_only == Some(true));
        is_read_only && !self.has_nested_effects && self.children.is_empty()
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.state, CallState::Done { .. })
    }

    pub(super) fn ask(&mut self, prepared: &Prepared, reason: &str) {
        (self.prepared, self.state) = (Some(prepared.clone()), CallState::Asked(reason.into()));
    }

    /// `None` if the call does not await this kind of answer.
    pub(super) fn answer(&mut self, answer: &Answer) -> Option<()> {
        self.state = match (&self.state, answer) {
            (CallState::Asked(_), Answer::Allow) => CallState::Approved,
            (CallState::Asked(_), Answer::Amend { input }) => {
                (self.name, self.arguments) = (self.tool().into(), input.to_string().into());
                self.prepared = None;
                CallState::Amended
            }
            (CallState::Asked(_), Answer::Deny { reason }) => CallState::Refused(denied(reason)),
            (CallState::Deferred(_), Answer::Result { output }) => {
                CallState::Delivered(output.clone())
            }
            _ => return None,
        };
        self.deadline = None;
        Some(())
    }

    pub(super) fn withdraw(&mut self) {
        self.state = std::mem::take(&mut self.before_start);
    }
}

fn denied(reason: &str) -> String {
    format!("Not run: permission was denied. Reason: {reason}")
}

/// The batch (the last reply's calls) until the run has moved on from it, and nested calls until each has its result.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Calls {
    /// Boxed, because a map makes room for eleven at once, and most replies have one call.
    open: BTreeMap<CallId, Box<OpenCall>>,
    /// Calls of earlier replies that still wait.
    detached: BTreeMap<CallId, Box<OpenCall>>,
    /// How many calls of the batch have no result.
    pub(crate) unfinished: usize,
}

impl Calls {
    pub(super) fn insert(&mut self, call: OpenCall) {
        self.unfinished += usize::from(call.parent.is_none() && !call.is_done());
        self.open.insert(call.id, Box::new(call));
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &OpenCall> {
        self.detached.values().chain(self.open.values()).map(Box::as_ref)
    }

    pub(crate) fn batch(&self) -> impl Iterator<Item = &OpenCall> {
        self.all().filter(|call| call.parent.is_none() && !call.is_detached)
    }

    pub(crate) fn unfinished(&self, id: CallId) -> Option<&OpenCall> {
        let call = self.detached.get(&id).or(self.open.get(&id))?;
        (!call.is_done()).then_some(call)
    }

    pub(super) fn unfinished_mut(&mut self, id: CallId) -> Option<&mut OpenCall> {
        let call = self.detached.get_mut(&id).or(self.open.get_mut(&id))?;
        (!call.is_done()).then_some(call)
    }

    /// Forgets the batch, if it is complete.
    pub(super) fn move_on(&mut self) {
        if self.unfinished == 0 {
            self.open.retain(|_, call| call.parent.is_some());
        }
    }

    pub(super) fn start(&mut self, id: CallId, prepared: &Prepared) -> Option<()> {
        let call = self.unfinished_mut(id)?;
        call.prepared = Some(prepared.clone());
        call.before_start = std::mem::replace(&mut call.state, CallState::Started);
        let mut parent = call.parent.filter(|_| prepared.read_only != Some(true));
        while let Some(call) = parent.and_then(|id| self.unfinished_mut(id)) {
            // A damaged journal could make a call its own ancestor.
            parent = call.parent.filter(|_| !call.has_nested_effects);
            call.has_nested_effects = true;
        }
        Some(())
    }

    /// Takes a waiting call out of the batch, where a note stands for its result.
    pub(super) fn detach(&mut self, id: CallId, entry: u64) -> Option<Vec<Item>> {
        let call = self.batch().find(|call| call.id == id && !call.is_done())?.clone();
        let note = match call.state {
            CallState::Asked(_) => "Not run yet: this call waits for approval.",
            _ => "Still under way: this call was started and has not finished.",
        };
        let note = format!("{note} Its result will arrive as a signal. Do not make it again.");
        let results = self.finish(id, entry, ToolOutput::new(note).into(), None);
        self.detached.insert(id, Box::new(OpenCall { is_detached: true, ..call }));
        results
    }

    /// Gives a call its result. Once that completes the batch, returns the results in call order.
    /// The result of a detached call is returned at once, as a signal.
    pub(super) fn finish(
        &mut self,
        id: CallId,
        entry: u64,
        output: Arc<ToolOutput>,
        shown: Option<usize>,
    ) -> Option<Vec<Item>> {
        let call = self.unfinished_mut(id)?;
        let output = joined(output, &std::mem::take(&mut call.continued));
        if call.is_detached {
            let what = if output.is_error { "failure" } else { "result" };
            let source = Source::Event {
                name: format!("{what} of {} (call {})", call.tool(), call.model_id),
            };
            let parts =
                Content::with_text(output.text(), &output.content).into_iter().map(Part::from);
            let signal = Item::added(entry, &source, &Message::new(Role::User, parts));
            self.detached.remove(&id);
            return Some(vec![shown.and_then(|bytes| signal.cut_to(bytes)).unwrap_or(signal)]);
        }
        if call.parent.is_some() {
            return self.open.remove(&id).map(|_| Vec::new());
        }
        call.state = CallState::Done { entry, output, shown };
        self.unfinished = self.unfinished.saturating_sub(1);
        let result = |call: &OpenCall| {
            let CallState::Done { entry, output, shown } = &call.state else { return None };
            Some(Item::result(*entry, call.tool().into(), call.model_id.clone(), output, *shown))
        };
        Some(self.batch().take_while(|_| self.unfinished == 0).filter_map(result).collect())
    }
}
