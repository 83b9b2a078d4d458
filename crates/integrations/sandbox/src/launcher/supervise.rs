//! Starts the command, and ends it when it passes a limit or the host lets go.

use std::{
    env,
    ffi::OsStr,
    io::{self, ErrorKind, Read},
    os::unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions};

use super::{OrCannot, exit, from_host, send, usage::Usage};
use crate::{
    limits::{Ending, Limits},
    plan::{ENV_PREFIX, PLAN_VARIABLE, Plan, Report},
};

/// How often the limits are checked.
const PERIOD: Duration = Duration::from_millis(20);

/// Returns only if the command does not start.
pub(super) fn run(plan: &Plan) -> Result<(), String> {
    let mut arguments = env::args_os().skip(1);
    let program = arguments.next().ok_or("the command is empty")?;
    let folder = plan.folder.as_deref().unwrap_or(Path::new("/tmp"));
    env::set_current_dir(folder).or_cannot(format_args!("enter {}", folder.display()))?;
    let control = from_host(Some(PERIOD)).or_cannot("reach the host")?;
    let mut command = Command::new(&program);
    command.args(arguments).stderr(io::stdout()).process_group(0).env_remove(PLAN_VARIABLE);
    for (name, value) in env::vars_os() {
        if let Some(own_name) = name.as_bytes().strip_prefix(ENV_PREFIX.as_bytes()) {
            command.env_remove(&name).env(OsStr::from_bytes(own_name), value);
        }
    }
    let child = command.spawn().or_cannot(format_args!("start `{}`", program.display()))?;
    let pid = Pid::from_child(&child);
    send(&Report::Started);

    thread::scope(|scope| {
        scope.spawn(|| end(pid, watch(plan, control)));
        end(pid, reap(pid))
    })
}

/// In a sandbox this is process 1, so at its exit the kernel kills all the others.
fn end(child: Pid, ending: Ending) -> ! {
    // The first thread to come here gives the reason.
    let _first = io::stderr().lock();
    _ = rustix::process::kill_process_group(child, Signal::KILL);
    send(&Report::Ended(ending));
    exit()
}

/// Collects orphans too, as process 1 must.
fn reap(child: Pid) -> Ending {
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty()) {
        let exited = status.exit_status().map(Ending::Exited);
        let ending = exited.or(status.terminating_signal().map(Ending::Signalled));
        if let Some(ending) = ending.filter(|_| pid == child) {
            return ending;
        }
    }
    Ending::Killed
}

fn watch(plan: &Plan, mut control: UnixStream) -> Ending {
    let Limits { time, cpu_time, memory, processes, .. } = plan.limits;
    let (started, mut cpu_time_before) = (Instant::now(), Duration::ZERO);
    loop {
        let is_renewed = match control.read(&mut [0]).map_err(|fault| fault.kind()) {
            Ok(1) => true,
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => false,
            _ => return Ending::Killed,
        };
        if started.elapsed() > time {
            return Ending::Time(time);
        }
        if plan.unconfined {
            continue;
        }
        // A command that keeps its use from being measured does not get to run unmeasured.
        let Ok(usage) = Usage::measure(plan) else { return Ending::Killed };
        if is_renewed {
            cpu_time_before = usage.cpu_time;
        }
        if usage.processes > processes {
            return Ending::Processes(processes);
        } else if usage.memory > memory {
            return Ending::Memory(memory);
        } else if usage.cpu_time.saturating_sub(cpu_time_before) > cpu_time {
            return Ending::CpuTime(cpu_time);
        }
    }
}
