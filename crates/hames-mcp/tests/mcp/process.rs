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

    #[test]
    fn a_child_ends_when_its_runtime_does() {
        let runtime = || tokio::runtime::Runtime::new().unwrap();
        let (_mcp, child) = runtime().block_on(async {
            let mcp = connect(stdio("stay")).await;
            let child = about(&mcp).await;
            (mcp, child)
        });
        runtime().block_on(eventually("the child has ended", async || !is_running(&child)));
    }
}
