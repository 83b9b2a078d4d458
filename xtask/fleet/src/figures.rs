//! What the embedded engine costs on PostgreSQL.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use cpu_time::ProcessTime;
use futures_util::future::try_join_all;
use hames::{prelude::*, session::SessionStatus};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_store::{
    Sql, SqlStore,
    queue::{Filter, Next, Queue, Release},
};
use hames_worker::{Client, Embedded, Worker};
use serde::Serialize;
use serde_json::json;

use crate::{args::Args, process::Setup, workload::CLOCK};

/// How much slower a query may seem among more idle sessions.
const NOISE: f64 = 1.25;
const SAMPLES: usize = 500;
const SESSIONS: usize = 8;
const TURNS: usize = 25;
const ROUNDS: usize = 8;

pub(crate) async fn run(args: &Args, setup: &Setup) -> Result<bool> {
    let workers = (0..args.workers).map(|_| setup.spawn()).collect::<Result<Vec<_>>>()?;
    let latency = latency(&setup.connect().await?).await?;
    drop(workers);
    let (turn, reply) = (cpu(setup, true).await?, cpu(setup, false).await?);
    let client = setup.connect().await?;
    let idle = [
        with_idle_sessions(&client, 0, 10_000).await?,
        with_idle_sessions(&client, 10_000, 1_000_000).await?,
    ];

    let p99 = percentile(&latency, 99);
    let report = json!({
        "send_to_request_ms": {"p50": percentile(&latency, 50), "p99": p99},
        "cpu_ms": {"call_and_reply": turn, "reply_alone": reply},
        "claim_ms": {"10000": idle[0][0], "1000000": idle[1][0]},
        "list_approvals_ms": {"10000": idle[0][1], "1000000": idle[1][1]},
    });
    println!("{report}");
    let is_flat = (0..2).all(|query| idle[1][query] <= idle[0][query] * NOISE);
    Ok(p99 < 50.0 && turn.ratio.max(reply.ratio) <= 1.5 && is_flat)
}

fn percentile(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}

/// From the call of `send` in this process to the model's request in a worker's, one new session at a time.
async fn latency(client: &Client) -> Result<Vec<Duration>> {
    let mut samples = Vec::new();
    tokio::time::sleep(Duration::from_secs(2)).await;
    for number in 0..SAMPLES + 20 {
        let start = SystemTime::UNIX_EPOCH.elapsed()?;
        let sent = client.send(&format!("latency/{number}"), CLOCK).await?;
        samples.push(
            Duration::from_micros(client.wait(&sent).await?.text().parse()?).saturating_sub(start),
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(samples.split_off(20))
}

/// Milliseconds of CPU for a turn.
#[derive(Clone, Copy, Default, Serialize)]
struct Cpu {
    process: f64,
    postgres: f64,
}

#[derive(Serialize)]
struct Comparison {
    /// Run on a session that is opened for it.
    direct: Cpu,
    /// Sent to a worker, and followed to its end.
    worker: Cpu,
    ratio: f64,
    ratio_with_postgres: f64,
}

/// A turn is a prompt, a call if the model `calls`, and a reply.
async fn cpu(setup: &Setup, calls: bool) -> Result<Comparison> {
    let reply = Script::from_fn(move |request| {
        let has_result = request.messages.last().is_some_and(|it| it.tool_results().count() > 0);
        match calls && !has_result {
            true => Turn::new().call("look_up", json!({})),
            false => Turn::new().text("word ".repeat(200)).chunks(5),
        }
    });
    let agent = Agent::builder(FauxAdapter::new(reply)).tool(look_up).build()?;
    let client = setup.connect().await?;
    let worker = tokio::spawn(
        Worker::new(client.clone(), agent.clone()).run_until(Embedded, std::future::pending()),
    );
    let mut spent = [Cpu::default(); 2];
    for (round, way) in (0..ROUNDS * 2).map(|round| (round, round % 2)) {
        let converse = async |number| {
            let key = format!("cpu/{round}/{number}/{calls}");
            for _ in 0..TURNS {
                let result = match way {
                    0 => {
                        agent
                            .run(&Session::open(client.store().clone(), &key).await?, "Go on.")
                            .await
                    }
                    _ => client.wait(&client.send(&key, "Go on.").await?).await?,
                };
                result.answer()?;
            }
            anyhow::Ok(())
        };
        let (own, server) = (ProcessTime::now(), server_cpu(client.store()).await?);
        try_join_all((0..SESSIONS).map(converse)).await?;
        let each = |time: Duration| time.as_secs_f64() * 1e3 / (ROUNDS * SESSIONS * TURNS) as f64;
        spent[way].process += each(own.elapsed());
        spent[way].postgres += each(server_cpu(client.store()).await?.saturating_sub(server));
    }
    worker.abort();
    let [direct, worker] = spent;
    let ratio_with_postgres =
        (worker.process + worker.postgres) / (direct.process + direct.postgres);
    Ok(Comparison { direct, worker, ratio: worker.process / direct.process, ratio_with_postgres })
}

/// Returns 1.6 kB.
#[tool(read_only)]
async fn look_up() -> String {
    "An order line.\n ".repeat(100)
}

/// The CPU time of the server's live processes, from Linux's scheduler.
async fn server_cpu(store: &SqlStore) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for row in
        store.database().run(Sql::new("SELECT CAST(pid AS BIGINT) FROM pg_stat_activity")).await?
    {
        let Ok(stat) = std::fs::read_to_string(format!("/proc/{}/schedstat", row.get::<i64>(0)?))
        else {
            continue;
        };
        total +=
            Duration::from_nanos(stat.split(' ').next().context("an empty schedstat")?.parse()?);
    }
    Ok(total)
}

/// Brings the idle sessions from one count to another, with 100 approvals spread among them. Returns the median
/// milliseconds to claim a session that is due, and to list the approvals.
async fn with_idle_sessions(client: &Client, from: i64, to: i64) -> Result<[f64; 2]> {
    let (store, queue) = (client.store(), Queue::new(client.store().clone()));
    let fill = "INSERT INTO hames_sessions (key, records, expires_ms, created_ms, updated_ms, status) \
        SELECT 'idle/' || md5(CAST(n AS TEXT)), 7, 0, {now}, {now}, 'idle' FROM generate_series($1 + 1, $2) AS n";
    let clear = "UPDATE hames_sessions SET status = 'idle' WHERE status = 'awaiting_approval'";
    let ask = "UPDATE hames_sessions SET status = 'awaiting_approval' \
        WHERE key IN (SELECT 'idle/' || md5(CAST(n * $2 / 100 AS TEXT)) FROM generate_series(1, 100) AS n)";
    for sql in [fill, clear, ask, "ANALYZE hames_sessions", "CHECKPOINT"] {
        store.database().run(Sql::new(sql).bind(from).bind(to)).await?;
    }
    let (mut claims, mut lists) = (Vec::new(), Vec::new());
    for number in 0..SAMPLES {
        let sent = client.send(&format!("due/{to}/{number}"), "Go.").await?;
        let start = Instant::now();
        let claim = queue.claim_due(Filter { prefix: "", crashes: 0..2, limit: 32 }).await?.pop();
        claims.push(start.elapsed());
        let next = Next::Work { status: SessionStatus::Idle, at: None, waiting: &[] };
        let release =
            Release { events: None, done: &[sent.id], data: None, next, lag: Duration::ZERO };
        queue.release(&claim.context("nothing was due")?, release).await?;

        let start = Instant::now();
        let listed = store.list_by_status(SessionStatus::AwaitingApproval, "", None, 200).await?;
        lists.push(start.elapsed());
        anyhow::ensure!(listed.len() == 100, "{} approvals were listed", listed.len());
    }
    Ok([percentile(&claims, 50), percentile(&lists, 50)])
}
