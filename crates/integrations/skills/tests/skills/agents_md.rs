//! Which `AGENTS.md` files the model is given.

use hames_eval::{FauxAdapter, Script};
use hames_kernel::{Agent, RunEvent, Session};
use hames_protocol::Message;
use hames_skills::{AgentsMd, FileProblem};
use tempfile::tempdir;

use crate::write;

/// The last line of text in each piece of context that the model has after this run, and the run's problems.
async fn run(files: &AgentsMd, session: &Session) -> (Vec<String>, Vec<FileProblem>) {
    let model = FauxAdapter::new(Script::new().then("Done."));
    let mut run =
        Agent::builder(model.clone()).context(files.clone()).build().unwrap().run(session, "Go.");
    let mut problems = Vec::new();
    while let Some(event) = run.next().await {
        if let RunEvent::Notice { notice } = event {
            problems.extend(notice.get());
        }
    }
    run.await.answer().unwrap();
    let texts: Vec<_> = model.last_request().unwrap().messages.iter().map(Message::text).collect();
    let context = texts.iter().filter(|text| text.contains("Instructions for agents"));
    (
        context
            .map(|text| text.lines().rfind(|line| !line.starts_with('<')).unwrap().into())
            .collect(),
        problems,
    )
}

#[tokio::test]
async fn the_files_from_the_repositorys_root_down_are_given_once_and_again_when_edited() {
    let (top, session) = (tempdir().unwrap(), Session::new());
    for (path, text) in [
        ("mine.md", "Mine."),
        ("AGENTS.md", "Above the repository."),
        ("repo/.git", ""),
        ("repo/AGENTS.md", "\u{feff}Root.\r\n"),
        ("repo/a/AGENTS.md", " \n"),
        ("repo/a/b/AGENTS.md", "Nearest."),
        ("repo/c/AGENTS.md", "Beside."),
    ] {
        write(top.path(), path, text);
    }
    let files = AgentsMd::new(top.path().join("repo/a/b")).user_file(top.path().join("mine.md"));

    assert_eq!(
        run(&files, &session).await,
        (["Mine.", "Root.", "Nearest."].map(String::from).into(), vec![])
    );
    write(top.path(), "repo/AGENTS.md", "Edited.");
    assert_eq!(run(&files, &session).await.0, ["Mine.", "Root.", "Nearest.", "Edited."]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_unreadable_too_long_or_a_link_out_is_a_notice_and_the_run_goes_on() {
    let top = tempdir().unwrap();
    write(top.path(), "secret", "Secret.");
    write(top.path(), "repo/.git", "");
    write(top.path(), "repo/a/AGENTS.md", b"caf\xe9");
    write(top.path(), "repo/a/b/AGENTS.md", "é".repeat(20_000));
    std::os::unix::fs::symlink("../secret", top.path().join("repo/AGENTS.md")).unwrap();

    let (context, problems) =
        run(&AgentsMd::new(top.path().join("repo/a/b")), &Session::new()).await;

    assert_eq!(context, ["[cut: only 32768 of its 40000 bytes are shown]"]);
    assert_eq!(Vec::from_iter(problems.iter().map(|it| it.skipped)), [true, true, false]);
}
