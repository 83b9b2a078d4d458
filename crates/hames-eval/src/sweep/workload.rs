use hames_kernel::{Agent, Awaiting, BoxError, Input, Pending, RunStop, Session};

use super::Point;

/// An agent, what is asked of it, and what must be true afterwards.
///
/// A request may be sent again after a fault, and a call may come back as not run or of unknown outcome. So compute
/// the model's replies from the request, with [`Script::from_fn`](crate::Script::from_fn) or
/// [`Script::positional`](crate::Script::positional).
#[allow(unused_variables)]
pub trait Workload: Send + Sync + 'static {
    /// All that survives a crash, other than the session: the model's server, a wallet, a log of effects.
    type World: Send + Sync + 'static;

    /// A new world, for each trial. It is made on the caller's runtime, which no crash touches.
    fn world(&self) -> impl Future<Output = Result<Self::World, BoxError>> + Send;

    /// A new agent, for each process. Make connections here, since they die with the process.
    fn agent(&self, world: &Self::World) -> impl Future<Output = Result<Agent, BoxError>> + Send;

    /// What the user says. Each is sent once the one before has had its end, and again if a crash lost it.
    fn prompts(&self) -> Vec<Input>;

    /// Does to the session what your product does between runs, such as an erasure, while faults strike its writes. It
    /// is called before each input, so look at the session to see what is left to do.
    fn maintain(
        &self,
        world: &Self::World,
        session: &Session,
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        std::future::ready(Ok(()))
    }

    /// Answers some or all of a pause, or of the calls that still wait after the last prompt. By default it approves each call, and delivers each ticket as its result.
    fn answer(&self, world: &Self::World, pending: &[Pending]) -> Input {
        pending.iter().fold(Input::resume(), |input, pending| match &pending.awaiting {
            Awaiting::Approval { .. } => input.approve(pending.call.id),
            Awaiting::Result { ticket } => input.deliver(pending.call.id, ticket.to_string()),
        })
    }

    /// Checks your own guarantees, by an error or a panic. By default, that the last run completed.
    fn check(
        &self,
        world: &Self::World,
        ending: &Ending,
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        std::future::ready(ending.completed())
    }
}

/// How a trial ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ending {
    /// The fault; `None` in the first trial.
    pub point: Option<Point>,
    /// A copy in memory of the session, as a new process loaded it.
    pub session: Session,
    /// Why its last run ended.
    pub stop: RunStop,
}

impl Ending {
    /// An error unless the last run completed.
    pub fn completed(&self) -> Result<(), BoxError> {
        match &self.stop {
            RunStop::Completed => Ok(()),
            stop => Err(format!("the last run did not complete: {stop}").into()),
        }
    }
}
