//! The table of conversations: what a list shows, and where a reader of the event log can start.

use std::time::SystemTime;

use hames_kernel::Session;
use hames_store::{Database, OpenError, Sql, SqlStore, queue::AMENDED};
use serde::{Deserialize, Serialize};

use super::{caller::Caller, error::ApiError, restate::restate};
use crate::agui::{Event, Message};

const PAGE: i64 = 100;
const TITLE_CHARS: usize = 80;
/// How much of what the user said in a conversation a search covers.
const SEARCHED_CHARS: usize = 8_000;
/// The statement that lists has a pattern for each word. The last takes all that are left, in their order.
const TERMS: usize = 4;

const CREATE: &str = "
    CREATE TABLE serve_threads (
        owner        TEXT COLLATE {bytewise} NOT NULL, -- with the id, the session's key
        id           TEXT COLLATE {bytewise} NOT NULL,
        title        TEXT NOT NULL,
        folded_title TEXT NOT NULL, -- in lower case, to search
        folded_words TEXT NOT NULL, -- the user's, likewise
        updated_ms   BIGINT NOT NULL,
        checkpoint   TEXT,          -- derived from the events, and safe to drop
        imported     TEXT,          -- AG-UI events that come before the worker's, as a JSON array
        session      TEXT COLLATE {bytewise} REFERENCES hames_sessions ON DELETE CASCADE, -- once it exists
        PRIMARY KEY (owner, id)
    );
    CREATE INDEX serve_threads_session ON serve_threads (session);
    CREATE INDEX serve_threads_recent ON serve_threads (owner, updated_ms);
";

/// Clears what was derived from the conversation, and has readers skip the events that are logged so far.
const CLEAR: &str = "UPDATE serve_threads SET folded_words = '', checkpoint = NULL, imported = NULL, session = NEW.key, \
    title = CASE WHEN is_renamed = 1 THEN title ELSE '' END, \
    folded_title = CASE WHEN is_renamed = 1 THEN folded_title ELSE '' END, \
    amended_at = (SELECT max(seq) + 1 FROM hames_records WHERE key = NEW.key), \
    skipped = (SELECT coalesce(max(seq), 0) FROM hames_events WHERE key = NEW.key) \
    WHERE session = NEW.key OR (session IS NULL AND owner || id = NEW.key)";

/// Released steps never change; new ones are appended.
fn migrations(database: &Database) -> [String; 3] {
    // Triggers clear the copies in the change's own transaction, whichever program makes it. Only an erasure updates a record.
    let erased = "CREATE TRIGGER serve_erased AFTER UPDATE ON hames_records FOR EACH ROW";
    let amended = format!(
        "CREATE TRIGGER serve_amended AFTER INSERT ON hames_events FOR EACH ROW WHEN (NEW.lines = '{AMENDED}')"
    );
    let (dropped, triggers) = match database {
        Database::Sqlite(_) => (
            "DROP TRIGGER IF EXISTS serve_erased",
            format!("{erased} BEGIN {CLEAR}; END; {amended} BEGIN {CLEAR}; END;"),
        ),
        _ => (
            "DROP FUNCTION IF EXISTS serve_erased() CASCADE",
            format!(
                "CREATE FUNCTION serve_clear() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {CLEAR}; RETURN NULL; END $$; \
                 {erased} EXECUTE FUNCTION serve_clear(); {amended} EXECUTE FUNCTION serve_clear();"
            ),
        ),
    };
    let columns = "ALTER TABLE serve_threads RENAME COLUMN erased_at TO amended_at; \
        ALTER TABLE serve_threads ADD COLUMN skipped BIGINT NOT NULL DEFAULT 0; \
        ALTER TABLE serve_threads ADD COLUMN is_renamed BIGINT NOT NULL DEFAULT 0";
    [
        CREATE.into(),
        "ALTER TABLE serve_threads ADD COLUMN erased_at BIGINT NOT NULL DEFAULT 0".into(),
        format!("{dropped}; {columns}; {triggers}"),
    ]
}

/// What a row says of where reading can start.
pub(super) struct Saved {
    pub(super) checkpoint: Option<String>,
    /// How many records the journal had when the conversation was last changed outside a worker; 0 if it never was.
    pub(super) amended_at: u64,
    /// How many of the worker's events there were by then. The events that are made from the journal replace them.
    pub(super) skipped: u64,
}

/// One conversation of a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadInfo {
    /// What requests call it.
    pub id: String,
    /// The first line of its first prompt, unless it was renamed.
    pub title: String,
    /// When a request last started a run in it, in milliseconds since 1970.
    pub updated_ms: i64,
}

/// Which conversations to list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ThreadQuery {
    /// How many to pass over.
    pub skip: u32,
    /// Words that must each be in the title or in the user's first 8,000 characters, in either case.
    pub search: String,
}

/// Names one row of the [`Index`].
#[derive(Clone, Debug)]
pub(super) struct RowId {
    pub(super) owner: String,
    pub(super) id: String,
}

impl RowId {
    /// A statement in which `$1` and `$2` are the row's primary key.
    fn sql(&self, text: &'static str) -> Sql<'_> {
        Sql::new(text).bind(self.owner.as_str()).bind(self.id.as_str())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Index(SqlStore);

impl Index {
    pub(super) async fn open(store: &SqlStore) -> Result<Self, OpenError> {
        store
            .migrate("serve", &migrations(store.database()).each_ref().map(String::as_str))
            .await?;
        Ok(Self(store.clone()))
    }

    pub(super) async fn list(
        &self,
        caller: &Caller,
        query: &ThreadQuery,
    ) -> Result<Vec<ThreadInfo>, ApiError> {
        let amended =
            "SELECT id FROM serve_threads WHERE owner = $1 AND amended_at > 0 AND imported IS NULL";
        for row in self.0.database().run(Sql::new(amended).bind(caller.prefix())).await? {
            self.imported(&RowId { owner: caller.prefix().into(), id: row.get(0)? }).await?;
        }
        let sql = "SELECT id, title, updated_ms \
            FROM (SELECT *, folded_title || ' ' || folded_words AS text FROM serve_threads) AS threads \
            WHERE owner = $1 AND text LIKE $4 ESCAPE '!' AND text LIKE $5 ESCAPE '!' \
            AND text LIKE $6 ESCAPE '!' AND text LIKE $7 ESCAPE '!' \
            ORDER BY updated_ms DESC, id LIMIT $2 OFFSET $3";
        let sql = Sql::new(sql).bind(caller.prefix()).bind(PAGE).bind(i64::from(query.skip));
        let sql = patterns(&query.search).into_iter().fold(sql, Sql::bind);
        let rows = self.0.database().run(sql).await?.into_iter();
        rows.map(|row| {
            Ok(ThreadInfo { id: row.get(0)?, title: row.get(1)?, updated_ms: row.get(2)? })
        })
        .collect()
    }

    /// `None` if there is no such row.
    pub(super) async fn saved(&self, row: &RowId) -> Result<Option<Saved>, ApiError> {
        let sql = "SELECT checkpoint, amended_at, skipped FROM serve_threads WHERE owner = $1 AND id = $2";
        let Some(found) = self.0.database().run(row.sql(sql)).await?.pop() else { return Ok(None) };
        Ok(Some(Saved {
            checkpoint: found.get(0)?,
            amended_at: found.get::<i64>(1)?.unsigned_abs(),
            skipped: found.get::<i64>(2)?.unsigned_abs(),
        }))
    }

    /// The events that come before the worker's.
    pub(super) async fn imported(&self, row: &RowId) -> Result<Vec<Event>, ApiError> {
        loop {
            let sql = "SELECT imported, amended_at FROM serve_threads WHERE owner = $1 AND id = $2";
            let Some(found) = self.0.database().run(row.sql(sql)).await?.pop() else {
                return Ok(Vec::new());
            };
            match (found.get::<Option<String>>(0)?, found.get(1)?) {
                (Some(events), _) => return Ok(serde_json::from_str(&events)?),
                (None, 0) => return Ok(Vec::new()),
                (None, amended_at) => self.refill(row, amended_at).await?,
            }
        }
    }

    /// Makes again, from the journal, what a trigger cleared. It stores nothing if another change has followed.
    async fn refill(&self, row: &RowId, amended_at: i64) -> Result<(), ApiError> {
        let session = Session::open(self.0.clone(), format!("{}{}", row.owner, row.id)).await?;
        let events = restate(&session, &row.id, amended_at.unsigned_abs()).await?;
        let prompts = prompts(&events);
        let title = title(prompts.first().map_or("", String::as_str));
        let sql = "UPDATE serve_threads SET imported = $4, folded_words = $5, \
            title = coalesce(nullif(title, ''), $6), folded_title = coalesce(nullif(folded_title, ''), $7) \
            WHERE owner = $1 AND id = $2 AND amended_at = $3 AND imported IS NULL";
        let sql = row.sql(sql).bind(amended_at).bind(serde_json::to_string(&events)?);
        self.0
            .database()
            .run(sql.bind(fold(&prompts.join(" "))).bind(title.as_str()).bind(fold(&title)))
            .await?;
        Ok(())
    }

    /// Lists a conversation, under a title from these words of the user's.
    pub(super) async fn add(&self, row: &RowId, words: &str) -> Result<(), ApiError> {
        self.insert(row, &title(words), "", now_ms(), None).await
    }

    pub(super) async fn import(
        &self,
        caller: &Caller,
        thread: &ThreadInfo,
        events: &[Event],
    ) -> Result<(), ApiError> {
        caller.key(&thread.id)?;
        let row = RowId { owner: caller.prefix().into(), id: thread.id.clone() };
        let (words, imported) = (prompts(events).join(" "), serde_json::to_string(events)?);
        self.insert(&row, &thread.title, &words, thread.updated_ms, Some(imported)).await
    }

    async fn insert(
        &self,
        row: &RowId,
        title: &str,
        words: &str,
        updated_ms: i64,
        imported: Option<String>,
    ) -> Result<(), ApiError> {
        let sql = "INSERT INTO serve_threads VALUES ($1, $2, $3, $4, $5, $6, NULL, $7, \
            (SELECT key FROM hames_sessions WHERE key = $1 || $2), 0, 0, 0) \
            ON CONFLICT DO NOTHING";
        let sql = row.sql(sql).bind(title).bind(fold(title)).bind(fold(words));
        self.0.database().run(sql.bind(updated_ms).bind(imported)).await?;
        Ok(())
    }

    /// Records a request. It adds no row, so a checkpoint cannot outlive a conversation that was deleted meanwhile.
    pub(super) async fn touch(
        &self,
        row: &RowId,
        words: &str,
        checkpoint: String,
    ) -> Result<(), ApiError> {
        let sql = "UPDATE serve_threads SET updated_ms = $3, checkpoint = $4, \
            session = (SELECT key FROM hames_sessions WHERE key = $1 || $2), \
            folded_words = substr(folded_words || ' ' || $5, 1, CAST($6 AS INTEGER)) \
            WHERE owner = $1 AND id = $2";
        let sql = row.sql(sql).bind(now_ms()).bind(checkpoint).bind(fold(words));
        self.0.database().run(sql.bind(SEARCHED_CHARS as i64)).await?;
        Ok(())
    }

    /// False if there is no such conversation. A title that is sent back unchanged is still the prompt's, to be erased with it.
    pub(super) async fn rename(&self, row: &RowId, title: &str) -> Result<bool, ApiError> {
        let sql = "UPDATE serve_threads SET title = $3, folded_title = $4, \
            is_renamed = CASE WHEN title = $3 THEN is_renamed ELSE 1 END \
            WHERE owner = $1 AND id = $2 RETURNING id";
        Ok(!self.0.database().run(row.sql(sql).bind(title).bind(fold(title))).await?.is_empty())
    }

    pub(super) async fn remove(&self, row: &RowId) -> Result<(), ApiError> {
        self.0
            .database()
            .run(row.sql("DELETE FROM serve_threads WHERE owner = $1 AND id = $2"))
            .await?;
        Ok(())
    }
}

fn title(words: &str) -> String {
    let line = words.trim().chars().take_while(|it| !it.is_control()).take(TITLE_CHARS);
    Some(String::from_iter(line)).filter(|it| !it.is_empty()).unwrap_or_else(|| "Untitled".into())
}

/// The text of each of the user's prompts.
fn prompts(events: &[Event]) -> Vec<String> {
    let messages = events.iter().flat_map(|event| match event {
        Event::RunStarted { input, .. } => input.messages.as_slice(),
        _ => &[],
    });
    let texts = messages.filter_map(|message| match message {
        Message::User { content, .. } => Some(content.text()),
        _ => None,
    });
    texts.collect()
}

/// `LIKE` patterns that together match a text with every word of `search`.
fn patterns(search: &str) -> [String; TERMS] {
    let escaped = fold(search).replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let mut patterns = [(); TERMS].map(|()| String::from("%"));
    for (n, word) in escaped.split_whitespace().enumerate() {
        patterns[n.min(TERMS - 1)] += &format!("{word}%");
    }
    patterns
}

/// PostgreSQL takes no NUL in a text, and SQLite's `LIKE` knows the case of ASCII alone.
fn fold(text: &str) -> String {
    let start = text.chars().take(SEARCHED_CHARS).map(|it| if it.is_control() { ' ' } else { it });
    start.flat_map(char::to_lowercase).collect()
}

fn now_ms() -> i64 {
    hames_protocol::run::to_unix_ms(SystemTime::now()).try_into().unwrap_or(i64::MAX)
}
