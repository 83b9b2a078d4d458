//! Sends every input twice, while workers are killed, frozen and terminated and the server restarts.

use std::{
    cell::RefCell,
    collections::HashSet,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hames::{Awaiting, session::SessionStatus};
use hames_store::{Database, Dialect, sqlx::Sqlite};
use hames_worker::{Client, Command};
use tokio::{
    process::Child,
    time::{Instant, sleep, timeout},
};

use crate::{
    args::{Args, Check},
    audit,
    process::{Setup, signal},
    workload::PLAN,
};

const BETWEEN_FAULTS: Duration = Duration::from_millis(600);
/// How long the fleet may go without writing a record, once the faults are over.
const PATIENCE: Duration = Duration::from_secs(90);

/// The keys of the sessions that have been sent all their inputs.
type Answered = RefCell<HashSet<String>>;

pub(crate) async fn run(args: &Args, setup: &Setup) -> Result<bool> {
    let (client, is_rolling) = (setup.connect().await?, args.check == Check::Rolling);
    let keys: Vec<_> = (0..args.sessions).map(|number| format!("fleet/{number}")).collect();
    let mut workers = (0..args.workers).map(|_| setup.spawn()).collect::<Result<Vec<_>>>()?;
    // Sessions start for as long as the faults last.
    let gap = BETWEEN_FAULTS * args.kills / args.sessions.max(1);
    let starting =
        try_join_all((0..).zip(&keys).map(|(place, key)| start(&client, key, gap * place)));
    let restarting = async {
        sleep(BETWEEN_FAULTS * args.kills / 2).await;
        if is_rolling { Ok(()) } else { restart(&client).await }
    };
    let answered = RefCell::default();
    let working = async {
        let (_, kills, ()) =
            tokio::try_join!(starting, harass(args, setup, &mut workers), restarting)?;
        wait_until_idle(&client, setup, &mut workers, &answered).await.map(|()| kills)
    };
    let kills = tokio::select! {
        kills = working => kills?,
        failed = approve_all(&client, &answered) => failed?,
    };
    drop(workers);
    let report = audit::audit(&client, setup, &keys, kills).await?;
    println!("{}", serde_json::to_string(&report)?);
    Ok(report.is_clean() && (!is_rolling || report.unknown_outcomes == 0))
}

async fn send_twice(client: &Client, key: &str, command: Command) -> Result<()> {
    try_join_all([command.clone(), command].map(|command| client.send(key, command))).await?;
    Ok(())
}

async fn start(client: &Client, key: &str, after: Duration) -> Result<()> {
    sleep(after).await;
    send_twice(client, key, Command::prompt(PLAN[0].0).id("start")).await?;
    let time = SystemTime::now() + Duration::from_millis(fastrand::u64(200..3000));
    send_twice(client, key, Command::signal("timer", PLAN[1].0).id("timer").at(time)).await
}

/// Plays the people, who approve what the inbox shows and then say their last words.
async fn approve_all(client: &Client, answered: &Answered) -> Result<u32> {
    loop {
        for info in client
            .store()
            .list_by_status(SessionStatus::AwaitingApproval, "", None, usize::MAX)
            .await?
        {
            let asks =
                info.pending.iter().find(|it| matches!(it.awaiting, Awaiting::Approval { .. }));
            if let Some(asks) = asks.filter(|_| !answered.borrow().contains(&info.session.key)) {
                let key = &info.session.key;
                send_twice(client, key, Command::resume().approve(asks.call.id).id("approve"))
                    .await?;
                send_twice(client, key, Command::prompt(PLAN[2].0).id("finish")).await?;
                answered.borrow_mut().insert(key.clone());
            }
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// Signals the workers in turn, and replaces those that end. Returns how many signals it sent.
async fn harass(args: &Args, setup: &Setup, workers: &mut [Child]) -> Result<u32> {
    let (mut frozen, mut sent) = (Vec::<(usize, Instant)>::new(), 0);
    while sent < args.kills || !frozen.is_empty() {
        sleep(BETWEEN_FAULTS).await;
        for (place, _) in
            Vec::from_iter(frozen.extract_if(.., |(_, until)| *until <= Instant::now()))
        {
            signal(&workers[place], "CONT").await?;
        }
        replace_ended(setup, workers)?;
        let mut places = (0..workers.len()).map(|step| (sent as usize + step) % workers.len());
        let place = places.find(|place| frozen.iter().all(|(it, _)| it != place));
        let Some(place) = place.filter(|_| sent < args.kills) else { continue };
        let name = if args.check == Check::Rolling {
            "TERM"
        } else {
            ["KILL", "STOP", "TERM"][sent as usize % 3]
        };
        signal(&workers[place], name).await?;
        sent += 1;
        match name {
            // Long enough for others to take its sessions and move them on.
            "STOP" => frozen.push((place, Instant::now() + setup.lease * 2)),
            _ if args.check == Check::Rolling => {
                // `wait` would close its input, which ends it at once.
                let _input = workers[place].stdin.take();
                timeout(Duration::from_secs(40), workers[place].wait())
                    .await
                    .context("a worker ignored SIGTERM")??;
            }
            _ => {}
        }
    }
    Ok(sent)
}

/// Does what a process supervisor would.
fn replace_ended(setup: &Setup, workers: &mut [Child]) -> Result<()> {
    for worker in workers {
        if worker.try_wait()?.is_some() {
            *worker = setup.spawn()?;
        }
    }
    Ok(())
}

/// Crashes the server and starts it again. SQLite has none, so its file is locked for as long instead.
async fn restart(client: &Client) -> Result<()> {
    if let Database::Sqlite(pool) = client.store().database() {
        let _locked = pool.begin_with(Sqlite::BEGIN).await?;
        sleep(Duration::from_secs(3)).await;
        return Ok(());
    }
    let program =
        std::env::var_os("HAMES_TEST_RESTART").context("HAMES_TEST_RESTART is not set")?;
    ensure!(
        tokio::process::Command::new(program).status().await?.success(),
        "the server did not restart"
    );
    Ok(())
}

async fn wait_until_idle(
    client: &Client,
    setup: &Setup,
    workers: &mut [Child],
    answered: &Answered,
) -> Result<()> {
    let (mut fewest, mut written) = (usize::MAX, 0);
    let (began, mut since) = (Instant::now(), Instant::now());
    while fewest > 0 && since.elapsed() < PATIENCE && began.elapsed() < PATIENCE * 10 {
        sleep(Duration::from_millis(500)).await;
        replace_ended(setup, workers)?;
        let answered = answered.borrow().clone();
        let listed = client.store().list("", None, usize::MAX).await?;
        let at_rest = [SessionStatus::Idle, SessionStatus::Failed, SessionStatus::Parked];
        let left = listed
            .iter()
            .filter(|it| {
                it.leased || !at_rest.contains(&it.status) || !answered.contains(&it.session.key)
            })
            .count();
        // Sessions take turns, so on a slow machine all may advance for long before any ends.
        let records = listed.iter().map(|it| it.records).sum();
        if records > written {
            (written, since) = (records, Instant::now());
        }
        if left < fewest {
            fewest = left;
            eprintln!("{left} sessions to go");
        }
    }
    Ok(())
}
