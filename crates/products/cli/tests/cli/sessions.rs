use hames::{
    prelude::*,
    protocol::{Price, Usage},
    tool,
};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_store::{Sql, SqlStore};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{command, hames};

const RELEASED: &str = "../../integrations/store/tests/store/tables-1.db";

/// Refunds an order.
#[tool(permission = ask)]
async fn refund() -> &'static str {
    "Refunded."
}

/// A SQLite file that has been [`fill`]ed.
async fn shop() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.db").to_str().unwrap().to_owned();
    fill(&path).await;
    (folder, path)
}

/// Stores `shop/paid`, which had a refund approved, and `shop/waiting`, which waits for that.
async fn fill(database: &str) {
    let store = SqlStore::open(database).await.unwrap();
    for key in ["shop/paid", "shop/waiting"] {
        let usage = Usage::new(1_000, 100);
        let script = Script::new().then(Turn::new().call("refund", json!({})).usage(usage));
        let script = script.then(Turn::new().text("Done. ".repeat(100)).usage(usage));
        let model = FauxAdapter::new(script.lenient())
            .capabilities(|it| it.price = Some(Price::new(10.0, 50.0)));
        let agent = Agent::builder(model).tool(refund).build().unwrap();
        let session = Session::open(store.clone(), key).await.unwrap();
        let call = agent.run(&session, "Refund me.").await.pending[0].call.id;
        if key == "shop/paid" {
            let approval = Input::resume().approve(call).by("night shift");
            agent.run(&session, approval).await.answer().unwrap();
        }
    }
    store.close().await;
}

#[tokio::test]
async fn on_sqlite_sessions_are_listed_inspected_and_deleted() {
    let (folder, database) = shop().await;
    a_list_has_each_sessions_status_and_cost(&format!(" sqlite:{database}\n"));
    a_stored_session_is_inspected_like_its_export(&folder, &database);
    deleting_removes_one_session(&database);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_sessions_are_listed_inspected_and_deleted() {
    let url = std::env::var("HAMES_TEST_POSTGRES").expect("run this under .ci/postgres");
    let schema = format!("cli{}", std::process::id());
    let (server, create) = (SqlStore::open(&url).await.unwrap(), format!("CREATE SCHEMA {schema}"));
    server.database().run(Sql::new(create.leak())).await.unwrap();
    let database = format!("{url}?options[search_path]={schema}");
    // The first attempt made no table.
    for _ in 0..2 {
        let error = hames(&["sessions", "list", &database]).unwrap_err();
        assert!(error.contains("not a database of Hames"), "{error}");
    }
    let error = hames(&["sessions", "list", &format!("{url}?password=hunter22")]).unwrap_err();
    assert!(error.contains("authentication failed") && !error.contains("hunter22"), "{error}");

    fill(&database).await;
    a_list_has_each_sessions_status_and_cost(&database);
    a_stored_session_is_inspected_like_its_export(&tempfile::tempdir().unwrap(), &database);
    deleting_removes_one_session(&database);
}

fn a_list_has_each_sessions_status_and_cost(database: &str) {
    let table = hames(&["sessions", "list", database]).unwrap();
    let rows = table.lines().skip(1).map(|line| line.split_whitespace().collect::<Vec<_>>());
    assert_eq!(
        rows.map(|row| [row[0], row[3], row[4]]).collect::<Vec<_>>(),
        [["idle", "$0.0300", "shop/paid"], ["awaiting_approval", "$0.0150", "shop/waiting"]]
    );
    for filter in ["shop/w", "--status=awaiting_approval"] {
        let line = hames(&["sessions", "list", database, "--json", filter]).unwrap();
        let row: Value = serde_json::from_str(&line).unwrap();
        assert_eq!((&row["key"], &row["cost"]), (&json!("shop/waiting"), &json!(0.015)));
    }
}

fn a_stored_session_is_inspected_like_its_export(folder: &TempDir, database: &str) {
    let file = folder.path().join("paid.jsonl");
    std::fs::write(&file, hames(&["sessions", "export", database, "shop/paid"]).unwrap()).unwrap();
    let timeline = hames(&["inspect", database, "shop/paid"]).unwrap();
    assert_eq!(hames(&["inspect", file.to_str().unwrap()]).unwrap(), timeline);
    for expected in
        [" UTC\n", "approved by night shift  (after ", "out 100, $0.0150", "cost: $0.0300"]
    {
        assert!(timeline.contains(expected), "no {expected:?} in\n{timeline}");
    }

    command(&["inspect", database, "shop/paid", "--html"]).current_dir(folder).output().unwrap();
    let page = std::fs::read_to_string(folder.path().join("shop%2Fpaid.html")).unwrap();
    assert!(page.contains("</span><small>turn 2: context 1,000, in 1,000, out 100, $0.0150"));
}

fn deleting_removes_one_session(database: &str) {
    hames(&["sessions", "delete", database, "shop/paid"]).unwrap();
    assert_eq!(hames(&["sessions", "list", database, "--json"]).unwrap().lines().count(), 1);
    for action in ["delete", "export"] {
        let error = hames(&["sessions", action, database, "shop/paid"]).unwrap_err();
        assert!(error.contains("there is no session \"shop/paid\""), "{error}");
    }
}

#[tokio::test]
async fn a_mistyped_database_is_neither_created_nor_repeated() {
    let (folder, database) = shop().await;
    let absent = folder.path().join("shpo.db");
    for name in [absent.display().to_string(), format!("sqlite:{}?mode=rwc", absent.display())] {
        let error = hames(&["sessions", "list", &name]).unwrap_err();
        assert!(error.contains("shpo.db") && !absent.exists(), "{error}");
    }
    for url in ["postgress://app:hunter22@127.0.0.1/shop", "user=app password=hunter22"] {
        for arguments in [&["sessions", "list", url][..], &["inspect", url], &["inspect", url, "k"]]
        {
            assert!(!hames(arguments).unwrap_err().contains("hunter22"));
        }
    }
    assert!(hames(&["inspect", &database]).unwrap_err().contains("give a session's key too"));
}

#[test]
fn another_programs_file_and_an_earlier_releases_database_are_left_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let (other, old) = (folder.path().join("other.db"), folder.path().join("old.db"));
    let released = std::fs::read(RELEASED).unwrap();
    std::fs::write(&other, "").and_then(|()| std::fs::write(&old, &released)).unwrap();
    let (other, old) = (other.to_str().unwrap(), old.to_str().unwrap());

    assert!(hames(&["sessions", "list", other]).unwrap_err().contains("not a database of Hames"));
    assert!(hames(&["sessions", "list", old]).unwrap_err().contains("add `--migrate`"));
    assert!(std::fs::read(other).unwrap().is_empty() && std::fs::read(old).unwrap() == released);
    assert!(hames(&["sessions", "list", old, "--migrate"]).unwrap().contains("\nidle "));
}
