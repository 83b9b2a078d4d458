use std::{
    sync::atomic::Ordering::SeqCst,
    time::{Duration, SystemTime},
};

use hames::{prelude::*, session::SessionStatus};
use hames_worker::{Advanced, Command, Event, Worker};

use crate::{
    place::Place,
    support::{Log, World, call, connect, said, start, until_status},
};

on_both! {
    a_timer_wakes_its_session_unless_it_is_cancelled,
    a_call_that_nobody_answers_is_denied_at_its_deadline,
    an_answer_that_was_sent_in_time_counts_however_late_it_is_taken,
}

const SOON: Duration = Duration::from_millis(1500);

async fn a_timer_wakes_its_session_unless_it_is_cancelled(place: Place) {
    let (client, agent) = (connect(&place).await, World::default().agent(["Awake.".into()]));
    let tomorrow = SystemTime::now() + Duration::from_hours(24);
    let late = client.wake_at("s", tomorrow, "Tomorrow.").await.unwrap();
    let advanced = Worker::new(client.clone(), agent.clone()).advance("s").await.unwrap();
    assert!(matches!(advanced, Advanced::Due(at) if at > tomorrow - SOON), "{advanced:?}");

    let (_worker, soon) = (start(&place, agent).await, SystemTime::now() + SOON / 5);
    client.wake_at("s", soon, "Now.").await.unwrap();
    Log::new(&client).end().await.answer().unwrap();
    assert!(SystemTime::now() >= soon - Duration::from_millis(2));
    let info = client.store().info("s").await.unwrap().unwrap();
    assert_eq!(info.status, SessionStatus::Due);
    assert!(info.due > Some(tomorrow - SOON));

    assert!(client.cancel("s", &late.id).await.unwrap());
    until_status(&client, "s", SessionStatus::Idle).await;
    assert!(!client.cancel("s", &late.id).await.unwrap());
    assert!(matches!(client.wait(&late).await, Err(hames_worker::Error::NoRun)));
    assert_eq!(said(&client, "s").await, ["Now.", "Awake."]);
}

fn impatient(world: &World, wait: Duration) -> Agent {
    let limits = Limits { max_wait: Some(wait), ..Limits::default() };
    world.builder([call("pay"), "Done.".into()]).limits(limits).build().unwrap()
}

async fn a_call_that_nobody_answers_is_denied_at_its_deadline(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let (_worker, mut log) = (start(&place, impatient(&world, SOON / 5)).await, Log::new(&client));
    client.send("s", "Pay.").await.unwrap();

    assert!(log.end().await.pending[0].deadline.is_some());
    assert!(matches!(log.until("started").await, Event::Started { input: None, .. }));
    assert_eq!(log.end().await.text(), "Done.");
    assert!(said(&client, "s").await[2].contains("no answer came before the deadline"));
    assert_eq!(world.paid.load(SeqCst), 0);
}

async fn an_answer_that_was_sent_in_time_counts_however_late_it_is_taken(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let worker = Worker::new(client.clone(), impatient(&world, SOON * 2));
    client.send("s", "Pay.").await.unwrap();
    assert!(matches!(worker.advance("s").await.unwrap(), Advanced::Due(_)));
    let call = client.store().info("s").await.unwrap().unwrap().pending[0].call.id;

    client.send("s", Command::resume().approve(call)).await.unwrap();
    tokio::time::sleep(SOON * 2).await;

    assert_eq!(worker.advance("s").await.unwrap(), Advanced::Idle);
    assert_eq!(world.paid.load(SeqCst), 500);
}
