//! A process that cannot have the sandbox that was asked for does not start.

use std::{fs, os::unix::fs::symlink};

use hames_sandbox::{Sandbox, SandboxError};

use crate::support::*;

async fn refusal(sandbox: Sandbox, program: &str) -> String {
    sandbox.spawn([program]).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_program_that_did_not_call_init_is_told_to() {
    assert!(matches!(Sandbox::new().spawn(["true"]).await, Err(SandboxError::NoLauncher)));
}

#[tokio::test]
async fn a_command_that_is_too_long_is_called_so() {
    assert_has(&refusal(sandbox(), &"x".repeat(8 << 20)).await, "the command is too long");
}

#[test]
fn debug_shows_no_variable() {
    assert!(!format!("{:?}", Sandbox::new().env("KEY", SECRET)).contains("KEY"));
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_missing_or_replaced_folder_and_a_missing_program_are_named() {
    let world = World::new();
    assert_has(
        &refusal(world.sandbox(), "no-such-program").await,
        "cannot start `no-such-program`",
    );
    assert_has(
        &refusal(sandbox().read(world.home.join("gone")), "true").await,
        "gone: No such file",
    );
    assert_has(&refusal(sandbox().current_dir(&world.home), "true").await, "cannot enter");
    assert_has(&refusal(sandbox().read("/"), "true").await, "the whole of `/`");

    let granted = world.sandbox();
    fs::remove_dir(&world.workspace).unwrap();
    symlink(&world.home, &world.workspace).unwrap();
    assert_has(&refusal(granted, "true").await, "my project: Too many levels of symbolic links");
}

/// Inside a sandbox nothing can be mounted and `/proc` is read-only, which makes it a system that cannot confine.
#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_system_that_cannot_confine_refuses_and_says_why() {
    if std::env::var_os("NESTED").is_some() {
        println!("{}", refusal(sandbox().write("/tmp"), "true").await);
        return;
    }
    let (tests, launcher) = (std::env::current_exe().unwrap(), launcher());
    let outer = sandbox().read(&tests).read(&launcher).env("HAMES_TEST_LAUNCHER", launcher);
    let command =
        [tests.to_str().unwrap(), "--ignored", "--nocapture", "a_system_that_cannot_confine"];
    let finished = outer.env("NESTED", "1").spawn(command).await.unwrap().finish().await.unwrap();
    assert_has(&finished.output, "the sandbox cannot make a user namespace");
}
