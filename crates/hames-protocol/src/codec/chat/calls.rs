//! Sorts fragments into calls. Servers leave out or repeat any of index, id and name, so no one of them decides.

use std::collections::{BTreeMap, HashMap};

use serde::de::IgnoredAny;

use super::wire::CallDelta;
use crate::{
    Emitter, Origin, Sealed,
    codec::{
        json::Json,
        text::{Slot, Text},
    },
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
    extra: Option<String>,
}

impl Calls {
    /// `whole` says that each fragment is a call of its own.
    pub(super) fn push(
        &mut self,
        delta: CallDelta<'_>,
        whole: bool,
        out: &mut Emitter,
    ) -> serde_json::Result<()> {
        if delta.function.is_none() && delta.custom.is_some() {
            return Ok(());
        }
        let function = delta.function.unwrap_or_default();
        let (id, name) = (delta.id.unwrap_or_default(), function.name.unwrap_or_default());
        let arguments = match function.arguments.map(|raw| raw.get()) {
            Some(string) if string.starts_with('"') => serde_json::from_str(string)?,
            other => Text::from(other.unwrap_or_default()),
        };
        if id.is_empty() && name.is_empty() && arguments.is_empty() && delta.extra_content.is_none()
        {
            return Ok(());
        }

        let known = self.find(delta.index, &id).filter(|_| !whole);
        let known = known.filter(|&at| !self.all[at].is_followed_by(&id, &name, &arguments, out));
        let at = known.unwrap_or_else(|| {
            out.charge(size_of::<Call>());
            self.all.push(Call { index: delta.index, ..Call::default() });
            self.latest_by_index.extend(delta.index.map(|index| (index, self.all.len() - 1)));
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
        Ok(())
    }

    /// The call that a fragment would continue.
    fn find(&self, index: Option<i64>, id: &str) -> Option<usize> {
        let by_id = if id.is_empty() { None } else { self.latest_by_id.get(id).copied() };
        match index {
            Some(index) => by_id
                .filter(|&at| self.all[at].index.is_none_or(|own| own == index))
                .or_else(|| self.latest_by_index.get(&index).copied()),
            None => by_id.or(self.all.len().checked_sub(1)),
        }
    }

    /// Whether some call's arguments have begun and are not whole.
    pub(super) fn any_unfinished(&self, out: &mut Emitter) -> bool {
        self.all.iter().any(|call| {
            let begun = call.slot.as_ref().and_then(|slot| out.arguments(slot.index));
            begun.is_none_or(|arguments| !arguments.is_empty()) && !call.is_whole(out)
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

    fn is_whole(&self, out: &mut Emitter) -> bool {
        let arguments = self.slot.as_ref().and_then(|slot| out.arguments(slot.index));
        arguments.is_some_and(|text| {
            text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
        })
    }

    /// Whether a fragment that points at this call is really the start of another.
    fn is_followed_by(&self, id: &str, name: &str, arguments: &Text, out: &mut Emitter) -> bool {
        let differs = |new: &str, own: &str| !new.is_empty() && !own.is_empty() && new != own;
        let first = arguments.as_bytes().trim_ascii_start().first();
        let opens = first == Some(&b'{');
        if differs(name, &self.name) {
            true
        } else if differs(id, &self.id) {
            (opens || first.is_none()) && (!name.is_empty() || self.is_whole(out))
        } else {
            opens && !name.is_empty() && self.is_whole(out)
        }
    }
}
