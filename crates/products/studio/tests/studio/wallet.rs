use std::collections::BTreeSet;

use hames::{Budget, journal::Entry, prelude::*};
use hames_eval::{
    FauxAdapter, Script, Turn,
    sweep::{Ending, Sweep, Workload},
};
use hames_studio::{Statement, Studio};
use serde_json::json;
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::{band, reopen, studio};

/// Two variants, one of them broken, and an edit.
fn painter() -> FauxAdapter {
    FauxAdapter::new(Script::from_fn(|request| match request.messages.len() {
        1 => Turn::new()
            .call("draw", json!({"svg": "<svg", "size": 16}))
            .call("draw", band("red", 4))
            .call("edit", json!({"image": 0, "svg": band("blue", 1)["svg"]})),
        _ => "Done.".into(),
    }))
}

/// The images that a session was given, and how many of its calls were interrupted.
async fn outcomes(session: &Session) -> (Vec<i64>, usize) {
    let (mut images, mut unknown) = (Vec::new(), 0);
    for record in session.records().await.unwrap() {
        if let Entry::Finished { output, .. } = record.entry {
            images.extend(output.details["image"].as_i64());
            unknown += usize::from(output.text().starts_with("Outcome unknown"));
        }
    }
    (images, unknown)
}

/// Nothing is reserved, each image cost one credit, and the rest is still there. Returns the images.
async fn audit(studio: &Studio, credits: i64) -> Vec<i64> {
    let images = studio.canvas.ids().await.unwrap();
    let Statement { available, reserved, spent, .. } = studio.wallet.statement().await.unwrap();
    assert_eq!((reserved, spent, available + spent), (0, images.len() as i64, credits));
    assert!(available >= 0);
    images
}

struct Painting;

impl Workload for Painting {
    type World = TempDir;

    async fn world(&self) -> Result<TempDir, BoxError> {
        Ok(studio(3).await.1)
    }

    async fn agent(&self, folder: &TempDir) -> Result<Agent, BoxError> {
        Ok(reopen(folder).await.agent(painter())?)
    }

    fn prompts(&self) -> Vec<Input> {
        vec!["Draw".into()]
    }

    async fn check(&self, folder: &TempDir, ending: &Ending) -> Result<(), BoxError> {
        let paid = audit(&reopen(folder).await, 3).await;
        let (given, unknown) = outcomes(&ending.session).await;
        assert!(
            paid.starts_with(&given) && paid.len() <= (given.len() + unknown).min(2),
            "{paid:?} {given:?}"
        );
        if ending.point.is_none_or(|point| !point.interruption.is_at_event()) {
            assert_eq!(given, [1, 2], "an interrupted drawing is finished after the restart");
        }
        ending.completed()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn under_every_fault_each_image_is_charged_once_and_nothing_stays_reserved() {
    let report = Sweep::new().run(Painting).await;
    println!("{report}");
    report.assert_passed();
}

#[tokio::test]
async fn what_a_dead_process_reserved_is_given_back_before_the_meter_is_asked() {
    let ((studio, folder), session) = (studio(1).await, Session::new());
    let id = session.edit(|notes| notes.session_id()).await.unwrap();
    let file = SqliteConnectOptions::new().filename(folder.path().join("studio.db"));
    let left =
        "INSERT INTO charges VALUES ('lost', ?, 1, 'reserved'); UPDATE wallet SET available = 0";
    sqlx::query(left).bind(id).execute(&mut file.connect().await.unwrap()).await.unwrap();

    studio.agent(FauxAdapter::new(["Hello."])).unwrap().run(&session, "Hi").await.answer().unwrap();
    assert!(audit(&studio, 1).await.is_empty());
}

/// Runs 50 sessions at once, through five pools. Every fifth is aborted as one of its drawings ends.
async fn crowd(credits: u32) -> Statement {
    let (studio, folder) = studio(credits).await;
    let (mut agents, mut runs) = (Vec::new(), JoinSet::new());
    for _ in 0..5 {
        agents.push(reopen(&folder).await.agent(painter()).unwrap());
    }
    for number in 0..50 {
        let (agent, session) = (&agents[number / 10], Session::new());
        let (mut run, wallet) = (agent.run(&session, "Draw"), studio.wallet.clone());
        runs.spawn(async move {
            while let Some(event) = run.next().await {
                if let RunEvent::ToolResult { .. } = event {
                    (number % 5 == 0).then(|| run.handle().abort());
                    let Statement { available, reserved, spent, .. } =
                        wallet.statement().await.unwrap();
                    assert!(available >= 0 && available + reserved + spent == i64::from(credits));
                }
            }
            let stop = run.await.stop;
            assert!(!stop.is_failure() || matches!(stop, RunStop::BudgetExceeded { .. }), "{stop}");
            outcomes(&session).await
        });
    }
    let (given, unknown): (Vec<_>, Vec<_>) = runs.join_all().await.into_iter().unzip();
    let (given, paid) = (given.concat(), audit(&studio, credits.into()).await);
    assert_eq!(BTreeSet::from_iter(&given).len(), given.len());
    assert!((given.len()..=given.len() + unknown.iter().sum::<usize>()).contains(&paid.len()));
    let statement = studio.wallet.statement().await.unwrap();
    println!("{credits} credits: {statement:?}");
    statement
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_sessions_at_once_pay_once_for_each_image() {
    assert!((80..=100).contains(&crowd(1000).await.spent));
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_sessions_at_once_cannot_overdraw() {
    assert!((1..=30).contains(&crowd(30).await.spent));
}

#[tokio::test]
async fn an_empty_wallet_stops_the_model_until_it_is_topped_up() {
    let (studio, _folder) = studio(1).await;
    let model = FauxAdapter::new([
        Turn::new().call("draw", band("red", 4)).call("draw", band("blue", 4)),
        "Done.".into(),
    ]);
    let (agent, session) = (studio.agent(model.clone()).unwrap(), Session::new());

    let stop = agent.run(&session, "Draw").await.stop;
    assert_eq!(stop, Budget::Meter("the wallet is empty; top it up to go on".into()).into());
    assert_eq!((model.request_count(), audit(&studio, 1).await), (1, vec![1]));

    studio.wallet.top_up(1).await.unwrap();
    assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::Completed);
    let tokens = studio.wallet.statement().await.unwrap().tokens;
    assert_eq!(tokens as u64, session.usage().total_tokens());
}
