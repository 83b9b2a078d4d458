use std::{sync::mpsc, thread};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{PATIENCE, Place, Process, Seen, prompt, resume, send};

const ANY_PORT: &str = "127.0.0.1:0";

async fn replicas_share_a_conversation(place: Place) {
    let ((_one, one), (_two, two)) = (place.launch(ANY_PORT), place.launch(ANY_PORT));
    let saved = one.say("t", "remember milk").await;
    let paused = one.say("t", "forget milk").await;
    assert_eq!(paused.outcome(), "interrupt");

    let mut watching = one.follow("t", paused.last().0);
    let approve = resume("t", paused.interrupt(), json!({"approved": true}));
    let approved = two.run(&approve).until_end().await;
    assert_eq!(approved.results(), ["Deleted “milk”."]);
    assert_eq!(watching.until_end().await, approved);
    assert_eq!(send(one.post("/agui", &approve)).await.0, 409);

    two.run(&prompt("t", "count to 10000")).until_text().await;
    assert_eq!(one.command("t", json!({"type": "stop"})).await, 202);
    let stopped = watching.until_end().await;
    assert_eq!(stopped.outcome(), "cancelled");
    saved.and(paused).and(approved).and(stopped).assert_numbered_from_one();
}

#[tokio::test]
async fn a_run_paused_on_one_replica_is_approved_on_another_on_sqlite() {
    replicas_share_a_conversation(Place::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_paused_on_one_replica_is_approved_on_another_on_postgres() {
    replicas_share_a_conversation(Place::postgres().await).await;
}

/// Every reply is under way on the first replica, the only one, when the second starts and the first is killed.
async fn a_dead_replicas_runs_finish_on_another(place: Place, conversations: usize) {
    const COUNT: usize = 400;
    let (doomed, one) = place.launch(ANY_PORT);
    let begin = async |n: usize| {
        one.run(&prompt(&n.to_string(), format!("count to {COUNT}"))).until_text().await
    };
    let begun = join_all((0..conversations).map(begin)).await;
    let (_two, two) = place.launch(ANY_PORT);
    drop(doomed);

    let counted = Vec::from_iter((1..=COUNT).map(|n| n.to_string())).join(" ");
    let finish = async |(n, begun): (usize, Seen)| {
        let rest = two.follow(&n.to_string(), begun.last().0).until_end().await;
        let whole = begun.and(rest);
        whole.assert_numbered_from_one();
        assert_eq!((whole.outcome(), whole.custom("discard").len()), (&json!("success"), 1));
        assert_eq!(whole.kept_text(), counted);
        assert_eq!(two.follow(&n.to_string(), 0).until_end().await, whole);
    };
    join_all(begun.into_iter().enumerate().map(finish)).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_dead_replicas_20_runs_finish_on_another_on_sqlite() {
    a_dead_replicas_runs_finish_on_another(Place::sqlite(), 20).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dead_replicas_200_runs_finish_on_another_on_postgres() {
    a_dead_replicas_runs_finish_on_another(Place::postgres().await, 200).await;
}

#[tokio::test]
async fn the_terminal_follows_across_a_restart_and_prints_no_control_codes() {
    let place = Place::sqlite();
    let (server, chat) = place.launch(ANY_PORT);
    chat.say("t", "remember mi\u{1b}[2Jlk").await;
    let (_terminal, printed) = Process::start(&["follow", "t", "--url", &chat.url]);
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || printed.for_each(|line| _ = sender.send(line)));
    let read =
        |count| (0..count).map(|_| lines.recv_timeout(PATIENCE).unwrap()).collect::<Vec<_>>();
    let first = read(4);
    assert_eq!(
        [&first[0], &first[2], &first[3]],
        ["> remember mi[2Jlk", "  Saved “mi[2Jlk”.", "Done."]
    );

    drop(server);
    let (_server, chat) = place.launch(chat.url.trim_start_matches("http://"));
    chat.say("t", "count to 3").await;
    assert_eq!(read(2), ["> count to 3", "1 2 3"]);
}
