//! What the caller says to a session, and how much of it is news.

use std::{mem::take, time::SystemTime};

use hames_protocol::{
    Message,
    run::{CallId, RunResult, RunStop, Source},
};
use hames_session::Answer;

use crate::agent::{context::RunContext, input::Input};

/// A prompt or a signal, if there is one.
pub(super) type Said = Option<(Source, Message)>;

#[derive(Default)]
pub(super) struct Opening {
    pub(super) id: Option<String>,
    pub(super) said: Said,
    pub(super) mode: Option<String>,
    pub(super) answers: Vec<(CallId, Answer)>,
    is_repeat: bool,
}

impl Opening {
    pub(super) fn take(input: &mut Input) -> Self {
        let (id, said, mode) = (input.id.take(), input.said.take(), input.mode.take());
        Self { id, said, mode, answers: take(&mut input.answers), is_repeat: false }
    }

    pub(super) fn prompt(&self) -> Option<&Message> {
        self.said.as_ref().filter(|(source, _)| source.is_users()).map(|(_, prompt)| prompt)
    }

    /// Only its answers, if the session has taken its id: a crash may have lost a result, and no call takes two.
    pub(super) fn unless_repeated(self, run: &RunContext) -> Self {
        match self.id.as_ref().is_some_and(|id| run.has_taken(id)) {
            true => Self { answers: self.answers, is_repeat: true, ..Self::default() },
            false => self,
        }
    }

    /// Ends the waits that are overdue, and gives the other calls their answers. If there is no news, an ended session
    /// must not be set going again, and this returns what to report instead.
    pub(super) fn answer(&mut self, run: &RunContext) -> Option<RunResult> {
        let (writer, input, given) = (&run.0.writer, &run.0.input, self.answers.len());
        let expired = writer.expire(input.sent_at.unwrap_or_else(SystemTime::now));
        let by = input.by.as_deref().unwrap_or("caller");
        self.answers.retain(|(call, answer)| !writer.answer(*call, answer.clone(), by));
        if expired || self.said.is_some() || self.answers.len() < given {
            return None;
        }
        let (last, is_repeat) = (writer.result()?, self.is_repeat);
        let are_repeats = self.answers.iter().all(|(call, it)| writer.is_repeat(*call, it));
        match &last.stop {
            RunStop::StoreFailed { .. } | RunStop::Suspended => None,
            RunStop::Completed | RunStop::HandOff { .. } if is_repeat => None,
            stop if is_repeat && stop.is_failure() && *stop != RunStop::MaxTurns => None,
            _ if is_repeat => Some(take(self).unused(last)),
            _ if given == 0 => None,
            stop if are_repeats || *stop == RunStop::Paused => Some(take(self).unused(last)),
            _ => Some(take(self).refused(run, RunStop::NotPending)),
        }
    }

    /// The result of a run that changed nothing.
    pub(super) fn refused(self, run: &RunContext, stop: RunStop) -> RunResult {
        let mut result = RunResult::new(stop);
        result.pending = run.0.writer.pending();
        self.unused(result)
    }

    fn unused(self, mut result: RunResult) -> RunResult {
        result.undelivered.extend(self.said.map(|(_, message)| message));
        result.unused_answers.extend(self.answers.into_iter().map(|(call, _)| call));
        result
    }
}
