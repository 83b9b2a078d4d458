use std::{fs, path::PathBuf, process::Stdio, time::Duration};

use hames::protocol::Dialect;
use hames_eval::{FauxServer, Script, Turn};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

pub(crate) const SECRET: &str = "planted-secret";
pub(crate) const KEY: &str = "planted-key";

/// `.ci/code` moves the program when it runs the tests as another user.
pub(crate) fn program() -> PathBuf {
    let moved = std::env::var_os("HAMES_TEST_LAUNCHER");
    moved.unwrap_or(env!("CARGO_BIN_EXE_hames-code").into()).into()
}

/// A home folder with a secret and a project in it, and a model.
pub(crate) struct World {
    _folder: TempDir,
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    pub(crate) server: FauxServer,
}

pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl World {
    /// The model plays `script`, and then always says "Done."
    pub(crate) async fn new(script: impl Into<Script>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let project = home.join("project");
        fs::create_dir(&project).unwrap();
        fs::write(home.join("secret"), SECRET).unwrap();
        let script = script.into().then_always(|_| "Done.".into());
        let server = FauxServer::builder(script).context_window(1_000_000).start().await.unwrap();
        Self { _folder: folder, home, project, server }
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.project.join(path)).ok()
    }

    /// Any program, in the project, with only the variables that `hames-code` needs.
    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.project)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.home)
            .env("HAMES_MODEL", "anthropic/claude-sonnet-4-5")
            .env("ANTHROPIC_BASE_URL", self.server.base_url(Dialect::Anthropic))
            .env("ANTHROPIC_API_KEY", KEY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Child {
        self.command(program()).args(arguments).spawn().unwrap()
    }

    /// Runs the program, and types `input`.
    pub(crate) async fn run(&self, arguments: &[&str], input: &str) -> Ran {
        finish(self.start(arguments), input).await
    }

    /// Runs one prompt in `mode`, and returns the results that the model read.
    pub(crate) async fn results_in(&self, mode: &str) -> Vec<String> {
        let ran = self.run(&["--mode", mode, "-p", "Go."], "").await;
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        self.results()
    }

    pub(crate) fn results(&self) -> Vec<String> {
        let request = self.server.last_request().unwrap();
        request.messages.iter().flat_map(|it| it.tool_results()).map(|it| it.text()).collect()
    }

    /// The text of all the messages in the last request.
    pub(crate) fn sent(&self) -> String {
        self.server.last_request().unwrap().messages.iter().map(|it| it.text()).collect()
    }

    pub(crate) async fn until_exists(&self, path: &str) {
        eventually(|| self.project.join(path).exists()).await;
    }

    /// Whether a process that took the lock of [`CHILDREN`], or inherited it, still exists.
    pub(crate) fn is_alive(&self) -> bool {
        fs::File::open(self.project.join("alive")).unwrap().try_lock_shared().is_err()
    }
}

pub(crate) const CHILDREN: &str = "exec 9>alive; flock 9; (setsid sleep 100 &); touch started;";

pub(crate) async fn type_in(child: &mut Child, input: &str) {
    // The program may have ended without reading.
    _ = child.stdin.as_mut().unwrap().write_all(input.as_bytes()).await;
}

pub(crate) async fn finish(mut child: Child, input: &str) -> Ran {
    type_in(&mut child, input).await;
    let output = tokio::time::timeout(Duration::from_secs(600), child.wait_with_output());
    let output = output.await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    let waited = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waited).await.unwrap();
}

pub(crate) fn call(name: &str, input: Value) -> Turn {
    Turn::new().call(name, input)
}

pub(crate) fn read(path: &str) -> Turn {
    call("read", json!({ "path": path }))
}

pub(crate) fn write(path: &str, content: &str) -> Turn {
    call("write", json!({"path": path, "content": content}))
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Turn {
    call("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

pub(crate) fn bash(command: &str) -> Turn {
    call("bash", json!({ "command": command }))
}

pub(crate) fn bash_outside(command: &str) -> Turn {
    call("bash", json!({"command": command, "outside_sandbox": true}))
}

pub(crate) fn python(code: &str) -> Turn {
    call("execute", json!({"code": code, "yield_ms": 100_000}))
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &str) {
    assert!(
        text.contains(words),
        "expected `{words}` in: {}",
        &text[..text.floor_char_boundary(2000)]
    );
}
