//! One session in one project. Every surface drives it the same way.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use hames::{
    Adapter, Call, Event, Model, Pending, RunContext, RunResult,
    mcp::{Mcp, McpServer},
    prelude::*,
    protocol::CancellationToken,
    seams::surface::{Approver, Decision},
};
use hames_sandbox::{Sandbox, Snapshot};
use hames_skills::FileProblem;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc, oneshot};

use crate::{
    agent::agent,
    home::{Home, LEASE},
    mode::Mode,
    project::Project,
    servers,
    surface::{Answer, Status, Surface},
    tools::{
        bash::Command,
        change::{Change, Request},
    },
    undo::{Turn, watch::Watch},
};

/// What the command line says of every chat.
pub(crate) struct Setup {
    pub(crate) model: Model,
    pub(crate) mode: Mode,
    pub(crate) home: Home,
    pub(crate) sandbox: Sandbox,
    pub(crate) network: bool,
}

pub(crate) struct Chat {
    pub(crate) id: String,
    pub(crate) project: Project,
    pub(crate) model: Mutex<Model>,
    pub(crate) editors_servers: Vec<McpServer>,
    mode: Mutex<Mode>,
    session: OnceCell<Session>,
    /// Started by the first turn. A turn holds the lock, so turns cannot overlap.
    servers: tokio::sync::Mutex<Option<Vec<Mcp>>>,
    snapshot: Arc<Mutex<Snapshot>>,
    cancel: Mutex<CancellationToken>,
}

impl Chat {
    pub(crate) fn new(setup: &Setup, folder: &Path) -> Result<Self> {
        let project = Project::open(folder, setup.home.clone(), setup.sandbox.clone())?;
        Ok(Self {
            id: uuid::Uuid::new_v4().simple().to_string()[..12].into(),
            project: Project { network: setup.network, ..project },
            model: setup.model.clone().into(),
            editors_servers: Vec::new(),
            mode: setup.mode.into(),
            session: OnceCell::new(),
            servers: None.into(),
            snapshot: Arc::default(),
            cancel: Mutex::default(),
        })
    }

    /// The folder's session with this id, or else its latest.
    pub(crate) async fn resume(setup: &Setup, folder: &Path, id: Option<&str>) -> Result<Self> {
        let chat = Self::new(setup, folder)?;
        let prefix = format!("{}/", chat.project.key());
        let stored = setup.home.store().await?.list(&prefix, None, usize::MAX).await?;
        let sessions = stored.iter().map(|info| (&info.session.key[prefix.len()..], info));
        let sessions = sessions.filter(|(found, _)| id.is_none_or(|id| id == *found));
        let (id, info) = sessions.max_by_key(|(_, info)| info.updated).with_context(|| {
            let session = id.map_or("to resume".into(), |id| format!("`{id}`"));
            format!("there is no session {session} in {}", folder.display())
        })?;
        // A process that was killed holds the session until its lease runs out.
        if info.leased {
            tokio::time::sleep(LEASE).await;
        }
        Ok(Self { id: id.into(), ..chat })
    }

    pub(crate) async fn session(&self) -> Result<&Session> {
        let open = async || -> Result<_> {
            let key = format!("{}/{}", self.project.key(), self.id);
            Ok(Session::open(self.project.home.store().await?.clone(), key).await?)
        };
        self.session.get_or_try_init(open).await
    }

    /// Whether anything has been stored.
    pub(crate) fn has_begun(&self) -> bool {
        self.session.get().is_some_and(|session| !session.messages().is_empty())
    }

    pub(crate) fn mode(&self) -> Mode {
        *self.mode.lock()
    }

    /// A turn keeps the mode that it began in, so a stricter one stops it.
    pub(crate) fn set_mode(&self, mode: Mode) {
        if mode < std::mem::replace(&mut *self.mode.lock(), mode) {
            self.cancel();
        }
    }

    /// A token for a turn, which the next [`cancel`](Self::cancel) fires.
    pub(crate) fn cancellation(&self) -> CancellationToken {
        self.cancel.lock().child_token()
    }

    pub(crate) fn cancel(&self) {
        std::mem::take(&mut *self.cancel.lock()).cancel();
    }

    /// Waits for the turn, and ends the MCP servers. Another turn would start them again.
    pub(crate) async fn close(&self) {
        for server in self.servers.lock().await.take().into_iter().flatten() {
            server.close().await;
        }
    }

    /// Stops the turn and any later one, and waits until its edits are recorded.
    pub(crate) async fn end(self: Arc<Self>) {
        self.cancel.lock().cancel();
        self.close().await;
    }

    /// Runs one turn.
    pub(crate) async fn send(
        &self,
        prompt: Message,
        surface: &mut impl Surface,
        cancel: &CancellationToken,
    ) -> Result<RunStop> {
        let is_empty = prompt.text().trim().is_empty() && prompt.media().next().is_none();
        ensure!(!is_empty, "the prompt is empty");
        let mut servers = self.servers.lock().await;
        if servers.is_none() {
            let connect = servers::connect(&self.project, self.editors_servers.clone(), surface);
            *servers = cancel.run_until_cancelled(connect).await;
        }
        let Some(servers) = &*servers else { return Ok(RunStop::Aborted) };
        let (session, model, mode) =
            (self.session().await?, self.model.lock().clone(), self.mode());
        let turn = Turn { project: self.project.clone(), start: session.record_count() };
        let (asker, questions) = mpsc::unbounded_channel();
        let mut agent =
            agent(&self.project, model.clone(), mode, turn.start)?.approver(Asker(asker));
        let watch = Watch::new(turn, self.snapshot.clone());
        if mode != Mode::Plan {
            agent = agent.hook(watch.clone());
        }
        let agent = servers.iter().fold(agent, |agent, server| agent.tool_source(server.clone()));

        let run = agent.build()?.run(session, prompt);
        let (RunResult { stop, usage, cost, .. }, context) =
            follow(run, questions, surface, cancel).await;
        watch.finish(session).await?;
        let (total_cost, window) = (session.cost(), model.info().capabilities.context_window);
        surface.status(&Status { usage, cost, total_cost, context, window });
        Ok(stop)
    }
}

/// Shows a run to its end. Returns its result, and the tokens that are then in the model's view.
async fn follow(
    mut run: hames::Run,
    mut questions: mpsc::UnboundedReceiver<Question>,
    surface: &mut impl Surface,
    cancel: &CancellationToken,
) -> (RunResult, u64) {
    let (handle, mut context, mut is_stopping) = (run.handle(), 0, false);
    loop {
        // Events come before questions, so that the user has read what led to one.
        let event = tokio::select! {
            biased;
            () = cancel.cancelled(), if !is_stopping => {
                is_stopping = true;
                handle.abort();
                continue;
            }
            event = run.next() => event,
            Some(Question { call, change, warning, reply }) = questions.recv(), if !is_stopping => {
                warning.inspect(|warning| surface.note(warning));
                match cancel.run_until_cancelled(surface.ask(&call, change.as_ref())).await {
                    Some(Answer::Yes) => _ = reply.send(Decision::Allow),
                    Some(Answer::No(reason)) => _ = reply.send(Decision::Deny(reason)),
                    Some(Answer::Stop) | None => {
                        handle.abort();
                        cancel.cancel();
                    }
                }
                continue;
            }
        };
        let Some(event) = event else { return (run.await, context) };
        surface.event(&event);
        match &event {
            RunEvent::ContextAssembled { size, .. } => context = size.tokens,
            RunEvent::Model { event: Event::Usage(usage) } if !usage.unknown => {
                context = usage.total_tokens()
            }
            RunEvent::Model { event: Event::Retrying { error, wait } } => {
                surface.note(&format!("[{error}. Trying again in {wait:.0?}.]"));
            }
            RunEvent::Notice { notice } => {
                notice.get::<FileProblem>().inspect(|problem| surface.note(&problem.to_string()));
            }
            _ => {}
        }
    }
}

struct Question {
    call: Arc<Call>,
    change: Option<Change>,
    warning: Option<&'static str>,
    reply: oneshot::Sender<Decision>,
}

/// Hands each request for approval to [`follow`], which asks them one at a time.
struct Asker(mpsc::UnboundedSender<Question>);

impl Approver for Asker {
    async fn approve(&self, request: &Pending, run: &RunContext) -> Result<Decision, BoxError> {
        let (call, project) = (request.call.clone(), run.dep::<Project>()?);
        let change = Request::of(&call).map(|it| it.plan(&project.workspace, run)).transpose()?;
        let is_git = |it: Command| it.outside_sandbox && it.command.contains("git");
        let skips_hooks = Command::of(&call).is_some_and(is_git) && !project.is_trusted();
        let warning = skips_hooks.then_some("Git runs no hooks, even your own, until you /trust.");
        let (reply, decision) = oneshot::channel();
        self.0.send(Question { call, change, warning, reply }).map_err(|_| "the turn has ended")?;
        Ok(decision.await.unwrap_or(Decision::Deny("the user stopped the turn".into())))
    }

    fn decided_by(&self, _: &Pending) -> String {
        "user".into()
    }
}
