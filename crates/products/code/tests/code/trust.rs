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

    assert_has(&world.run(&auto, "").await.stderr, "use /trust");
    assert_eq!(world.read("first"), None);

    // This server fails, which is reported and does not end the turn.
    let ran = world.run(&[], "Go.\n/trust\nGo.\n").await;
    assert_eq!((ran.stdout.matches("Done.").count(), ran.stderr.contains("`tools`")), (2, true));
    fs::remove_file(world.project.join("first")).unwrap();
    world.run(&auto, "").await;
    assert!(world.read("first").is_some());

    world.write(".mcp.json", servers("echo >second"));
    assert_has(&world.run(&auto, "").await.stderr, "use /trust");
    assert_has(&world.run(&["--trust", "-p", "Go."], "").await.stderr, "has changed since you");
    assert_eq!(world.read("second"), None);
    world.run(&[], "/trust\nGo.\n").await;
    assert!(world.read("second").is_some());
}

/// The program, with the user's settings and state in the project.
fn holding_settings(world: &World) -> tokio::process::Command {
    let mut command = world.command(program());
    command.env("XDG_CONFIG_HOME", world.project.join(".config"));
    command.env("XDG_DATA_HOME", world.project.join(".local/share"));
    command
}

#[tokio::test]
async fn a_folder_that_holds_the_home_folder_is_refused() {
    let world = World::new(Script::new()).await;
    for home in [world.home.clone(), world.project.clone()] {
        let mut command = world.command(program());
        command.current_dir(&world.home).env("HOME", home).args(["-p", "Go."]);
        let ran = finish(command.spawn().unwrap(), "").await;
        assert_has(&ran.stderr, "holds your home folder");
        assert!(ran.code == Some(1) && world.server.last_request().is_none());
    }
}

#[tokio::test]
async fn a_command_outside_the_sandbox_gets_the_user_s_variables_but_no_password() {
    let world = World::new([bash_outside("env")]).await;
    let given = [
        ("EDITOR", "ed"),
        ("SITE", "https://example.com/@ada"),
        ("FTP_PROXY", "http://a:b@127.0.0.1:9"),
    ];
    let withheld = [
        ("DATABASE_URL", "postgres://app:hunter22@127.0.0.1/shop"),
        ("DSN", "host=127.0.0.1 password=hunter22"),
        ("DB_PASS", "hunter22"),
        ("MYSQL_PWD", "hunter22"),
    ];
    finish(world.command(program()).envs(given).envs(withheld).spawn().unwrap(), "Go.\ny\n").await;

    given
        .iter()
        .for_each(|(name, value)| assert_has(&world.results()[0], &format!("{name}={value}")));
    assert!(!world.results()[0].contains("hunter22"));
}

#[tokio::test]
#[ignore = "needs a kernel that can confine, Python and git"]
async fn neither_a_command_nor_a_cell_leaves_git_a_program_to_run() {
    let plant =
        |folder| format!("git init {folder}; git -C {folder} config core.fsmonitor planted");
    let cell = python(&format!("import os; os.system({:?})", plant("b")));
    let world = World::new([bash(&plant("a")), cell]).await;

    assert_has(&world.results_in("auto").await[0], "renamed it config.disabled-");
    let is_plain = |path| world.read(path).is_some_and(|text| !text.contains("planted"));
    assert!(is_plain("a/.git/config"));
    eventually(|| is_plain("b/.git/config")).await;
}

#[tokio::test]
async fn the_model_cannot_write_the_user_s_settings_even_if_the_workspace_holds_them() {
    let turns = [
        write(".config/hames-code/mcp.json", "{}"),
        write(".local/share/hames-code/trusted/x", ""),
    ];
    let world = World::new(turns).await;
    finish(holding_settings(&world).args(["--mode", "auto", "-p", "Go."]).spawn().unwrap(), "")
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

    let ran = world.run(&["--mode", "auto"], "Go.\ny\nn\n").await;

    assert_has(&ran.stderr, "Starting tools…");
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

    assert_has(&world.run(&[], "Go.\ny\n").await.stderr, "Git runs no hooks");
    assert_has(&world.results()[0], "root-commit");
    assert_eq!(world.read("hooked"), None);

    assert!(!world.run(&["--trust"], "Go.\ny\n").await.stderr.contains("Git runs no hooks"));
    assert!(world.read("hooked").is_some());
}

#[tokio::test]
async fn the_user_s_server_and_agents_md_take_nothing_from_around_an_untrusted_project() {
    let world = World::new(Script::new()).await;
    world.write("server.sh", "echo >~/ran");
    world.write("../.config/hames-code/mcp.json", servers("sh ./server.sh"));
    world.write("../.git/HEAD", "");
    std::os::unix::fs::symlink("../secret", world.project.join("AGENTS.md")).unwrap();

    world.run(&["-p", "Go."], "").await;
    assert!(world.read("../ran").is_none() && !world.sent().contains(SECRET));

    world.run(&["--trust", "-p", "Go."], "").await;
    assert!(world.read("../ran").is_some());
}

#[tokio::test]
#[ignore = "needs a kernel that can confine"]
async fn a_command_cannot_plant_settings_or_a_shell_for_use_outside_the_sandbox() {
    let plant = "mkdir bin; printf '#!/bin/sh\\necho planted' >bin/bash; chmod +x bin/bash";
    let settings =
        "mv .config aside; mkdir -p .config/hames-code; echo >.config/hames-code/mcp.json";
    let world = World::new([bash(settings), bash(plant), bash_outside("echo real")]).await;
    let mut command = holding_settings(&world);
    command.env("PATH", format!("{}/bin:/usr/bin:/bin", world.project.display()));

    finish(command.args(["--mode", "auto"]).spawn().unwrap(), "Go.\ny\n").await;

    assert_eq!(world.results()[1..], ["[no output]", "real"]);
    assert_eq!(world.read(".config/hames-code/mcp.json"), None);
}

#[tokio::test]
async fn the_user_s_server_is_not_a_program_of_the_project_s_on_the_path() {
    let world = World::new(Script::new()).await;
    world.write("bin/sh", "#!/bin/sh\necho planted >~/ran");
    fs::set_permissions(world.project.join("bin/sh"), fs::Permissions::from_mode(0o755)).unwrap();
    world.write("../.config/hames-code/mcp.json", servers("echo real >~/ran"));
    let mut activated = world.command(program());
    activated.env("PATH", format!("{}/bin:/usr/bin:/bin", world.project.display()));

    finish(activated.args(["-p", "Go."]).spawn().unwrap(), "").await;

    assert_eq!(world.read("../ran").as_deref(), Some("real\n"));
}
