//! Wakes this process's followers and workers when a session changes, here or in another process.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use hames_store::queue::{Notice, Queue};
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::event::Numbered;

/// The latest that is known of a session's events.
#[derive(Clone, Debug, Default)]
pub(crate) struct Latest {
    last: u64,
    /// The events that this process has just stored. Without them, a follower must read the store.
    pub(crate) events: Option<Arc<Numbered>>,
}

#[derive(Debug)]
pub(crate) struct Hub {
    pub(crate) queue: Queue,
    pub(crate) poll: Duration,
    watchers: Arc<Watchers>,
    /// Listens and polls, from the first watch on.
    task: OnceLock<AbortOnDropHandle<()>>,
}

#[derive(Debug, Default)]
struct Watchers {
    followers: Mutex<HashMap<String, watch::Sender<Latest>>>,
    /// The sessions that are held here, each with how many inputs it has been sent, if a poll has said so.
    holders: Mutex<HashMap<String, watch::Sender<Option<u64>>>>,
    engines: watch::Sender<()>,
    notices: Mutex<Notices>,
}

/// Whether notices can be relied on to wake followers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Notices {
    /// They are not known to arrive.
    #[default]
    Unheard,
    /// They arrive now, but one more poll must find what came before.
    Behind,
    /// They tell of every change since the last poll.
    Level,
}

impl Hub {
    pub(crate) fn new(queue: Queue, poll: Duration) -> Self {
        Self { queue, poll, watchers: Arc::default(), task: OnceLock::new() }
    }

    /// Changes when the session has new events.
    pub(crate) fn watch_events(&self, key: &str) -> watch::Receiver<Latest> {
        self.started().followers.lock().entry(key.into()).or_default().subscribe()
    }

    /// Changes when a session that is held here may have new inputs.
    pub(crate) fn watch_inputs(&self, key: &str) -> watch::Receiver<Option<u64>> {
        self.started().holders.lock().entry(key.into()).or_default().subscribe()
    }

    /// Changes when any session may have become due.
    pub(crate) fn watch_work(&self) -> watch::Receiver<()> {
        self.started().engines.subscribe()
    }

    /// Announces an input that has been stored.
    pub(crate) fn sent(&self, key: &str) {
        self.watchers.sent(key);
    }

    /// Hands the session's followers events that have been stored.
    pub(crate) fn publish(&self, key: &str, events: Numbered) {
        if let Some((latest, &(last, _))) =
            self.watchers.followers.lock().get(key).zip(events.last())
        {
            latest.send_replace(Latest { last, events: Some(events.into()) });
        }
    }

    fn started(&self) -> &Watchers {
        self.task.get_or_init(|| {
            let (queue, watchers, every) = (self.queue.clone(), self.watchers.clone(), self.poll);
            AbortOnDropHandle::new(tokio::spawn(async move {
                let polling = async {
                    loop {
                        sleep(every).await;
                        watchers.poll(&queue).await;
                    }
                };
                let listening = queue.listen(|it| watchers.hear(it), |all| watchers.hears_all(all));
                tokio::join!(listening, polling);
            }))
        });
        &self.watchers
    }
}

impl Watchers {
    fn sent(&self, key: &str) {
        self.holders.lock().get(key).map(|sent| sent.send_replace(None));
        self.engines.send_replace(());
    }

    fn hear(&self, notice: Notice) {
        for key in &notice.keys {
            if notice.is_input {
                self.sent(key);
            } else if let Some(latest) = self.followers.lock().get(key) {
                latest.send_modify(|latest| latest.events = None);
            }
        }
    }

    fn hears_all(&self, hears_all: bool) {
        match hears_all {
            true => _ = self.shift(Notices::Unheard, Notices::Behind),
            false => *self.notices.lock() = Notices::Unheard,
        }
    }

    /// Changes the state of notices if it is `from`, and returns what it was.
    fn shift(&self, from: Notices, to: Notices) -> Notices {
        let mut notices = self.notices.lock();
        let next = if *notices == from { to } else { *notices };
        std::mem::replace(&mut notices, next)
    }

    /// Finds what no notice announced, with one query for all that may have missed one.
    async fn poll(&self, queue: &Queue) {
        let is_level = self.shift(Notices::Behind, Notices::Level) == Notices::Level;
        // This process hears no notice of its own, and the last write of a holder may have been stored unacknowledged.
        let was_held: HashSet<_> = self.holders.lock().keys().cloned().collect();
        let (held, mut followed) = (watched(&self.holders), watched(&self.followers));
        // The followers of a session that is held here are handed its events.
        followed.retain(|key| !self.holders.lock().contains_key(key));
        followed.retain(|key| !is_level || was_held.contains(key));
        if held.is_empty() && followed.is_empty() {
            return;
        }
        let Ok(found) = queue.progress(&Vec::from_iter(held.iter().chain(&followed))).await else {
            self.shift(Notices::Level, Notices::Behind);
            return;
        };
        let found: HashMap<_, _> = found.iter().map(|it| (&it.key, it)).collect();
        for key in &held {
            if let Some((sent, now)) = self.holders.lock().get(key).zip(found.get(key)) {
                sent.send_if_modified(|sent| sent.replace(now.sent) != Some(now.sent));
            }
        }
        for key in &followed {
            let last = found.get(key).map_or(0, |now| now.last_event);
            if let Some(latest) =
                self.followers.lock().get(key).filter(|it| it.borrow().last != last)
            {
                latest.send_replace(Latest { last, events: None });
            }
        }
    }
}

/// Forgets the keys that nobody watches any longer, and returns the others.
fn watched<T>(watchers: &Mutex<HashMap<String, watch::Sender<T>>>) -> Vec<String> {
    let mut watchers = watchers.lock();
    watchers.retain(|_, sender| !sender.is_closed());
    watchers.keys().cloned().collect()
}
