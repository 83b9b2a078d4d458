//! The embedded worker on SQLite: turns, and following their events.

use futures_util::{TryStreamExt, future::try_join_all};
use hames::prelude::*;
use hames_store::SqlStore;
use hames_worker::{Client, Command, Embedded, Event, Worker};

use crate::{
    cases::{HUGE, WINDOW, blobs},
    history::clerk,
    player::Player,
    table::{Table, Timed, timed},
};

pub(crate) async fn rows(table: &Table) -> Result<(), BoxError> {
    table.row("turns of one session on a worker", 20, async |n| turns(1, n).await).await?;
    table.row("sessions with a turn each on a worker", 50, async |n| turns(n, 1).await).await?;
    table.row("followers of 1,000 deltas on a worker", 100, followers).await?;
    table.row("rounds on a worker, followed afterwards", 50, follow_stored).await
}

/// Times `case` with a new store, while the worker that `hire` makes runs on it.
pub(crate) async fn with_worker(
    hire: impl FnOnce(Client) -> Worker,
    case: impl AsyncFnOnce(&Client) -> Timed,
) -> Timed {
    let folder = tempfile::tempdir()?;
    let client = Client::new(SqlStore::open(folder.path().join("worker.db")).await?);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let worker =
        tokio::spawn(hire(client.clone()).run_until(Embedded, async { _ = stopped.await }));
    let took = case(&client).await;
    drop(stop);
    worker.await??;
    client.store().close().await;
    took
}

async fn turn(client: &Client, key: &str) -> Result<(), BoxError> {
    let sent = client.send(key, Command::prompt("And the next order, please?")).await?;
    Ok(client.wait(&sent).await?.answer().map(drop)?)
}

async fn turns(sessions: usize, turns: usize) -> Timed {
    let agent = clerk()?.build()?;
    let case = async |client: &Client| {
        let converse = async |session: usize| {
            for _ in 0..turns {
                turn(client, &session.to_string()).await?;
            }
            Ok::<_, BoxError>(())
        };
        timed(sessions, async { Ok(try_join_all((0..sessions).map(converse)).await?.len()) }).await
    };
    with_worker(|client| Worker::new(client, agent), case).await
}

/// Follows the session from its start to the end of its run, and counts the bytes of its text.
async fn follow(client: Client) -> Result<usize, BoxError> {
    let is_end = |event: &Event| matches!(event, Event::Run(RunEvent::RunEnd { .. }));
    let (mut events, mut bytes) = (client.follow("followed", 0), 0);
    while let Some((_, event)) = events.try_next().await?.filter(|(_, event)| !is_end(event)) {
        bytes += event.text().map_or(0, str::len);
    }
    Ok(bytes)
}

async fn followers(count: usize) -> Timed {
    let agent = Agent::builder(Player::new(HUGE)?.saying(1_000)).build()?;
    let case = async |client: &Client| {
        let all = async {
            let followers = try_join_all((0..count).map(|_| tokio::spawn(follow(client.clone()))));
            turn(client, "followed").await?;
            followers.await?.into_iter().sum()
        };
        timed(count * 1_000 * " word".len(), all).await
    };
    with_worker(|client| Worker::new(client, agent), case).await
}

async fn follow_stored(rounds: usize) -> Timed {
    let agent = blobs(WINDOW, rounds, 1, 1_600)?.max_turns(u32::MAX).build()?;
    let case = async |client: &Client| {
        turn(client, "followed").await?;
        timed((rounds + 1) * " word".len(), follow(client.clone())).await
    };
    with_worker(|client| Worker::new(client, agent), case).await
}
