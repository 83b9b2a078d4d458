//! The engine that schedules on Temporal. Only a session's key and a number of milliseconds ever cross it.

mod workflow;

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use hames_kernel::BoxError;
use hames_protocol::CancellationToken;
use hames_store::queue::Filter;
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, Url, WorkflowStartOptions,
};
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
};
use tokio::{runtime::Handle, task::spawn_blocking, time::sleep};
use uuid::Uuid;
use workflow::{Activities, SessionWorkflow, Start};

use crate::{
    error::Error,
    worker::{Engine, Worker},
};

/// How late Temporal may be with a session before the store offers it again, in case its workflow was terminated or
/// a worker died before it could signal.
const LAG: Duration = Duration::from_secs(60);
/// The wait before a signal that failed is sent again.
const RETRY: Duration = Duration::from_secs(1);
/// How many workflows are signalled at once.
const SIGNALS: usize = 32;
/// What Temporal's SQL schemas allow.
const MAX_WORKFLOW_ID: usize = 255;

/// Schedules on a Temporal server, with a workflow for each session. The journal stays in the store.
///
/// A [`Client`](crate::Client) does not talk to Temporal: workers pass on what it stores, as signals.
#[derive(Clone, Debug)]
#[must_use]
pub struct Temporal {
    server: Server,
    task_queue: String,
}

#[derive(Clone, Debug)]
enum Server {
    Address(String),
    Connected(Client),
}

impl Temporal {
    /// The namespace `default` of the server at an address such as `http://localhost:7233`.
    pub fn new(address: impl Into<String>) -> Self {
        Self { server: Server::Address(address.into()), task_queue: "hames".into() }
    }

    /// A client of your own, for another namespace, TLS or an API key.
    pub fn with_client(client: Client) -> Self {
        Self { server: Server::Connected(client), ..Self::new("") }
    }

    /// Names the task queue, to which the worker's [prefix](Worker::prefix) is added. Defaults to `hames`. Each store
    /// needs its own.
    pub fn task_queue(mut self, name: impl Into<String>) -> Self {
        self.task_queue = name.into();
        self
    }

    async fn run(self, mut worker: Worker) -> Result<(), BoxError> {
        worker.setup.lag = LAG;
        let task_queue = [&*self.task_queue, &worker.prefix].join(if worker.prefix.is_empty() {
            ""
        } else {
            ":"
        });
        let client = match self.server {
            Server::Connected(client) => client,
            Server::Address(address) => {
                let url = Url::parse(&address)
                    .ok()
                    .filter(|url| ["http", "https"].contains(&url.scheme()));
                let url = url.ok_or("Temporal's address must look like `http://localhost:7233`")?;
                let connection = Connection::connect(ConnectionOptions::new(url).build()).await?;
                Client::new(connection, ClientOptions::new("default").build())?
            }
        };
        let dropped = CancellationToken::new();
        let _on_drop = dropped.clone().drop_guard();
        let (own_client, own_queue, own_worker) =
            (client.clone(), task_queue.clone(), worker.clone());
        // The SDK's worker cannot move between threads.
        let polling = spawn_blocking(move || {
            let polling = poll(own_client, own_queue, own_worker, dropped.clone());
            Handle::current().block_on(dropped.run_until_cancelled(polling))
        });
        let relaying = relay(&client, &task_queue, &worker).map(Ok);
        tokio::try_join!(async { polling.await?.unwrap_or(Ok(())) }, relaying).map(drop)
    }
}

impl Engine for Temporal {
    async fn serve(self, worker: Worker) -> Result<(), Error> {
        self.run(worker).await.map_err(Error::Engine)
    }
}

/// Runs workflows and activities until the worker has stopped and its activities have ended.
async fn poll(
    client: Client,
    task_queue: String,
    worker: Worker,
    dropped: CancellationToken,
) -> Result<(), BoxError> {
    let slots = |count| FixedSizeSlotSupplier::new(count);
    let tuner = TunerHolder::builder()
        .workflow_task_slot_supplier(slots(100))
        .activity_task_slot_supplier(slots(worker.concurrency))
        .local_activity_task_slot_supplier(slots(1))
        .nexus_task_slot_supplier(slots(1));
    let options = WorkerOptions::new(task_queue)
        .register_workflow::<SessionWorkflow>()?
        .register_activities(Activities::new(worker.clone(), dropped))
        .tuner(tuner.build())
        .max_heartbeat_throttle_interval(worker.setup.hub.queue.store().lease_term() / 4)
        // A workflow that a dead worker had cached waits this long.
        .sticky_queue_schedule_to_start_timeout(Duration::from_secs(2));
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let mut temporal = temporalio_sdk::Worker::new(&runtime, client, options.build())?;
    let shut_down = temporal.shutdown_handle();
    let stopping = async {
        worker.stopping().await;
        shut_down();
        std::future::pending().await
    };
    tokio::select! {
        ran = temporal.run() => Ok(ran?),
        never = stopping => never,
    }
}

/// Signals the workflow of each session that has been sent something, until the worker stops.
async fn relay(client: &Client, task_queue: &str, worker: &Worker) {
    let (hub, mut work) = (&worker.setup.hub, worker.setup.hub.watch_work());
    let lease_ms = hub.queue.store().lease_term().as_millis() as u64;
    let signal = |key: String| async move {
        loop {
            let options =
                WorkflowStartOptions::new(task_queue, workflow_id(task_queue, &key)).build();
            let (start, wake) = (Start { key: key.clone(), lease_ms }, SessionWorkflow::wake);
            let signalled =
                client.signal_with_start_workflow(SessionWorkflow::run, start, wake, (), options);
            match signalled.await {
                Ok(_) => return,
                Err(error) => tracing::warn!(%error, "could not signal a workflow"),
            }
            sleep(RETRY).await;
        }
    };
    while !worker.setup.stopping.is_cancelled() {
        let filter = Filter { prefix: &worker.prefix, crashes: 0..u64::MAX, limit: SIGNALS };
        let keys = hub.queue.hand_over_due(filter, LAG).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "could not look for work");
            Vec::new()
        });
        let has_more = keys.len() == SIGNALS;
        stream::iter(keys).for_each_concurrent(None, signal).await;
        if !has_more {
            tokio::select! {
                _ = work.changed() => {}
                () = sleep(hub.poll) => {}
                () = worker.stopping() => {}
            }
        }
    }
}

fn workflow_id(task_queue: &str, key: &str) -> String {
    let id = format!("{task_queue}/{key}");
    if id.len() <= MAX_WORKFLOW_ID {
        return id;
    }
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_bytes()).to_string();
    format!("{}{hash}", &id[..id.floor_char_boundary(MAX_WORKFLOW_ID - hash.len())])
}
