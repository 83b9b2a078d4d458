//! SQLite has one connection, which a client must not keep from itself.

use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use hames_store::{Database, SqlStore};
use hames_worker::{Client, Error};

#[tokio::test]
async fn a_wait_outlasts_a_store_that_is_busy_for_seconds() {
    let folder = tempfile::tempdir().unwrap();
    let client = Client::new(SqlStore::open(folder.path().join("sessions.db")).await.unwrap());
    let tomorrow = SystemTime::now() + Duration::from_hours(24);
    let sent = client.wake_at("ada", tomorrow, "Wake up.").await.unwrap();
    assert!(client.cancel("ada", &sent.id).await.unwrap());
    let Database::Sqlite(pool) = client.store().database() else { unreachable!() };
    let connection = pool.acquire().await.unwrap();
    let release = async {
        tokio::time::sleep(Duration::from_secs(4)).await;
        drop(connection);
    };

    let (waited, ()) = tokio::join!(client.wait(&sent), release);

    assert!(matches!(waited, Err(Error::NoRun)), "{waited:?}");
}

#[tokio::test]
async fn a_follower_that_is_left_in_mid_read_keeps_no_connection() {
    let folder = tempfile::tempdir().unwrap();
    let client = Client::new(SqlStore::open(folder.path().join("sessions.db")).await.unwrap());
    let mut events = client.follow("ada", 0);
    assert!(events.next().now_or_never().is_none());

    assert!(client.send("ada", "Hello.").await.unwrap().is_new);
}
