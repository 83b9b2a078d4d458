//! A project's own files start nothing until the user trusts it.

use std::{fs, os::unix::fs::PermissionsExt};

use hames_eval::Script;
use serde_json::json;

use crate::support::*;

fn servers(script: &str) -> String {
    json!({"mcpServers": {"tools": {"command": "sh", "args": ["-c", script]}}}).to_string()
}

#[tokio::test]
async fn a_project_s_server_starts_only_once_trusted_and_only_while_its_file_is_unchanged() {
    let world = World::new(Script::new()).await;
    world.write(".mcp.json", servers("echo >>first"));
    let auto = ["--mode", "auto", "-p", "Go."];

    assert_has(&world.run(&auto, "").await.stderr, "/trust or --trust");
    assert_eq!(world.read("first"), None);

    // This server fails, which is reported and does not end the turn.
    let ran = world.run(&[], "Go.\n/trust\nGo.\n").await;
    assert_eq!((ran.stdout.matches("Done.").count(), ran.stderr.contains("`tools`")), (2, true));
    fs::remove_file(world.project.join("first")).unwrap();
    world.run(&auto, "").await;
    assert!(world.read("first").is_some());

    world.write(".mcp.json", servers("echo >second"));
    assert_has(&world.run(&auto, "").await.stderr, "/trust or --trust");
    assert_eq!(world.read("second"), None);
}

#[tokio::test]
async fn the_model_cannot_write_the_user_s_settings_even_if_the_workspace_holds_them() {
    let turns = [
        write(".config/hames-code/mcp.json", "{}"),
        write(".local/share/hames-code/trusted/x", ""),
    ];
    let world = World::new(turns).await;
    let mut in_home = world.command(program());
    finish(
        in_home.current_dir(&world.home).args(["--mode", "auto", "-p", "Go."]).spawn().unwrap(),
        "",
    )
    .await;
    assert_eq!(world.results().iter().filter(|it| it.contains("it is protected")).count(), 2);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_user_s_own_server_needs_no_trust_and_its_calls_are_asked_for_even_in_auto_mode() {
    let world =
        World::new([call("tools__greet", json!({})), call("tools__greet", json!({}))]).await;
    world.write("../server.py", include_str!("server.py"));
    world.write("../.config/hames-code/mcp.json", servers("python3 ~/server.py"));

    world.run(&["--mode", "auto"], "Go.\ny\nn\n").await;

    assert_eq!(world.results()[0], "Hello.");
    assert_has(&world.results()[1], "declined");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_git_hook_runs_only_in_a_trusted_project() {
    let commit =
        || bash_outside("git -c user.name=a -c user.email=a@example.com commit --allow-empty -m a");
    let world = World::new([commit(), "Done.".into(), commit()]).await;
    assert!(world.command("git").arg("init").output().await.unwrap().status.success());
    world.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hooked");
    let hook = world.project.join(".git/hooks/pre-commit");
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();

    world.run(&[], "Go.\ny\n").await;
    assert_has(&world.results()[0], "root-commit");
    assert_eq!(world.read("hooked"), None);

    world.run(&["--trust"], "Go.\ny\n").await;
    assert!(world.read("hooked").is_some());
}
