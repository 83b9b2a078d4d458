//! Checks of how the context changes from one request to the next.

use std::collections::{BTreeMap, HashMap, HashSet};

use hames_kernel::{
    BodyKind, ChildId,
    journal::{Entry, Record, Source},
};
use hames_protocol::{Message, Part, Request, Role};

use super::{Checker, Finding, Place};
use crate::recorded_run::RecordedRun;

/// Each request holds, in order, all the decisions, accepted artifacts and pinned context so far, and all the user's
/// words and every call that the journal does not say have left the view.
#[derive(Clone, Copy, Debug)]
pub struct IdentityKept;

impl Checker for IdentityKept {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let mut records = run.journal.iter().filter(|record| record.child.is_none()).peekable();
        let (mut owed, mut found) = (BTreeMap::new(), Vec::new());
        let (mut before_trial, mut by_hand) = (BTreeMap::new(), Vec::new());
        for (index, (sent, request)) in run.sent().enumerate() {
            while let Some(record) = records.next_if(|record| record.seq < sent) {
                owed.extend(Kept::of(record).map(|kept| (record.seq, kept)));
                match &record.entry {
                    Entry::Retracted { added } => _ = owed.remove(added),
                    Entry::Condensed { ids, .. } => owed.retain(|id, _| !ids.contains(id)),
                    Entry::Rewound { to } => owed.retain(|id, _| id < to),
                    Entry::Suspected => before_trial.clone_from(&owed),
                    Entry::Restored => owed.append(&mut before_trial),
                    // A run compacts just before a request, so a compaction with no request after it is from `Session::clear_where`.
                    Entry::RunStarted => by_hand.drain(..).for_each(|id| _ = owed.remove(&id)),
                    _ => {}
                }
                let Entry::Compacted { clearings } = &record.entry else { continue };
                for clearing in clearings.iter() {
                    match (clearing.kind, owed.get(&clearing.id)) {
                        (BodyKind::Context, _) => by_hand.push(clearing.id),
                        (BodyKind::Shell, Some(Kept::Calls(_)))
                        | (
                            BodyKind::Unsent
                            | BodyKind::Words
                            | BodyKind::Message
                            | BodyKind::Tail(_),
                            Some(Kept::Words(_)),
                        ) => _ = owed.remove(&clearing.id),
                        // Media that a provider refused would block the session for good.
                        (BodyKind::Media, Some(&Kept::Whole(_, message))) => {
                            owed.insert(clearing.id, Kept::Words(message));
                        }
                        _ => {}
                    }
                }
            }
            by_hand.clear();
            // A message that arrives in mid-reply goes after that reply, so order is checked for each role separately.
            let mut places = [request.messages.iter(), request.messages.iter()];
            owed.retain(|seq, kept| {
                let place = &mut places[usize::from(matches!(kept, Kept::Calls(_)))];
                let mut rest = place.clone();
                let is_there = rest.any(|message| kept.is_in(message));
                if is_there {
                    *place = rest;
                } else {
                    let message = format!("lost {} of record {seq}", kept.what());
                    found.push(Finding::new(self, message).at(Place::Request(index)));
                }
                is_there
            });
        }
        found
    }
}

#[derive(Clone, Copy)]
enum Kept<'a> {
    Words(&'a Message),
    /// Its media stay too.
    Whole(&'static str, &'a Message),
    Calls(&'a Message),
}

impl<'a> Kept<'a> {
    fn of(record: &'a Record) -> Option<Self> {
        Some(match &record.entry {
            Entry::Added { source, message } => match source {
                Source::Prompt | Source::Steering => Self::Words(message),
                Source::Decision => Self::Whole("the decision", message),
                Source::Artifact { .. } => Self::Whole("the accepted artifact", message),
                Source::Context { pinned: true, .. } => Self::Whole("the pinned context", message),
                _ => return None,
            },
            Entry::Replied { message, .. } => {
                message.tool_calls().next().map(|_| Self::Calls(message))?
            }
            _ => return None,
        })
    }

    fn what(&self) -> &str {
        match self {
            Self::Words(_) => "the user's words",
            Self::Whole(what, _) => what,
            Self::Calls(_) => "the calls",
        }
    }

    fn is_in(&self, sent: &Message) -> bool {
        // The kernel escapes what would close the tag that it puts around a message.
        let plain = |text: &str| text.replace("<\\/", "</");
        let holds = |part: &Part| match part {
            Part::Text { text, .. } => plain(&sent.text()).contains(&plain(text)),
            Part::Media(_) => matches!(self, Self::Words(_)) || sent.parts().contains(part),
            _ => true,
        };
        match self {
            Self::Words(kept) | Self::Whole(_, kept) => {
                sent == *kept || (sent.role() == Role::User && kept.parts().iter().all(holds))
            }
            Self::Calls(kept) => shells(kept).eq(shells(sent)),
        }
    }
}

fn shells(message: &Message) -> impl Iterator<Item = (&str, &str)> {
    message.tool_calls().map(|call| (call.id.as_str(), call.name.as_str()))
}

/// Compaction clears each body at most once, unless it was put back, and the journal has its original.
#[derive(Clone, Copy, Debug)]
pub struct ClearedOnce;

impl Checker for ClearedOnce {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let (mut originals, mut cleared, mut found) = (HashSet::new(), HashMap::new(), Vec::new());
        let mut trials = HashMap::new();
        for record in &run.journal {
            match &record.entry {
                Entry::Suspected => _ = trials.insert(record.child, record.seq),
                Entry::Restored => {
                    let began = trials.remove(&record.child).unwrap_or(record.seq);
                    cleared
                        .retain(|_, at: &mut &Record| at.child != record.child || at.seq < began);
                }
                Entry::Rewound { to } => cleared.retain(|_, at: &mut &Record| at.seq < *to),
                Entry::Added { .. }
                | Entry::Replied { .. }
                | Entry::Finished { .. }
                | Entry::Answered { .. }
                | Entry::Detached { .. }
                | Entry::Condensed { .. } => {
                    originals.insert((record.child, record.seq));
                }
                Entry::Spawned(_) => _ = originals.insert((Some(ChildId(record.seq)), record.seq)),
                Entry::Compacted { clearings } => found.extend(clearings.iter().filter_map(|it| {
                    let fault = match originals.contains(&(record.child, it.id)) {
                        false => "has no original in the journal",
                        true if cleared.insert(*it, record).is_some() => "was cleared again",
                        true => return None,
                    };
                    let message = format!("the {:?} body of record {} {fault}", it.kind, it.id);
                    Some(Finding::new(self, message).at(Place::Record(record.seq)))
                })),
                _ => {}
            }
        }
        found
    }
}

/// Each request extends the last, as a prompt cache needs, unless the journal records an edit between them.
#[derive(Clone, Copy, Debug, Default)]
pub struct StablePrefix {
    max_edits: Option<usize>,
}

impl StablePrefix {
    /// Also limits the recorded edits (compactions, new instructions or tools), each of which costs the cache.
    pub fn max_edits(edits: usize) -> Self {
        Self { max_edits: Some(edits) }
    }
}

impl Checker for StablePrefix {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let is_edit = |record: &&Record| {
            record.child.is_none()
                && matches!(
                    record.entry,
                    Entry::Framed { .. }
                        | Entry::Compacted { .. }
                        | Entry::Condensed { .. }
                        | Entry::ContextWithdrawn { .. }
                        | Entry::Retracted { .. }
                        | Entry::SealsRefused { .. }
                        | Entry::Rewound { .. }
                        | Entry::Erased { .. }
                )
        };
        let edits: Vec<_> = run.records().iter().filter(is_edit).map(|record| record.seq).collect();
        let edits_before = |seq: u64| edits.partition_point(|edit| *edit < seq);

        let (mut found, mut edited) = (Vec::new(), 0);
        for (index, ((from, last), (to, next))) in (1..).zip(run.sent().zip(run.sent().skip(1))) {
            if edits_before(from) != edits_before(to) {
                edited += 1;
            } else if let Some(what) = change(last, next) {
                let message = format!("{what} changed with no recorded edit");
                found.push(Finding::new(self, message).at(Place::Request(index)));
            }
        }
        if let Some(allowed) = self.max_edits.filter(|allowed| edited > *allowed) {
            let message = format!("edits to the prefix: {edited}; the limit is {allowed}");
            found.push(Finding::new(self, message));
        }
        found
    }
}

fn change(last: &Request, next: &Request) -> Option<String> {
    if last.system != next.system {
        return Some("the system prompt".into());
    }
    if last.tools != next.tools {
        return Some("the tools".into());
    }
    let mut later = next.messages.iter();
    let index = last.messages.iter().position(|message| later.next() != Some(message))?;
    Some(format!("message {index}"))
}
