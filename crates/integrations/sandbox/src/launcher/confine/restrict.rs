//! What process 1 gives up for itself and the command: capabilities, files and system calls.

use std::{collections::BTreeMap, error::Error, path::Path};

use landlock::{
    ABI, Access as _, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    path_beneath_rules,
};
use rustix::{
    process::DumpableBehavior,
    thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::plan::{Access, Plan};

/// On an older kernel Landlock enforces fewer of this version's rights, and the mounts cover the others.
const LANDLOCK: ABI = ABI::V5;

/// On x86-64, this bit marks a second number for each system call.
const X32: i64 = 0x4000_0000;

pub(super) fn drop_privileges() -> rustix::io::Result<()> {
    // Otherwise root would get its capabilities back at each `exec`.
    let no_root = CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED;
    thread::set_capabilities_secure_bits(no_root)?;
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    // Keeps the command from tracing process 1, or opening its socket to the host.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

/// Landlock also forbids any further mount, and a write to a pipe or device on a read-only mount.
pub(super) fn files(plan: &Plan) -> Result<(), Box<dyn Error>> {
    let granted = |wanted| {
        plan.grants.iter().filter(move |(_, access)| **access == wanted).map(|(path, _)| &**path)
    };
    let readable = granted(Access::Read).chain([Path::new("/proc")]);
    let writable = granted(Access::Write).chain(["/tmp", "/dev"].map(Path::new));
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(LANDLOCK)))?
        .restrict_self()?;
    match status.ruleset {
        RulesetStatus::NotEnforced => Err("this kernel lacks it, or it is not in `lsm=`".into()),
        _ => Ok(()),
    }
}

/// Closes the ways out that no namespace covers.
pub(super) fn system_calls() -> Result<(), Box<dyn Error>> {
    let argument = |index, test, value: libc::c_int| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64)
    };
    // A Unix socket in a granted folder leads to a process outside, and a virtual machine's socket to its host.
    let namespaced = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = namespaced.map(|family| argument(0, SeccompCmpOp::Ne, family));
    let other_family = SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?;
    // One of a pair of datagram sockets can still send to any address. For Unix sockets, raw means datagram.
    let of_type = |kind| SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?]);
    let mut refused = BTreeMap::from([
        (libc::SYS_socket, vec![other_family]),
        (libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]),
        // It can open sockets without a system call.
        (libc::SYS_io_uring_setup, vec![]),
        // The user's keyrings and the kernel's log.
        (libc::SYS_add_key, vec![]),
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_request_key, vec![]),
        (libc::SYS_syslog, vec![]),
    ]);
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let (refusal, processor) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH);
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, processor.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
