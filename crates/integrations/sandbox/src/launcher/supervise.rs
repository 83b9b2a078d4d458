//! Starts the command, and ends it when it passes a limit or the host lets go.

use std::{
    env,
    ffi::OsStr,
    io::{self, BufRead},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::Path,
    process::Command,
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions};

use super::{OrCannot, from_host, send, usage::Usage};
use crate::{
    limits::{Ending, Limits},
    plan::{ENV_PREFIX, Plan, Report},
};

/// How often the limits are checked.
const PERIOD: Duration = Duration::from_millis(20);

enum Event {
    Ended(Ending),
    Renew,
}

/// When this returns the process exits. In a sandbox it is process 1, so the kernel then kills all the others.
pub(super) fn run(plan: &Plan) -> Result<(), String> {
    let mut arguments = env::args_os().skip(1);
    let program = arguments.next().ok_or("the command is empty")?;
    let folder = plan.folder.as_deref().unwrap_or(Path::new("/tmp"));
    env::set_current_dir(folder).or_cannot(format_args!("enter {}", folder.display()))?;
    let control = from_host().or_cannot("reach the host")?;
    let variables = env::vars_os().filter_map(|(name, value)| {
        let name = name.as_bytes().strip_prefix(ENV_PREFIX.as_bytes())?;
        Some((OsStr::from_bytes(name).to_owned(), value))
    });
    let child = Command::new(&program)
        .args(arguments)
        .env_clear()
        .envs(variables)
        .stderr(io::stdout())
        .process_group(0)
        .spawn()
        .or_cannot(format_args!("start `{}`", program.display()))?;
    let pid = Pid::from_child(&child);
    send(&Report::Started);

    let (from_child, events) = mpsc::channel();
    let from_control = from_child.clone();
    thread::spawn(move || reap(pid, &from_child));
    thread::spawn(move || listen(control, &from_control));
    let ending = watch(plan, &events);
    _ = rustix::process::kill_process_group(pid, Signal::KILL);
    send(&Report::Ended(ending));
    Ok(())
}

/// Collects orphans too, as process 1 must.
fn reap(child: Pid, events: &Sender<Event>) {
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty()) {
        let exited = status.exit_status().map(Ending::Exited);
        let ending = exited.or(status.terminating_signal().map(Ending::Signalled));
        if let Some(ending) = ending.filter(|_| pid == child) {
            _ = events.send(Event::Ended(ending));
        }
    }
}

fn listen(control: impl BufRead, events: &Sender<Event>) {
    for _ in control.bytes().map_while(Result::ok) {
        _ = events.send(Event::Renew);
    }
    _ = events.send(Event::Ended(Ending::Killed));
}

fn watch(plan: &Plan, events: &Receiver<Event>) -> Ending {
    let Limits { time, cpu_time, memory, processes, .. } = plan.limits;
    let (started, mut cpu_time_before) = (Instant::now(), Duration::ZERO);
    loop {
        let event = events.recv_timeout(PERIOD).ok();
        if let Some(Event::Ended(ending)) = event {
            return ending;
        }
        if started.elapsed() > time {
            return Ending::Time(time);
        }
        if plan.unconfined {
            continue;
        }
        // A command that keeps its use from being measured does not get to run unmeasured.
        let Ok(usage) = Usage::measure(plan) else { return Ending::Killed };
        if let Some(Event::Renew) = event {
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
