//! What a session's inbox asks for next: a pure function of the inbox and the journal.

use std::time::SystemTime;

use hames_kernel::{Session, SessionStatus};
use hames_session::Writer;
use hames_store::queue::Inbox;

use crate::{
    command::{Action, Command},
    error::Error,
};

/// A command, and the time at which it became due.
pub(crate) type Timed = (Command, SystemTime);
/// The commands that are due, in order.
pub(crate) type Due = Vec<Timed>;

pub(crate) fn due(inbox: &Inbox) -> Result<Due, Error> {
    inbox.due.iter().map(|it| Ok((serde_json::from_str(&it.body)?, it.due))).collect()
}

/// The command that a run is for.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(crate) command: Command,
    /// The time that deadlines are judged by.
    pub(crate) at: SystemTime,
    /// False if the worker made the command up, for a deadline or a crashed run.
    pub(crate) is_sent: bool,
}

pub(crate) enum Work {
    Run(Cause),
    SetMode(Cause, String),
    Nothing,
}

impl Cause {
    /// The cause of the run that is open, or else of the first that a command asks for.
    pub(crate) fn first(inbox: &Inbox, due: &Due) -> Option<Self> {
        let Some(id) = &inbox.open_run else {
            // No run may overtake a change of mode.
            let mut next =
                due.iter().take_while(|(it, _)| !matches!(it.action, Action::SetMode(_)));
            return next.find(|(command, _)| !command.is_live()).map(Self::sent);
        };
        let sent = due.iter().find(|(command, _)| command.id == *id).map(Self::sent);
        sent.or_else(|| Some(Self::made_up(Command::resume().id(id), inbox, due)))
    }

    fn sent((command, at): &Timed) -> Self {
        Self { command: command.clone(), at: *at, is_sent: true }
    }

    fn made_up(command: Command, inbox: &Inbox, due: &Due) -> Self {
        // An answer that came in time must not find its call overdue.
        let answer = due.iter().find(|(command, _)| !command.answers.is_empty());
        Self { command, at: answer.map_or(inbox.now, |(_, at)| *at), is_sent: false }
    }

    pub(crate) fn input(&self) -> Option<String> {
        self.is_sent.then(|| self.command.id.clone())
    }

    /// The commands before this one, and those from it on.
    pub(crate) fn split<'a>(&self, due: &'a Due) -> (&'a [Timed], &'a [Timed]) {
        due.split_at(due.iter().position(|(it, _)| it.id == self.command.id).unwrap_or(0))
    }

    pub(crate) fn is_stopped(&self, due: &Due) -> bool {
        self.split(due).1.iter().any(|(command, _)| command.action == Action::Stop)
    }
}

/// Chooses the next piece of work, and adds to `done` the commands that need none.
pub(crate) fn next(inbox: &Inbox, due: &Due, session: &Session, done: &mut Vec<String>) -> Work {
    if let Some(open) = Cause::first(inbox, due).filter(|_| inbox.open_run.is_some()) {
        return Work::Run(open);
    }
    let wake = || Work::Run(Cause::made_up(Command::resume(), inbox, due));
    if is_unfinished(session) {
        return wake();
    }
    for queued @ (command, _) in due {
        match &command.action {
            Action::SetMode(name) => return Work::SetMode(Cause::sent(queued), name.clone()),
            Action::Stop if !is_open(session) => done.push(command.id.clone()),
            Action::Steer(_) if waits(command, session) => {}
            _ => return Work::Run(Cause::sent(queued)),
        }
    }
    if is_overdue(session, inbox.now) { wake() } else { Work::Nothing }
}

/// Whether a command is steering that must wait until the paused calls are answered.
pub(crate) fn waits(command: &Command, session: &Session) -> bool {
    matches!(command.action, Action::Steer(_)) && Writer::from(session).unfinished_calls() > 0
}

/// Whether the last run crashed or was suspended.
pub(crate) fn is_unfinished(session: &Session) -> bool {
    matches!(session.standing().status, SessionStatus::Running | SessionStatus::Due)
}

/// Whether there is a run for a stop to end.
pub(crate) fn is_open(session: &Session) -> bool {
    is_unfinished(session)
        || (session.last_stop().is_some_and(|it| it.suspends()) && !session.pending().is_empty())
}

pub(crate) fn is_overdue(session: &Session, now: SystemTime) -> bool {
    session.standing().deadline().is_some_and(|deadline| deadline <= now)
}
