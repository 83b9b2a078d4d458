//! A database that the first release wrote. It is never edited, and every later release must open it.

use hames_kernel::{RunStop, Session};
use hames_store::SqlStore;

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
