//! A child's environment and its end.

use crate::{server::*, support::*};

#[tokio::test]
async fn a_child_gets_a_minimal_environment_and_what_was_configured() {
    let folder = tempfile::tempdir().unwrap();
    let server =
        stdio("old").env("API_KEY", SECRET).current_dir(folder.path()).args(["$HOME; ls *"]);
    let mcp = connect(server).await;
    let about = about(&mcp).await;

    // Cargo gives every test this variable.
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert!(about["env"].as_object().unwrap().keys().all(|name| !name.starts_with("CARGO")));
    assert_eq!(about["env"]["API_KEY"], SECRET);
    assert_eq!(about["env"]["PATH"], std::env::var("PATH").unwrap());
    assert_eq!(about["args"].as_array().unwrap().last().unwrap(), "$HOME; ls *");
    let cwd = std::fs::canonicalize(about["cwd"].as_str().unwrap()).unwrap();
    assert_eq!(cwd, folder.path().canonicalize().unwrap());
    assert!(!format!("{mcp:?} {:?}", mcp.list().await).contains(SECRET));
}

#[tokio::test]
async fn a_closed_server_is_not_started_again() {
    let mcp = connect(stdio("old")).await;
    mcp.close().await;
    assert_fails(
        &play(&mcp, [bare("look")]).await.outputs[0],
        "Not run: MCP server `mock` is unavailable: it was closed",
    );
}

#[cfg(target_os = "linux")]
mod ending {
    use super::*;

    fn is_running(about: &serde_json::Value) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", about["pid"]));
        stat.is_ok_and(|stat| !stat.contains(") Z "))
    }

    #[tokio::test]
    async fn closing_ends_even_a_child_that_ignores_the_end_of_its_input() {
        let mcp = connect(stdio("stay")).await;
        let child = about(&mcp).await;
        assert!(is_running(&child));
        mcp.close().await;
        assert!(!is_running(&child));
    }

    #[tokio::test]
    async fn a_child_ends_when_its_client_is_dropped() {
        let child = about(&connect(stdio("stay")).await).await;
        eventually("the child has ended", async || !is_running(&child)).await;
    }

    #[tokio::test]
    async fn a_server_behind_a_launcher_ends_when_a_signal_ends_its_host() {
        use tokio::io::{AsyncBufReadExt, BufReader};

        for signal in ["TERM", "KILL"] {
            let mut host = tokio::process::Command::new(child_program());
            host.args(CHILD_ARGS).env("ROLE", "host").stdout(std::process::Stdio::piped());
            let mut host = host.kill_on_drop(true).spawn().unwrap();
            let mut lines = BufReader::new(host.stdout.take().unwrap()).lines();
            let mut server = serde_json::Value::Null;
            while server.is_null()
                && let Some(line) = lines.next_line().await.unwrap()
            {
                if let Some(pid) = line.strip_prefix("pid ") {
                    server["pid"] = pid.parse::<u32>().unwrap().into();
                }
            }
            assert!(is_running(&server));

            let kill = format!("kill -s {signal} {}", host.id().unwrap());
            std::process::Command::new("sh").args(["-c", &kill]).status().unwrap();

            eventually("the server has ended", async || !is_running(&server)).await;
        }
    }

    #[test]
    fn a_server_behind_a_launcher_ends_when_its_runtime_does() {
        let runtime = || tokio::runtime::Runtime::new().unwrap();
        let (_mcp, child) = runtime().block_on(async {
            let mcp = connect(behind_a_launcher()).await;
            let child = about(&mcp).await;
            (mcp, child)
        });
        runtime().block_on(eventually("the child has ended", async || !is_running(&child)));
    }
}
