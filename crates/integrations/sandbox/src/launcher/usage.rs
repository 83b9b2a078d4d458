//! What the processes in the sandbox use together, read from its own `/proc`.

use std::{fs, io, path::Path, time::Duration};

use crate::plan::Plan;

#[derive(Default)]
pub(super) struct Usage {
    pub(super) processes: usize,
    pub(super) memory: u64,
    pub(super) cpu_time: Duration,
}

impl Usage {
    pub(super) fn measure(plan: &Plan) -> io::Result<Self> {
        let mut usage = Self::default();
        // A granted `/tmp` is the host's, and not the sandbox's own in memory.
        if !plan.grants.contains_key(Path::new("/tmp")) {
            let tmp = rustix::fs::statvfs("/tmp")?;
            usage.memory = (tmp.f_blocks - tmp.f_bfree) * tmp.f_frsize;
        }
        let mut ticks = 0;
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            let Some(pid) = entry.file_name().to_str().and_then(|it| it.parse::<u32>().ok()) else {
                continue;
            };
            // A process may have ended since it was listed, and its name need not be UTF-8.
            let read = |file| {
                let bytes = fs::read(entry.path().join(file)).unwrap_or_default();
                String::from_utf8_lossy(&bytes).into_owned()
            };
            let [user, system, reaped_user, reaped_system] = cpu_ticks(&read("stat"));
            ticks += reaped_user + reaped_system;
            if pid != 1 {
                ticks += user + system;
                usage.processes += 1;
                usage.memory += memory(&read("status"));
            }
        }
        usage.cpu_time =
            Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        Ok(usage)
    }
}

/// Fields 14 to 17 of `stat`. Field 2 is the name, in brackets, and may hold anything.
fn cpu_ticks(stat: &str) -> [u64; 4] {
    let mut fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11);
    std::array::from_fn(|_| fields.next().and_then(|it| it.parse().ok()).unwrap_or(0))
}

/// The pages of mapped files are left out, since the system can take those back.
fn memory(status: &str) -> u64 {
    let kilobytes = |line: &str| match line.split_once(':')? {
        ("RssAnon" | "RssShmem" | "VmSwap", size) => size.split_whitespace().next()?.parse().ok(),
        _ => None::<u64>,
    };
    status.lines().filter_map(kilobytes).sum::<u64>() * 1024
}
