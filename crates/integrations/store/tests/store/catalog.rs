use std::time::{Duration, SystemTime};

use hames_kernel::seams::ops::{SessionRef, SessionStore, StoreError};

use crate::place::{Place, decide, decisions};

on_both! {
    sessions_are_listed_by_prefix_and_page,
    a_listing_says_how_each_session_stands,
    a_session_is_deleted_unless_it_is_held,
}

async fn sessions_are_listed_by_prefix_and_page(place: Place) {
    let store = place.open().await;
    for key in ["a/\u{10ffff}z", "a/b", "a%", "a/", "A/x", "a/B", "a0", "b/a"] {
        decide(&store, key, "go").await;
    }
    store.lease(&"a/never written".into(), "me").await.unwrap();
    let keys = async |prefix, after, limit| {
        let listed = store.list(prefix, after, limit).await.unwrap();
        listed.into_iter().map(|info| info.session.key).collect::<Vec<_>>()
    };

    assert_eq!(keys("a/", None, 2).await, ["a/", "a/B"]);
    assert_eq!(keys("a/", Some("a/B"), 9).await, ["a/b", "a/\u{10ffff}z"]);
    assert_eq!(keys("b", Some("a"), 9).await, ["b/a"]);
    assert_eq!(keys("a%", None, 9).await, ["a%"]);
    assert_eq!(keys("", None, usize::MAX).await.len(), 8);
}

async fn a_listing_says_how_each_session_stands(place: Place) {
    let (store, at) = (place.open().await, SessionRef::new("s").with_affinity("team"));
    let start = SystemTime::now() - Duration::from_secs(1);
    decide(&store, at.clone(), "one").await;
    let first = store.list("", None, 1).await.unwrap().remove(0);
    tokio::time::sleep(Duration::from_millis(5)).await;
    decide(&store, "s", "two").await;
    store.lease(&at, "me").await.unwrap();
    let second = store.list("", None, 1).await.unwrap().remove(0);

    assert_eq!((&first.session, first.records, first.leased), (&at, 2, false));
    assert_eq!((&second.session, second.records, second.leased), (&at, 3, true));
    assert_eq!(first.created, second.created);
    assert!([start, first.created, first.updated, SystemTime::now()].is_sorted());
    assert!(first.updated < second.updated);
}

async fn a_session_is_deleted_unless_it_is_held(place: Place) {
    let store = place.open().await;
    decide(&store, "s", "old").await;
    decide(&store, "other", "stays").await;
    store.lease(&"s".into(), "me").await.unwrap();
    assert!(matches!(store.delete("s").await, Err(StoreError::Leased)));

    store.release(&"s".into(), "me").await.unwrap();
    store.delete("s").await.unwrap();
    store.delete("s").await.unwrap();

    decide(&store, "s", "new").await;
    assert_eq!(decisions(&store, "s").await, ["new"]);
    assert_eq!(decisions(&store, "other").await, ["stays"]);
}
