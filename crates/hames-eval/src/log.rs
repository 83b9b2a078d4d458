use std::collections::VecDeque;

use parking_lot::Mutex;

/// The latest requests, and a count of them all.
#[derive(Debug)]
pub(crate) struct Log<T>(Mutex<Inner<T>>);

#[derive(Debug)]
struct Inner<T> {
    entries: VecDeque<T>,
    limit: usize,
    count: usize,
}

impl<T: Clone> Log<T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Mutex::new(Inner { entries: VecDeque::new(), limit, count: 0 }))
    }

    pub(crate) fn push(&self, entry: T) {
        let mut log = self.0.lock();
        log.count += 1;
        log.entries.push_back(entry);
        if log.entries.len() > log.limit {
            log.entries.pop_front();
        }
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().entries.iter().cloned().collect()
    }

    pub(crate) fn last(&self) -> Option<T> {
        self.0.lock().entries.back().cloned()
    }

    pub(crate) fn count(&self) -> usize {
        self.0.lock().count
    }
}
