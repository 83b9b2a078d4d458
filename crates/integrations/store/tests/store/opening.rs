use futures_util::future::join_all;
use hames_kernel::Session;
use hames_store::{OpenError, SqlStore};

use crate::place::{Place, decide, decisions};

on_both! {
    many_may_open_a_new_database_at_once,
    tables_from_a_later_release_are_refused,
    a_closed_store_fails_and_keeps_its_data,
    an_applications_own_steps_run_once_and_all_or_none,
}

async fn many_may_open_a_new_database_at_once(place: Place) {
    join_all((0..12).map(async |n| decide(&place.open().await, n.to_string(), "go").await)).await;
    assert_eq!(place.open().await.list("", None, 99).await.unwrap().len(), 12);
}

async fn tables_from_a_later_release_are_refused(place: Place) {
    place.open().await;
    place.sql("INSERT INTO hames_migrations VALUES (4)").await;
    let error = SqlStore::open(&place.url).await.unwrap_err();
    assert!(matches!(error, OpenError::Newer { owner: "hames", found: 4, known: 3 }), "{error}");
}

async fn an_applications_own_steps_run_once_and_all_or_none(place: Place) {
    let (make, fill) = ("CREATE TABLE shop_bills (n BIGINT)", "INSERT INTO shop_bills VALUES (5)");
    let store = place.open().await;
    store.migrate("shop", &[make]).await.unwrap();
    store.migrate("shop", &[make, fill, "not SQL"]).await.unwrap_err();
    join_all((0..4).map(async |_| store.migrate("shop", &[make, fill]).await.unwrap())).await;

    let bills: Vec<i64> = hames_store::on_pool!(place.open().await.database(), |pool| {
        sqlx::query_scalar("SELECT n FROM shop_bills").fetch_all(pool).await.unwrap()
    });
    assert_eq!(bills, [5]);
    let error = store.migrate("shop", &[make]).await.unwrap_err();
    assert!(matches!(error, OpenError::Newer { owner: "shop", found: 2, known: 1 }), "{error}");
}

async fn a_closed_store_fails_and_keeps_its_data(place: Place) {
    let store = place.open().await;
    decide(&store, "s", "go").await;
    store.clone().close().await;

    assert!(Session::open(store, "s").await.is_err());
    assert_eq!(decisions(&place.open().await, "s").await, ["go"]);
}

async fn refusal(location: impl AsRef<std::ffi::OsStr>) -> String {
    let error = SqlStore::open(location).await.unwrap_err();
    format!("{error} {error:?}")
}

#[tokio::test]
async fn a_path_is_taken_as_it_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("50%25 of my é#?mode=ro.db");
    decide(&SqlStore::open(&path).await.unwrap(), "s", "go").await;
    assert!(path.is_file());
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (notes, text) = (folder.path().join("notes.txt"), "Not a database. ".repeat(20));
    std::fs::write(&notes, &text).unwrap();

    let said = refusal(&notes).await;
    assert!(said.contains("notes.txt") && said.contains("not a database"), "{said}");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), text);
    assert!(refusal(folder.path().join("absent/db")).await.contains("absent/db"));
}

#[tokio::test]
async fn a_bad_location_is_refused_without_its_password() {
    for (location, cause) in [
        ("", "needs a `postgres://` URL"),
        ("sqlite:", "needs a `postgres://` URL"),
        ("mysql://me:hunter2@127.0.0.1/db", "needs a `postgres://` URL"),
        ("postgres//me:hunter2@127.0.0.1/db", "needs a `postgres://` URL"),
        ("host=127.0.0.1 password=hunter2", "needs a `postgres://` URL"),
        ("postgres://me:hunter2@127.0.0.1:port/db", "invalid port"),
    ] {
        let said = refusal(location).await;
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_passwords_are_never_shown() {
    let place = Place::postgres().await;
    let password = place.url.split([':', '@']).nth(2).unwrap();
    let shown = format!("{:?}", place.open().await);
    assert!(shown.contains("PostgreSQL") && !shown.contains(password), "{shown}");

    let said = refusal(place.url.replace(password, "hunter2")).await;
    assert!(said.contains("authentication failed") && !said.contains("hunter2"), "{said}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_reached_by_tls_and_a_stranger_s_certificate_is_refused() {
    let Place { url, .. } = Place::postgres().await;
    decide(&SqlStore::open(format!("{url}&sslmode=require")).await.unwrap(), "s", "go").await;

    let said = refusal(format!("{url}&sslmode=verify-full")).await;
    assert!(said.contains("certificate"), "{said}");
}
