//! The kernel queues an event before the call that caused it returns. So once a command has ended, reading the queue
//! gives all that it did. See inotify(7).

use std::{
    ffi::{OsStr, OsString},
    fs,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags},
    io::Errno,
};

use super::Interest;

/// Reading must end even while another program keeps writing.
const MAX_EVENTS: usize = 1 << 16;

/// ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, tmpfs and overlayfs, as statfs(2) numbers them. On a network's or a virtual
/// machine's shared folder, a change from the other side makes no event.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0x2fc1_2fc1,
    0xca45_1a4e,
    0x0102_1994,
    0x794c_7630,
];

pub(super) struct Inotify {
    queue: OwnedFd,
    /// An eighth of the user's allowance, which their editor needs too.
    pub(super) max_watches: usize,
}

impl Inotify {
    pub(super) fn open() -> Option<Self> {
        let allowance = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { queue, max_watches: allowance.trim().parse::<usize>().ok()? / 8 })
    }

    /// Fails for a folder that is watched already under another name, since its events could name only one.
    pub(super) fn add(&self, folder: &Path, interest: Interest) -> Option<i32> {
        let content = match interest {
            Interest::Names => WatchFlags::empty(),
            Interest::Content => WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE,
        };
        let names = WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::DELETE;
        let rules = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::MASK_CREATE;
        let is_local = LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::statfs(folder).ok()?.f_type as _));
        is_local.then(|| inotify::add_watch(&self.queue, folder, names | content | rules).ok())?
    }

    /// The watch has gone already if its folder has.
    pub(super) fn remove(&self, watch: i32) {
        _ = inotify::remove_watch(&self.queue, watch);
    }

    /// Each event's watch, with the entry's name unless the event is about the folder itself. `None` if any was lost.
    pub(super) fn events(&self) -> Option<Vec<(i32, Option<OsString>)>> {
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let (mut reader, mut events) = (Reader::new(&self.queue, &mut buffer), Vec::new());
        while events.len() < MAX_EVENTS {
            let event = match reader.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                Err(Errno::AGAIN) => return Some(events),
                _ => break,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into());
            events.push((event.wd(), name));
        }
        None
    }
}
