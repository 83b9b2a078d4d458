//! One agent's conversation, folded from its entries.

use std::collections::BTreeMap;

use hames_protocol::{ErrorKind, Message, StopReason};

use super::{CallState, Entry, Slot, Source, Spawn, calls::Calls};
use crate::{
    Artifact, CallId, ChildId, RunStop,
    history::{History, Injected, Item, Kind},
};

#[derive(Debug, Default)]
pub(crate) struct Thread {
    pub(crate) history: History,
    pub(crate) calls: Calls,
    /// Messages that arrived during a model call or a batch, which nothing may come between.
    pub(crate) held: Vec<(u64, Source, Message)>,
    pub(crate) modes: Vec<String>,
    /// The ceiling that the caller gave to the last run, or to the one that it resumed.
    pub(crate) ceiling: Option<String>,
    pub(crate) user_words: Vec<String>,
    pub(crate) decisions: Vec<String>,
    pub(crate) artifacts: Vec<Artifact>,
    /// The children that have not yet reported.
    pub(crate) children: BTreeMap<ChildId, Spawn>,
    /// The last reply since the prompt.
    pub(crate) reply: Option<(Message, StopReason)>,
    pub(crate) called_since_prompt: bool,
    /// Whether it is the model's turn.
    pub(crate) awaits_model: bool,
    /// How the last run ended; `None` while it runs, or if it crashed.
    pub(crate) ended: Option<RunStop>,
    /// The end that a hook decided on, until a run has had it.
    pub(crate) halted: Option<RunStop>,
    /// Whether a request has been recorded, and its end has not.
    pub(crate) in_flight: bool,
    /// The entry at which a run completed, until the model replies again.
    pub(crate) completed_at: Option<u64>,
    /// The entries of the messages that were handed back.
    pub(crate) retracted: Vec<u64>,
    displaced: Option<Box<Displaced>>,
}

/// What the latest prompt put an end to, kept until a reply shows that the prompt will not be retracted.
#[derive(Debug)]
struct Displaced {
    by: u64,
    halted: Option<RunStop>,
    reply: Option<(Message, StopReason)>,
    called_since_prompt: bool,
    /// Finished calls that the stop predicate has yet to see.
    batch: Vec<(CallId, Slot)>,
}

impl Thread {
    /// Takes in an entry. `None`, with nothing changed, if it does not follow from those before it.
    pub(crate) fn apply(&mut self, seq: u64, entry: &Entry) -> Option<()> {
        match entry {
            Entry::RunStarted => (self.ended, self.in_flight) = (None, false),
            Entry::CeilingSet { mode } => self.ceiling.clone_from(mode),
            Entry::Added { source, message } => self.add(seq, source, message),
            Entry::Retracted { added } => self.retract(*added)?,
            Entry::Framed { system, tools } => self.history.reframe(system, tools),
            Entry::Requested { .. } => {
                self.in_flight = true;
                self.calls.move_on();
            }
            Entry::Replied { .. } | Entry::Compacted { .. } if self.calls.has_batch() => {
                return None;
            }
            Entry::Replied { message, reason, prompt_tokens, barred, .. } => {
                prompt_tokens.inspect(|tokens| self.history.calibrate(*tokens));
                self.reply(seq, message, *reason, barred);
            }
            Entry::SealsRefused { seals } => self.history.remove_seals(seals),
            Entry::Failed { .. } => self.in_flight = false,
            Entry::Nested { parent, tool, arguments } => {
                let mut slot = Slot::new("", tool, arguments);
                slot.parent = Some(*parent);
                self.calls.open(CallId { entry: seq, index: 0 }, slot);
            }
            Entry::Asked { call, prepared, reason } => self.slot(call)?.ask(prepared, reason),
            Entry::Answered { call, answer } => self.slot(call)?.answer(answer)?,
            Entry::Started { call, prepared } => self.slot(call)?.start(prepared),
            Entry::Withdrawn { call } => self.slot(call)?.withdraw(),
            Entry::Deferred { call, ticket } => {
                self.slot(call)?.state = CallState::Deferred(ticket.clone());
            }
            Entry::Suspended { call } => self.slot(call)?.state = CallState::Suspended,
            Entry::Finished { call, output, shown } => {
                let done = CallState::Done { entry: seq, output: output.clone(), shown: *shown };
                for result in self.calls.finish(*call, done)? {
                    self.awaits_model = true;
                    self.history.push(result);
                }
                self.history.abridged |= shown.is_some();
            }
            Entry::Compacted { clearings } => self.history.compact(clearings)?,
            Entry::Suspected => self.history.begin_trial(),
            Entry::Restored => self.history.restore()?,
            Entry::ModeChanged { change } => change.apply(&mut self.modes),
            Entry::Spawned(spawn) => {
                self.slot(&spawn.call)
                    .map(|slot| slot.children.insert(spawn.ordinal, ChildId(seq)));
                self.children.insert(ChildId(seq), spawn.clone());
            }
            Entry::Halted { stop } => self.halted = Some(stop.clone()),
            Entry::RunEnded { stop } => {
                if !matches!(stop, RunStop::StoreFailed { .. }) {
                    self.halted = None;
                    self.calls.move_on();
                }
                match stop {
                    RunStop::Completed => {
                        (self.completed_at, self.awaits_model) = (Some(seq), false)
                    }
                    RunStop::Overflow { .. } => self.history.mark_unsent(),
                    RunStop::ModelError { error } if error.kind == ErrorKind::InvalidRequest => {
                        self.history.refused_at = seq;
                    }
                    _ => {}
                }
                (self.ended, self.in_flight) = (Some(stop.clone()), false);
            }
            Entry::Created { .. } | Entry::StateSet { .. } => {}
        }
        if !self.in_flight && !self.calls.has_batch() {
            self.release_held();
        }
        Some(())
    }

    fn slot(&mut self, call: &CallId) -> Option<&mut Slot> {
        self.calls.unfinished_mut(*call)
    }

    fn add(&mut self, seq: u64, source: &Source, message: &Message) {
        if *source == Source::Prompt {
            self.displaced = Some(Box::new(Displaced {
                by: seq,
                halted: self.halted.take(),
                reply: self.reply.clone(),
                called_since_prompt: self.called_since_prompt,
                batch: self.calls.finished_batch(),
            }));
        }
        match source {
            Source::Prompt | Source::Steering => self.user_words.push(message.text()),
            Source::Decision => self.decisions.push(message.text()),
            Source::Artifact { name } => {
                self.artifacts.push(Artifact { name: name.clone(), content: message.clone() });
            }
            Source::Context { key, pinned } => {
                let injected = Injected { id: seq, message: message.clone(), pinned: *pinned };
                self.history.injected.insert(key.clone(), injected);
            }
            _ => {}
        }
        self.held.push((seq, source.clone(), message.clone()));
    }

    /// Undoes [`add`](Self::add). The user's latest messages are retracted together, so the last words go.
    fn retract(&mut self, id: u64) -> Option<()> {
        self.items()
            .find(|it| it.id == id && (it.is_users() || matches!(it.kind, Kind::Unsent)))?;
        self.held.retain(|(held, ..)| *held != id);
        self.history.remove(id);
        self.user_words.pop();
        self.retracted.push(id);
        if let Some(before) = self.displaced.take_if(|it| it.by == id) {
            self.halted = before.halted.or(self.halted.take());
            (self.reply, self.called_since_prompt) = (before.reply, before.called_since_prompt);
            self.calls.put_back(before.batch);
        }
        self.awaits_model &= self.has_news();
        Some(())
    }

    /// Whether anything since the last reply, or since a run completed, gives the model a turn.
    fn has_news(&self) -> bool {
        let latest = self.history.items.iter().rev();
        let unseen = latest.take_while(|item| !matches!(item.kind, Kind::Reply));
        let mut new = unseen.filter(|item| Some(item.id) > self.completed_at);
        new.any(|item| !matches!(&item.kind, Kind::Added(it) if !it.is_news()))
            || matches!((&self.reply, self.completed_at), (Some((_, StopReason::Pause)), None))
    }

    fn release_held(&mut self) {
        for (id, source, message) in self.held.drain(..) {
            if source == Source::Prompt {
                (self.reply, self.called_since_prompt) = (None, false);
                self.calls.move_on();
            }
            self.awaits_model |= source.is_news();
            self.history.push(Item::added(id, &source, &message));
        }
    }

    fn reply(&mut self, seq: u64, message: &Message, reason: StopReason, barred: &[usize]) {
        self.history.confirm();
        (self.completed_at, self.displaced) = (None, None);
        self.calls.move_on();
        for (index, call) in message.tool_calls().enumerate() {
            let mut slot = Slot::new(&call.id, &call.name, &call.arguments);
            if barred.binary_search(&index).is_ok() {
                slot.state = CallState::Refused("Not run.".into());
            }
            self.calls.open(CallId { entry: seq, index }, slot);
            self.called_since_prompt = true;
        }
        if !message.parts().is_empty() {
            self.history.push(Item::new(seq, Kind::Reply, message.clone()));
        }
        self.reply = Some((message.clone(), reason));
        self.awaits_model = reason == StopReason::Pause;
        self.in_flight = false;
    }

    /// The context, with the messages that are about to join it.
    pub(crate) fn items(&self) -> impl Iterator<Item = Item> {
        let held = self.held.iter().map(|(id, source, message)| Item::added(*id, source, message));
        self.history.items.iter().cloned().chain(held)
    }
}
