//! A command leaves nothing for the user's own git to run.

use std::{fs, path::Path, process::Command};

use hames_sandbox::{Sandbox, Workspace};
use rustix::mount::{MountFlags, UnmountFlags};

use crate::support::*;

/// A setting with which `git status` leaves a file in `HOME`.
const PLANT: &str = "config core.fsmonitor 'touch ~/ran'";

fn in_workspace(world: &World) -> Sandbox {
    sandbox().workspace(&Workspace::open(&world.workspace).unwrap())
}

/// Whether the user's git, in this folder of the workspace, runs what was planted.
fn git_runs_it(world: &World, folder: &str) -> bool {
    let script =
        "git status; git -c user.name=a -c user.email=a@example.com commit --allow-empty -m a";
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &world.home);
    shell.current_dir(world.workspace.join(folder)).output().unwrap();
    fs::remove_file(world.home.join("ran")).is_ok()
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn hooks_and_settings_that_a_command_makes_are_renamed() {
    let hook =
        "printf '#!/bin/sh\\ntouch ~/ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
    for (folder, script) in [
        (".", format!("git init; git {PLANT}")),
        (".", format!("git init; {hook}")),
        ("a/b", format!("echo a >.gitignore; git init a/b; git -C a/b {PLANT}; chmod 111 a")),
        ("a", format!("git init --separate-git-dir other a; git -C a {PLANT}")),
        (
            "a",
            format!(
                "git init --bare a; cd a; git {PLANT}; git config core.bare false; git config core.worktree ."
            ),
        ),
        (".", "git init; echo '[core] fsmonitor = touch ~/ran' >>.git/config".into()),
        ("a", format!("{}; git init a; git -C a {PLANT}", flood())),
        ("b", format!("git init /tmp/a; git -C /tmp/a {PLANT}; mv /tmp/a a; mv a b")),
        ("a", format!("git init $'\\xff'; ln -s $'\\xff' a; git -C a {PLANT}")),
        (".", "git init; printf '[core]\\nbare = false\\n[include]\\npath = ../more' >.git/config; echo '[core] fsmonitor = touch ~/ran' >more".into()),
        (
            ".",
            format!(
                "git init; git {PLANT}; mv .git common; mkdir .git; mv common/HEAD .git; echo ../common >.git/commondir"
            ),
        ),
    ] {
        let (unguarded, world) = (World::new(), World::new());
        bash(&unguarded.sandbox(), &script).await;
        assert!(git_runs_it(&unguarded, folder), "{script}");

        let output = bash(&in_workspace(&world), &script).await.output;
        assert!(!git_runs_it(&world, folder), "{script}");
        assert_has(&output, "which renamed it ");
        for world in [unguarded, world] {
            bash(&world.sandbox(), "chmod 755 a").await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn they_are_renamed_when_the_process_is_dropped_too() {
    let world = World::new();
    let script = format!("git init -q; git {PLANT}; touch started; sleep 100");
    let process = in_workspace(&world).spawn(["bash", "-c", &script]).await.unwrap();
    eventually(|| world.workspace.join("started").exists()).await;
    drop(process);
    let config = || fs::read_to_string(world.workspace.join(".git/config"));
    eventually(|| config().is_ok_and(|text| !text.contains("fsmonitor"))).await;
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn a_later_command_lists_only_what_changed_and_misses_nothing_that_the_user_did() {
    let world = World::new();
    fs::create_dir(world.workspace.join("quiet")).unwrap();
    let (sandbox, listings) = (in_workspace(&world), Listings::of(&world.workspace.join("quiet")));
    // Root can list the closed folder, so `.ci/code` also runs these tests as another user.
    bash(&sandbox, "mkdir -p deep/down closed; chmod 0 closed").await;
    assert!(listings.any());

    // The user makes a repository of their own, and moves a folder that is being watched.
    bash(&world.sandbox(), &format!("git init own; git -C own {PLANT}; mv deep moved")).await;
    assert_has(&bash(&sandbox, "echo >own/.git/config").await.output, "Read-only");
    for folder in ["moved/down", "closed"] {
        bash(&sandbox, &format!("chmod 755 {folder}; cd {folder}; git init; git {PLANT}")).await;
        assert!(!git_runs_it(&world, folder), "{folder}");
    }
    assert!(git_runs_it(&world, "own") && !listings.any());

    fs::rename(&world.workspace, world.home.join("replaced")).unwrap();
    fs::create_dir(&world.workspace).unwrap();
    bash(&sandbox, &format!("git init a; git -C a {PLANT}")).await;
    assert!(!git_runs_it(&world, "a"));
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn they_are_renamed_while_the_host_is_stopped_too() {
    let world = World::new();
    let script =
        format!("until [ -e go ]; do sleep 0.01; done; git init -q; git {PLANT}; touch done");
    let _process = in_workspace(&world).spawn(["bash", "-c", &script]).await.unwrap();
    fs::write(world.workspace.join("go"), "").unwrap();

    // This blocks the runtime's one thread, so nothing answers the launcher.
    let is_plain = || {
        fs::read_to_string(world.workspace.join(".git/config"))
            .is_ok_and(|it| !it.contains("fsmonitor"))
    };
    assert!((0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        world.workspace.join("done").exists() && is_plain()
    }));
}

/// It runs again in a namespace in which it may mount.
#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn what_is_mounted_in_the_workspace_between_commands_is_searched() {
    if std::env::var_os("NESTED").is_none() {
        let mut nested = Command::new("unshare");
        nested.arg("-Urm").arg(std::env::current_exe().unwrap()).env("NESTED", "1");
        let output = nested.args(["--ignored", "what_is_mounted"]).output().unwrap();
        return assert_has(&String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
    }
    let world = World::new();
    let (sandbox, folder) = (in_workspace(&world), world.workspace.join("a"));
    bash(&sandbox, "mkdir a").await;
    rustix::mount::mount("tmpfs", &folder, "tmpfs", MountFlags::empty(), None).unwrap();

    let output = bash(&sandbox, &format!("git init a; git -C a {PLANT}")).await.output;

    rustix::mount::unmount(&folder, UnmountFlags::DETACH).unwrap();
    assert_has(&output, "which renamed it ");
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn a_repository_keeps_its_plain_settings() {
    let world = World::new();
    let sandbox = in_workspace(&world);
    let settings = "git init -q a; cd a; git remote add --no-tags origin /there; echo '# mine' >>.git/config; \
                    git config pull.rebase true; git config core.autocrlf input; git config commit.gpgsign false";
    assert_eq!(bash(&sandbox, settings).await.output, "");
    let list = async || bash(&sandbox, "git -C a config --list").await.output;
    let before = list().await;

    let plant = format!("git -C a {PLANT}; git -C a config lfs.url /elsewhere");
    assert_has(&bash(&sandbox, &plant).await.output, "which renamed it ");

    assert_has(&before, "remote.origin.url=/there");
    assert_eq!(list().await, before);
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, and git"]
async fn the_users_own_settings_stay_and_plain_repositories_come_and_go() {
    let world = World::new();
    bash(&world.sandbox(), &format!("git init; git {PLANT}; git init a/own; git -C a/own {PLANT}"))
        .await;
    let sandbox = in_workspace(&world);

    assert_has(&bash(&sandbox, "echo >a/own/.git/config").await.output, "Read-only");
    let commit =
        "git -C new -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
    let clone = "git clone -q new copy && git -C new worktree add -q ../tree";
    for script in ["mv a b", "git init -q -b main new", commit, clone, "rm -r new copy tree"] {
        let finished = bash(&sandbox, script).await;
        assert!(
            finished.ending.is_success() && finished.output.is_empty(),
            "{script}: {finished:?}"
        );
    }
    assert!(git_runs_it(&world, ".") && git_runs_it(&world, "b/own"));
}

#[test]
fn a_file_tool_neither_completes_nor_changes_a_bare_repository() {
    let world = World::new();
    let workspace = Workspace::open(&world.workspace).unwrap();
    let write = |path: &str| workspace.write(Path::new(path), b"x", None).is_ok();
    assert!(
        ["a/config", "a/objects/x", "a/refs/x", "b/HEAD", "b/objects/x"].map(write) == [true; 5]
    );
    assert_eq!(["a/HEAD", "b/refs/x", "b/commondir"].map(write), [false; 3]);
    fs::write(world.workspace.join("a/HEAD"), "").unwrap();
    assert_eq!(["a/config", "a/hooks/x"].map(write), [false; 2]);
}
