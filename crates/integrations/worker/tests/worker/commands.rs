use std::sync::{Arc, atomic::Ordering::SeqCst};

use futures_util::future::join_all;
use hames::{prelude::*, session::SessionStatus};
use hames_eval::{Gate, Turn};
use hames_worker::{Advanced, Command, Error, Job, Worker};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    place::Place,
    support::{Log, Running, World, ask, call, connect, said, soon, start, until_status},
};

on_both! {
    a_command_is_taken_once_and_in_order,
    an_approval_waits_in_the_inbox_until_it_is_answered,
    the_factory_gets_each_command_s_data_or_the_last,
    steering_reaches_a_live_run_and_outlasts_a_pause,
    a_stop_ends_what_came_before_it_and_nothing_after,
    a_stop_closes_a_paused_run,
    a_mode_is_set_in_mid_run_and_between_runs,
    a_hand_off_goes_on_with_the_next_agent,
    a_worker_keeps_to_its_prefix_and_its_concurrency,
    a_command_that_cannot_be_kept_is_refused,
}

async fn a_command_is_taken_once_and_in_order(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let send = async |text: &str| client.send("s", Command::prompt(text).id(text)).await.unwrap();
    let sent = join_all([send("it's \\ one"), send("it's \\ one"), send("it's \\ one")]).await;
    assert_eq!(sent.iter().filter(|it| it.is_new).count(), 1);
    send("two").await;
    assert_eq!(client.store().info("s").await.unwrap().unwrap().status, SessionStatus::Due);
    assert_eq!(client.queued("s").await.unwrap().len(), 2);

    let worker = Worker::new(client.clone(), world.agent(["A".into(), "B".into()]));
    assert_eq!(worker.advance("s").await.unwrap(), Advanced::Idle);
    let again = send("it's \\ one").await;
    assert_eq!(worker.advance("s").await.unwrap(), Advanced::Idle);

    assert_eq!((again.is_new, again.cursor), (false, 0));
    assert_eq!(client.wait(&again).await.unwrap().text(), "A");
    assert_eq!(said(&client, "s").await, ["it's \\ one", "A", "two", "B"]);
    assert_eq!(client.store().info("s").await.unwrap().unwrap().status, SessionStatus::Idle);
    assert_eq!(worker.advance("absent").await.unwrap(), Advanced::Idle);
}

async fn an_approval_waits_in_the_inbox_until_it_is_answered(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let _worker = start(&place, world.agent([call("pay"), call("job"), "Done.".into()])).await;
    assert_eq!(ask(&client, "Pay.").await.stop, RunStop::Paused);

    let inbox =
        client.store().list_by_status(SessionStatus::AwaitingApproval, "", None, 9).await.unwrap();
    let amended = Command::resume().approve_with(inbox[0].pending[0].call.id, json!({"cents": 7}));
    let job = ask(&client, amended.by("ada")).await.pending[0].call.id;
    until_status(&client, "s", SessionStatus::AwaitingResult).await;
    let delivered = client.deliver("s", job, "rendered").await.unwrap();

    assert_eq!(soon(client.wait(&delivered)).await.unwrap().text(), "Done.");
    assert_eq!(world.paid.load(SeqCst), 7);
    let journal = Session::open(client.store().clone(), "s").await.unwrap().export().await.unwrap();
    assert!(journal.contains(r#""by":"ada""#) && journal.contains("rendered"));
}

async fn the_factory_gets_each_command_s_data_or_the_last(place: Place) {
    let (client, agent) = (connect(&place).await, World::default().agent(["Hello.".into()]));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let factory = move |job: Job| {
        record.lock().push((job.key, job.data));
        std::future::ready(Ok((agent.clone(), job.input)))
    };
    let _worker = start(&place, factory).await;

    for data in [json!("ada"), json!(null), json!("bob")] {
        ask(&client, Command::prompt("Hi.").data(data)).await.answer().unwrap();
    }
    assert_eq!(*seen.lock(), ["ada", "ada", "bob"].map(|who| ("s".to_owned(), json!(who))));
}

async fn steering_reaches_a_live_run_and_outlasts_a_pause(place: Place) {
    let (client, world, gate) = (connect(&place).await, World::default(), Gate::new());
    let asks = Turn::new().text("Paying.").wait(&gate).call("pay", json!({"cents": 5}));
    let _worker = start(&place, world.agent([call("work"), asks, "Done.".into()])).await;
    let mut log = Log::new(&client);
    client.send("s", "Go.").await.unwrap();

    log.until("call").await;
    client.steer("s", "Faster.").await.unwrap();
    log.until("steered").await;
    world.may_finish.cancel();
    log.until("text").await;
    client.steer("s", "And thank them.").await.unwrap();
    log.until("steered").await;
    gate.open();
    let paused = log.end().await;
    assert_eq!((&paused.stop, paused.undelivered.len()), (&RunStop::Paused, 0));
    client.approve("s", paused.pending[0].call.id).await.unwrap();
    log.end().await.answer().unwrap();
    client.steer("s", "Anything else?").await.unwrap();
    log.end().await.answer().unwrap();

    let expected = [
        "Go.",
        "",
        "worked",
        "Faster.",
        "Paying.",
        "5",
        "And thank them.",
        "Done.",
        "Anything else?",
        "Done.",
    ];
    assert_eq!(said(&client, "s").await, expected);
    assert_eq!(client.queued("s").await.unwrap(), []);
}

async fn a_stop_ends_what_came_before_it_and_nothing_after(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let _worker = start(&place, world.agent([call("work"), "Done.".into()])).await;
    let mut log = Log::new(&client);
    client.send("s", "Go.").await.unwrap();
    log.until("call").await;

    for queued in ["1", "2", "3"] {
        client.send("s", queued).await.unwrap();
    }
    client.stop("s").await.unwrap();
    client.send("s", "After.").await.unwrap();

    assert_eq!(log.end().await.stop, RunStop::Aborted);
    for queued in ["1", "2", "3"] {
        let result = log.end().await;
        assert_eq!((result.stop, result.undelivered), (RunStop::Aborted, vec![queued.into()]));
    }
    assert_eq!(log.end().await.text(), "Done.");
    assert_eq!(said(&client, "s").await[3..], ["After.", "Done."]);
}

async fn a_stop_closes_a_paused_run(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let _worker = start(&place, world.agent([call("pay"), "Done.".into()])).await;
    let call = ask(&client, "Pay.").await.pending[0].call.id;
    client.steer("s", "Wait.").await.unwrap();

    let stopped = ask(&client, Command::stop()).await;

    assert_eq!((stopped.stop, stopped.undelivered), (RunStop::Aborted, vec!["Wait.".into()]));
    assert_eq!(ask(&client, Command::resume().approve(call)).await.stop, RunStop::NotPending);
    assert_eq!(world.paid.load(SeqCst), 0);
}

async fn a_mode_is_set_in_mid_run_and_between_runs(place: Place) {
    let (client, world, gate) = (connect(&place).await, World::default(), Gate::new());
    let works = Turn::new().text("Working.").wait(&gate).call("work", json!({}));
    let (plan, act) = (ModeProfile::new("plan").tools(["job"]), ModeProfile::new("act"));
    let _worker =
        start(&place, world.builder([works, "Done.".into()]).mode(plan).mode(act).build().unwrap())
            .await;
    let mut log = Log::new(&client);
    let modes = async || Session::open(client.store().clone(), "s").await.unwrap().identity().modes;

    client.send("s", Command::prompt("Go.").mode("act")).await.unwrap();
    log.until("text").await;
    client.send("s", Command::set_mode("plan")).await.unwrap();
    log.until("mode").await;
    gate.open();
    log.end().await.answer().unwrap();
    assert_eq!((world.worked.load(SeqCst), modes().await), (0, vec!["plan".into()]));

    client.send("s", Command::set_mode("absent")).await.unwrap();
    client.send("s", Command::set_mode("act")).await.unwrap();
    log.until("mode").await;
    assert_eq!(modes().await, ["act"]);
}

async fn a_hand_off_goes_on_with_the_next_agent(place: Place) {
    /// Hands over to billing.
    #[tool]
    async fn transfer(context: &ToolContext) {
        context.hand_off("billing");
    }
    let (client, world) = (connect(&place).await, World::default());
    let triage = world.builder([call("transfer")]).name("triage").tool(transfer).build().unwrap();
    let billing = world.builder(["Refunded.".into()]).name("billing").build().unwrap();
    let factory = move |job: Job| {
        let agent = if job.session.agent().is_some() { &billing } else { &triage };
        std::future::ready(Ok((agent.clone(), job.input)))
    };
    let _worker = start(&place, factory).await;

    assert_eq!(ask(&client, "Refund me.").await.text(), "Refunded.");
}

async fn a_worker_keeps_to_its_prefix_and_its_concurrency(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let mine = ["mine/1", "mine/2", "mine/3"];
    for key in ["other"].iter().chain(&mine) {
        client.send(key, "Go.").await.unwrap();
    }
    let worker = Worker::new(client.clone(), world.agent([call("work"), "Done.".into()]));
    let _worker = Running::new(worker.clone().prefix("mine/").concurrency(2));

    soon(async {
        while world.worked.load(SeqCst) < 2 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    })
    .await;
    let listed = client.store().list("", None, 9).await.unwrap();
    let held: Vec<_> = listed.iter().filter(|it| it.leased).map(|it| &it.session.key).collect();
    assert_eq!(held.len(), 2);
    assert_eq!(worker.advance(held[0]).await.unwrap(), Advanced::Busy);
    world.may_finish.cancel();

    join_all(mine.map(|key| until_status(&client, key, SessionStatus::Idle))).await;
    assert_eq!(client.store().info("other").await.unwrap().unwrap().records, 0);
}

async fn a_command_that_cannot_be_kept_is_refused(place: Place) {
    let client = connect(&place).await;
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    for (key, command, cause) in [
        ("s", Command::prompt("Hi.").id(""), "1 to 256 bytes"),
        ("s", Command::prompt("Hi.").id("i".repeat(257)), "1 to 256 bytes"),
        ("s", Command::prompt("Hi.").data(deep.clone()), "levels deep"),
        ("s", Command::resume().approve_with("1.0".parse().unwrap(), deep), "levels deep"),
        ("s", Command::stop().at(std::time::SystemTime::now()), "only a prompt"),
        ("a\0b", Command::prompt("Hi."), "no NUL"),
    ] {
        let error = client.send(key, command).await.unwrap_err();
        assert!(matches!(&error, Error::Invalid(said) if said.contains(cause)), "{error}");
    }
    assert_eq!(client.store().list("", None, 9).await.unwrap(), []);
}
