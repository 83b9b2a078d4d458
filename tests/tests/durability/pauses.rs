//! A pause is an ordinary end of a run, and answers may come in any order, twice or never.

use hames::{Input, RunStop, Session, tools::CallId};
use hames_eval::Turn;
use serde_json::json;

use crate::shop::{Shop, calls, pending, results};

#[tokio::test]
async fn calls_with_one_model_id_are_answered_apart() {
    let (shop, session) = (Shop::new(), Session::new());
    let pay = |turn: Turn, n| turn.call_with_id("same", "pay", json!({ "n": n }));
    let agent = shop.agent([pay(pay(Turn::new(), 0), 1)]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let [first, second] = pending(&session);

    let answers = Input::resume().approve(second).deny(first, "too dear");
    assert_eq!(agent.run(&session, answers).await.stop, RunStop::Completed);

    assert_eq!(results(&session), ["Not run: permission was denied. Reason: too dear", "pay done"]);
    assert_eq!(shop.effects().iter().map(|it| &it.input["n"]).collect::<Vec<_>>(), [1]);
}

#[tokio::test]
async fn answers_that_are_unknown_repeated_or_of_the_wrong_kind_change_nothing() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["ship", "pay"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let ([ship, pay], stray) = (pending(&session), CallId { entry: 999, index: 0 });
    let records = session.record_count();

    let wrong = Input::resume().approve(stray).approve(ship).deliver(pay, "forged");
    let result = agent.run(&session, wrong).await;
    assert_eq!((result.stop, result.unused_answers), (RunStop::Paused, vec![stray, ship, pay]));
    assert_eq!((result.pending.len(), session.record_count()), (2, records));

    let right = || Input::resume().deliver(ship, "arrived").approve(pay);
    assert_eq!(agent.run(&session, right().deny(pay, "too late")).await.unused_answers, [pay]);
    let again = agent.run(&session, right()).await;
    assert_eq!((again.text(), again.unused_answers), ("Done.".into(), vec![ship, pay]));
    assert_eq!(results(&session), ["arrived", "pay done"]);
    assert_eq!(shop.tools_run(), ["ship", "pay"]);
}

#[tokio::test]
async fn an_approved_call_waits_for_the_one_before_it() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["pay", "pay"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let [first, second] = pending(&session);

    assert_eq!(agent.run(&session, Input::resume().approve(second)).await.stop, RunStop::Paused);
    assert_eq!((pending(&session), shop.effects()), ([first], vec![]));

    assert_eq!(agent.run(&session, Input::resume().approve(first)).await.stop, RunStop::Completed);
    assert_eq!(shop.effects().iter().map(|it| &it.input["n"]).collect::<Vec<_>>(), [0, 1]);
}

#[tokio::test]
async fn a_new_prompt_closes_the_approvals_that_it_does_not_answer() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["ship", "pay", "pay"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let [job, first, _] = pending(&session);

    let result = agent.run(&session, Input::new("Only the first").approve(first)).await;

    assert_eq!((result.stop, pending(&session)), (RunStop::Completed, [job]));
    let [ship, first, second] = results(&session).try_into().unwrap();
    assert!(ship.starts_with("Still under way") && second.starts_with("Not run"));
    assert_eq!(first, "pay done");
}

#[tokio::test]
async fn a_delivered_result_survives_an_abort() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["ship"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let [ship] = pending(&session);

    let run = agent.run(&session, Input::resume().deliver(ship, "arrived"));
    run.handle().abort();

    assert_eq!(run.await.stop, RunStop::Aborted);
    assert_eq!(results(&session), ["arrived"]);
}

#[tokio::test]
async fn a_denial_keeps_its_reason_when_a_new_prompt_comes_with_it() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["pay"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let [pay] = pending(&session);

    let result = agent.run(&session, Input::new("Try another shop").deny(pay, "too dear")).await;

    assert_eq!(result.stop, RunStop::Completed);
    assert_eq!(results(&session), ["Not run: permission was denied. Reason: too dear"]);
}
