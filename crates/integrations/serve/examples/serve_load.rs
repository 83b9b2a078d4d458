//! What serving costs: the CPU time of 1,000 live conversations on PostgreSQL, with the server and without.
//!
//! `.ci/postgres cargo run --release -p hames-serve --example serve_load`
//!
//! Each conversation has three prompts. Each prompt is answered by a tool call and then 100 deltas, 20 ms apart. The
//! agent runs in a child process, and CPU time is read from `/proc`, so this needs Linux and a local database.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use hames::{prelude::*, protocol::Request};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_serve::{Api, Caller};
use hames_store::{Sql, SqlStore};
use hames_worker::{Client, Embedded};
use serde_json::json;
use tokio::time::sleep;

const CONVERSATIONS: usize = 1_000;
const PROMPTS: usize = 3;
const DELTAS: usize = 100;
const IDLE: Duration = Duration::from_secs(12);

/// Looks a word up.
#[tool(read_only)]
async fn look_up(word: String) -> String {
    word
}

fn agent() -> Result<Agent, BoxError> {
    let reply =
        |request: &Request| match request.messages.last().map(|it| it.tool_results().count()) {
            Some(0) => Turn::new().call("look_up", json!({"word": "tide"})),
            _ => (0..DELTAS)
                .fold(Turn::new(), |it, _| it.text("~ ").delay(Duration::from_millis(20))),
        };
    let model = FauxAdapter::new(Script::from_fn(reply)).keep_requests(0);
    Ok(Agent::builder(model).tool(look_up).build()?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let store = SqlStore::open(std::env::var("HAMES_TEST_POSTGRES")?).await?;
    match std::env::args().nth(1).as_deref() {
        Some("direct") => run_directly(store).await,
        Some("server") => serve(store).await,
        _ => compare(store).await,
    }
}

/// The same runs with no server and no worker: open the session, run, and read every event.
async fn run_directly(store: SqlStore) -> Result<(), BoxError> {
    let (agent, owner) = (agent()?, uuid::Uuid::new_v4());
    let conversations = (0..CONVERSATIONS).map(|n| {
        let (agent, store) = (agent.clone(), store.clone());
        tokio::spawn(async move {
            for _ in 0..PROMPTS {
                let session = Session::open(store.clone(), format!("{owner}/{n}")).await?;
                let mut run = agent.run(&session, "Why are there tides?");
                while run.next().await.is_some() {}
                check(&run.await.answer()?)?;
            }
            Ok::<_, BoxError>(())
        })
    });
    try_join_all(conversations).await?.into_iter().collect::<Result<(), _>>()?;
    println!("done");
    std::future::pending().await
}

async fn serve(store: SqlStore) -> Result<(), BoxError> {
    let (client, owner) = (Client::new(store), uuid::Uuid::new_v4().to_string());
    let api =
        Api::open(client.clone(), move |_| std::future::ready(Ok(Caller::new(&owner)))).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    tokio::spawn(hames_serve::worker(client, agent()?).concurrency(CONVERSATIONS).run(Embedded));
    Ok(axum::serve(listener, api.router()).await?)
}

async fn compare(store: SqlStore) -> Result<(), BoxError> {
    let backend = number(&store, "SELECT pg_backend_pid()::bigint").await?;
    let postmaster = stat(&backend.to_string())?[1].clone();

    let (before, start) = (family_cpu(&postmaster)?, Instant::now());
    let (direct, _) = Process::start("direct")?;
    let alone = direct.report(start, family_cpu(&postmaster)? - before)?;
    drop(direct);

    let (before, start) = (family_cpu(&postmaster)?, Instant::now());
    let (server, url) = Process::start("server")?;
    let http = reqwest::Client::builder().no_proxy().build()?;
    try_join_all((0..CONVERSATIONS).map(|n| converse(&http, &url, n))).await?;
    let served = server.report(start, family_cpu(&postmaster)? - before)?;
    println!(
        "ratio: {:.2} in the process, {:.2} with PostgreSQL",
        served.0 / alone.0,
        served.1 / alone.1
    );

    let unwatched = idle_transactions(&store).await?;
    let follow = |n| http.get(format!("{url}/threads/{n}/events")).send();
    let _streams = try_join_all((0..CONVERSATIONS).map(follow)).await?;
    let watched = idle_transactions(&store).await?;
    println!(
        "transactions in {IDLE:?}: {unwatched} with no stream open, {watched} with {CONVERSATIONS} idle"
    );
    Ok(())
}

async fn converse(http: &reqwest::Client, url: &str, thread: usize) -> Result<(), BoxError> {
    for n in 0..PROMPTS {
        let message =
            json!({"id": format!("m{n}"), "role": "user", "content": "Why are there tides?"});
        let input = json!({"threadId": thread.to_string(), "runId": format!("r{n}"), "messages": [message]});
        check(&http.post(format!("{url}/agui")).json(&input).send().await?.text().await?)?;
    }
    Ok(())
}

fn check(reply: &str) -> Result<(), BoxError> {
    match reply.matches('~').count() {
        DELTAS => Ok(()),
        _ => Err(format!("a reply is not whole: {reply}").into()),
    }
}

/// A quiet backend publishes its counts within 10 s, so each reading follows a longer pause.
async fn idle_transactions(store: &SqlStore) -> Result<i64, BoxError> {
    let count = "SELECT sum(xact_commit + xact_rollback)::bigint FROM pg_stat_database";
    sleep(IDLE).await;
    let before = number(store, count).await?;
    sleep(IDLE).await;
    Ok(number(store, count).await? - before)
}

async fn number(store: &SqlStore, sql: &'static str) -> Result<i64, BoxError> {
    Ok(store.database().run(Sql::new(sql)).await?.first().ok_or("no row")?.get(0)?)
}

/// This program in another role. It is killed when dropped.
struct Process(Child, &'static str);

impl Process {
    /// Returns once it has printed a line.
    fn start(role: &'static str) -> Result<(Self, String), BoxError> {
        let mut child =
            Command::new(std::env::current_exe()?).arg(role).stdout(Stdio::piped()).spawn()?;
        let line = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().next();
        Ok((Self(child, role), line.ok_or("the child failed")??))
    }

    /// Its CPU seconds, alone and with the database's.
    fn report(&self, start: Instant, database: f64) -> Result<(f64, f64), BoxError> {
        let (own, wall) = (cpu(&stat(&self.0.id().to_string())?), start.elapsed());
        println!(
            "{}: {own:.2} s of CPU, and {database:.2} s in PostgreSQL, over {wall:.1?}",
            self.1
        );
        Ok((own, own + database))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The fields of `/proc/PID/stat` that follow the program's name.
fn stat(pid: &str) -> Result<Vec<String>, BoxError> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    Ok(text.rsplit(") ").next().unwrap_or_default().split(' ').map(Into::into).collect())
}

/// In seconds, with that of its children that have ended.
fn cpu(stat: &[String]) -> f64 {
    stat[11..15].iter().filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

fn family_cpu(parent: &str) -> Result<f64, BoxError> {
    let all = fs::read_dir("/proc")?.filter_map(|it| stat(it.ok()?.file_name().to_str()?).ok());
    Ok(cpu(&stat(parent)?) + all.filter(|it| it[1] == parent).map(|it| cpu(&it)).sum::<f64>())
}
