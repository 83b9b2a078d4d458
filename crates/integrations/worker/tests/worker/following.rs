use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use hames::prelude::*;
use hames_eval::{Gate, Turn};
use hames_worker::{Client, Error, Event, Worker};

use crate::{
    place::Place,
    support::{Log, Running, World, ask, call, connect, said, soon, start},
};

on_both! {
    every_follower_sees_the_same_events_from_any_cursor,
    a_rewind_is_logged_and_waits_for_no_run,
    an_erasure_or_a_deletion_takes_the_events_too,
    a_direct_run_s_end_is_saved_with_its_event_or_not_at_all,
}

async fn every_follower_sees_the_same_events_from_any_cursor(place: Place) {
    let (near, far, gate) = (connect(&place).await, connect(&place).await, Gate::new());
    let reply = Turn::new().text("One, two, ").wait(&gate).text("three.").chunks(1);
    let _worker = Running::new(Worker::new(near.clone(), World::default().agent([reply])));
    let (mut beside, mut elsewhere) = (Log::new(&near), Log::new(&far));
    far.send("s", "Count.").await.unwrap();

    // The reply cannot end until both have seen part of it.
    tokio::join!(beside.until("text"), elsewhere.until("text"));
    gate.open();
    _ = tokio::join!(beside.end(), elsewhere.end());

    assert_eq!(beside.seen, elsewhere.seen);
    assert_eq!(beside.seen.iter().filter_map(Event::text).collect::<String>(), "One, two, three.");
    let last = far.cursor("s").await.unwrap();
    assert_eq!(last, beside.seen.len() as u64);
    for after in 0..last {
        let rest = far.follow("s", after).take((last - after) as usize).map_ok(|(_, event)| event);
        assert_eq!(
            soon(rest.try_collect::<Vec<_>>()).await.unwrap(),
            beside.seen[after as usize..]
        );
    }
}

async fn a_rewind_is_logged_and_waits_for_no_run(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let _worker = start(&place, world.agent([call("work"), "Done.".into()])).await;
    let mut log = Log::new(&client);
    client.send("s", "Go.").await.unwrap();
    log.until("call").await;
    let session = Session::open(client.store().clone(), "s").await.unwrap();
    let prompt = session.conversation(None, 1).await.unwrap()[0].id;

    assert!(matches!(client.rewind("s", prompt).await, Err(Error::Busy)));
    world.may_finish.cancel();
    log.end().await.answer().unwrap();
    assert!(matches!(client.rewind("s", 0).await, Err(Error::Session(_))));
    client.rewind("s", prompt).await.unwrap();

    assert_eq!(log.until("rewound").await, Event::Rewound { prompt, kept: 0 });
    assert_eq!(said(&client, "s").await, [""; 0]);
}

async fn a_direct_run_s_end_is_saved_with_its_event_or_not_at_all(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let worker = start(&place, world.agent(["First.".into()])).await;
    ask(&client, "One.").await.answer().unwrap();
    worker.shut_down().await;
    let open = async |key| Session::open(client.store().clone(), key).await.unwrap();
    let run = async |key| world.agent(["Direct.".into()]).run(&open(key).await, "Two.").await;
    let last = client.cursor("s").await.unwrap();

    assert!(run("s").await.answer().is_ok() && run("no worker's").await.answer().is_ok());
    assert_eq!(client.events("s", last).await.unwrap(), [(last + 1, Event::Amended)]);
    assert_eq!(client.events("no worker's", 0).await.unwrap(), []);

    place.sql("ALTER TABLE hames_events RENAME TO broken").await;
    assert!(run("s").await.answer().is_err());
    assert_ne!(open("s").await.standing().status, hames::session::SessionStatus::Idle);
}

async fn an_erasure_or_a_deletion_takes_the_events_too(place: Place) {
    let client = connect(&place).await;
    let _worker = start(&place, World::default().agent(["Noted.".into()])).await;
    ask(&client, "My card is 4242.").await.answer().unwrap();
    let (session, last) = (
        Session::open(client.store().clone(), "s").await.unwrap(),
        client.cursor("s").await.unwrap(),
    );

    session.erase(session.conversation(None, 1).await.unwrap()[0].id).await.unwrap();
    ask(&client, "Hello.").await.answer().unwrap();

    let events = client.events("s", 0).await.unwrap();
    assert_eq!(events[0], (last + 1, hames_worker::Event::Amended));
    assert!(!format!("{events:?}").contains("4242"));
    client.store().delete("s").await.unwrap();
    assert!(matches!(
        soon(client.follow("s", last).next()).await,
        Some(Err(Error::Cursor { last: 0, .. }))
    ));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_needs_no_poll_to_start_stream_or_stop_a_run() {
    let place = Place::postgres().await;
    let connect = async || Client::new(place.open().await).with_poll(Duration::from_hours(1));
    let (client, agent) =
        (connect().await, World::default().agent([Turn::new().text("Well").stall()]));
    let _worker = Running::new(Worker::new(connect().await, agent));
    let mut log = Log::new(&client);
    // Nothing says when both have begun to listen.
    _ = tokio::time::timeout(Duration::from_secs(3), log.until("started")).await;

    client.send("s", "Go.").await.unwrap();
    log.until("text").await;
    client.stop("s").await.unwrap();

    assert_eq!(log.end().await.stop, RunStop::Aborted);
}
