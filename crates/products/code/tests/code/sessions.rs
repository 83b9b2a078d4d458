//! The command line, approvals, resuming, undo and the other commands.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use hames::{RunEvent, RunStop, protocol::ErrorKind};
use hames_eval::{Script, Turn};

use crate::support::*;

#[tokio::test]
async fn a_start_that_cannot_work_says_what_to_do() {
    let world = World::new(Script::new()).await;
    let ran = finish(world.command(program()).env_remove("HAMES_MODEL").spawn().unwrap(), "").await;
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stderr, "`--model VENDOR/NAME` or the variable HAMES_MODEL");

    for (arguments, words) in [
        (&["--resume"][..], "there is no session to resume"),
        (&["--resume", "abc"], "there is no session `abc`"),
        (&["-p", " "], "the prompt is empty"),
        (&["--allow-read", "missing"], "cannot allow reading missing"),
        (&["--json"], "--prompt"),
    ] {
        let ran = world.run(arguments, "").await;
        assert_ne!(ran.code, Some(0));
        assert_has(&ran.stderr, words);
    }
}

#[tokio::test]
async fn a_script_gets_the_answer_or_the_events_and_an_exit_code() {
    let refused = Turn::new().error(ErrorKind::Auth, "bad key");
    let world = World::new([write("file", "x"), "Plain.".into(), "Events.".into(), refused]).await;

    let ran = world.run(&["-p", "-"], "From standard input.").await;
    assert_eq!((ran.code, &*ran.stdout, world.read("file")), (Some(0), "Plain.\n", None));
    assert_has(&world.sent(), "From standard input.");
    for words in ["--mode auto", "cost $0.0", " of 200000 ("] {
        assert_has(&ran.stderr, words);
    }

    let ran = world.run(&["--json", "-p", "- A list.\n- Go."], "").await;
    assert_has(&world.sent(), "- A list.\n- Go.");
    let events: Vec<RunEvent> =
        ran.stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(events.iter().filter_map(RunEvent::text).collect::<String>(), "Events.");
    assert!(
        matches!(events.last(), Some(RunEvent::RunEnd { result }) if result.stop == RunStop::Completed)
    );

    let ran = world.run(&["-p", "Go."], "").await;
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stderr, "bad key");
    assert!(world.home.join(".local/share/hames-code/sessions.db").exists());
    assert_eq!(std::fs::read_dir(&world.project).unwrap().count(), 0);
}

#[tokio::test]
async fn an_edit_is_shown_first_and_only_what_was_shown_is_written() {
    let world =
        World::new([edit("file", "two", "2"), edit("file", "one", "1"), write("other", "model's")])
            .await;
    world.write("file", "one\ntwo\n");
    let mut child = world.start(&[]);
    let mut shown =
        tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(child.stderr.take().unwrap()));
    type_in(&mut child, "Go.\ny\nn\n").await;
    let mut lines = Vec::new();
    while lines.last().is_none_or(|line| line != "+model's") {
        lines.push(shown.next_line().await.unwrap().unwrap());
    }
    world.write("other", "user's");

    finish(child, "y\n").await;

    assert_has(&lines.join("\n"), "? edit: file\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
    assert_eq!([world.read("file").unwrap(), world.read("other").unwrap()], ["one\n2\n", "user's"]);
}

#[tokio::test]
async fn resume_takes_this_folder_s_latest_session_or_the_one_named() {
    let world = World::new(Script::new()).await;
    let first = world.run(&[], "Apples.\n").await;
    let id = first.stderr.trim_end().rsplit(' ').next().unwrap();
    world.run(&["-p", "Pears."], "").await;
    let other = tempfile::tempdir().unwrap();
    let elsewhere = world.command(program()).current_dir(&other).args(["-p", "Plums."]).spawn();
    assert_eq!(finish(elsewhere.unwrap(), "").await.code, Some(0));

    world.run(&["--resume", "-p", "More."], "").await;
    assert!(world.sent().contains("Pears.") && !world.sent().contains("Apples."));
    assert_has(&world.run(&["--resume", id], "More.\n").await.stderr, "> Apples.\nDone.");
    assert!(world.sent().contains("Apples.") && !world.sent().contains("Pears."));
}

#[tokio::test]
async fn undo_goes_back_one_turn_at_a_time_even_after_a_restart_and_spares_the_user_s_later_edit() {
    let world = World::new([
        edit("a", "0", "1"),
        "First.".into(),
        edit("a", "1", "2"),
        edit("a", "2", "3"),
        write("new", "model's"),
        write("kept", "model's"),
        "Second.".into(),
    ])
    .await;
    world.write("a", "0\r\n");
    world.run(&["--mode", "auto"], "One.\nTwo.\nThree, with no edit.\n").await;
    world.write("kept", "user's");
    let undo = async || world.run(&["--resume", "-p", "/undo"], "").await.stderr;

    assert_eq!(undo().await, "Undid: Three, with no edit.\n");
    let said = undo().await;
    let (files, folder) = said.trim_end().split_once("\nWhat those files held is in ").unwrap();
    assert_eq!(
        files,
        "Undid: Two.\n  left kept as it is: it has changed since\n  removed new\n  restored a"
    );
    assert_eq!(world.read(&format!("{folder}/a")).unwrap(), "3\r\n");
    assert_eq!([world.read("a"), world.read("new")], [Some("1\r\n".into()), None]);

    world.run(&["--resume"], "Four.\n/undo\n/undo\n").await;
    assert!(world.sent().contains("One.") && !world.sent().contains("Two."));
    assert_eq!([world.read("a").unwrap(), world.read("kept").unwrap()], ["0\r\n", "user's"]);
    assert_has(&undo().await, "nothing to undo");
}

#[tokio::test]
async fn the_copies_for_undo_last_thirty_days() {
    let turns = ["1", "2", "3"].map(|content| [write("a", content), "Done.".into()]);
    let world = World::new(turns.into_iter().flatten().fold(Script::new(), Script::then)).await;
    world.run(&["--mode", "auto"], "One.\nTwo.\nThree.\n/undo\n").await;
    let copies = || {
        let list = |name| std::fs::read_dir(world.home.join(".local/share/hames-code").join(name));
        Vec::from_iter(
            ["undo", "undone"]
                .into_iter()
                .flat_map(|it| list(it).unwrap())
                .map(|it| it.unwrap().path()),
        )
    };
    let undo_after = async |days: u64| {
        let saved = SystemTime::now() - Duration::from_hours(24 * days);
        copies().iter().for_each(|it| File::open(it).unwrap().set_modified(saved).unwrap());
        world.run(&["--resume", "-p", "/undo"], "").await.stderr
    };

    assert_has(&undo_after(29).await, "restored a");
    assert_has(&undo_after(31).await, "last 30 days");
    assert_eq!((copies(), world.read("a")), (Vec::new(), Some("1".into())));
}

#[tokio::test]
async fn the_model_and_the_mode_change_within_a_session_and_a_slip_changes_nothing() {
    let world = World::new(["First.".into(), write("file", "x")]).await;
    let typed = "One.\n/model nonsense\n/mode fast\n/oops\n/model anthropic/claude-haiku-4-5\n/mode auto\n/tmp/x is two.\n/a.txt too.\n";

    let ran = world.run(&[], typed).await;

    for words in ["nonsense", "no mode `fast`", "no command or skill /oops"] {
        assert_has(&ran.stderr, words);
    }
    let received = world.server.received();
    assert_has(&received[0].body, "claude-sonnet-4-5");
    for words in ["claude-haiku-4-5", "One.", "/tmp/x is two."] {
        assert_has(&received[1].body, words);
    }
    assert_eq!(
        (world.read("file").unwrap(), ran.stderr.matches("cost $").count()),
        ("x".into(), 3)
    );
}

#[tokio::test]
async fn agents_md_and_skills_reach_the_model() {
    let world = World::new([call("load_skill", serde_json::json!({"name": "release"}))]).await;
    world.write("AGENTS.md", "Use tabs.");
    world.write("../.config/hames-code/AGENTS.md", "Be terse.");
    world.write(
        ".agents/skills/release/SKILL.md",
        "---\nname: release\ndescription: Releasing.\n---\nTag it.",
    );

    let ran = world.run(&[], "Go.\n/skills\n/release 1.2\n").await;

    assert_has(&ran.stderr, "/release: Releasing.");
    assert_has(&world.results()[0], "Tag it.");
    for words in ["Use tabs.", "Be terse.", ".agents/skills/release:\nTag it.\n\n1.2"] {
        assert_has(&world.sent(), words);
    }
}

#[tokio::test]
async fn a_retry_is_shown_and_a_script_gets_only_the_reply_that_counts() {
    let world = World::new([Turn::new().text("Do").error(ErrorKind::Overloaded, "too busy")]).await;
    let ran = world.run(&["-p", "Go."], "").await;
    assert_eq!(ran.stdout, "Done.\n");
    assert_has(&ran.stderr, "Trying again in");
}
