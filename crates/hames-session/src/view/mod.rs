//! What one agent's model sees, and how compaction changes it.

mod candidates;
mod item;
mod refusal;
mod shrink;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

pub use candidates::{Candidate, Keep};
use hames_protocol::{
    Message, Messages, Size, ToolSpec,
    run::{BodyKind, Clearing, Ledger, Source},
};
pub(crate) use item::{Item, Kind};
use serde::{Deserialize, Serialize};

/// The name of the built-in tool that reads back what was cleared or cut. It is offered once anything has been.
pub const READ_BACK: &str = "read_back";

/// What one agent's model sees: a system prompt, tools, and messages, some of which have given way to markers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    system: Arc<str>,
    tools: Arc<[ToolSpec]>,
    #[serde(with = "hames_protocol::terse::packed")]
    pub(crate) items: Vec<Item>,
    /// The message of each item. Requests share this list, which spares the adapter from encoding it all again.
    #[serde(skip)]
    pub(crate) messages: Messages,
    pub(crate) ledger: Ledger,
    /// The last context under each key, while the model can still see it.
    context: BTreeMap<String, Context>,
    pub(crate) abridged: bool,
    system_size: Size,
    items_size: Size,
    /// How many tokens the provider last counted above our estimate.
    surplus: u64,
    /// The entry at which a run last ended on a request that was refused as invalid.
    pub(crate) refused_at: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Context {
    id: u64,
    /// The entry from which on its key has been provided without a break.
    since: u64,
    message: Message,
    pinned: bool,
}

impl View {
    /// The size of the next request, by our own count alone.
    pub fn estimate(&self) -> Size {
        self.system_size + self.items_size
    }

    /// That estimate, with whatever more the provider last counted.
    pub fn size(&self) -> Size {
        self.estimate() + Size { tokens: self.surplus, ..Size::default() }
    }

    /// Whether anything was cleared or cut, so that there is something to read back.
    pub fn is_abridged(&self) -> bool {
        self.abridged
    }

    /// Its tools, if they and its system prompt equal these. Equal schemas may differ in the order of their keys.
    pub fn tools_if_same(&self, system: &str, tools: &[ToolSpec]) -> Option<Arc<[ToolSpec]>> {
        (*self.system == *system && *self.tools == *tools).then(|| self.tools.clone())
    }

    /// Whether `message` is the latest context under `key`, and is pinned if it must be.
    pub fn has_context(&self, key: &str, message: &Message, pinned: bool) -> bool {
        self.context.get(key).is_some_and(|it| it.message == *message && (it.pinned || !pinned))
    }

    /// Whether all that a plan names is still in view.
    pub fn has_all(&self, plan: &[Clearing]) -> bool {
        let ids: HashSet<_> = self.items.iter().map(|item| item.id).collect();
        plan.iter().all(|clearing| ids.contains(&clearing.id))
    }

    /// The keys of the context that is in view and not pinned.
    pub fn context_keys(&self) -> Vec<String> {
        self.context.iter().filter(|(_, it)| !it.pinned).map(|(key, _)| key.clone()).collect()
    }

    /// Whether all that has come since the last reply is reports of children.
    pub fn has_only_new_reports(&self) -> bool {
        let is_report = |item: &Item| matches!(item.kind, Kind::Added(Source::Signal { .. }));
        !self.unseen().is_empty() && self.unseen().iter().all(is_report)
    }

    /// What the model has not replied to.
    pub(crate) fn unseen(&self) -> &[Item] {
        self.items.rsplit(|item| matches!(item.kind, Kind::Reply)).next().unwrap_or_default()
    }

    /// Each reply with its results, and each other message by itself.
    fn rounds(&self) -> impl DoubleEndedIterator<Item = &[Item]> {
        self.items.chunk_by(|_, next| matches!(next.kind, Kind::Result { .. }))
    }

    /// An estimate, with its share of whatever more the provider counted.
    fn as_counted(&self, size: Size) -> Size {
        let share = size.tokens as f64 / self.estimate().tokens.max(1) as f64;
        size + Size { tokens: (self.surplus as f64 * share) as u64, ..Size::default() }
    }

    pub(crate) fn push(&mut self, item: Item) {
        self.items_size = self.items_size + item.size;
        self.messages.push(item.message.clone());
        self.items.push(item);
    }

    pub(crate) fn remove(&mut self, id: u64) {
        self.items.retain(|item| item.id != id);
        self.recount();
    }

    pub(crate) fn note_context(&mut self, id: u64, key: &str, message: &Message, pinned: bool) {
        let since = self.context.get(key).map_or(id, |earlier| earlier.since);
        self.context.insert(key.into(), Context { id, since, message: message.clone(), pinned });
    }

    /// Whether `key` has been provided ever since entry `id`.
    pub(crate) fn is_provided(&self, key: &str, id: u64) -> bool {
        self.context.get(key).is_some_and(|it| it.since <= id)
    }

    pub(crate) fn withdraw_context(&mut self, key: &str) {
        let source = Source::Context { key: key.into(), pinned: false };
        self.items.retain(|item| !matches!(&item.kind, Kind::Added(it) if *it == source));
        self.context.remove(key);
        self.edited();
    }

    /// Puts a `summary` just before the ledger, which takes the place of these messages.
    pub(crate) fn condense(&mut self, ids: &[u64], summary: Item) -> Option<()> {
        self.compact(
            &ids.iter().map(|&id| Clearing { id, kind: BodyKind::Shell }).collect::<Vec<_>>(),
        )?;
        let ledger = self.items.iter().position(|item| matches!(item.kind, Kind::Ledger));
        self.items.insert(ledger.unwrap_or(self.items.len()), summary);
        self.recount();
        Some(())
    }

    /// Learns from the provider's count. A lower one is not believed: some servers truncate in silence.
    pub(crate) fn calibrate(&mut self, prompt_tokens: u64) {
        self.surplus = prompt_tokens.saturating_sub(self.estimate().tokens);
    }

    pub(crate) fn set_system(&mut self, system: &Arc<str>, tools: &Arc<[ToolSpec]>) {
        (self.system, self.tools) = (system.clone(), tools.clone());
        self.system_size = Size::of_system(system, tools);
        self.edited();
    }

    pub(crate) fn mark_oversized(&mut self) {
        let unseen = self.unseen().len();
        self.items.iter_mut().rev().take(unseen).for_each(|item| item.oversized = true);
    }

    /// Goes back to an `earlier` view, but remembers which context has been provided since.
    pub(crate) fn restore(&mut self, earlier: Self) {
        let later = std::mem::replace(self, earlier);
        self.context.extend(later.context);
        self.recount();
    }

    /// Applies a plan. `None`, with nothing changed, if it names an entry that is not here.
    pub(crate) fn compact(&mut self, clearings: &[Clearing]) -> Option<()> {
        let places =
            self.items.iter().enumerate().filter(|(_, it)| !matches!(it.kind, Kind::Ledger));
        let places: HashMap<u64, usize> = places.map(|(place, item)| (item.id, place)).collect();
        let places: Option<Vec<usize>> =
            clearings.iter().map(|clearing| places.get(&clearing.id).copied()).collect();

        let before = self.estimate().tokens.max(1);
        let mut removed = HashSet::new();
        for (clearing, place) in clearings.iter().zip(places?) {
            if matches!(clearing.kind, BodyKind::Shell | BodyKind::Message) {
                removed.insert(clearing.id);
            } else if let Some(cleared) = self.items[place].cleared(clearing.kind) {
                self.items[place] = cleared;
            }
        }
        self.move_to_ledger(&removed);
        let touched = clearings.iter().filter(|it| !matches!(it.kind, BodyKind::Tail(_)));
        let touched: HashSet<u64> = touched.map(|clearing| clearing.id).collect();
        self.context.retain(|_, it| !touched.contains(&it.id));
        self.abridged = true;
        self.edited();
        let share = self.estimate().tokens as f64 / before as f64;
        self.surplus = (self.surplus as f64 * share) as u64;
        Some(())
    }

    /// Replaces these messages, and the results of their calls, with the ledger, which stands where the last stood.
    fn move_to_ledger(&mut self, ids: &HashSet<u64>) {
        if ids.is_empty() {
            return;
        }
        let (mut leaves, mut place, mut last_id) = (false, 0, 0);
        for item in std::mem::take(&mut self.items) {
            if !matches!(item.kind, Kind::Result { .. }) {
                leaves = matches!(item.kind, Kind::Ledger) || ids.contains(&item.id);
            }
            if leaves {
                item.message.tool_calls().for_each(|call| self.ledger.add(&call.name, item.id));
                (place, last_id) = (self.items.len(), last_id.max(item.id));
            } else {
                self.items.push(item);
            }
        }
        self.items.insert(place, Item::ledger(last_id, &self.ledger));
    }

    /// Providers bind reasoning to all that came before it, so an edit voids it for good.
    pub(crate) fn edited(&mut self) {
        self.unseal(Message::unbound);
    }

    pub(crate) fn unseal(&mut self, unsealed: impl Fn(&Message) -> Message) {
        for item in self.items.iter_mut().filter(|item| matches!(item.kind, Kind::Reply)) {
            item.message = unsealed(&item.message);
        }
        self.recount();
    }

    pub(crate) fn recount(&mut self) {
        self.items.iter_mut().for_each(|item| item.size = Size::of(&item.message));
        self.messages = self.items.iter().map(|item| item.message.clone()).collect();
        self.items_size = self.items.iter().map(|item| item.size).sum();
    }
}
