use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
};

use hames_protocol::{ErrorKind, Request, Role};

use super::Turn;

type Compute = Box<dyn Fn(&Request) -> Turn + Send + Sync>;

/// What a scripted model answers, one [`Turn`] for each request that it accepts.
///
/// # Panics
///
/// Unless it is [lenient](Script::lenient), a script that ran out, or has turns left, panics when the last clone
/// of the model that plays it is dropped. A request past its end also gets an error that says so.
#[derive(Default)]
#[must_use]
pub struct Script {
    turns: Vec<Compute>,
    rest: Option<Compute>,
    lenient: bool,
}

impl Script {
    /// A script with no turns.
    pub fn new() -> Self {
        Self::default()
    }

    /// A script that never runs out: each reply is computed from its request.
    pub fn from_fn(reply: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        Self::new().then_always(reply)
    }

    /// A script whose place is the number of replies in the request, so that a request that is sent again gets the
    /// same turn. The last turn repeats.
    pub fn positional(turns: impl IntoIterator<Item = impl Into<Turn>>) -> Self {
        let turns: Vec<Turn> = turns.into_iter().map(Into::into).collect();
        Self::from_fn(move |request| {
            let replies = request.messages.iter().filter(|it| it.role() == Role::Assistant);
            turns.get(replies.count()).or(turns.last()).cloned().unwrap_or_default()
        })
    }

    /// Adds a turn. A string stands for a reply of that text.
    pub fn then(self, turn: impl Into<Turn>) -> Self {
        let turn = turn.into();
        self.then_fn(move |_| turn.clone())
    }

    /// Adds a turn that is computed from its request.
    pub fn then_fn(mut self, reply: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        self.turns.push(Box::new(reply));
        self
    }

    /// Answers every request that comes after the last turn.
    pub fn then_always(mut self, reply: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        self.rest = Some(Box::new(reply));
        self
    }

    /// Allows the script to run out or be left unfinished, as when a test aborts the run.
    pub fn lenient(mut self) -> Self {
        self.lenient = true;
        self
    }
}

impl<T: Into<Turn>> FromIterator<T> for Script {
    fn from_iter<I: IntoIterator<Item = T>>(turns: I) -> Self {
        turns.into_iter().fold(Self::new(), Self::then)
    }
}

impl<T: Into<Turn>, const N: usize> From<[T; N]> for Script {
    fn from(turns: [T; N]) -> Self {
        turns.into_iter().collect()
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("turns", &self.turns.len()).finish_non_exhaustive()
    }
}

/// A script and how far it has got.
#[derive(Debug)]
pub(crate) struct Player {
    script: Script,
    played: AtomicUsize,
}

impl Player {
    pub(crate) fn new(script: Script) -> Self {
        Self { script, played: AtomicUsize::new(0) }
    }

    /// The next turn, and its number from 1.
    pub(crate) fn next(&self, request: &Request) -> (usize, Turn) {
        let index = self.played.fetch_add(1, Ordering::Relaxed);
        let turn = match self.script.turns.get(index).or(self.script.rest.as_ref()) {
            Some(reply) => reply(request),
            None => Turn::new().error(ErrorKind::InvalidRequest, self.ran_out(index + 1)),
        };
        (index + 1, turn)
    }

    /// Panics unless the script was played exactly to its end.
    pub(crate) fn verify(&self) {
        if self.script.lenient || std::thread::panicking() {
            return;
        }
        let (played, turns) = (self.played.load(Ordering::Relaxed), self.script.turns.len());
        assert!(played <= turns || self.script.rest.is_some(), "{}", self.ran_out(played));
        assert!(
            played >= turns,
            "the script was left unfinished: {played} of its {turns} turns were played \
             (`Script::lenient` allows this)"
        );
    }

    fn ran_out(&self, number: usize) -> String {
        let turns = self.script.turns.len();
        format!("the script ran out: reply {number} was asked for, and it has {turns}")
    }
}
