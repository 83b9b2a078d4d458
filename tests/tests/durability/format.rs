//! Reading journals that are damaged, torn, too new or saved another way.

use hames::{RunStop, Session, journal::JournalError};

use crate::shop::{Shop, calls};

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
        line.replace("finished", "vanished"),
        line.replace(r#""call":""#, r#""call":"9"#),
        line.replace(r#""entry""#, r#""child":1,"entry""#),
    ] {
        let mut lines = lines.clone();
        lines[at] = damaged;
        let error = Session::import(&lines.join("\n")).unwrap_err();
        assert!(matches!(error, JournalError::Damaged { seq, .. } if seq == at as u64), "{error}");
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
