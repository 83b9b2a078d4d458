//! `bash` and Python cells, in each mode.

use std::net::TcpListener;

use hames::RunEvent;
use hames_eval::Script;
use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use crate::support::*;

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn a_command_and_a_cell_reach_only_the_workspace() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("echo >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let attempts = [
        "echo >../outside",
        "echo >.git/config",
        "cat ../secret",
        "env | grep -e API_KEY -e planted",
        &connect,
    ];
    let turns = attempts.iter().chain(&["echo >inside"]).flat_map(|it| {
        [
            bash(it),
            python(&format!(
                "import subprocess; subprocess.run(['bash', '-c', {it:?}], check=True).returncode"
            )),
        ]
    });
    let world = World::new(
        turns.chain(["Done.".into(), bash(&connect), bash("cat ../secret")]).collect::<Script>(),
    )
    .await;
    world.write(".git/config", "safe");

    let results = world.results_in("auto").await;

    for pair in results[..10].chunks(2) {
        assert_has(&pair[0], "[exit code 1]");
        assert_has(&pair[1], "CalledProcessError");
    }
    assert_eq!(results[10..], ["[no output]", "0\n"]);
    assert_eq!((world.read("../outside"), world.read(".git/config")), (None, Some("safe".into())));

    world
        .run(&["--mode", "auto", "--allow-network", "--allow-read", "../secret", "-p", "Go."], "")
        .await;
    assert_eq!(world.results(), ["[no output]", SECRET]);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_command_can_run_a_script_of_the_user_s_skills() {
    let world = World::new([bash("sh ../.agents/skills/greet/greet.sh")]).await;
    world.write("../.agents/skills/greet/greet.sh", "echo hello");
    assert_eq!(world.results_in("plan").await, ["hello"]);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn plan_mode_reads_and_runs_without_asking_and_can_change_nothing() {
    let turns = [
        bash("cat file"),
        bash("echo >file"),
        python("open('file', 'w')"),
        python("await tools.write(path='file', content='')"),
        edit("file", "old", "new"),
        bash_outside("echo >file"),
    ];
    let world = World::new(turns).await;
    world.write("file", "old");

    let ran = world.run(&["--mode", "plan"], "Go.\n").await;

    let expected = [
        "old",
        "Read-only file",
        "Read-only file",
        "no tool `write`",
        "no tool `edit`",
        "does not allow",
    ];
    assert_eq!(world.results().len(), expected.len());
    world.results().iter().zip(expected).for_each(|(result, words)| assert_has(result, words));
    assert!(!ran.stderr.contains("? "), "{}", ran.stderr);
    assert_eq!(world.read("file").unwrap(), "old");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn ask_mode_shows_each_command_whole_and_auto_mode_only_one_that_leaves_the_sandbox() {
    let turns = || {
        [bash("touch a\n# \x1b[2K"), python("open('b', 'w');"), bash_outside("cat ../secret; env")]
    };
    let world = World::new(turns()).await;
    let ran = world.run(&[], "Go.\nn\ny\nuse the other one\n").await;

    assert_has(&ran.stderr, "? bash:\ntouch a\n# \\u{1b}[2K\n");
    assert_has(&ran.stderr, "? execute: open('b', 'w');");
    assert_has(&world.results()[2], "the user declined, and said: use the other one");
    assert_eq!([world.read("a"), world.read("b")], [None, Some(String::new())]);

    let world = World::new(turns()).await;
    let ran = world.run(&["--mode", "auto"], "Go.\ny\n").await;

    assert_eq!(
        ran.stderr.lines().filter(|line| line.starts_with("? ")).collect::<Vec<_>>(),
        ["? bash, OUTSIDE THE SANDBOX: cat ../secret; env"]
    );
    assert_has(&world.results()[2], SECRET);
    assert!(!world.results()[2].contains(KEY));
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn output_is_streamed_and_a_runaway_command_leaves_nothing() {
    let spin = format!("{CHILDREN} echo first; while ((SECONDS < 100)); do :; done");
    let turns = [
        call("bash", json!({"command": spin, "timeout_seconds": 2})),
        bash("flock --nonblock alive echo free"),
        bash(&format!("{CHILDREN} timeout 100 yes")),
        bash("flock --nonblock alive echo free"),
        bash(CHILDREN),
        bash("flock --nonblock alive echo free"),
    ];
    let world = World::new(turns).await;

    let ran = world.run(&["--mode", "auto", "--json", "-p", "Go."], "").await;

    let mut events = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
    let first = events
        .find(|it| matches!(it, RunEvent::ToolOutputDelta { .. } | RunEvent::ToolResult { .. }));
    assert!(matches!(first, Some(RunEvent::ToolOutputDelta { text, .. }) if text == "first\n"));
    let results = world.results();
    assert_eq!(results[0], "first\n[killed at the time limit of 2s]");
    assert!(results[2].len() < 31_000 && results[2].ends_with("8388608 bytes of output]"));
    assert_eq!([&results[1], &results[3], &results[5]], ["free"; 3]);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn ctrl_c_stops_the_command_and_keeps_the_session_and_what_undo_needs() {
    let world = World::new([bash(&format!("echo new >file; {CHILDREN} sleep 100"))]).await;
    world.write("file", "old");
    let mut child = world.start(&["--mode", "auto"]);
    type_in(&mut child, "First prompt.\n").await;
    world.until_exists("started").await;

    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    eventually(|| !world.is_alive()).await;
    let ran = finish(child, "Second prompt.\n/undo\n/undo\n").await;

    assert_has(&ran.stderr, "Stopped.");
    assert_has(&world.sent(), "First prompt.");
    assert_has(&world.sent(), "Second prompt.");
    assert_eq!((ran.code, world.read("file")), (Some(0), Some("old".into())));
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn undo_has_a_command_that_was_running_when_the_program_was_told_to_end() {
    let (term, hup) = (Some(Signal::TERM), Some(Signal::HUP));
    for (is_editor, signal) in [(false, term), (false, hup), (true, term), (true, None)] {
        let world = World::new([bash("echo new >file; touch started; sleep 100")]).await;
        world.write("file", "old");
        let mut child = match is_editor {
            true => prompted_by_an_editor(&world).await,
            false => world.start(&["--mode", "auto", "-p", "Go."]),
        };
        world.until_exists("started").await;

        let _input = child.stdin.take().filter(|_| signal.is_some());
        if let Some(signal) = signal {
            kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), signal).unwrap();
        }
        assert!(child.wait().await.unwrap().code().is_some());

        assert_has(&world.run(&["--resume", "-p", "/undo"], "").await.stderr, "restored file");
        assert_eq!(world.read("file").unwrap(), "old");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn under_nohup_a_hangup_stops_nothing() {
    let world = World::new([bash("touch started; sleep 1")]).await;
    let mut nohup = world.command("nohup");
    let child = nohup.arg(program()).args(["--mode", "auto", "-p", "Go."]).spawn().unwrap();
    world.until_exists("started").await;

    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::HUP).unwrap();

    assert_eq!(finish(child, "").await.stdout, "Done.\n");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn undo_leaves_the_links_that_the_user_has_made_since() {
    let world = World::new([bash("rm -r data file; touch new")]).await;
    ["data/a", "file"].iter().for_each(|name| world.write(name, "old"));
    world.results_in("auto").await;
    std::fs::create_dir(world.project.join("file")).unwrap();
    std::fs::remove_file(world.project.join("new")).unwrap();
    let links = ["data", "file/link", "new"].map(|name| world.project.join(name));
    links.iter().for_each(|link| std::os::unix::fs::symlink("elsewhere", link).unwrap());

    let report = world.run(&["--resume", "-p", "/undo"], "").await.stderr;

    assert!(links.iter().all(|link| link.is_symlink()));
    assert_eq!(report.matches("\n  left ").count(), 3, "{report}");
}

async fn prompted_by_an_editor(world: &World) -> Child {
    let mut child = world.start(&["--mode", "auto", "--acp"]);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let request = |method: &str, params: Value| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
    };
    type_in(&mut child, &request("initialize", json!({"protocolVersion": 1}))).await;
    lines.next_line().await.unwrap();
    type_in(&mut child, &request("session/new", json!({"cwd": world.project, "mcpServers": []})))
        .await;
    let made: Value = serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
    let prompt = json!({"sessionId": made["result"]["sessionId"], "prompt": [{"type": "text", "text": "Go."}]});
    type_in(&mut child, &request("session/prompt", prompt)).await;
    child.stdout = Some(lines.into_inner().into_inner());
    child
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn what_is_typed_before_a_question_does_not_answer_it() {
    let wait = bash("touch started; until [ -e go ]; do sleep 0.01; done");
    let world = World::new([wait, bash_outside("touch ran")]).await;
    let keyboard =
        pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&keyboard).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(
        &keyboard,
        OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
    );
    let mut command = world.command(program());
    command.args(["--mode", "auto"]).env("TERM", "dumb").stdin(terminal.unwrap());
    let mut child = command.spawn().unwrap();
    let press = |keys: &str| rustix::io::write(&keyboard, keys.as_bytes()).unwrap();
    press("Go.\n");
    world.until_exists("started").await;

    press("y\n");
    world.write("go", "");
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    while !lines.next_line().await.unwrap().unwrap().starts_with("? bash, OUTSIDE") {}
    press("n\n");

    eventually(|| world.server.request_count() == 3).await;
    assert_has(&world.results()[1], "declined");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn the_end_of_long_output_is_shown() {
    let world = World::new([bash("seq 100000; echo $((6 * 7)) passed")]).await;
    let ran = world.run(&["--mode", "auto", "-p", "Go."], "").await;
    assert!(ran.stderr.contains("100000\n42 passed") && ran.stderr.len() < 20_000);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn undo_puts_a_file_back_whatever_has_taken_its_place() {
    let command = "mv docs site; ln -s site docs; rm file; mkdir -p file/a; touch file/a/b; \
                   rm -r folder; touch folder; echo new >locked; chmod 444 locked; \
                   rm notes; ln -s locked notes; rm link; mkdir link; touch link/a; ln -sfn site out";
    let names = ["docs/a", "docs/b", "file", "folder/a", "locked", "notes"];
    let links = [("link", "docs"), ("out", "/nowhere")];
    for calls in [vec![command], command.split("; ").collect()] {
        let world = World::new(Script::from_iter(calls.into_iter().map(bash))).await;
        names.iter().for_each(|name| world.write(name, name));
        for (link, target) in links {
            std::os::unix::fs::symlink(target, world.project.join(link)).unwrap();
        }

        let ran = world.run(&["--mode", "auto"], "Go.\n/undo\n").await;

        assert_eq!(names.map(|name| world.read(name).unwrap()), names, "{}", ran.stderr);
        assert_eq!(world.read("site/a"), None);
        for (link, target) in links {
            assert_eq!(world.project.join(link).read_link().unwrap().as_os_str(), target);
        }
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_killed_program_leaves_no_process_and_can_be_resumed() {
    let world = World::new([bash(&format!("{CHILDREN} sleep 100"))]).await;
    let mut child = world.start(&["--mode", "auto", "-p", "First prompt."]);
    world.until_exists("started").await;

    child.kill().await.unwrap();
    eventually(|| !world.is_alive()).await;

    assert_eq!(world.run(&["--resume", "-p", "Go on."], "").await.stdout, "Done.\n");
    assert_has(&world.sent(), "First prompt.");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and Python"]
async fn undo_takes_back_what_commands_and_cells_did_but_not_what_the_user_did_between_them() {
    let turns = [
        bash("sed -i s/old/new/ a; mv b moved"),
        python(
            "open('c', 'w').write('new'); await tools.edit(path='c', old_string='new', new_string='newer')",
        ),
    ];
    let world = World::new(turns).await;
    ["a", "b", "users"].iter().for_each(|name| world.write(name, "old"));
    let mut child = world.start(&[]);
    type_in(&mut child, "Go.\ny\n").await;
    eventually(|| world.server.request_count() == 2).await;
    world.write("users", "new");

    finish(child, "y\ny\n/undo\n").await;

    let files =
        ["a", "b", "moved", "c", "users"].map(|name| world.read(name).unwrap_or("none".into()));
    assert_eq!(files, ["old", "old", "none", "none", "new"]);
}
