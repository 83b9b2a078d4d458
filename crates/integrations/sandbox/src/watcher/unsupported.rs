//! Without Linux's inotify nothing is watched, so everything counts as changed.

use std::{ffi::OsString, path::Path};

use super::Interest;

pub(super) struct Inotify {
    pub(super) max_watches: usize,
}

impl Inotify {
    pub(super) fn open() -> Option<Self> {
        Some(Self { max_watches: 0 })
    }

    pub(super) fn add(&self, _: &Path, _: Interest) -> Option<i32> {
        None
    }

    pub(super) fn remove(&self, _: i32) {}

    pub(super) fn events(&self) -> Option<Vec<(i32, Option<OsString>)>> {
        None
    }
}
