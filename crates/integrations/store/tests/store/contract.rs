use std::time::Duration;

use hames_eval::store::conformance;
use hames_kernel::{
    Session,
    seams::ops::{SessionRef, SessionStore},
};
use hames_store::{MAX_KEY_BYTES, SqlStore};

use crate::place::{Place, decide, decisions};

on_both! {
    it_passes_the_conformance_suite,
    an_append_that_fails_midway_leaves_nothing,
    a_lost_or_damaged_row_is_reported,
    a_key_past_the_limit_is_refused,
}

async fn it_passes_the_conformance_suite(place: Place) {
    let open = async || Ok(place.open().await.with_lease(Duration::from_secs(1)));
    conformance(open).await.assert_passed();
}

async fn an_append_that_fails_midway_leaves_nothing(place: Place) {
    let (store, at) = (place.open().await, SessionRef::new("s"));
    store.lease(&at, "me").await.unwrap();
    place.sql("INSERT INTO hames_records VALUES ('s', 90, 'in the way')").await;
    let lines = vec!["{}".to_owned(); 100];

    assert!(store.append(&at, "me", 0, &lines).await.is_err());

    assert_eq!(store.load(&at, 0, 100).await.unwrap(), [""; 0]);
    store.append(&at, "me", 0, &lines[..90]).await.unwrap();
}

async fn a_lost_or_damaged_row_is_reported(place: Place) {
    let store = place.open().await;
    for (key, damage, seq, said) in [
        ("last", "DELETE FROM hames_records", 2, "lost 1 of records 0..3 of session `last`"),
        ("middle", "DELETE FROM hames_records", 1, "lost 1 of records 0..3 of session `middle`"),
        ("cut", "UPDATE hames_records SET line = substr(line, 1, 20)", 2, "record 2 of the"),
    ] {
        decide(&store, key, "one").await;
        decide(&store, key, "two").await;
        place.sql(&format!("{damage} WHERE key = '{key}' AND seq = {seq}")).await;

        let error = Session::open(store.clone(), key).await.unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

async fn a_key_past_the_limit_is_refused(place: Place) {
    let (store, longest) = (place.open().await, "k".repeat(MAX_KEY_BYTES));
    decide(&store, &longest, "fits").await;
    for key in [longest + "k", "a\0b".into()] {
        let error = Session::open(store.clone(), key).await.unwrap_err().to_string();
        assert!(error.contains("at most 1024 bytes, and no NUL"), "{error}");
    }
}

#[tokio::test]
async fn a_write_that_is_cut_short_on_disk_loses_only_itself() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    let (store, at) = (SqlStore::open(file("db")).await.unwrap(), SessionRef::new("s"));
    decide(&store, "s", "kept").await;
    store.lease(&at, "me").await.unwrap();
    let before = std::fs::read(file("db-wal")).unwrap().len();
    store.append(&at, "me", 2, &["torn".into()]).await.unwrap();
    let log = std::fs::read(file("db-wal")).unwrap();
    assert!(log.len() > before);

    for cut in (before..log.len()).rev().step_by(1021) {
        std::fs::copy(file("db"), file(&cut.to_string())).unwrap();
        std::fs::write(file(&format!("{cut}-wal")), &log[..cut]).unwrap();
        let copy = SqlStore::open(file(&cut.to_string())).await.unwrap();
        copy.release(&at, "me").await.unwrap();
        decide(&copy, "s", "next").await;
        assert_eq!(decisions(&copy, "s").await, ["kept", "next"], "cut at {cut}");
    }
}
