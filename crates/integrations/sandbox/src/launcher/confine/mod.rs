//! Confinement on Linux. Namespaces decide what exists; Landlock and seccomp, what may be done with it.

mod mounts;
mod restrict;

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    time::Duration,
};

use nix::sched::{CloneFlags, unshare};
use rustix::{
    net::{AddressFamily, SendFlags, SocketType},
    thread::{self, CapabilitySet},
};

use super::{INIT, OrCannot, from_host, own_program, send};
use crate::{
    git::{self, Armed},
    plan::{Listing, PLAN_VARIABLE, Plan, RENEW, Report},
};

/// A host that Ctrl-Z has stopped does not answer. Only the last request is given up, since a late answer to the first
/// would be taken for the last's.
const PATIENCE: Duration = Duration::from_secs(1);

/// Makes the namespaces, starts their process 1, and waits for it. Then it leaves git nothing new to run.
pub(super) fn start_init(plan: &Plan) -> Result<(), String> {
    if fs::read_dir("/proc/self/task").or_cannot("read /proc")?.count() > 1 {
        return Err("`hames_sandbox::init` must be called before any thread starts".into());
    }
    let mut namespaces = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    namespaces.set(CloneFlags::CLONE_NEWNET, !plan.network);
    enter_user_namespace(namespaces).or_cannot(
        "make a user namespace, which a container's profile, AppArmor or the setting \
         `user.max_user_namespaces` may forbid",
    )?;
    if !plan.network {
        start_loopback().or_cannot("start its loopback interface")?;
    }
    pass_on_capabilities().or_cannot("keep its capabilities")?;
    let protected: Vec<_> = plan.protected.iter().filter(|it| it.exists()).cloned().collect();
    let (users, mut inner) = (find_armed(plan, &protected, None), plan.clone());
    inner.repositories.extend(users.iter().map(|it| it.folder.clone()));
    let mut init = Command::new(own_program().or_cannot("find its program")?);
    init.env(PLAN_VARIABLE, serde_json::to_string(&inner).or_cannot("describe itself")?);
    init.arg0(INIT).args(env::args_os().skip(1)).status().or_cannot("start its first process")?;

    // Every process in the sandbox has ended. With its capabilities, this one enters a folder of any mode.
    let mut made = find_armed(plan, &protected, Some(PATIENCE));
    made.retain(|it| users.iter().all(|users| users.identity != it.identity));
    // The innermost come first, as a rename moves what is within.
    let report: String = made.iter().rev().map(Armed::disarm).collect();
    // The host may have stopped reading.
    if !report.is_empty() && rustix::io::ioctl_fionbio(io::stdout(), true).is_ok() {
        _ = io::stdout().write_all(report.as_bytes());
    }
    Ok(())
}

fn find_armed(plan: &Plan, protected: &[PathBuf], patience: Option<Duration>) -> Vec<Armed> {
    if plan.workspaces.is_empty() {
        return Vec::new();
    }
    // The host may have died, or let go of the process.
    let whole = || Listing { unlisted: plan.workspaces.clone(), ..Listing::default() };
    git::find_armed(ask_for_listing(patience).unwrap_or_else(whole), protected)
}

fn ask_for_listing(patience: Option<Duration>) -> Option<Listing> {
    send(&Report::List);
    let mut line = Vec::new();
    BufReader::new(from_host(patience).ok()?).read_until(b'\n', &mut line).ok()?;
    line.retain(|byte| *byte != RENEW);
    serde_json::from_slice(&line).ok()
}

/// Confines process 1, and so all that it starts.
pub(super) fn enter(plan: &Plan) -> Result<(), String> {
    unshare(CloneFlags::CLONE_NEWNS).or_cannot("make a mount namespace")?;
    mounts::build_root(plan)?;
    restrict::drop_privileges().or_cannot("drop its privileges")?;
    restrict::files(plan).or_cannot("use Landlock, which Linux has had since 5.13")?;
    restrict::system_calls().or_cannot("use seccomp")
}

/// The user keeps their own ids there.
fn enter_user_namespace(others: CloneFlags) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | others)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// Process 1 needs these to mount, and an `exec` by anyone but root would drop them.
fn pass_on_capabilities() -> rustix::io::Result<()> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::SETPCAP;
    let mut sets = thread::capabilities(None)?;
    sets.inheritable = needed;
    thread::set_capabilities(None, sets)?;
    needed.iter().try_for_each(|it| thread::configure_capability_in_ambient_set(it, true))
}

/// Lets the sandbox's processes reach each other, as a project's tests often must. See rtnetlink(7).
fn start_loopback() -> rustix::io::Result<()> {
    const LOOPBACK_INDEX: u32 = 1;
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    let request = [
        // `nlmsghdr`: length, type, flags, sequence number and port.
        &32u32.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // `ifinfomsg`: family and type, index, flags, and the mask of flags to change.
        &[0; 4],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &up,
        &up,
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(socket, &request.concat(), SendFlags::empty()).map(drop)
}
