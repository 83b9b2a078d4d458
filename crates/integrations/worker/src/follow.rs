//! Reading a session's events in order: those that are stored, and then each new one.

use std::{collections::VecDeque, sync::Arc};

use futures_util::{Stream, stream::try_unfold};
use hames_kernel::seams::ops::StoreError;
use hames_store::queue::Queue;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    error::Error,
    event::{self, Event, Numbered},
    hub::{Hub, Latest},
};

/// How many stored chunks are read at a time.
const PAGE: usize = 64;

/// The next stored events after some number.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) events: Numbered,
    is_last: bool,
    /// The number of the last event that was passed or read; 0 if the log ends before the page.
    reached: u64,
}

pub(crate) async fn page(queue: &Queue, key: &str, after: u64) -> Result<Page, Error> {
    let mut page = Page::default();
    // A whole page may have been erased.
    while page.events.is_empty() && !page.is_last {
        let chunks = queue.events(key, after.max(page.reached), PAGE).await?;
        for chunk in &chunks {
            page.events.extend(event::decode(chunk)?.into_iter().filter(|it| it.0 > after));
            page.reached = chunk.last;
        }
        page.is_last = chunks.len() < PAGE;
    }
    Ok(page)
}

pub(crate) async fn last_event(queue: &Queue, key: &str) -> Result<u64, Error> {
    Ok(queue.progress(&[key]).await?.first().map_or(0, |it| it.last_event))
}

pub(crate) fn follow(
    hub: Arc<Hub>,
    key: String,
    after: u64,
) -> impl Stream<Item = Result<(u64, Event), Error>> {
    let follower =
        Follower { hub, key, after, latest: None, ready: VecDeque::new(), is_level: false };
    try_unfold(follower, async |mut follower| Ok(Some((follower.next().await?, follower))))
}

struct Follower {
    hub: Arc<Hub>,
    key: String,
    /// The number of the last event that was given out.
    after: u64,
    latest: Option<watch::Receiver<Latest>>,
    ready: VecDeque<(u64, Event)>,
    /// Whether the store had nothing more, when `latest` was last looked at.
    is_level: bool,
}

impl Follower {
    async fn next(&mut self) -> Result<(u64, Event), Error> {
        loop {
            if let Some(next) = self.ready.pop_front() {
                self.after = next.0;
                return Ok(next);
            }
            // Watching starts before the first read, so that nothing falls between them.
            let latest = self.latest.get_or_insert_with(|| self.hub.watch_events(&self.key));
            if self.is_level {
                // The hub keeps the sender while it has a receiver.
                _ = latest.changed().await;
                let (handed, after) = (latest.borrow_and_update().events.clone(), self.after);
                if let Some(events) =
                    handed.filter(|it| it.first().is_some_and(|it| it.0 == after + 1))
                {
                    self.ready.extend(events.iter().cloned());
                    continue;
                }
            }
            self.read().await?;
        }
    }

    async fn read(&mut self) -> Result<(), Error> {
        let (queue, key, after) = (self.hub.queue.clone(), self.key.clone(), self.after);
        // In a task, or a stream that is left unpolled in mid-read would keep SQLite's one connection.
        let reading = tokio::spawn(async move {
            match page(&queue, &key, after).await? {
                page if page.reached >= after => Ok(page),
                _ => Err(Error::Cursor { after, last: last_event(&queue, &key).await? }),
            }
        });
        let read = AbortOnDropHandle::new(reading).await;
        let Page { events, is_last, .. } =
            read.map_err(|error| StoreError::Failed(error.into()))??;
        (self.ready, self.is_level) = (events.into(), is_last);
        Ok(())
    }
}
