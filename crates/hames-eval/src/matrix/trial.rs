use std::sync::Arc;

use hames_protocol::{Adapter, Dialect, Reply, Request};

use super::{Subject, subject::Backend};
use crate::{
    faux::{FauxAdapter, Script},
    server::FauxServer,
};

pub(super) const API_KEY: &str = "sk-matrix-0123456789abcdef";

/// Why a case stopped short of passing. `?` turns any error into a failure.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// The adapter is at fault.
    Fail(String),
    /// The case does not apply.
    Skip(String),
}

impl<E: std::error::Error> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fail(error.to_string())
    }
}

/// One case's access to one [`Subject`].
#[derive(Debug)]
pub struct Trial {
    pub(super) subject: Subject,
}

impl Trial {
    /// The dialect of an [HTTP subject](Subject::http).
    pub fn dialect(&self) -> Option<Dialect> {
        match self.subject.backend {
            Backend::Http(dialect, _) => Some(dialect),
            Backend::Scripted(_) | Backend::Live(_) => None,
        }
    }

    /// Whether a real model answers.
    pub fn is_live(&self) -> bool {
        matches!(self.subject.backend, Backend::Live(_))
    }

    /// The adapter, with `script` behind it. Skips the case on a live subject.
    pub async fn play(&self, script: impl Into<Script>) -> Result<Rig, Halt> {
        if self.is_live() {
            return Err(Halt::Skip("needs a scripted model".into()));
        }
        self.play_or_live(script).await
    }

    /// Like [`Trial::play`], for a case that a real model can pass too. A live subject ignores the script.
    pub async fn play_or_live(&self, script: impl Into<Script>) -> Result<Rig, Halt> {
        let script = script.into().lenient();
        Ok(match &self.subject.backend {
            Backend::Http(dialect, connect) => {
                let server = FauxServer::builder(script).api_key(API_KEY).start().await?;
                let adapter = connect(&server.base_url(*dialect), API_KEY)
                    .map_err(|error| Halt::Fail(format!("cannot build the adapter: {error}")))?;
                Rig { adapter, behind: Behind::Server(server) }
            }
            Backend::Scripted(wrap) => {
                let model = FauxAdapter::new(script);
                Rig { adapter: wrap(model.clone()), behind: Behind::Model(model) }
            }
            Backend::Live(adapter) => Rig { adapter: adapter.clone(), behind: Behind::Unseen },
        })
    }
}

/// The adapter under test, and what is behind it.
#[derive(Debug)]
pub struct Rig {
    /// The adapter.
    pub adapter: Arc<dyn Adapter>,
    behind: Behind,
}

#[derive(Debug)]
enum Behind {
    Server(FauxServer),
    Model(FauxAdapter),
    Unseen,
}

impl Rig {
    /// The whole reply. Fails the case if the reply fails.
    pub async fn ask(&self, request: Request) -> Result<Reply, Halt> {
        let reply = self.adapter.stream(request).await;
        reply.stop.error.clone().map_or(Ok(reply), |error| Err(error.into()))
    }

    /// The requests that the scripted model accepted, oldest first. Empty for a live subject.
    pub fn requests(&self) -> Vec<Request> {
        match &self.behind {
            Behind::Server(server) => server.requests(),
            Behind::Model(model) => model.requests(),
            Behind::Unseen => Vec::new(),
        }
    }

    /// The faux server, to inject faults. Skips the case on a subject that has none.
    pub fn server(&self) -> Result<&FauxServer, Halt> {
        match &self.behind {
            Behind::Server(server) => Ok(server),
            Behind::Model(_) | Behind::Unseen => Err(Halt::Skip("needs the faux server".into())),
        }
    }

    /// Checks the last request that the model accepted. A live model's cannot be seen, so there it passes.
    pub fn check_sent(&self, check: impl FnOnce(&Request) -> Result<(), Halt>) -> Result<(), Halt> {
        match self.requests().last() {
            Some(request) => check(request),
            None if matches!(self.behind, Behind::Unseen) => Ok(()),
            None => Err(Halt::Fail("no request reached the model".into())),
        }
    }
}
