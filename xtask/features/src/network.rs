//! Against the mock: TLS with HTTP/2 beside plain HTTP/1.1, and Bedrock's signed requests.

use std::{
    future::ready,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use hames::{
    Model,
    prelude::*,
    protocol::{ModelBuilder, RetryPolicy, http_client},
};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder};

use crate::{
    cases::{HUGE, blob},
    floor,
    mock::Mock,
    prose::prose,
    table::{Table, Timed, timed},
    workload::Workload,
};

const RUNS: usize = 3;

pub(crate) async fn compare(table: &Table, mock: &Mock) -> Result<(), BoxError> {
    let deltas = |deltas| Workload { deltas, ..Workload::default() };
    let jobs = [
        ("TLS: 20,000 deltas", 1, deltas(20_000)),
        ("TLS: 200,000 deltas", 1, deltas(200_000)),
        ("TLS: 200 rounds", 1, Workload { rounds: 200, result_bytes: 4_096, ..deltas(5) }),
        ("TLS: 50 sessions, 20 deltas 10 ms apart", 50, Workload { gap_ms: 10, ..deltas(20) }),
        ("TLS: 250 such sessions", 250, Workload { gap_ms: 10, ..deltas(20) }),
    ];
    let mut head = Some(
        "\n| CPU ms (wall ms) | HTTP/1.1 | its floor | TLS and HTTP/2 | its floor |\n|---|---|---|---|---|",
    );
    for (name, sessions, workload) in jobs.into_iter().filter(|(name, ..)| table.has(name)) {
        let certificate = Certificate::from_der(&mock.address.certificate)?;
        let job = |url| Job {
            url: format!("{url}/{workload}"),
            certificate: certificate.clone(),
            sessions,
            workload,
        };
        let (plain, tls) = (job(&mock.address.plain), job(&mock.address.tls));
        let requests = plain.requests().await?;
        // They take turns, so that a change in the machine's speed falls on all.
        let mut columns: [Vec<(Duration, Duration)>; 4] = Default::default();
        for _ in 0..RUNS {
            for (job, columns) in [&plain, &tls].into_iter().zip(columns.chunks_mut(2)) {
                columns[0].push(with_wall_time(job.on_hames(job.model())).await?);
                columns[1].push(with_wall_time(job.on_floor(&requests)).await?);
            }
        }
        let cells = columns.map(|mut runs| {
            runs.sort();
            let (cpu, wall) = runs[RUNS / 2];
            format!("{:.1} ({})", cpu.as_secs_f64() * 1e3, wall.as_millis())
        });
        head.take().inspect(|head| println!("{head}"));
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}

async fn with_wall_time(
    case: impl Future<Output = Timed>,
) -> Result<(Duration, Duration), BoxError> {
    let started = Instant::now();
    Ok((case.await?, started.elapsed()))
}

/// Each run starts with no connection, so it pays for its handshakes.
struct Job {
    url: String,
    certificate: Certificate,
    sessions: usize,
    workload: Workload,
}

impl Job {
    fn trust(&self) -> impl Fn(ClientBuilder) -> ClientBuilder + use<> {
        let certificate = self.certificate.clone();
        move |client| client.tls_certs_only([certificate.clone()])
    }

    fn model(&self) -> ModelBuilder {
        at_mock("anthropic/bench", &self.url).env(|_| None).api_key("unused").http(self.trust())
    }

    async fn on_hames(&self, model: ModelBuilder) -> Timed {
        let agent = Agent::builder(model.build()?).tool(blob).max_turns(u32::MAX).build()?;
        self.time(|| text_bytes(agent.clone(), "Go".into())).await
    }

    /// One session's bodies. Each is the start of the last, which is all that the mock needs to count the rounds.
    async fn requests(&self) -> Result<Arc<[Bytes]>, BoxError> {
        let sent = Arc::new(Mutex::new((Vec::new(), Bytes::new())));
        let seen = sent.clone();
        let model = self.model().before_send(move |request| {
            let (lengths, last) = &mut *seen.lock();
            lengths.push(request.body.len());
            *last = request.body.clone();
            ready(Ok(request))
        });
        self.on_hames(model).await?;
        let (lengths, last) = &*sent.lock();
        Ok(lengths
            .iter()
            .take(self.workload.rounds + 1)
            .map(|length| last.slice(..*length))
            .collect())
    }

    /// One reqwest client with a model's settings, ready-made bodies and borrowed parsing.
    async fn on_floor(&self, requests: &Arc<[Bytes]>) -> Timed {
        let url = format!("{}/v1/messages", self.url);
        let client = http_client(&url.parse()?, self.trust())?;
        self.time(|| post_all(client.clone(), url.clone(), requests.clone())).await
    }

    async fn time<F>(&self, session: impl Fn() -> F) -> Timed
    where
        F: Future<Output = Result<usize, BoxError>> + Send + 'static,
    {
        let expected = self.sessions * (self.workload.rounds + 1) * self.workload.text_bytes();
        let all = async {
            let tasks = (0..self.sessions).map(|_| tokio::spawn(session()));
            try_join_all(tasks).await?.into_iter().sum()
        };
        timed(expected, all).await
    }
}

/// A retry would hide a connection that failed.
fn at_mock(name: &str, url: &str) -> ModelBuilder {
    let model = Model::builder(name).base_url(url).retry(RetryPolicy::none());
    model.capabilities(|it| it.context_window = HUGE)
}

/// Streams a run, and counts the bytes of its text.
async fn text_bytes(agent: Agent, prompt: String) -> Result<usize, BoxError> {
    let (mut run, mut bytes) = (agent.run(&Session::new(), prompt), 0);
    while let Some(event) = run.next().await {
        bytes += event.text().map_or(0, str::len);
    }
    Ok(run.await.answer().map(|_| bytes)?)
}

async fn post_all(client: Client, url: String, bodies: Arc<[Bytes]>) -> Result<usize, BoxError> {
    let mut bytes = 0;
    for body in bodies.iter() {
        bytes += floor::post(&client, &url, body.clone(), |_| {}).await?.text.len();
    }
    Ok(bytes)
}

pub(crate) async fn rows(table: &Table, mock: &Mock) -> Result<(), BoxError> {
    if cfg!(not(feature = "bedrock")) {
        return Ok(());
    }
    let deltas = |deltas| Workload { deltas, ..Workload::default() };
    table.row("deltas from Bedrock", 20_000, async |n| bedrock(mock, deltas(n), 1).await).await?;
    let event = async |n| bedrock(mock, Workload { delta_bytes: n * 1_000, ..deltas(1) }, 1).await;
    table.row("kB in one frame from Bedrock", 1_000, event).await?;
    let rounds = Workload { rounds: 20, result_bytes: 17, ..deltas(1) };
    let signed = async |n| bedrock(mock, rounds, n * 1_000).await;
    table.row("kB of prompt, signed for Bedrock 21 times", 200, signed).await
}

async fn bedrock(mock: &Mock, workload: Workload, prompt_bytes: usize) -> Timed {
    let model = at_mock("bedrock/bench", &format!("{}/{workload}", mock.address.plain));
    let env = |name: &str| match name {
        "AWS_ACCESS_KEY_ID" | "AWS_SECRET_ACCESS_KEY" => Some("unused".into()),
        "AWS_REGION" => Some("us-east-1".into()),
        _ => None,
    };
    let agent = Agent::builder(model.env(env).build()?).tool(blob);
    let run = text_bytes(agent.max_turns(u32::MAX).build()?, prose(0, prompt_bytes));
    timed((workload.rounds + 1) * workload.text_bytes(), run).await
}
