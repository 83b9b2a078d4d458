//! Reading journals that are damaged, torn, too new or saved another way.

use hames::{Input, RunStop, Session, journal::JournalError};
use serde_json::{Value, json};

use crate::shop::{Shop, calls, pending};

async fn journal() -> Vec<String> {
    let session = Session::new();
    let result = Shop::new().agent([calls(["note"])]).run(&session, "Go").await;
    assert_eq!(result.stop, RunStop::Completed);
    session.edit(|notes| notes.record_decision("\"Café\" \u{1} 🦀")).await.unwrap();
    session.export().await.unwrap().lines().map(Into::into).collect()
}

#[tokio::test]
async fn a_newer_format_is_refused_whatever_it_holds() {
    let mut lines = journal().await;
    for newer in [lines[2].replace(r#""v":1"#, r#""v":2"#), r#"{"v":2,"shape":"new"}"#.into()] {
        lines[2] = newer;
        let error = Session::import(&lines.join("\n")).unwrap_err();
        assert_eq!(error, JournalError::Newer { seq: 2, version: 2 });
        assert!(error.to_string().contains("upgrade"));
    }
}

#[tokio::test]
async fn a_damaged_record_is_reported_by_its_number() {
    let lines = journal().await;
    let at = lines.iter().position(|line| line.contains(r#""finished""#)).unwrap();
    let line = &lines[at];
    for damaged in [
        String::new(),
        line[..40].into(),
        lines[at - 1].clone(),
        line.replace(r#""call":""#, r#""call":"9"#),
        line.replace(r#""entry""#, r#""child":1,"entry""#),
    ] {
        let mut lines = lines.clone();
        lines[at] = damaged;
        let error = Session::import(&lines.join("\n")).unwrap_err();
        assert!(matches!(error, JournalError::Damaged { seq, .. } if seq == at as u64), "{error}");
    }
}

/// Whether `entry`, in the root's thread or a child's, may be the next record of `journal`.
fn may_follow(journal: &str, child: Option<u64>, entry: &Value) -> bool {
    let seq = journal.lines().count() as u64;
    let record = json!({"v": 1, "seq": seq, "at_ms": 0, "child": child, "entry": entry});
    let Err(error) = Session::import(&format!("{journal}{record}\n")) else { return true };
    let fault = "it does not follow from the records before it".into();
    assert_eq!(error, JournalError::Damaged { seq, fault });
    false
}

#[test]
fn a_journal_begins_with_its_creation() {
    assert!(may_follow("", None, &json!({"created": {"id": "a"}})));
    assert!(!may_follow("", None, &json!("run_started")));
}

/// The journal of a call to `tool` while it waits for one approval, and once the run has completed.
async fn paused_and_completed(tool: &str) -> [String; 2] {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls([tool]), "Waiting.".into()]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let (paused, [call]) = (session.export().await.unwrap(), pending(&session));
    assert_eq!(agent.run(&session, Input::resume().approve(call)).await.stop, RunStop::Completed);
    [paused, session.export().await.unwrap()]
}

fn first_record(journal: &str, kind: &str) -> Value {
    let mut records = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.find(|record| record["entry"].get(kind).is_some()).unwrap()
}

#[tokio::test]
async fn no_reply_or_compaction_comes_between_a_call_and_its_result() {
    let journals = paused_and_completed("pay").await;
    let reply = first_record(&journals[0], "replied")["entry"].take();

    for entry in [reply, json!({"compacted": {"clearings": []}})] {
        assert_eq!(journals.each_ref().map(|it| may_follow(it, None, &entry)), [false, true]);
    }
}

#[tokio::test]
async fn only_a_users_message_can_be_retracted_and_the_others_that_wait_stay() {
    let [mut journal, _] = paused_and_completed("pay").await;
    let first = journal.lines().count();
    let mut append = |entry: Value| {
        let record = json!({"v": 1, "seq": journal.lines().count(), "at_ms": 0, "entry": entry});
        journal += &format!("{record}\n");
        journal.clone()
    };
    let said = |source: &str| json!({"added": {"source": {"type": source}, "message": hames::Message::user(source)}});
    let retracted = |added: usize| json!({"retracted": {"added": added}});
    append(said("decision"));
    let waiting = append(said("steering"));
    assert!(!may_follow(&waiting, None, &retracted(first)));

    let messages = Session::import(&append(retracted(first + 1))).unwrap().messages();

    assert_eq!(messages.last().unwrap().text(), "<decision>\ndecision\n</decision>");
}

#[tokio::test]
async fn a_child_that_has_reported_can_write_no_more() {
    for tool in ["delegate", "spawn"] {
        let journals = paused_and_completed(tool).await;
        let child = first_record(&journals[0], "spawned")["seq"].as_u64();

        let may_write = journals.map(|it| may_follow(&it, child, &json!("run_started")));

        assert_eq!(may_write, [true, false], "{tool}");
    }
}

#[tokio::test]
async fn a_last_record_cut_at_any_byte_loses_only_itself() {
    let lines = journal().await;
    let (text, kept) = (lines.join("\n"), lines.len() as u64 - 1);
    let start = text.rfind('\n').unwrap() + 1;
    for cut in start + 1..text.len() {
        let torn = String::from_utf8_lossy(&text.as_bytes()[..cut]);
        let error = Session::import(&torn).unwrap_err();
        assert_eq!(error, JournalError::Torn { seq: kept, whole: start }, "cut at {cut}");

        let session = Session::import(&torn[..start]).unwrap();
        session.edit(|notes| notes.record_decision("next")).await.unwrap();
        let reopened = Session::import(&session.export().await.unwrap()).unwrap();
        assert_eq!(reopened.record_count(), kept + 1);
        assert_eq!(reopened.identity().decisions, ["next"]);
    }
}

#[tokio::test]
async fn a_byte_order_mark_and_other_line_ends_change_nothing() {
    let lines = journal().await;
    let session = Session::import(&format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"))).unwrap();
    assert_eq!(session.export().await.unwrap(), lines.join("\n") + "\n");
}
