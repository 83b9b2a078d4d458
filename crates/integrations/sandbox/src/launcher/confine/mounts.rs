//! The sandbox's own root folder, which holds only what was granted.
//!
//! Landlock alone would leave the modes, owners and times of all files open to change, and cannot protect one entry of
//! a writable folder. A file that is absent or on a read-only mount is safe from both.

use std::{
    collections::BTreeSet,
    ffi::CString,
    fs, io,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags},
    io::Errno,
    mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags},
};

use crate::{
    launcher::OrCannot,
    plan::{Access, Plan},
    system,
};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const DEVICE_LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "/dev/pts/ptmx"),
    ("/dev/shm", "/tmp"),
];
/// What hidden entries are covered with.
const COVERS: &str = "/dev/sandbox";
const EMPTY_FILE: &str = "/dev/sandbox/empty";
const CLOSED_FOLDER: &str = "/dev/sandbox/closed";

pub(super) fn build_root(plan: &Plan) -> Result<(), String> {
    if plan.grants.contains_key(Path::new("/")) {
        return Err("the sandbox cannot be granted the whole of `/`".into());
    }
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).or_cannot("mount, which AppArmor may forbid")?;
    let mount_points = system::mount_points().or_cannot("list the mounts")?;

    // Each tree is copied while the old root is there, and attached once it has gone, so no link can lead back to it.
    let devices = DEVICES.iter().map(|device| (Path::new(device), Access::Read));
    let granted = plan.grants.iter().map(|(path, access)| (path.as_path(), *access));
    let mut trees = Vec::new();
    for (path, access) in devices.chain(granted) {
        let tree = copy_tree(path).or_cannot(format_args!("open {}", path.display()))?;
        trees.push((path, access, tree));
    }
    switch_root(plan).or_cannot("make its root folder")?;
    let scaffolds = scaffolds(plan);
    for folder in &scaffolds {
        mount_new("tmpfs", folder, "mode=755").or_cannot("make its folders")?;
    }
    for (path, access, tree) in trees {
        let attached = attach(&tree, path).and_then(|()| match access {
            Access::Read => make_read_only(path, &mount_points),
            Access::Write => Ok(()),
        });
        attached.or_cannot(format_args!("mount {}", path.display()))?;
    }
    for (link, target) in &plan.links {
        // The link is there already if it is in a granted folder.
        _ = link.parent().map(fs::create_dir_all);
        _ = symlink(target, link);
    }
    for path in plan.protected.iter().chain(&plan.repositories).filter(|path| path.exists()) {
        let protected = mount::mount_bind_recursive(path, path).map_err(io::Error::from);
        protected
            .and_then(|()| make_read_only(path, &mount_points))
            .or_cannot(format_args!("protect {}", path.display()))?;
    }
    make_covers().or_cannot("make its folders")?;
    for path in &plan.hidden {
        let Ok(found) = path.metadata() else { continue };
        let cover = if found.is_dir() { CLOSED_FOLDER } else { EMPTY_FILE };
        mount::mount_bind(cover, path).or_cannot(format_args!("hide {}", path.display()))?;
    }
    pin_folders(plan).or_cannot("keep what is hidden or protected in its place")?;
    let mut finished = scaffolds.iter().map(PathBuf::as_path).chain([Path::new("/")]);
    finished.try_for_each(remount_read_only).or_cannot("make its root folder read-only")
}

/// A detached copy of the mounts at `path`, in which there must be no link.
fn copy_tree(path: &Path) -> rustix::io::Result<OwnedFd> {
    let (flags, no_links) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    let place = rustix::fs::openat2(CWD, path, flags, Mode::empty(), no_links)?;
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    mount::open_tree(
        place,
        "",
        whole | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
    )
}

fn switch_root(plan: &Plan) -> io::Result<()> {
    mount_new("tmpfs", Path::new("/tmp"), "mode=755")?;
    std::env::set_current_dir("/tmp")?;
    // The kernel gives a new `/proc` only while the old one is in view.
    mount_new("proc", Path::new("proc"), "")?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;
    remount_read_only(Path::new("/proc"))?;
    mount_new(
        "tmpfs",
        Path::new("/tmp"),
        &format!("size={}", plan.limits.memory.clamp(1, 1 << 50)),
    )?;
    mount_new("devpts", Path::new("/dev/pts"), "newinstance,ptmxmode=666")?;
    DEVICE_LINKS.iter().try_for_each(|(link, target)| symlink(target, link))
}

/// The folders of `/tmp` that only lead to a grant. They are made read-only, so that a write beside a granted folder
/// fails as it would anywhere else, and does not seem to succeed.
fn scaffolds(plan: &Plan) -> BTreeSet<PathBuf> {
    let is_in_tmp = |folder: &&Path| folder.parent() == Some(Path::new("/tmp"));
    let tops = plan.grants.keys().filter_map(|path| path.ancestors().find(is_in_tmp));
    let is_granted = |top: &Path| top.ancestors().any(|it| plan.grants.contains_key(it));
    tops.filter(|top| !is_granted(top)).map(Path::to_owned).collect()
}

fn mount_new(kind: &str, folder: &Path, options: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    Ok(mount::mount(kind, folder, kind, MountFlags::NOSUID, &*CString::new(options)?)?)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir() {
        fs::create_dir_all(path)?;
    } else if !path.exists() {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::File::create(path)?;
    }
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// They are read-only, and so is each mount of them.
fn make_covers() -> io::Result<()> {
    fs::create_dir(COVERS)?;
    fs::write(EMPTY_FILE, "")?;
    rustix::fs::mkdir(CLOSED_FOLDER, Mode::empty())?;
    mount::mount_bind(COVERS, COVERS)?;
    Ok(remount_read_only(Path::new(COVERS))?)
}

/// A hidden or protected entry that moved with its folder would be open to the next process. A folder that something is
/// mounted on cannot be moved, even if that is out of sight. In sight, it would also fail a rename into the folder.
fn pin_folders(plan: &Plan) -> io::Result<()> {
    let can_move = |folder: &&Path| {
        folder.ancestors().skip(1).any(|it| plan.grants.get(it) == Some(&Access::Write))
    };
    let entries = plan.hidden.iter().chain(&plan.protected);
    let entries =
        entries.filter(|path| path.parent().is_some_and(|it| can_move(&it)) && path.exists());
    let folders: BTreeSet<_> =
        entries.flat_map(|path| path.ancestors().skip(1)).filter(can_move).collect();
    if !folders.is_empty() {
        // Each is mounted on the one before.
        folders.iter().try_for_each(|folder| mount::mount_bind_recursive(*folder, COVERS))?;
        mount_new("tmpfs", Path::new(COVERS), "mode=0")?;
        remount_read_only(Path::new(COVERS))?;
    }
    Ok(())
}

/// Makes the mount at `path` read-only, and those within it.
fn make_read_only(path: &Path, mount_points: &[PathBuf]) -> io::Result<()> {
    remount_read_only(path)?;
    for inner in mount_points.iter().filter(|it| it.starts_with(path) && *it != path) {
        match remount_read_only(inner) {
            // A mount that is covered by another, or behind a closed folder, is out of the command's reach too.
            Ok(()) | Err(Errno::ACCESS | Errno::NOENT | Errno::INVAL) => {}
            Err(fault) => return Err(fault.into()),
        }
    }
    Ok(())
}

/// The kernel refuses a remount that would lift a restriction, so each is asked for again.
fn remount_read_only(path: &Path) -> rustix::io::Result<()> {
    let present = rustix::fs::statvfs(path)?.f_flag;
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID;
    flags.set(MountFlags::NODEV, present.contains(StatVfsMountFlags::NODEV));
    flags.set(MountFlags::NOEXEC, present.contains(StatVfsMountFlags::NOEXEC));
    mount::mount_remount(path, flags, "")
}
