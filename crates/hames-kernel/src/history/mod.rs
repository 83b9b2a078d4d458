//! What one agent's model sees, and how compaction changes it.

mod candidates;
mod item;
mod ledger;
mod size;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use hames_protocol::{Content, Message, Messages, Part, RefusedSeals, ToolSpec};
pub(crate) use item::{Item, Kind};
pub use ledger::{CallSeries, Ledger};
pub use size::Size;

use crate::{BodyKind, Clearing, journal::Source};

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) items: Vec<Item>,
    /// The message of each item. Requests share this list, which spares the adapter from encoding it all again.
    pub(crate) messages: Messages,
    pub(crate) ledger: Ledger,
    /// The last context under each key, while the model can still see it.
    pub(crate) injected: HashMap<String, Injected>,
    /// Whether anything was cleared or cut, so that there is something to read back.
    pub(crate) abridged: bool,
    frame_size: Size,
    items_size: Size,
    /// How many tokens the provider last counted above our estimate.
    surplus: u64,
    /// The entry at which a run last ended on a request that was refused as invalid.
    pub(crate) refused_at: u64,
    /// Itself without what was cleared on suspicion, until a reply shows that the clearing helped.
    uncleared: Option<Box<Self>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Injected {
    pub(crate) id: u64,
    pub(crate) message: Message,
    pub(crate) pinned: bool,
}

impl History {
    pub(crate) fn push(&mut self, item: Item) {
        // Until a reply, an instruction can only be about the attempt to get one.
        if let Some(uncleared) = &mut self.uncleared
            && !matches!(item.kind, Kind::Added(Source::Instruction))
        {
            uncleared.push(item.clone());
        }
        self.items_size = self.items_size + item.size;
        self.messages.push(item.message.clone());
        self.items.push(item);
    }

    /// Takes out a message that was never sent.
    pub(crate) fn remove(&mut self, id: u64) {
        self.items.retain(|item| item.id != id);
        self.recount();
    }

    /// The size by our own count alone.
    pub(crate) fn estimate(&self) -> Size {
        self.frame_size + self.items_size
    }

    pub(crate) fn size(&self) -> Size {
        self.estimate() + Size { tokens: self.surplus, ..Size::default() }
    }

    /// Learns from the provider's count. A lower one is not believed: some servers truncate in silence.
    pub(crate) fn calibrate(&mut self, prompt_tokens: u64) {
        self.surplus = prompt_tokens.saturating_sub(self.estimate().tokens);
    }

    pub(crate) fn reframe(&mut self, system: &Arc<str>, tools: &Arc<[ToolSpec]>) {
        (self.system, self.tools) = (system.clone(), tools.clone());
        self.frame_size = Size::of_frame(system, tools);
        self.edited();
    }

    pub(crate) fn remove_seals(&mut self, refused: &RefusedSeals) {
        for item in &mut self.items {
            item.message = item.message.without(refused);
            item.size = Size::of(&item.message);
        }
        self.uncleared.iter_mut().for_each(|uncleared| uncleared.remove_seals(refused));
        self.recount();
    }

    /// What the model has not replied to.
    fn unseen(&self) -> usize {
        self.items.iter().rposition(|item| matches!(item.kind, Kind::Reply)).map_or(0, |at| at + 1)
    }

    /// Notes that the user's latest words did not fit, so that they cannot block the session for ever.
    pub(crate) fn mark_unsent(&mut self) {
        let unseen = self.unseen();
        for item in self.items[unseen..].iter_mut().filter(|item| item.is_users()) {
            item.kind = Kind::Unsent;
        }
    }

    /// The images and files that no provider has yet accepted. Those that the user or the product chose are
    /// listed only once another prompt has followed them: until then, the error is theirs to see.
    pub(crate) fn untried_media(&self) -> Vec<Clearing> {
        let has_media = |part: &Part| match part {
            Part::ToolResult(result) => {
                result.content.iter().any(|it| matches!(it, Content::Media(_)))
            }
            part => matches!(part, Part::Media(_)),
        };
        let (mut found, mut newer_prompt) = (Vec::new(), false);
        for item in self.items[self.unseen()..].iter().rev() {
            let may_go = newer_prompt || matches!(item.kind, Kind::Result { pinned: false, .. });
            if may_go && item.message.parts().iter().any(has_media) {
                found.push(Clearing { id: item.id, kind: BodyKind::Media });
            }
            newer_prompt |= matches!(item.kind, Kind::Added(Source::Prompt));
        }
        found
    }

    /// What was new in a request that ended a run as invalid, once another prompt has followed it.
    pub(crate) fn refused_text(&self) -> Vec<Clearing> {
        let unseen = &self.items[self.unseen()..];
        let is_new_prompt = |item: &Item| {
            item.id > self.refused_at && matches!(item.kind, Kind::Added(Source::Prompt))
        };
        if !unseen.iter().any(is_new_prompt) {
            return Vec::new();
        }
        let suspects = unseen.iter().filter(|item| item.id < self.refused_at).filter_map(|item| {
            let kind = match item.kind {
                Kind::Added(Source::Prompt | Source::Steering) | Kind::Unsent => BodyKind::Unsent,
                Kind::Added(Source::Instruction | Source::Signal { .. }) => BodyKind::Context,
                Kind::Result { pinned: false, .. } => BodyKind::Result,
                _ => return None,
            };
            item.cleared(kind).map(|_| Clearing { id: item.id, kind })
        });
        suspects.collect()
    }

    /// Makes the edits that follow a trial, to be [confirmed](Self::confirm) or [undone](Self::restore).
    pub(crate) fn begin_trial(&mut self) {
        self.uncleared = self.uncleared.take().or_else(|| Some(Box::new(self.clone())));
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.uncleared.is_some()
    }

    pub(crate) fn confirm(&mut self) {
        self.uncleared = None;
    }

    /// `None` if there is no trial.
    pub(crate) fn restore(&mut self) -> Option<()> {
        let tried = self.uncleared.take().map(|it| std::mem::replace(self, *it))?;
        self.injected.extend(tried.injected);
        Some(())
    }

    /// Applies a plan. `None`, with nothing changed, if it names an entry that is not here.
    pub(crate) fn compact(&mut self, clearings: &[Clearing]) -> Option<()> {
        let places =
            self.items.iter().enumerate().filter(|(_, it)| !matches!(it.kind, Kind::Ledger));
        let places: HashMap<u64, usize> = places.map(|(place, item)| (item.id, place)).collect();
        let places: Option<Vec<usize>> =
            clearings.iter().map(|clearing| places.get(&clearing.id).copied()).collect();

        let before = self.estimate().tokens.max(1);
        let mut folded = HashSet::new();
        for (clearing, place) in clearings.iter().zip(places?) {
            if clearing.kind == BodyKind::Shell {
                folded.insert(clearing.id);
            } else if let Some(cleared) = self.items[place].cleared(clearing.kind) {
                self.items[place] = cleared;
            }
        }
        self.fold(&folded);
        let touched: HashSet<u64> = clearings.iter().map(|clearing| clearing.id).collect();
        self.injected.retain(|_, it| !touched.contains(&it.id));
        self.abridged = true;
        self.edited();
        let share = self.estimate().tokens as f64 / before as f64;
        self.surplus = (self.surplus as f64 * share) as u64;
        Some(())
    }

    /// Replaces whole rounds with the ledger, which stands where the last of them stood.
    fn fold(&mut self, heads: &HashSet<u64>) {
        if heads.is_empty() {
            return;
        }
        let (mut folding, mut place, mut last_id) = (false, 0, 0);
        for item in std::mem::take(&mut self.items) {
            if !matches!(item.kind, Kind::Result { .. }) {
                folding = matches!(item.kind, Kind::Ledger) || heads.contains(&item.id);
            }
            if folding {
                item.message.tool_calls().for_each(|call| self.ledger.add(&call.name, item.id));
                (place, last_id) = (self.items.len(), last_id.max(item.id));
            } else {
                self.items.push(item);
            }
        }
        self.items.insert(place, Item::ledger(last_id, self.ledger.render(last_id)));
    }

    /// Providers bind reasoning to all that came before it, so an edit voids it for good.
    fn edited(&mut self) {
        self.items.iter_mut().for_each(Item::unbind);
        self.recount();
    }

    fn recount(&mut self) {
        self.messages = self.items.iter().map(|item| item.message.clone()).collect();
        self.items_size = self.items.iter().map(|item| item.size).sum();
    }
}
