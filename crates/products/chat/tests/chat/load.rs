use futures_util::future::join_all;

use crate::support::{Place, prompt};

const CONVERSATIONS: usize = 500;

/// Each saves a note, then streams 50 words and reconnects after the first.
async fn no_event_is_lost(place: Place) {
    let (_server, chat) = place.launch("127.0.0.1:0");
    let counted = (1..=50).map(|n| n.to_string()).collect::<Vec<_>>().join(" ");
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
    });
    join_all(conversations).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn five_hundred_conversations_at_once_lose_no_event_on_sqlite() {
    no_event_is_lost(Place::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn five_hundred_conversations_at_once_lose_no_event_on_postgres() {
    no_event_is_lost(Place::postgres().await).await;
}
