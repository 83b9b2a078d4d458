use std::collections::{BTreeMap, HashMap};

use hames_kernel::{RunEvent, RunStop};
use hames_protocol::{Event, StopReason};

use super::{Checker, Finding, Place};
use crate::recorded_run::RecordedRun;

/// The events of the agent, and of each child, are well formed: turns open and close in order, a reply's parts
/// start, grow and end, it closes with `Usage` and `Stop` before any of its calls starts, and `RunEnd` comes last.
///
/// It reports each agent's first fault, since the rest follow from it.
#[derive(Clone, Copy, Debug)]
pub struct EventGrammar;

type Step = Result<(), &'static str>;

impl Checker for EventGrammar {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let mut agents = BTreeMap::from([(None, Some(Agent::default()))]);
        let (mut found, mut over) = (Vec::new(), false);
        for (index, child, event) in run.flat_events() {
            let state = agents.entry(child.map(|it| it.id)).or_insert(Some(Agent::default()));
            let Some(agent) = state else { continue };
            agent.ended |= over;
            over |= child.is_none() && matches!(event, RunEvent::RunEnd { .. });
            if let Err(fault) = agent.take(event) {
                found.push(Finding::new(self, fault).at(Place::Event(index)));
                *state = None;
            }
        }
        for (child, _) in agents.iter().filter(|(_, it)| it.as_ref().is_some_and(|it| !it.ended)) {
            let who = child.map_or("the run".into(), |id| format!("child {id}"));
            found.push(Finding::new(self, format!("{who} has no `RunEnd`")));
        }
        found
    }
}

fn require(holds: bool, fault: &'static str) -> Step {
    if holds { Ok(()) } else { Err(fault) }
}

#[derive(Default)]
struct Agent {
    turn: u32,
    in_turn: bool,
    reply: Option<Reply>,
    ended: bool,
}

impl Agent {
    fn take(&mut self, event: &RunEvent) -> Step {
        require(!self.ended, "an event follows `RunEnd`")?;
        match event {
            RunEvent::TurnStart { turn } => {
                require(!self.in_turn && *turn == self.turn + 1, "a turn starts out of order")?;
                (self.turn, self.in_turn) = (*turn, true);
            }
            RunEvent::TurnEnd { turn } => {
                require(self.in_turn && *turn == self.turn, "a turn ends that is not open")?;
                self.in_turn = false;
            }
            RunEvent::ContextAssembled { .. } => {
                require(self.in_turn, "a request is made outside a turn")?;
                require(self.reply.is_none(), "a request is made before the last one's `Stop`")?;
                self.reply = Some(Reply::default());
            }
            RunEvent::Model { event } => {
                let reply = self.reply.as_mut().filter(|_| self.in_turn);
                reply.ok_or("a model's event belongs to no request")?.take(event)?;
                self.reply.take_if(|_| matches!(event, Event::Stop(_)));
            }
            RunEvent::ToolDispatched { call, .. } if call.parent.is_none() => {
                require(self.reply.is_none(), "a tool starts before the reply's `Stop`")?;
            }
            RunEvent::Child { .. } => return Err("a child's event wraps another's"),
            RunEvent::RunEnd { result } => {
                self.ended = true;
                // A panic cuts a turn short, and any interruption may abandon a reply.
                let panicked = matches!(result.stop, RunStop::SeamFailed { .. });
                require(!self.in_turn || panicked, "the run ends inside a turn")?;
                let whole = matches!(result.stop, RunStop::Completed | RunStop::Paused);
                require(self.reply.is_none() || !whole, "a reply has no `Stop`")?;
            }
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Thinking,
    Call,
}

#[derive(Default)]
struct Reply {
    parts: usize,
    open: HashMap<usize, Kind>,
    after_usage: bool,
}

impl Reply {
    fn take(&mut self, event: &Event) -> Step {
        let after_usage = std::mem::replace(&mut self.after_usage, false);
        match event {
            Event::TextStart { index } => self.start(*index, Some(Kind::Text))?,
            Event::ThinkingStart { index } => self.start(*index, Some(Kind::Thinking))?,
            Event::ToolCallStart { index, .. } => self.start(*index, Some(Kind::Call))?,
            Event::Sealed { index, .. }
            | Event::Citation { index, .. }
            | Event::ProviderCall { index, .. }
            | Event::ProviderResult { index, .. }
            | Event::Media { index, .. } => self.start(*index, None)?,
            Event::TextDelta { index, text } => self.grow(*index, Kind::Text, text)?,
            Event::ThinkingDelta { index, text } => self.grow(*index, Kind::Thinking, text)?,
            Event::ToolCallDelta { index, arguments } => {
                self.grow(*index, Kind::Call, arguments)?
            }
            Event::TextEnd { index, .. } => self.end(*index, Kind::Text)?,
            Event::ThinkingEnd { index, .. } => self.end(*index, Kind::Thinking)?,
            Event::ToolCallEnd { index, .. } => self.end(*index, Kind::Call)?,
            Event::Usage(_) => self.after_usage = true,
            Event::Restart { .. } => *self = Self::default(),
            Event::Stop(stop) => {
                require(after_usage, "`Stop` does not follow `Usage`")?;
                let closed = self.open.values().all(|kind| *kind == Kind::Call);
                require(closed, "text or thinking is open at `Stop`")?;
                let agrees = stop.error.is_some() == (stop.reason == StopReason::Error);
                require(agrees, "`Stop`'s reason and error disagree")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, index: usize, kind: Option<Kind>) -> Step {
        require(index == self.parts, "a part starts out of order")?;
        self.parts += 1;
        self.open.extend(kind.map(|kind| (index, kind)));
        Ok(())
    }

    fn grow(&self, index: usize, kind: Kind, text: &str) -> Step {
        require(self.open.get(&index) == Some(&kind), "a delta belongs to no open part")?;
        require(!text.is_empty(), "a delta is empty")
    }

    fn end(&mut self, index: usize, kind: Kind) -> Step {
        require(self.open.remove(&index) == Some(kind), "a part ends that is not open")
    }
}
