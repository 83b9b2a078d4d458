//! Sorts fragments into calls. Servers leave out or repeat any of index, id and name, so no one of them decides.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{
    balance::{Balance, State},
    wire::CallDelta,
};
use crate::{
    codec::{
        json::Json,
        text::{Slot, Text},
    },
    emitter::Emitter,
    sealed::{Origin, Sealed},
};

#[derive(Default)]
pub(super) struct Calls {
    all: Vec<Call>,
    latest_by_index: BTreeMap<i64, usize>,
    latest_by_id: HashMap<String, usize>,
}

#[derive(Default)]
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    /// Opened once the name is known. Until then arguments wait in `early`.
    slot: Option<Slot>,
    early: Text,
    balance: Balance,
    extra: Option<String>,
    /// Its name came again with no arguments: an echo, or the start of another call of the same tool.
    named_again: bool,
}

/// An empty field is one that the server left out.
struct Fragment {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: Text,
}

impl Fragment {
    fn opens_an_object(&self) -> bool {
        self.arguments.as_bytes().trim_ascii_start().starts_with(b"{")
    }
}

/// What a fragment is to the call that it points at.
enum Relation {
    Continues,
    EndsName,
    Repeats,
    /// The call's `{}` only held the place of these arguments.
    Replaces,
    /// It starts another call.
    Follows,
    /// It holds the arguments of another call, whose name and id came just before.
    FollowsAsNamed,
}

impl Calls {
    /// `whole` says that each fragment is a call of its own. Returns whether this one added to the reply.
    pub(super) fn push(&mut self, delta: CallDelta<'_>, whole: bool, out: &mut Emitter) -> bool {
        if delta.function.is_none() && delta.custom.is_some() {
            return false;
        }
        let function = delta.function.unwrap_or_default();
        let mut new = Fragment {
            index: delta.index,
            id: delta.id.unwrap_or_default(),
            name: function.name.unwrap_or_default(),
            arguments: function.arguments.unwrap_or_default(),
        };
        let is_blank = new.id.is_empty() && new.name.is_empty() && new.arguments.is_empty();
        if is_blank && delta.extra_content.is_none() {
            return false;
        }

        let known = if whole { None } else { self.find(&new, out) };
        let known = known.filter(|&at| self.all[at].takes(&mut new, out));
        let Fragment { index, id, name, arguments } = new;
        let adds = known.is_none() || !arguments.is_empty();
        let at = known.unwrap_or_else(|| {
            out.charge(size_of::<Call>());
            self.all.push(Call { index, ..Call::default() });
            self.latest_by_index.extend(index.map(|index| (index, self.all.len() - 1)));
            self.all.len() - 1
        });
        let call = &mut self.all[at];
        if call.id.is_empty() && !id.is_empty() {
            out.charge(id.len());
            self.latest_by_id.insert(id.clone(), at);
            call.id = id;
        }
        if let Some(extra) = delta.extra_content {
            out.charge(extra.get().len());
            call.extra = Some(Json::text(|json| json.field("extra_content", extra)));
        }
        if call.slot.is_none() && !name.is_empty() {
            call.name = name;
            call.slot = Some(call.open(out));
        }
        match &mut call.slot {
            Some(slot) => slot.push(arguments, out),
            None if out.charge(arguments.as_bytes().len()) => call.early.append(&arguments),
            None => {}
        }
        adds
    }

    /// The call that a fragment points at.
    fn find(&mut self, new: &Fragment, out: &mut Emitter) -> Option<usize> {
        let by_id = if new.id.is_empty() { None } else { self.latest_by_id.get(&new.id).copied() };
        let last = self.all.len().checked_sub(1);
        let Some(index) = new.index else { return by_id.or(last) };
        let found = by_id.filter(|&at| self.all[at].index.is_none_or(|own| own == index));
        found.or_else(|| self.latest_by_index.get(&index).copied()).or_else(|| {
            // Bare arguments under a new index belong to the call that is waiting for them.
            let at = last.filter(|_| new.id.is_empty() && new.name.is_empty())?;
            let call = &mut self.all[at];
            if call.is_whole(out) || new.opens_an_object() && !call.is_blank(out) {
                return None;
            }
            out.charge(size_of::<(i64, usize)>());
            self.latest_by_index.insert(index, at);
            Some(at)
        })
    }

    /// Whether some call may have been cut. One with no arguments is finished if another follows it, or if the
    /// server has `vouched` for the end of the reply.
    pub(super) fn any_unfinished(&mut self, vouched: bool, out: &mut Emitter) -> bool {
        let count = self.all.len();
        self.all.iter_mut().enumerate().any(|(at, call)| {
            let ended = call.slot.is_some() && (vouched || at + 1 < count);
            !(call.is_whole(out) || ended && call.is_blank(out))
        })
    }

    pub(super) fn end(self, origin: &Origin, out: &mut Emitter) {
        for mut call in self.all {
            let slot = call.slot.take().unwrap_or_else(|| call.open(out));
            slot.end(call.extra.map(|extra| Sealed::new(origin, extra)), out);
        }
    }
}

impl Call {
    fn open(&mut self, out: &mut Emitter) -> Slot {
        let mut slot = Slot::new(out.start_call(&self.id, &self.name));
        slot.push(std::mem::take(&mut self.early), out);
        slot
    }

    fn arguments<'a>(&self, out: &'a mut Emitter) -> &'a str {
        self.slot.as_ref().and_then(|slot| out.arguments(slot.index)).map_or("", |text| text)
    }

    fn state(&mut self, out: &mut Emitter) -> State {
        let text = self.arguments(out);
        self.balance.state(text)
    }

    fn is_blank(&mut self, out: &mut Emitter) -> bool {
        self.state(out) == State::Blank
    }

    fn is_whole(&mut self, out: &mut Emitter) -> bool {
        self.state(out) == State::Closed
    }

    /// Whether a fragment that points at this call belongs to it. Either way, makes it ready to be appended.
    fn takes(&mut self, new: &mut Fragment, out: &mut Emitter) -> bool {
        let relation = self.relation(new, out);
        if !new.arguments.is_empty() || !new.name.is_empty() {
            self.named_again = new.arguments.is_empty() && !self.is_blank(out);
        }
        match (relation, &self.slot) {
            (Relation::Follows, _) => return false,
            (Relation::FollowsAsNamed, _) => {
                (new.id, new.name) = (self.id.clone(), self.name.clone());
                return false;
            }
            (Relation::Repeats, _) => new.arguments = Text::default(),
            (Relation::EndsName, Some(slot)) => {
                out.extend_name(slot.index, &new.name);
                self.name.push_str(&new.name);
            }
            (Relation::Replaces, Some(slot)) => {
                _ = out.arguments(slot.index).map(String::clear);
                self.balance = Balance::default();
            }
            _ => {}
        }
        true
    }

    fn relation(&mut self, new: &Fragment, out: &mut Emitter) -> Relation {
        let differs = |new: &str, own: &str| !new.is_empty() && !own.is_empty() && new != own;
        let (named, opens) = (!new.name.is_empty(), new.opens_an_object());
        if differs(&new.name, &self.name) {
            // A server that gave this call an id would give the next one an id too.
            let same = !self.id.is_empty() && new.id.is_empty() && self.is_blank(out);
            return if same { Relation::EndsName } else { Relation::Follows };
        }
        if differs(&new.id, &self.id) {
            let starts = opens || new.arguments.as_bytes().trim_ascii().is_empty();
            let follows = starts && (named || self.is_whole(out));
            return if follows { Relation::Follows } else { Relation::Continues };
        }
        if !opens || !self.is_whole(out) {
            return Relation::Continues;
        }
        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json).ok();
        let own = self.arguments(out).trim();
        let repeats =
            parse(new.arguments.as_bytes()).is_some_and(|new| Some(new) == parse(own.as_bytes()));
        match (named, new.id.is_empty()) {
            // With no id, nothing tells a repeat from a second call that is just like the first.
            (true, true) => Relation::Follows,
            (false, _) if self.named_again => Relation::FollowsAsNamed,
            _ if repeats => Relation::Repeats,
            _ if own == "{}" => Relation::Replaces,
            (true, false) => Relation::Follows,
            (false, _) => Relation::Continues,
        }
    }
}
