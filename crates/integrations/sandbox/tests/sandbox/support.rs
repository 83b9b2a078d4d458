use std::{
    fs,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use hames_cells::{CellLimits, Cells};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_kernel::{Agent, AgentBuilder, RunEvent, Session, ToolOutput};
use hames_sandbox::{Finished, Python, Sandbox};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::json;
use tempfile::TempDir;

pub(crate) const SECRET: &str = "planted-secret";
/// One child in the background, one that left the session and its parent, and one that ignores signals.
pub(crate) const CHILDREN: &str = "exec 9>alive; flock 9; sleep 100 & (setsid sleep 100 &); \
                                   (trap '' TERM HUP INT; sleep 100) & touch started;";
/// Has a Python interpreter hold the same lock.
pub(crate) const LOCK: &str =
    "import fcntl; lock = open('alive', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)";
pub(crate) const PATIENT: Duration = Duration::from_secs(120);

/// `.ci/code` moves the launcher when it runs the tests as another user.
pub(crate) fn launcher() -> PathBuf {
    let moved = std::env::var_os("HAMES_TEST_LAUNCHER");
    moved.unwrap_or(env!("CARGO_BIN_EXE_hames-sandbox").into()).into()
}

pub(crate) fn sandbox() -> Sandbox {
    Sandbox::new().launcher(launcher())
}

/// A home folder with a secret, and a workspace in it.
pub(crate) struct World {
    _folder: TempDir,
    pub(crate) home: PathBuf,
    pub(crate) workspace: PathBuf,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub(crate) fn within(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let home = folder.path().canonicalize().unwrap();
        let workspace = home.join("my project");
        fs::create_dir(&workspace).unwrap();
        fs::write(home.join("secret"), SECRET).unwrap();
        Self { _folder: folder, home, workspace }
    }

    pub(crate) fn sandbox(&self) -> Sandbox {
        sandbox().write(&self.workspace).current_dir(&self.workspace)
    }

    /// Whether a process that took the lock of [`CHILDREN`] or [`LOCK`], or inherited it, still exists.
    pub(crate) fn is_alive(&self) -> bool {
        fs::File::open(self.workspace.join("alive")).unwrap().try_lock_shared().is_err()
    }
}

/// Tells whether anything lists a folder.
pub(crate) struct Listings(OwnedFd);

impl Listings {
    pub(crate) fn of(folder: &Path) -> Self {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&queue, folder, WatchFlags::ACCESS).unwrap();
        Self(queue)
    }

    /// Since the last call.
    pub(crate) fn any(&self) -> bool {
        rustix::io::read(&self.0, &mut vec![0; 1 << 20][..]).is_ok()
    }
}

/// A script that makes more events than the kernel queues.
pub(crate) fn flood() -> String {
    let queued = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    format!("for ((n = 0; n < {}; n++)); do : >flood$n; done; rm flood*", queued.trim())
}

pub(crate) async fn bash(sandbox: &Sandbox, script: &str) -> Finished {
    sandbox.spawn(["bash", "-c", script]).await.unwrap().finish().await.unwrap()
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    let waited = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waited).await.unwrap();
}

pub(crate) fn cells(sandbox: Sandbox) -> Cells<Python> {
    Cells::on(Python::new(sandbox)).yield_after(PATIENT)
}

pub(crate) fn execute(code: &str) -> Turn {
    Turn::new().call("execute", json!({ "code": code }))
}

/// The results of the model's own calls in one run of `script`.
pub(crate) async fn play(
    script: impl Into<Script>,
    setup: impl FnOnce(AgentBuilder) -> AgentBuilder,
) -> Vec<Arc<ToolOutput>> {
    let model = FauxAdapter::new(script.into().then_always(|_| "Done.".into()));
    let mut run = setup(Agent::builder(model)).build().unwrap().run(&Session::new(), "Go.");
    let mut outputs = Vec::new();
    while let Some(event) = run.next().await {
        if let RunEvent::ToolResult { call, output, .. } = event
            && call.parent.is_none()
        {
            outputs.push(output);
        }
    }
    run.await.answer().unwrap();
    outputs
}

/// The text of each cell's result.
pub(crate) async fn python(sandbox: Sandbox, limits: CellLimits, scripts: &[&str]) -> Vec<String> {
    let script = scripts.iter().fold(Script::new(), |script, code| script.then(execute(code)));
    let outputs = play(script, |agent| agent.with(cells(sandbox).limits(limits))).await;
    outputs.iter().map(|output| output.text()).collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &str) {
    assert!(
        text.contains(words),
        "expected `{words}` in: {}",
        &text[..text.floor_char_boundary(900)]
    );
}
