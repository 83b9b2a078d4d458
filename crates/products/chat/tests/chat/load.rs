//! It reads the server's use of the machine from `/proc`.
#![cfg(target_os = "linux")]

use std::{fs, time::Instant};

use futures_util::future::join_all;

use crate::support::{Place, prompt};

const CONVERSATIONS: usize = 500;

/// Each saves a note, then streams 50 deltas and reconnects after the first.
async fn no_event_is_lost(place: Place, database: &str) {
    let (server, chat) = place.launch("127.0.0.1:0");
    let proc = |file| fs::read_to_string(format!("/proc/{}/{file}", server.0.id())).unwrap();
    let counted = (1..=50).map(|n| n.to_string()).collect::<Vec<_>>().join(" ");
    let start = Instant::now();
    let conversations = (0..CONVERSATIONS).map(async |n| {
        let thread = n.to_string();
        let saved = chat.say(&thread, &format!("remember {n}")).await;
        assert_eq!(saved.results(), [format!("Saved “{n}”.")], "{saved:?}");
        let begun = chat.run(&prompt(&thread, "count to 50")).until_text().await;
        let rest = chat.follow(&thread, begun.last().0).until_end().await;
        let whole = saved.and(begun).and(rest);
        whole.assert_numbered_from_one();
        assert_eq!(whole.text(), format!("Done.{counted}"));
        assert_eq!(whole.outcome(), "success");
        whole.0.len()
    });
    let events: usize = join_all(conversations).await.into_iter().sum();

    let (wall, status, stat) = (start.elapsed(), proc("status"), proc("stat"));
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    let ticks: f64 = stat.split(' ').skip(13).take(2).map(|it| it.parse::<f64>().unwrap()).sum();
    let cpu = ticks / 100.0;
    println!(
        "{database}: {events} events in {wall:.1?}; the server took {cpu} s of CPU and {peak}"
    );
}

#[tokio::test]
#[ignore = "slow"]
async fn five_hundred_conversations_at_once_lose_no_event_on_sqlite() {
    no_event_is_lost(Place::sqlite(), "SQLite").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn five_hundred_conversations_at_once_lose_no_event_on_postgres() {
    no_event_is_lost(Place::postgres().await, "PostgreSQL").await;
}
