use hames_kernel::{Session, seams::ops::SessionRef};
use hames_store::{
    SqlStore,
    sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection},
};
use tempfile::TempDir;

/// Makes a test on each database of each `async fn(Place)`.
macro_rules! on_both {
    ($($test:ident,)*) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::place::Place::sqlite()).await;
            }
        )*}

        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test(crate::place::Place::postgres().await).await;
            }
        )*}
    };
}

/// An empty database for one test.
pub(crate) struct Place {
    pub(crate) url: String,
    _folder: Option<TempDir>,
}

impl Place {
    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { url: format!("sqlite:{}/db", folder.path().display()), _folder: Some(folder) }
    }

    pub(crate) async fn postgres() -> Self {
        let url = std::env::var("HAMES_TEST_POSTGRES").expect("run this under .ci/postgres");
        let (server, schema) = (Self { url, _folder: None }, uuid::Uuid::new_v4().simple());
        server.sql(&format!("CREATE SCHEMA t{schema}")).await;
        Self { url: format!("{}?options[search_path]=t{schema}", server.url), _folder: None }
    }

    pub(crate) async fn open(&self) -> SqlStore {
        SqlStore::open(&self.url).await.unwrap()
    }

    /// Goes behind the store's back.
    pub(crate) async fn sql(&self, sql: &str) {
        let (url, sql) = (&self.url, AssertSqlSafe(sql));
        if url.starts_with("sqlite:") {
            SqliteConnection::connect(url).await.unwrap().execute(sql).await.unwrap();
        } else {
            PgConnection::connect(url).await.unwrap().execute(sql).await.unwrap();
        }
    }
}

pub(crate) async fn decide(store: &SqlStore, at: impl Into<SessionRef>, decision: &str) {
    let session = Session::open(store.clone(), at).await.unwrap();
    session.edit(|notes| notes.record_decision(decision)).await.unwrap();
}

pub(crate) async fn decisions(store: &SqlStore, key: &str) -> Vec<String> {
    Session::open(store.clone(), key).await.unwrap().identity().decisions
}
