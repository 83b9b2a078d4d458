//! What the processes in the sandbox use together, read from its own `/proc`.

use std::{fs, io, path::Path, time::Duration};

use crate::plan::Plan;

/// The pages of mapped files are left out, since the system can take those back.
const WHOLES: [&str; 3] = ["RssAnon", "RssShmem", "VmSwap"];
const SHARES: [&str; 3] = ["Pss_Anon", "Pss_Shmem", "SwapPss"];

#[derive(Default)]
pub(super) struct Usage {
    pub(super) processes: usize,
    pub(super) memory: u64,
    pub(super) cpu_time: Duration,
}

impl Usage {
    /// The quick count has a page that is shared after a `fork` once for each process, so it only says when to count
    /// with care.
    pub(super) fn measure(plan: &Plan) -> io::Result<Self> {
        let quick = Self::count(plan, false)?;
        if quick.memory > plan.limits.memory { Self::count(plan, true) } else { Ok(quick) }
    }

    fn count(plan: &Plan, by_share: bool) -> io::Result<Self> {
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
                // A process can keep its shares from being read.
                let share = by_share.then(|| memory(&read("smaps_rollup"), SHARES)).flatten();
                usage.memory += share.or_else(|| memory(&read("status"), WHOLES)).unwrap_or(0);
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

/// The sum of some fields of a table in kilobytes, if it has any of them.
fn memory(table: &str, fields: [&str; 3]) -> Option<u64> {
    let bytes = |line: &str| {
        let (_, size) = line.split_once(':').filter(|(field, _)| fields.contains(field))?;
        Some(size.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    table.lines().filter_map(bytes).reduce(|sum, more| sum + more)
}
