//! How a worker gets the agent for a session.

use hames_kernel::{Agent, BoxError, Input, Session};
use hames_protocol::erase;
use serde_json::Value;

/// One run that is about to start, or to be resumed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Job {
    /// The session's key.
    pub key: String,
    /// The session. After a hand-off, [`Session::agent`] names the agent to give.
    pub session: Session,
    /// The command's data; if it has none, the last that the session was sent.
    pub data: Value,
    /// What the command says. Add the run's dependencies, tools, context or ceiling to it.
    pub input: Input,
}

/// Gives the agent and its dependencies for a session. An [`Agent`] is one, and so is an async closure on a [`Job`].
pub trait Factory: Send + Sync + 'static {
    /// Called before each run, and again whenever another worker resumes it. Return [`Job::input`] with any additions.
    ///
    /// After an error, a panic or 60 s it is called again later, and in the end the session is parked.
    fn build(&self, job: Job) -> impl Future<Output = Result<(Agent, Input), BoxError>> + Send;
}

erase!(DynFactory for Factory {
    async fn build(job: Job) -> Result<(Agent, Input), BoxError>;
});

impl Factory for Agent {
    async fn build(&self, job: Job) -> Result<(Agent, Input), BoxError> {
        Ok((self.clone(), job.input))
    }
}

impl<F, Built> Factory for F
where
    F: Fn(Job) -> Built + Send + Sync + 'static,
    Built: Future<Output = Result<(Agent, Input), BoxError>> + Send,
{
    async fn build(&self, job: Job) -> Result<(Agent, Input), BoxError> {
        self(job).await
    }
}
