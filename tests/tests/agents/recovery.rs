use hames::{
    BackgroundAgents, Child,
    journal::{Entry, Source},
    prelude::*,
};
use hames_eval::sweep::{Ending, Sweep, Workload};
use serde_json::json;

use crate::support::*;

/// A journal is cut after each of its records, as a crash would leave it, and resumed.
#[tokio::test]
async fn after_a_crash_anywhere_no_child_starts_twice_and_no_write_is_repeated() {
    let child = staged(|task, turn| match turn {
        0 => call("write", task),
        _ => format!("Wrote {task}.").into(),
    });
    let parent = plays([delegate("behind", ["a", "b"])
        .call("worker", json!({"task": "c"}))
        .call("worker", json!({"task": "d"}))
        .call("wait_agents", json!({}))]);
    let agent = |desk: &Desk| {
        let writer = on(&child).tool(desk.write()).build().unwrap();
        let behind = BackgroundAgents::new().child(Child::new("behind", writer.clone()), "Works.");
        let ahead = hire(Child::new("worker", writer)).parallel(true);
        on(&parent).with(behind).tool(ahead).build().unwrap()
    };
    let whole = Session::new();
    assert_eq!(agent(&Desk::default()).run(&whole, "Go").await.stop, RunStop::Completed);
    let (text, records) = (whole.export().await.unwrap(), whole.records().await.unwrap());
    let prompt = records.iter().position(|it| matches!(it.entry, Entry::Added { .. })).unwrap();

    for kept in prompt + 1..=records.len() {
        let journal: String = text.split_inclusive('\n').take(kept).collect();
        let (desk, session) = (Desk::default(), Session::import(&journal).unwrap());

        let result = agent(&desk).run(&session, Input::resume()).await;

        let is_write = |it: &&hames::journal::Record| matches!(&it.entry, Entry::Started { prepared, .. } if prepared.tool == "write");
        let begun = records[..kept].iter().filter(is_write).count();
        let after = session.records().await.unwrap();
        let spawns = after.iter().filter(|it| matches!(it.entry, Entry::Spawned(_))).count();
        let seen: String = session.messages().iter().map(|it| format!("{it:?}")).collect();
        let reports =
            ["a", "b", "c", "d"].map(|task| seen.matches(&format!("Wrote {task}.")).count());
        assert_eq!(
            (result.stop, spawns, begun + desk.ran().len(), reports),
            (RunStop::Completed, 4, 4, [1; 4]),
            "cut after {kept} records"
        );
    }
}

/// Two children in the background, each of which needs an approval, while the parent waits.
struct Crew;

impl Workload for Crew {
    type World = Desk;

    async fn world(&self) -> Result<Desk, BoxError> {
        Ok(Desk::default())
    }

    async fn agent(&self, desk: &Desk) -> Result<Agent, BoxError> {
        let child = staged(|task, turn| if turn == 0 { call("write", task) } else { task.into() });
        let child = worker(on(&child).tool(desk.guarded_write())).forward_approvals(true);
        let parent = plays([delegate("worker", ["a", "b"]).call("wait_agents", json!({}))]);
        Ok(on(&parent).with(BackgroundAgents::new().child(child, "Works.")).build()?)
    }

    fn prompts(&self) -> Vec<Input> {
        vec!["Go".into()]
    }

    async fn check(&self, desk: &Desk, ending: &Ending) -> Result<(), BoxError> {
        let (mut spawned, mut reported) = (Vec::new(), Vec::new());
        for record in ending.session.records().await? {
            match record.entry {
                Entry::Spawned(_) => spawned.push(record.seq),
                Entry::Added { source: Source::Signal { child }, .. } => reported.push(child.id.0),
                _ => {}
            }
        }
        reported.sort_unstable();
        assert_eq!(spawned, reported);
        assert!(spawned.len() <= 2 && desk.ran().len() <= spawned.len());
        ending.completed()
    }
}

#[tokio::test]
async fn under_every_fault_each_background_child_reports_once() {
    Sweep::new().run(Crew).await.assert_passed();
}
