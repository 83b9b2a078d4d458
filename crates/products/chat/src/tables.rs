//! The chat's tables, and the conversations that its first release kept in them.

use hames::BoxError;
use hames_serve::{
    Api, Caller, ThreadInfo,
    agui::{Custom, Event},
};
use hames_store::{Database, Sql};
use serde_json::Value;

/// The product's tables. Later releases must open them, so steps are only ever added.
pub(crate) const MIGRATIONS: &[&str] = &["
    CREATE TABLE chat_threads (
        id         TEXT NOT NULL PRIMARY KEY,
        title      TEXT NOT NULL,
        events     BIGINT NOT NULL, -- how many it has
        version    BIGINT NOT NULL, -- counts its writes
        runner     TEXT,            -- who alone may add events, during a run
        inbox      TEXT NOT NULL,   -- commands for the runner, as JSON Lines
        updated_ms BIGINT NOT NULL
    );
    CREATE INDEX chat_threads_recent ON chat_threads (updated_ms);
    CREATE INDEX chat_threads_running ON chat_threads (runner) WHERE runner IS NOT NULL;
    CREATE TABLE chat_events (
        thread TEXT NOT NULL REFERENCES chat_threads ON DELETE CASCADE,
        number BIGINT NOT NULL,
        event  TEXT NOT NULL,
        PRIMARY KEY (thread, number)
    );
    CREATE TABLE chat_notes (
        title    TEXT NOT NULL PRIMARY KEY,
        text     TEXT NOT NULL,
        image    TEXT,          -- base64
        folded   TEXT NOT NULL, -- title and text in lower case, to search
        saved_by TEXT NOT NULL, -- the call's idempotency key
        saved_ms BIGINT NOT NULL
    );
"];

/// Moves the conversations in `chat_threads` and `chat_events` to `api`. Their journals stay where they are.
///
/// Each is deleted only once it has been imported, so any number of replicas may do this at once, or die in it.
pub(crate) async fn move_threads(
    database: &Database,
    api: &Api,
    owner: &Caller,
) -> Result<(), BoxError> {
    let next = "SELECT id, title, updated_ms, inbox FROM chat_threads LIMIT 1";
    while let Some(row) = database.run(Sql::new(next)).await?.pop() {
        let thread = ThreadInfo { id: row.get(0)?, title: row.get(1)?, updated_ms: row.get(2)? };
        let with_id = |sql: &'static str| Sql::new(sql).bind(thread.id.as_str());
        let mut events: Vec<Event> = Vec::new();
        let read = with_id("SELECT event FROM chat_events WHERE thread = $1 ORDER BY number");
        for line in database.run(read).await? {
            events.push(serde_json::from_str(&line.get::<String>(0)?)?);
        }
        for command in row.get::<String>(3)?.lines() {
            let text = serde_json::from_str::<Value>(command)?["text"].as_str().map(String::from);
            events.extend(
                text.map(|text| Event::Custom(Custom::Undelivered { text, message_id: None })),
            );
        }
        if events.last().is_some_and(|last| !last.ends_run()) {
            events.push(Event::run_error("the server stopped in mid-run"));
        }
        api.import(owner, &thread, &events).await?;
        database.run(with_id("DELETE FROM chat_threads WHERE id = $1")).await?;
    }
    Ok(())
}
