//! One agent's conversation, replayed from its entries.

use std::collections::BTreeMap;

use hames_protocol::{
    ErrorKind, Message, StopReason,
    run::{Answer, Artifact, CallId, ChildId, RunStop, Source, Spend, from_unix_ms},
};
use serde::{Deserialize, Serialize};

use super::calls::{CallState, Calls, OpenCall};
use crate::{
    entry::{Entry, Spawn},
    view::{Item, Kind, View},
};

/// Where a conversation stands: what a loop needs to decide its next step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether it is the model's turn.
    pub awaits_model: bool,
    /// The last reply since the prompt, and why it ended.
    pub reply: Option<(Message, StopReason)>,
    /// Whether the model has called a tool since the prompt.
    pub called_since_prompt: bool,
    /// The entry at which a run completed, until the model replies again.
    pub completed_at: Option<u64>,
    /// The stop that a hook decided on, until a run has ended with it.
    pub halted: Option<RunStop>,
    /// The stack of modes.
    pub modes: Vec<String>,
    /// The ceiling that the caller gave to the last run, or to the one that it resumed.
    pub ceiling: Option<String>,
    /// The agent that the conversation was last handed to.
    pub agent: Option<String>,
    /// The replies to the present prompt or signal.
    pub turns: u32,
    /// What else it has taken of its budgets, if it has any.
    pub spent: Option<Spend>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub(crate) status: Status,
    pub(crate) view: View,
    pub(crate) calls: Calls,
    /// Messages that arrived during a model call or a batch. They join the view when that ends.
    held: Vec<Item>,
    pub(crate) decisions: Vec<String>,
    pub(crate) artifacts: Vec<Artifact>,
    /// The children that have not yet reported.
    pub(crate) children: BTreeMap<ChildId, Spawn>,
    /// How the last run ended; `None` while it runs, or if it crashed.
    pub(crate) ended: Option<RunStop>,
    /// Whether a run has begun and has not ended.
    pub(crate) is_running: bool,
    /// Whether a request has been recorded, and its end has not.
    pub(crate) in_flight: bool,
    /// The text of a reply that has not ended well, until it is journalled as interrupted.
    pub(crate) partial: String,
    /// The interrupted reply that joins the view if the user speaks before the model replies again.
    interrupted: Option<Item>,
    /// The user's messages since the last reply, with their entries. Only these can be retracted.
    pub(crate) unanswered: Vec<(u64, Message)>,
    /// The entries of the messages that were retracted.
    pub(crate) retracted: Vec<u64>,
    /// For each unanswered prompt, what retracting it brings back: the status, and the batch if it was complete.
    before_prompt: BTreeMap<u64, (Status, Vec<OpenCall>)>,
    /// The view at a `Suspected` entry, with the messages since, until a reply or `Restored`.
    pub(crate) before_suspicion: Option<Box<View>>,
}

impl Conversation {
    /// Replays an entry. `None`, with nothing changed, if it does not follow from those before it.
    pub(super) fn apply(&mut self, seq: u64, entry: &Entry) -> Option<()> {
        let calls = &mut self.calls;
        match entry {
            Entry::Created { .. }
            | Entry::StateSet { .. }
            | Entry::Rewound { .. }
            | Entry::Taken { .. } => {}
            Entry::Spent(spent) => self.status.spent = Some(*spent),
            Entry::HandedOff { agent } => self.status.agent = Some(agent.clone()),
            Entry::RunStarted => {
                (self.ended, self.in_flight, self.is_running) = (None, false, true)
            }
            Entry::CeilingSet { mode } => self.status.ceiling.clone_from(mode),
            Entry::ModeChanged { change } => change.apply(&mut self.status.modes),
            Entry::Halted { stop } => self.status.halted = Some(stop.clone()),
            Entry::RunEnded { stop } => self.end_run(seq, stop),

            Entry::Added { source, message } => self.add(seq, source, message),
            Entry::Retracted { added } => self.retract(*added)?,
            Entry::Replied { .. } | Entry::Compacted { .. } | Entry::Condensed { .. }
                if calls.unfinished > 0 =>
            {
                return None;
            }
            Entry::Condensed { ids, text } => {
                self.view.condense(ids, Item::added(seq, &Source::Summary, &text.into()))?
            }
            Entry::ContextWithdrawn { key } => self.view.withdraw_context(key),
            Entry::Erased { .. } => self.view.edited(),
            Entry::Framed { system, tools } => self.view.set_system(system, tools),
            Entry::Compacted { clearings } => self.view.compact(clearings)?,
            Entry::SealsRefused { seals } => self.view.unseal(|message| message.without(seals)),
            Entry::Suspected => _ = self.before_suspicion.get_or_insert(self.view.clone().into()),
            Entry::Restored => self.view.restore(*self.before_suspicion.take()?),

            Entry::Requested { .. } => {
                self.in_flight = true;
                calls.move_on();
            }
            Entry::Replied { message, reason, prompt_tokens, barred, .. } => {
                prompt_tokens.inspect(|tokens| self.view.calibrate(*tokens));
                self.reply(seq, message, *reason, barred);
            }
            Entry::Streamed { start, text } => {
                self.partial.truncate(self.partial.floor_char_boundary(*start));
                self.partial.push_str(text);
            }
            Entry::Failed { partial, error, .. } => {
                // A provider that stops a reply for its content would refuse that content again.
                let is_refused =
                    error.as_ref().is_some_and(|it| it.kind == ErrorKind::InvalidRequest);
                self.partial = if is_refused { String::new() } else { partial.clone() };
                self.in_flight = false;
            }

            Entry::Nested { parent, tool, arguments } => {
                let mut call = OpenCall::new(CallId { entry: seq, index: 0 }, "", tool, arguments);
                call.parent = Some(*parent);
                calls.insert(call);
            }
            Entry::Asked { call, prepared, reason } => {
                calls.unfinished_mut(*call)?.ask(prepared, reason);
            }
            Entry::DeadlineSet { call, at_ms } => {
                let (deadline, at) =
                    (&mut calls.unfinished_mut(*call)?.deadline, from_unix_ms(*at_ms));
                *deadline = Some(deadline.map_or(at, |earlier| earlier.min(at)));
            }
            Entry::Answered { call, answer, .. } => {
                let call = calls.unfinished_mut(*call)?;
                call.answer(answer)?;
                if let Answer::Amend { input } = answer {
                    let note = format!(
                        "The approver changed the input of call {} to: {input}",
                        call.model_id
                    );
                    self.held.push(Item::added(seq, &Source::Instruction, &note.into()));
                }
            }
            Entry::Started { call, prepared } => calls.start(*call, prepared)?,
            Entry::Withdrawn { call } => calls.unfinished_mut(*call)?.withdraw(),
            Entry::Deferred { call, ticket } => {
                calls.unfinished_mut(*call)?.state = CallState::Deferred(ticket.clone());
            }
            Entry::Suspended { call } => calls.unfinished_mut(*call)?.state = CallState::Suspended,
            Entry::Spawned(spawn) => {
                if let Some(call) = calls.unfinished_mut(spawn.call) {
                    call.children.insert(spawn.ordinal, ChildId(seq));
                }
                self.children.insert(ChildId(seq), spawn.clone());
            }
            Entry::Detached { call } => {
                let results = calls.detach(*call, seq)?;
                self.take_results(results);
            }
            Entry::Continued { call, text, .. } => calls.unfinished_mut(*call)?.continued += text,
            Entry::Finished { call, output, shown } => {
                let results = calls.finish(*call, seq, output.clone(), *shown)?;
                self.take_results(results);
                self.view.abridged |= shown.is_some();
            }
        }
        if !self.in_flight && self.calls.unfinished == 0 {
            std::mem::take(&mut self.held).into_iter().for_each(|item| self.show(item));
        }
        Some(())
    }

    /// The view's items, and those that are about to join it.
    pub(crate) fn items(&self) -> impl Iterator<Item = &Item> {
        self.view.items.iter().chain(&self.held)
    }

    /// Results go straight after their calls. A detached call's is a message like any other.
    fn take_results(&mut self, results: Vec<Item>) {
        for item in results {
            match item.kind {
                Kind::Result { .. } => self.show(item),
                _ => self.held.push(item),
            }
        }
    }

    fn add(&mut self, seq: u64, source: &Source, message: &Message) {
        if *source == Source::Interrupted {
            (self.interrupted, self.partial) =
                (Some(Item::added(seq, source, message)), String::new());
            // The provider took what it had begun to answer.
            return (self.unanswered, self.before_prompt) = Default::default();
        }
        if source.is_users() {
            self.partial.clear();
            self.held.splice(..0, self.interrupted.take());
            self.unanswered.push((seq, message.clone()));
        }
        match source {
            Source::Prompt => {
                let batch = self.calls.batch().filter(|_| self.calls.unfinished == 0).cloned();
                self.before_prompt.insert(seq, (self.status.clone(), batch.collect()));
                (self.status.halted, self.status.turns, self.status.spent) = (None, 0, None);
            }
            Source::Event { .. } => (self.status.turns, self.status.spent) = (0, None),
            Source::Decision => self.decisions.push(message.text()),
            Source::Artifact { name } => {
                self.artifacts.push(Artifact { name: name.clone(), content: message.clone() });
            }
            Source::Context { key, pinned } => self.view.note_context(seq, key, message, *pinned),
            _ => {}
        }
        self.held.push(Item::added(seq, source, message));
    }

    fn show(&mut self, item: Item) {
        if matches!(item.kind, Kind::Added(Source::Prompt)) {
            (self.status.reply, self.status.called_since_prompt) = (None, false);
            self.calls.move_on();
        }
        self.status.awaits_model |= item.gives_model_a_turn();
        // An instruction after `Suspected` spoke of the clearing, so it goes with it.
        if let Some(view) = &mut self.before_suspicion
            && !matches!(item.kind, Kind::Added(Source::Instruction))
        {
            view.push(item.clone());
        }
        self.view.push(item);
    }

    /// Undoes [`add`](Self::add) for a message of the user's.
    fn retract(&mut self, id: u64) -> Option<()> {
        self.unanswered.remove(self.unanswered.iter().position(|(entry, _)| *entry == id)?);
        self.held.retain(|item| item.id != id);
        self.view.remove(id);
        self.retracted.push(id);
        let status = &mut self.status;
        if let Some((before, batch)) = self.before_prompt.remove(&id) {
            status.halted = before.halted.or(status.halted.take());
            status.reply = before.reply.or(status.reply.take());
            status.called_since_prompt |= before.called_since_prompt;
            batch.into_iter().for_each(|call| self.calls.insert(call));
        }
        let mut news = self.view.unseen().iter().filter(|it| Some(it.id) > status.completed_at);
        status.awaits_model &= news.any(Item::gives_model_a_turn)
            || matches!((&status.reply, status.completed_at), (Some((_, StopReason::Pause)), None));
        Some(())
    }

    fn reply(&mut self, seq: u64, message: &Message, reason: StopReason, barred: &[usize]) {
        (self.before_suspicion, self.interrupted, self.in_flight) = (None, None, false);
        (self.unanswered, self.before_prompt, self.partial) = Default::default();
        self.calls.move_on();
        for (index, call) in message.tool_calls().enumerate() {
            let id = CallId { entry: seq, index };
            let mut call = OpenCall::new(id, &call.id, &call.name, &call.arguments);
            if barred.binary_search(&index).is_ok() {
                call.state = CallState::Refused("Not run.".into());
            }
            self.calls.insert(call);
            self.status.called_since_prompt = true;
        }
        if !message.parts().is_empty() {
            self.view.push(Item::new(seq, Kind::Reply, message.clone()));
        }
        self.status.reply = Some((message.clone(), reason));
        self.status.turns = self.status.turns.saturating_add(1);
        (self.status.awaits_model, self.status.completed_at) = (reason == StopReason::Pause, None);
    }

    fn end_run(&mut self, seq: u64, stop: &RunStop) {
        if !matches!(stop, RunStop::StoreFailed { .. } | RunStop::Suspended) {
            self.status.halted = None;
            self.calls.move_on();
        }
        match stop {
            RunStop::Completed => {
                (self.status.completed_at, self.status.awaits_model) = (Some(seq), false);
                (self.status.turns, self.status.spent) = (0, None);
            }
            // Unlike a budget, this limit only makes the caller decide whether to go on.
            RunStop::MaxTurns => self.status.turns = 0,
            RunStop::Overflow { .. } => self.view.mark_oversized(),
            RunStop::ModelError { error } if error.kind == ErrorKind::InvalidRequest => {
                self.view.refused_at = seq;
            }
            _ => {}
        }
        (self.ended, self.in_flight, self.is_running) = (Some(stop.clone()), false, false);
    }
}
