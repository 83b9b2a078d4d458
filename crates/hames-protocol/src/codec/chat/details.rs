//! OpenRouter's `reasoning_details`, which hold the upstream model's signatures and stream in pieces.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::{RawValue, to_raw_value};

use crate::{
    codec::{json::Json, text::Text},
    emitter::Emitter,
    sealed::{Origin, Sealed},
};

pub(super) type Piece<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

#[derive(Default)]
pub(super) struct Details(Vec<Detail>);

struct Detail {
    fields: BTreeMap<String, Box<RawValue>>,
    /// The field that holds its readable text, and that text.
    prose: Option<(&'static str, Text)>,
}

impl Details {
    /// Joins `piece` to the detail that it continues, and returns its readable text.
    pub(super) fn push(
        &mut self,
        mut piece: Piece<'_>,
        out: &mut Emitter,
    ) -> serde_json::Result<Text> {
        piece.retain(|_, value| value.get() != "null");
        let field = ["text", "summary"].into_iter().find(|&field| piece.contains_key(field));
        let text = field.and_then(|field| piece.remove(field));
        let text: Text =
            text.map(|text| serde_json::from_str(text.get())).transpose()?.unwrap_or_default();

        let continues = self.0.last().is_some_and(|last| {
            let same = |key| {
                last.fields.get(key).map(|old| old.get()) == piece.get(key).map(|new| new.get())
            };
            let signed =
                last.fields.get("signature").is_some_and(|signature| signature.get() != r#""""#);
            same("type") && same("index") && !piece.contains_key("data") && !signed
        });
        if !continues {
            out.charge(size_of::<Detail>());
            self.0.push(Detail { fields: BTreeMap::new(), prose: None });
        }
        let Some(detail) = self.0.last_mut() else { return Ok(text) };
        for (key, value) in piece {
            if detail.fields.get(&*key).is_none_or(|old| old.get() != value.get()) {
                out.charge(key.len() + value.get().len());
                detail.fields.insert(key.into_owned(), value.to_owned());
            }
        }
        if let Some(field) = field {
            out.charge(text.as_bytes().len());
            detail.prose.get_or_insert((field, Text::default())).1.append(&text);
        }
        Ok(text)
    }

    /// The member to add to the assistant message when it is sent back.
    pub(super) fn seal(self, origin: &Origin) -> Option<Sealed> {
        let mut bound = false;
        let details = self.0.into_iter().map(|Detail { mut fields, prose }| {
            let format = fields.get("format").map_or("", |format| format.get());
            bound |= format.contains("anthropic") || format.contains("openai");
            let prose = prose.and_then(|(field, text)| {
                Some((field.to_owned(), to_raw_value(&text.into_string()).ok()?))
            });
            fields.extend(prose);
            fields
        });
        let details = Some(details.collect::<Vec<_>>()).filter(|details| !details.is_empty())?;
        let data = Json::text(|json| json.field("reasoning_details", details));
        Some(if bound { Sealed::bound(origin, data) } else { Sealed::new(origin, data) })
    }
}
