//! However a process ends, nothing that it started is left.

use std::{process::Stdio, time::Duration};

use hames_sandbox::{Ending, Limits};

use crate::support::*;

const SPIN: &str = "while ((SECONDS < 100)); do :; done";

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn each_end_is_named_and_leaves_no_process() {
    let (usual, short) = (Limits::default(), Duration::from_secs(1));
    // Each of these is within the limit on memory by itself.
    let hogs =
        "for i in 1 2 3 4; do (x=$(head -c 12M /dev/zero | tr '\\0' x); sleep 100; :) & done; wait";
    for (limits, script, ending) in [
        (usual, "exit 3", Ending::Exited(3)),
        (usual, "kill -9 $$", Ending::Signalled(9)),
        (Limits { time: short, ..usual }, SPIN, Ending::Time(short)),
        (Limits { cpu_time: short, ..usual }, SPIN, Ending::CpuTime(short)),
        (Limits { output: 5000, ..usual }, "timeout 100 yes", Ending::Output(5000)),
        (Limits { memory: 40 << 20, ..usual }, hogs, Ending::Memory(40 << 20)),
        (
            Limits { memory: 9 << 20, ..usual },
            "head -c 10M /dev/zero >/tmp/x; wait",
            Ending::Memory(9 << 20),
        ),
        (
            Limits { processes: 20, ..usual },
            "for i in {1..30}; do sleep 100 & done; wait",
            Ending::Processes(20),
        ),
    ] {
        let world = World::new();
        let finished = bash(&world.sandbox().limits(limits), &format!("{CHILDREN} {script}")).await;
        assert_eq!(finished.ending, ending, "{}", finished.output);
        assert!(finished.output.len() <= limits.output);
        assert!(!world.is_alive(), "{ending}");
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn killing_or_dropping_a_process_ends_its_whole_tree() {
    for kill in [true, false] {
        let world = World::new();
        let script = format!("{CHILDREN} echo ready; wait");
        let mut process = world.sandbox().spawn(["bash", "-c", &script]).await.unwrap();
        assert_eq!(process.output().await.unwrap(), "ready\n");
        assert!(world.is_alive());
        if kill {
            process.kill();
            assert_eq!(process.finish().await.unwrap().ending, Ending::Killed);
            assert!(!world.is_alive());
        } else {
            drop(process);
            eventually(|| !world.is_alive()).await;
        }
    }
}

/// The test starts a copy of itself as the host.
#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn the_tree_ends_when_the_host_is_killed() {
    if let Some(workspace) = std::env::var_os("HOST_OF") {
        bash(&sandbox().write(&workspace).current_dir(&workspace), &format!("{CHILDREN} wait"))
            .await;
        return;
    }
    let world = World::new();
    let mut host = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "the_tree_ends_when_the_host_is_killed"])
        .env("HOST_OF", &world.workspace)
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually(|| world.workspace.join("started").exists()).await;
    assert!(world.is_alive());
    host.kill().await.unwrap();
    eventually(|| !world.is_alive()).await;
}

#[tokio::test]
#[ignore = "needs Bash"]
async fn an_unconfined_process_keeps_its_time_limit_and_its_group_ends_with_it() {
    let (world, time) = (World::new(), Duration::from_secs(1));
    let sandbox = world.sandbox().unconfined().limits(Limits { time, ..Limits::default() });
    assert_eq!(
        bash(&sandbox, "exec 9>alive; flock 9; sleep 100 & wait").await.ending,
        Ending::Time(time)
    );
    eventually(|| !world.is_alive()).await;
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn output_keeps_its_order_and_a_character_that_is_split_between_writes() {
    let script = r"printf 'a\xc3'; sleep 0.1; printf '\xa9'; printf b >&2; printf 'c\xff\xc3'";
    assert_eq!(bash(&sandbox(), script).await.output, "aébc\u{fffd}\u{fffd}");
    let exact = sandbox().limits(Limits { output: 3, ..Limits::default() });
    assert_eq!(bash(&exact, "printf abc").await.ending, Ending::Exited(0));
    assert_eq!(bash(&exact, "printf abcd").await.ending, Ending::Output(3));
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn the_files_of_a_granted_tmp_are_not_the_process_s_memory() {
    let world = World::within("/tmp".as_ref());
    std::fs::write(world.home.join("large"), vec![1; 10 << 20]).unwrap();
    let sandbox = sandbox().read("/tmp").limits(Limits { memory: 9 << 20, ..Limits::default() });
    assert_eq!(bash(&sandbox, "sleep 0.2").await.ending, Ending::Exited(0));
}
