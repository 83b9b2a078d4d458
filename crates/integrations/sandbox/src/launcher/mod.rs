//! The launcher: a second copy of the host's program, which confines itself, starts the command and watches it.
//!
//! Namespaces can be entered only by a process with one thread. Starting a program afresh gives one without `fork`.

#[cfg(target_os = "linux")]
mod confine;
mod supervise;
mod usage;

use std::{
    env,
    ffi::OsStr,
    fmt::Display,
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use crate::plan::{LAUNCHER, PLAN_VARIABLE, Plan, Report};

/// The `argv[0]` of the launcher's own copy, which is process 1 in the sandbox.
const INIT: &str = "hames-sandbox-init";

static READY: AtomicBool = AtomicBool::new(false);

/// Lets this program serve as the launcher of its own sandboxes. Call it first in `main`, before any thread starts,
/// and so outside `#[tokio::main]`.
///
/// It returns at once, except in the copy of the program that a [`Sandbox`](crate::Sandbox) starts.
pub fn init() {
    let is_init = match env::args_os().next().as_deref().and_then(OsStr::to_str) {
        Some(LAUNCHER) => false,
        Some(INIT) => true,
        _ => return READY.store(true, Relaxed),
    };
    if let Err(reason) = launch(is_init) {
        send(&Report::NotStarted(reason));
    }
    exit()
}

pub(crate) fn is_ready() -> bool {
    READY.load(Relaxed)
}

/// On Linux, the path that still leads to this program after its file has been replaced.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}

fn launch(is_init: bool) -> Result<(), String> {
    let plan = env::var(PLAN_VARIABLE).or_cannot("find the plan")?;
    let plan: Plan = serde_json::from_str(&plan).or_cannot("read the plan")?;
    if !is_init {
        // With no controlling terminal, the command can neither type into the user's nor get its Ctrl-C.
        rustix::process::setsid().or_cannot("leave the terminal")?;
        close_inherited_files().or_cannot("close inherited files")?;
    }
    if plan.unconfined {
        return supervise::run(&plan);
    }
    #[cfg(target_os = "linux")]
    return match is_init {
        false => confine::start_init(&plan),
        true => confine::enter(&plan).and_then(|()| supervise::run(&plan)),
    };
    #[cfg(not(target_os = "linux"))]
    Err(format!("the sandbox needs Linux, and this is {}", env::consts::OS))
}

/// An open file or socket that the host inherited would be a way out.
fn close_inherited_files() -> io::Result<()> {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse::<i32>().ok();
    let open: Vec<_> = std::fs::read_dir(folder)?.flatten().filter_map(number).collect();
    // The listing's own descriptor is among them, and is closed already.
    open.into_iter().filter(|fd| *fd > 2).for_each(|fd| _ = nix::unistd::close(fd));
    Ok(())
}

/// The host need not wait while the kernel takes this process apart.
fn exit() -> ! {
    [1, 2].into_iter().for_each(|fd| _ = nix::unistd::close(fd));
    std::process::exit(0)
}

/// The socket to the host, on which a read waits for at most `timeout`.
fn from_host(timeout: Option<Duration>) -> io::Result<UnixStream> {
    let socket = UnixStream::from(io::stderr().as_fd().try_clone_to_owned()?);
    socket.set_read_timeout(timeout).map(|()| socket)
}

/// If the host has gone, there is nobody to tell.
fn send(report: &Report) {
    let line = serde_json::to_string(report).unwrap_or_default() + "\n";
    _ = io::stderr().write_all(line.as_bytes());
}

/// Names the step that failed.
trait OrCannot<T> {
    fn or_cannot(self, step: impl Display) -> Result<T, String>;
}

impl<T, E: Display> OrCannot<T> for Result<T, E> {
    fn or_cannot(self, step: impl Display) -> Result<T, String> {
        self.map_err(|fault| format!("the sandbox cannot {step}: {fault}"))
    }
}
