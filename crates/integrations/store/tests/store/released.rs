//! A database that the first release wrote. It is never edited, and every later release must open it.

use hames_kernel::{RunStop, Session, SessionStatus::*};
use hames_store::SqlStore;

use crate::place::Place;

#[tokio::test]
async fn version_1_of_the_tables_opens_whole_and_takes_checkpoints_and_erasure() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sessions.db");
    std::fs::write(&path, include_bytes!("tables-1.db")).unwrap();

    let store = SqlStore::open(path).await.unwrap();

    let open = async |key| Session::open(store.clone(), key).await.unwrap();
    let (done, paused) = (open("done").await, open("paused").await);
    let stops = [done.last_stop(), paused.last_stop(), open("crashed").await.last_stop()];
    assert_eq!(stops, [Some(RunStop::Completed), Some(RunStop::Paused), None]);
    assert_eq!(paused.pending()[0].call.input["cents"], 500);

    done.edit(|notes| notes.record_decision("d".repeat(20_000))).await.unwrap();
    done.erase(done.conversation(None, 1).await.unwrap()[0].id).await.unwrap();
    let texts: Vec<_> = open("done").await.messages().iter().map(|it| it.text()).collect();
    assert_eq!(texts[..2], ["[erased]", "Hello, Ada."]);
}

#[tokio::test]
async fn version_1_of_the_tables_gets_each_session_s_status() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sessions.db");
    std::fs::write(&path, include_bytes!("tables-1.db")).unwrap();

    assert_statuses(&SqlStore::open(path).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn version_1_of_the_tables_gets_each_session_s_status_on_postgres() {
    let (file, place) = (Place::sqlite(), Place::postgres().await);
    std::fs::write(file.url.trim_start_matches("sqlite:"), include_bytes!("tables-1.db")).unwrap();
    // The release made the same tables on both databases, so the fixture's own definitions and rows are copied.
    let dump = "SELECT replace(sql, 'BINARY', '\"C\"') FROM sqlite_master WHERE type = 'table' \
        UNION ALL SELECT 'INSERT INTO hames_migrations VALUES (' || version || ')' FROM hames_migrations \
        UNION ALL SELECT format('INSERT INTO hames_sessions VALUES (%Q, NULL, %d, NULL, 0, %d, %d)', \
            key, records, created_ms, updated_ms) FROM hames_sessions \
        UNION ALL SELECT format('INSERT INTO hames_records VALUES (%Q, %d, %Q)', key, seq, line) FROM hames_records";
    let pool = sqlx::SqlitePool::connect(&file.url).await.unwrap();
    let statements: Vec<String> = sqlx::query_scalar(dump).fetch_all(&pool).await.unwrap();
    place.sql(&statements.join(";")).await;

    assert_statuses(&place.open().await).await;
}

async fn assert_statuses(store: &SqlStore) {
    let listed = store.list("", None, 9).await.unwrap();
    let found: Vec<_> = listed.iter().map(|it| (&*it.session.key, it.status, it.leased)).collect();
    let expected =
        [("crashed", Running, false), ("done", Idle, false), ("paused", AwaitingApproval, false)];
    assert_eq!(found, expected);
    assert_eq!(listed[2].pending[0].call.input["cents"], 500);
}
