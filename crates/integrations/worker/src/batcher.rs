//! Stores the streamed events of all this worker's sessions together, a few times a second, and announces them.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{sync::mpsc, time::sleep};

use crate::tenure::Tenure;

/// How long an event may wait for others, on a quiet worker.
const MIN_WAIT: Duration = Duration::from_millis(20);
/// The wait grows by this for each session of the last batch, which bounds the rows that a worker adds in a second.
const WAIT_PER_SESSION: Duration = Duration::from_micros(500);
const MAX_WAIT: Duration = Duration::from_secs(1);

/// Its task starts with the first event, and ends when it is dropped.
#[derive(Debug, Default)]
pub(crate) struct Batcher(OnceLock<mpsc::UnboundedSender<Arc<Tenure>>>);

impl Batcher {
    /// Has the events of `tenure` stored soon, unless a write to its journal takes them first, and announced.
    pub(crate) fn add(&self, tenure: Arc<Tenure>) {
        let start = || {
            let (sender, receiver) = mpsc::unbounded_channel();
            tokio::spawn(store_batches(receiver));
            sender
        };
        _ = self.0.get_or_init(start).send(tenure);
    }
}

async fn store_batches(mut added: mpsc::UnboundedReceiver<Arc<Tenure>>) {
    let (mut waiting, mut wait) = (Vec::new(), MIN_WAIT);
    while !waiting.is_empty() || added.recv_many(&mut waiting, usize::MAX).await > 0 {
        sleep(wait).await;
        waiting.extend(std::iter::from_fn(|| added.try_recv().ok()));
        let stored = store(&mut waiting).await;
        wait = (WAIT_PER_SESSION * stored as u32).clamp(MIN_WAIT, MAX_WAIT);
    }
}

/// Stores one batch, and returns its size. It leaves in `waiting` the sessions that were in mid-write, and those
/// whose events wait for their journals.
async fn store(waiting: &mut Vec<Arc<Tenure>>) -> usize {
    let (mut batch, mut seen) = (Vec::new(), HashMap::new());
    for tenure in std::mem::take(waiting) {
        if tenure.ended.is_cancelled() {
            continue;
        }
        if let Some(holder) = seen.get(tenure.key()) {
            // Of two claims of one session, the earlier may not know yet that it is lost.
            waiting.extend((*holder != tenure.claim.holder).then_some(tenure));
            continue;
        }
        seen.insert(tenure.key().to_owned(), tenure.claim.holder.clone());
        let Ok(lock) = tenure.writing.clone().try_lock_owned() else {
            waiting.push(tenure);
            continue;
        };
        let sealed = tenure.seal(tenure.saved());
        if tenure.has_unstored() {
            tenure.needs_save.notify_one();
            waiting.push(tenure.clone());
        }
        match sealed {
            Ok(sealed) => batch.push((tenure, sealed, lock)),
            Err(_) => tenure.ended.cancel(),
        }
    }
    let Some(hub) = batch.first().map(|(tenure, ..)| tenure.hub.clone()) else { return 0 };
    let changed: Vec<_> = batch.iter().map(|(tenure, ..)| tenure.key()).collect();
    let chunks =
        batch.iter().filter_map(|(it, sealed, _)| Some((&it.claim, &sealed.as_ref()?.chunk)));
    let kept = hub.queue.append(&Vec::from_iter(chunks), &changed).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "could not store events");
        Vec::new()
    });
    let (kept, size) = (HashSet::<_>::from_iter(kept), batch.len());
    for (tenure, sealed, _lock) in batch {
        let Some(sealed) = sealed else { continue };
        match kept.contains(tenure.key()) {
            true => hub.publish(tenure.key(), sealed.events),
            false => tenure.ended.cancel(),
        }
    }
    size
}
