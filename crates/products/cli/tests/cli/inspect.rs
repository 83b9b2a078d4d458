//! `hames inspect`, on a long session with a child.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use hames::{Child, prelude::*, sub_agent_tool, tool};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

use crate::hames;

const MARKUP: &str = "</pre><script>document.body.remove()</script><h1>Owned</h1>\u{1b}[2J";

/// Reads a page.
#[tool(read_only)]
async fn read(page: usize) -> Result<String, String> {
    tokio::time::sleep(Duration::from_millis(page as u64 * 7 % 9)).await;
    match page {
        2 => Ok(MARKUP.into()),
        _ if page.is_multiple_of(47) => Err(format!("Page {page} is missing.")),
        _ => Ok(format!("Page {page} tells of the harbour. ").repeat(20 + page * 13 % 50)),
    }
}

/// Keeps a note.
#[tool(permission = ask)]
async fn note(text: String, context: &ToolContext) -> String {
    context.record_decision(text);
    "Noted.".into()
}

fn reading(page: usize) -> Turn {
    Turn::new()
        .delay(Duration::from_millis(4))
        .text("Reading on.")
        .call("read", json!({"page": page}))
}

/// The journal of 200 rounds, with a pause and a child of 15 more.
async fn long_journal() -> String {
    let scout = FauxAdapter::new((301..315).map(reading).collect::<Script>().then("It was 1624."));
    let scout = Child::new("scout", Agent::builder(scout).tool(read).build().unwrap());
    let script = (1..200).map(|round| match round {
        3 => Turn::new().call("note", json!({"text": "Trust the later edition."})),
        5 => Turn::new().call("scout", json!({"task": "When was the harbour built?"})),
        _ if round % 4 == 0 => reading(round).call("read", json!({"page": round + 500})),
        _ => reading(round),
    });
    let agent = Agent::builder(FauxAdapter::new(script.collect::<Script>().then("That is all.")));
    let agent = agent.tool(read).tool(note).tool(sub_agent_tool(scout, "Finds out."));
    let (agent, session) = (agent.max_turns(200).build().unwrap(), Session::new());
    let paused = agent.run(&session, "Read the town's history.").await;
    let done = agent.run(&session, Input::resume().approve(paused.pending[0].call.id)).await;
    assert_eq!(done.stop, RunStop::Completed);
    session.export().await.unwrap()
}

fn saved(name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// What it printed, or what it complained of.
fn inspect(option: Option<&str>, journal: &Path) -> Result<String, String> {
    hames(&["inspect", journal.to_str().unwrap()].into_iter().chain(option).collect::<Vec<_>>())
}

#[tokio::test(start_paused = true)]
async fn the_timeline_shows_turns_calls_decisions_compactions_and_usage() {
    let text = inspect(None, &saved("timeline.jsonl", long_journal().await)).unwrap();
    for expected in [
        "assistant: That is all.  (turn 200: context ",
        "    approved  (after ",
        "  decision: Trust the later edition.",
        "    child scout: When was the harbour built?  (",
        "      call read: {\"page\":301}",
        "  compacted: result x",
        "turns: 215; calls: 262; failed: 5; children: 1; compactions: ",
    ] {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
    assert!(!text.contains('\u{1b}'));
}

#[tokio::test(start_paused = true)]
async fn the_page_plots_every_turn_and_keeps_markup_as_text() {
    let path = inspect(Some("--html"), &saved("page.jsonl", long_journal().await)).unwrap();
    let page = fs::read_to_string(path.trim_end()).unwrap();
    assert_eq!((page.matches("<circle").count(), page.matches("<polyline").count()), (215, 2));
    assert!(page.contains("&lt;/pre&gt;&lt;script&gt;"));
    assert!(["<script", "<h1>Owned", "http:", "https:", "NaN"].iter().all(|it| !page.contains(it)));
}

#[tokio::test(start_paused = true)]
async fn a_journal_reads_the_same_however_it_was_saved_and_a_torn_one_up_to_the_tear() {
    let journal = long_journal().await;
    let clean = inspect(None, &saved("clean.jsonl", &journal)).unwrap();
    let windows = format!("\u{feff}{}", journal.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16, format!("{journal}{{\"v\":1,\"se").into_bytes()] {
        assert_eq!(inspect(None, &saved("variant.jsonl", bytes)).as_ref(), Ok(&clean));
    }
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    assert!(
        inspect(None, Path::new("absent.jsonl")).unwrap_err().contains("cannot read absent.jsonl")
    );
    assert!(inspect(None, &saved("empty.jsonl", "")).unwrap_err().contains("it is empty"));
    assert!(inspect(None, &saved("prose.jsonl", "Dear diary\n")).unwrap_err().contains("record 0"));

    let new = saved("new.jsonl", Session::new().export().await.unwrap());
    let onto_itself = inspect(Some(&format!("--html={}", new.display())), &new);
    assert!(onto_itself.unwrap_err().contains("would overwrite"));
    assert!(inspect(Some("--html"), &new).is_ok());
    assert!(inspect(None, &new).unwrap().contains("cost: $0.00;"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_browser_shows_markup_in_a_result_as_text() {
    let path = inspect(Some("--html"), &saved("history.jsonl", long_journal().await)).unwrap();
    let directory = env!("CARGO_TARGET_TMPDIR");
    let shown = Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1400,1400", "--dump-dom"])
        .arg(format!("--user-data-dir={directory}/chromium"))
        .arg(format!("--screenshot={directory}/history.png"))
        .arg(format!("file://{}", path.trim_end()))
        .output()
        .unwrap();
    let dom = String::from_utf8(shown.stdout).unwrap();
    assert!(dom.contains("<pre>&lt;/pre&gt;&lt;script&gt;document.body.remove()"), "{dom}");
    assert_eq!((dom.matches("<h1>").count(), dom.matches("<script").count()), (1, 0));
}
