use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream::BoxStream};
use hames::{AgentBuilder, Outcome, RunResult, prelude::*, session::SessionStatus};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_protocol::CancellationToken;
use hames_worker::{Client, Command, Embedded, Error, Event, Factory, Worker};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::place::Place;

/// What the tools have done, and what holds `work` up.
#[derive(Clone, Default)]
pub(crate) struct World {
    pub(crate) paid: Arc<AtomicU64>,
    pub(crate) worked: Arc<AtomicU64>,
    pub(crate) may_finish: CancellationToken,
}

/// Pays a bill.
#[tool(permission = ask)]
async fn pay(cents: u64, world: Dep<World>) -> u64 {
    world.paid.fetch_add(cents, SeqCst) + cents
}

/// Has an effect, and takes its time.
#[tool]
async fn work(world: Dep<World>) -> &'static str {
    world.worked.fetch_add(1, SeqCst);
    world.may_finish.cancelled().await;
    "worked"
}

/// Starts a job.
#[tool]
async fn job() -> Outcome {
    Outcome::Pending(json!("ticket"))
}

impl World {
    pub(crate) fn builder(&self, turns: impl IntoIterator<Item = Turn>) -> AgentBuilder {
        let model = FauxAdapter::new(Script::positional(turns));
        Agent::builder(model).tool(pay).tool(work).tool(job).dep(self.clone())
    }

    pub(crate) fn agent(&self, turns: impl IntoIterator<Item = Turn>) -> Agent {
        self.builder(turns).build().unwrap()
    }
}

pub(crate) fn call(tool: &str) -> Turn {
    Turn::new().call(tool, if tool == "pay" { json!({"cents": 500}) } else { json!({}) })
}

/// A client as another process would have it.
pub(crate) async fn connect(place: &Place) -> Client {
    let store = place.open().await.with_lease(Duration::from_secs(600));
    Client::new(store).with_poll(Duration::from_millis(20))
}

/// A worker that crashes when it is dropped.
pub(crate) struct Running(AbortOnDropHandle<Result<(), Error>>, CancellationToken);

impl Running {
    pub(crate) fn new(worker: Worker) -> Self {
        let shutdown = CancellationToken::new();
        let task = tokio::spawn(worker.run_until(Embedded, shutdown.clone().cancelled_owned()));
        Self(AbortOnDropHandle::new(task), shutdown)
    }

    /// Drops the worker, and has its leases run out.
    pub(crate) async fn crash(self, place: &Place) {
        self.0.abort();
        _ = self.0.await;
        expire_leases(place).await;
    }

    pub(crate) fn begin_shutdown(&self) {
        self.1.cancel();
    }

    pub(crate) async fn shut_down(self) {
        self.begin_shutdown();
        soon(self.0).await.unwrap().unwrap();
    }
}

pub(crate) async fn expire_leases(place: &Place) {
    place.sql("UPDATE hames_sessions SET expires_ms = 0").await;
}

/// A worker with a client of its own.
pub(crate) async fn start(place: &Place, factory: impl Factory) -> Running {
    Running::new(Worker::new(connect(place).await, factory))
}

pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

pub(crate) async fn ask(client: &Client, command: impl Into<Command>) -> RunResult {
    soon(client.wait(&client.send("s", command).await.unwrap())).await.unwrap()
}

pub(crate) async fn until_status(client: &Client, key: &str, status: SessionStatus) {
    soon(async {
        while client
            .store()
            .info(key)
            .await
            .unwrap()
            .is_none_or(|it| it.status != status || it.leased)
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// The text of each message that a person saw.
pub(crate) async fn said(client: &Client, key: &str) -> Vec<String> {
    let session = Session::open(client.store().clone(), key).await.unwrap();
    session.conversation(None, 99).await.unwrap().iter().map(|it| it.message.text()).collect()
}

/// Follows session `s`, and checks that its events are numbered without a gap or a repeat.
pub(crate) struct Log {
    events: BoxStream<'static, Result<(u64, Event), Error>>,
    pub(crate) seen: Vec<Event>,
}

impl Log {
    pub(crate) fn new(client: &Client) -> Self {
        Self { events: client.follow("s", 0), seen: Vec::new() }
    }

    /// Reads up to the next event with this [`name`].
    pub(crate) async fn until(&mut self, wanted: &str) -> Event {
        loop {
            let (number, event) = soon(self.events.next()).await.unwrap().unwrap();
            self.seen.push(event.clone());
            assert_eq!(number, self.seen.len() as u64);
            if name(&event) == wanted {
                return event;
            }
        }
    }

    pub(crate) async fn end(&mut self) -> RunResult {
        let Event::Run(RunEvent::RunEnd { result }) = self.until("end").await else {
            unreachable!()
        };
        *result
    }

    /// The names of the events so far, but for text and the minor ones.
    pub(crate) fn outline(&self) -> String {
        let names = self.seen.iter().map(name).filter(|it| !["", "text"].contains(it));
        names.collect::<Vec<_>>().join(" ")
    }
}

fn name(event: &Event) -> &'static str {
    match event {
        Event::Started { .. } => "started",
        Event::Resumed => "resumed",
        Event::Steered { .. } => "steered",
        Event::Retrying { .. } => "retrying",
        Event::Parked { .. } => "parked",
        Event::Rewound { .. } => "rewound",
        Event::Run(RunEvent::MessageAdded { .. }) => "message",
        Event::Run(RunEvent::ApprovalRequested { .. }) => "asked",
        Event::Run(RunEvent::ToolDispatched { .. }) => "call",
        Event::Run(RunEvent::ToolResult { .. }) => "result",
        Event::Run(RunEvent::ModeChanged { .. }) => "mode",
        Event::Run(RunEvent::RunEnd { .. }) => "end",
        event if event.text().is_some() => "text",
        _ => "",
    }
}
