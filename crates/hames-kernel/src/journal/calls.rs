//! The calls that are open, and how far each has come.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{Answer, Prepared};
use crate::{
    Awaiting, Call, CallId, ChildId, FinishedCall, ToolOutput, history::Item, json::is_too_deep,
};

#[derive(Clone, Debug, Default)]
pub(crate) enum CallState {
    #[default]
    New,
    Asked(String),
    Approved,
    /// It will not run, and the model is to be told this.
    Refused(String),
    /// It is running; or, after a crash, it may have run.
    Started,
    Suspended,
    Deferred(Arc<Value>),
    Delivered(Arc<ToolOutput>),
    Done {
        entry: u64,
        output: Arc<ToolOutput>,
        shown: Option<usize>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) model_id: String,
    pub(crate) name: String,
    pub(crate) arguments: Arc<str>,
    pub(crate) parent: Option<CallId>,
    pub(crate) prepared: Option<Prepared>,
    pub(crate) state: CallState,
    /// The children that it has started, by ordinal, so that running it again starts none twice.
    pub(crate) children: BTreeMap<usize, ChildId>,
    /// What to go back to if a start is withdrawn.
    before_start: CallState,
}

impl Slot {
    pub(crate) fn new(model_id: &str, name: &str, arguments: &Arc<str>) -> Self {
        Self {
            model_id: model_id.into(),
            name: name.into(),
            arguments: arguments.clone(),
            parent: None,
            prepared: None,
            state: CallState::New,
            children: BTreeMap::new(),
            before_start: CallState::New,
        }
    }

    pub(crate) fn tool(&self) -> &str {
        self.prepared.as_ref().map_or(&self.name, |prepared| &prepared.tool)
    }

    pub(crate) fn call(&self, id: CallId) -> Arc<Call> {
        let as_sent = || {
            let parsed = serde_json::from_str(&self.arguments).ok().filter(|it| !is_too_deep(it));
            Arc::new(parsed.unwrap_or_else(|| Value::from(&*self.arguments)))
        };
        let input = self.prepared.as_ref().map_or_else(as_sent, |it| it.input.clone());
        let (model_id, name) = (self.model_id.clone(), self.tool().into());
        Arc::new(Call { id, model_id, name, input, parent: self.parent })
    }

    pub(crate) fn finished(&self, id: CallId) -> Option<FinishedCall> {
        let CallState::Done { output, .. } = &self.state else { return None };
        Some(FinishedCall { call: self.call(id), output: output.clone() })
    }

    pub(crate) fn awaiting(&self) -> Option<Awaiting> {
        match &self.state {
            CallState::Asked(reason) => Some(Awaiting::Approval { reason: reason.clone() }),
            CallState::Deferred(ticket) => Some(Awaiting::Result { ticket: ticket.clone() }),
            _ => None,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.state, CallState::Done { .. })
    }

    pub(crate) fn ask(&mut self, prepared: &Prepared, reason: &str) {
        self.prepared = Some(prepared.clone());
        self.state = CallState::Asked(reason.into());
    }

    /// `None` if it does not await this kind of answer.
    pub(crate) fn answer(&mut self, answer: &Answer) -> Option<()> {
        self.state = match (&self.state, answer) {
            (CallState::Asked(_), Answer::Allow) => CallState::Approved,
            (CallState::Asked(_), Answer::Deny { reason }) => CallState::Refused(denied(reason)),
            (CallState::Deferred(_), Answer::Result { output }) => {
                CallState::Delivered(output.clone())
            }
            _ => return None,
        };
        Some(())
    }

    pub(crate) fn start(&mut self, prepared: &Prepared) {
        self.prepared = Some(prepared.clone());
        self.before_start = std::mem::replace(&mut self.state, CallState::Started);
    }

    pub(crate) fn withdraw(&mut self) {
        self.state = std::mem::take(&mut self.before_start);
    }

    /// The truthful result for a call that goes no further, because of `cause`.
    pub(crate) fn closed(&self, cause: &str) -> ToolOutput {
        ToolOutput::error(match &self.state {
            CallState::Refused(text) => text.clone(),
            CallState::New | CallState::Asked(_) | CallState::Approved => {
                format!("Not run: {cause}.")
            }
            _ => format!(
                "Outcome unknown: this call was started, but {cause}. It may have taken effect."
            ),
        })
    }
}

pub(crate) fn denied(reason: &str) -> String {
    format!("Not run: permission was denied. Reason: {reason}")
}

/// The last reply's calls until the run has moved on from their results, and nested calls until each has.
#[derive(Debug, Default)]
pub(crate) struct Calls {
    /// Boxed, because a map makes room for eleven at once, and most replies have one call.
    slots: BTreeMap<CallId, Box<Slot>>,
    unfinished_in_batch: usize,
}

impl Calls {
    pub(crate) fn open(&mut self, id: CallId, slot: Slot) {
        self.unfinished_in_batch += usize::from(slot.parent.is_none());
        self.slots.insert(id, Box::new(slot));
    }

    pub(crate) fn has_batch(&self) -> bool {
        self.unfinished_in_batch > 0
    }

    pub(crate) fn batch(&self) -> impl Iterator<Item = (CallId, &Slot)> {
        self.all().filter(|(_, slot)| slot.parent.is_none())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (CallId, &Slot)> {
        self.slots.iter().map(|(id, slot)| (*id, &**slot))
    }

    pub(crate) fn unfinished(&self, id: CallId) -> Option<&Slot> {
        self.slots.get(&id).map(Box::as_ref).filter(|slot| !slot.is_done())
    }

    pub(crate) fn unfinished_mut(&mut self, id: CallId) -> Option<&mut Slot> {
        self.slots.get_mut(&id).map(Box::as_mut).filter(|slot| !slot.is_done())
    }

    /// Forgets the batch, if it is complete.
    pub(crate) fn move_on(&mut self) {
        if !self.has_batch() {
            self.slots.retain(|_, slot| slot.parent.is_some());
        }
    }

    /// What [`move_on`](Self::move_on) would forget.
    pub(crate) fn finished_batch(&self) -> Vec<(CallId, Slot)> {
        let finished = self.batch().filter(|_| !self.has_batch());
        finished.map(|(id, slot)| (id, slot.clone())).collect()
    }

    pub(crate) fn put_back(&mut self, finished: Vec<(CallId, Slot)>) {
        self.slots.extend(finished.into_iter().map(|(id, slot)| (id, Box::new(slot))));
    }

    /// Gives a call its result. Once that completes the batch, returns the results in call order.
    pub(crate) fn finish(&mut self, id: CallId, done: CallState) -> Option<Vec<Item>> {
        let slot = self.unfinished_mut(id)?;
        if slot.parent.is_some() {
            self.slots.remove(&id);
            return Some(Vec::new());
        }
        slot.state = done;
        self.unfinished_in_batch -= 1;
        if self.has_batch() {
            return Some(Vec::new());
        }
        let results = self.batch().filter_map(|(_, slot)| {
            let CallState::Done { entry, output, shown } = &slot.state else { return None };
            Some(Item::result(*entry, slot.tool().into(), slot.model_id.clone(), output, *shown))
        });
        let results = results.collect();
        if self.slots.is_empty() {
            // An emptied map keeps its node, which is kilobytes for every waiting session.
            self.slots = BTreeMap::new();
        }
        Some(results)
    }
}
