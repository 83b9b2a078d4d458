//! What an idle stream costs the database.

use std::time::Duration;

use futures_util::StreamExt;
use hames_store::Sql;
use hames_worker::Error;
use tokio::time::timeout;

use crate::support::{Site, model, says, with};

/// Several polls.
const QUIET: Duration = Duration::from_secs(4);
const NEVER: Duration = Duration::from_secs(60);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn followers_are_polled_only_when_a_notification_may_have_been_lost() {
    let site = Site::on_postgres(&model([])).await;
    let (client, database) = (&site.client, site.client.store().database());
    // A notification reaches every schema, so no other test may use this key.
    site.run(&with(says(&["one"]), "threadId", "idle".into())).await;
    client.wait(&client.send("other", "Hi").await.unwrap()).await.unwrap().answer().unwrap();
    let follow = async |key| client.follow(key, client.cursor(key).await.unwrap());
    let (mut unannounced, mut announced) = (follow("ada/idle").await, follow("other").await);
    let either = futures_util::future::select(unannounced.next(), announced.next());
    assert!(timeout(QUIET, either).await.is_err());

    client.store().delete("other").await.unwrap();
    assert!(matches!(timeout(NEVER, announced.next()).await, Ok(Some(Err(Error::Cursor { .. })))));
    // Only a query could find this.
    database.run(Sql::new("DELETE FROM hames_sessions")).await.unwrap();
    assert!(timeout(QUIET, unannounced.next()).await.is_err());

    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
        WHERE application_name = current_setting('application_name') AND query LIKE 'LISTEN%'";
    assert_eq!(database.run(Sql::new(cut)).await.unwrap().len(), 1);
    assert!(matches!(
        timeout(NEVER, unannounced.next()).await,
        Ok(Some(Err(Error::Cursor { .. })))
    ));
}
