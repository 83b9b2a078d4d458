//! A request's body. It is kept with its messages, so that the next request only adds to it.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Target, anthropic, bedrock, chat,
    draft::Draft,
    gemini,
    history::{self, Past},
    images,
    json::Json,
    responses,
    turn::Turn,
};
use crate::{dialect::Dialect, error::Error, messages::Encodings};

/// A shorter history costs less to encode again than to keep.
const WORTH_KEEPING: usize = 4096;
/// For how many models a conversation's body is kept, as it is routed or falls back.
const MODELS: usize = 3;
/// What closes the list of turns, and the body.
const END: &str = "]}";

/// What follows a cache marker's place in a turn. Bedrock's is a part; the others' is a member of the last part.
fn after_marker(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Bedrock { "]}" } else { "}]}" }
}

/// The last body for one model.
#[derive(Clone)]
struct Kept {
    bytes: Bytes,
    outline: Outline,
}

/// What a body holds, and what decided how its turns were written.
#[derive(Clone)]
struct Outline {
    target: Target,
    marker: Option<&'static str>,
    /// How many bytes come before the first turn.
    head: usize,
    messages: usize,
    past: Past,
    bedrock: bedrock::Turns,
    /// Where the cache markers go, counted from the first turn. One ends the last turn, to write the cache. One
    /// ends the turn before the last reply, to read the cache however many blocks have been added since.
    markers: [Option<usize>; 2],
}

pub(super) fn write(draft: &Draft<'_>) -> Result<Bytes, Error> {
    let Draft { target, request, .. } = *draft;
    let mut json = Json::from(Vec::with_capacity(1024));
    json.open_object();
    match target.dialect {
        Dialect::Anthropic => anthropic::head(&mut json, draft),
        Dialect::OpenAiChat => chat::head(&mut json, draft),
        Dialect::OpenAiResponses => responses::head(&mut json, draft),
        Dialect::Gemini => gemini::head(&mut json, draft),
        Dialect::Bedrock => bedrock::head(&mut json, draft),
    }?;
    // The comma after a system message belongs to the head, which may change.
    json.next();

    let bodies = request.messages.encodings();
    let mut outline = match Kept::take(bodies, draft) {
        Some(kept) => kept.reopen(&mut json),
        None => Outline::empty(draft, json.len()),
    };
    let new = request.messages.get(outline.messages..).unwrap_or_default();
    let mut new = history::normalise(target, new, &mut outline.past)?;
    let is_crowded = outline.past.images.is_crowded();
    if outline.messages > 0 && (new.changes_past || is_crowded) {
        // Earlier turns change. Their body has been taken, so this starts from nothing.
        return write(draft);
    }
    if is_crowded {
        images::thin_out(&mut new.turns);
    }
    new.turns.iter().for_each(|turn| outline.add(&mut json, draft, turn));
    outline.messages = request.messages.len();

    let mut bytes = json.into_bytes();
    for at in outline.markers().rev() {
        bytes.splice(at..at, outline.marker.unwrap_or_default().bytes());
    }
    bytes.extend_from_slice(END.as_bytes());
    let bytes = Bytes::from(bytes);
    if new.is_settled && !is_crowded && bytes.len() - outline.head >= WORTH_KEEPING {
        Kept { bytes: bytes.clone(), outline }.store(bodies);
    }
    Ok(bytes)
}

impl Outline {
    fn empty(draft: &Draft<'_>, head: usize) -> Self {
        Self {
            target: draft.target.clone(),
            marker: draft.marker(),
            head,
            messages: 0,
            past: Past::default(),
            bedrock: bedrock::Turns::new(draft),
            markers: [None; 2],
        }
    }

    fn add(&mut self, json: &mut Json, draft: &Draft<'_>, turn: &Turn<'_>) {
        let (dialect, mut takes_marker) = (draft.target.dialect, self.marker.is_some());
        match dialect {
            Dialect::Anthropic => anthropic::turn(json, turn),
            Dialect::OpenAiChat => chat::turn(json, draft, turn),
            Dialect::OpenAiResponses => responses::turn(json, turn),
            Dialect::Gemini => gemini::turn(json, draft, turn),
            Dialect::Bedrock => takes_marker &= self.bedrock.write(json, turn),
        }
        let [before_reply, last] = &mut self.markers;
        match turn {
            Turn::Assistant(_) => *before_reply = last.take(),
            _ if takes_marker => *last = Some(json.len() - self.head - after_marker(dialect).len()),
            _ => {}
        }
    }

    /// Where each marker goes in a body that has none of them, in order.
    fn markers(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.markers.into_iter().flatten().map(|at| self.head + at)
    }
}

impl Kept {
    /// Puts its turns after the head that `json` holds. As a rule the head is the same, and nothing is copied.
    fn reopen(self, json: &mut Json) -> Outline {
        let Self { bytes, mut outline } = self;
        let mut bytes = Vec::from(bytes);
        bytes.truncate(bytes.len() - END.len());
        for at in outline.markers() {
            bytes.drain(at..at + outline.marker.map_or(0, str::len));
        }
        let head = std::mem::take(json).into_bytes();
        let old_head = std::mem::replace(&mut outline.head, head.len());
        if bytes[..old_head] != head {
            bytes.splice(..old_head, head);
        }
        *json = Json::from(bytes);
        outline
    }

    fn take(bodies: &Encodings, draft: &Draft<'_>) -> Option<Self> {
        let is_ours = |kept: &Self| kept.outline.target == *draft.target;
        let mut all = bodies.0.lock();
        let kept = all.extract_if(.., |kept| kept.downcast_ref().is_some_and(is_ours)).last()?;
        let kept: Self = Arc::unwrap_or_clone(kept.downcast().ok()?);
        let fits = draft.target.dialect != Dialect::Bedrock || kept.outline.bedrock.fits(draft);
        (fits && kept.outline.marker == draft.marker()).then_some(kept)
    }

    fn store(self, bodies: &Encodings) {
        let mut all = bodies.0.lock();
        if all.len() == MODELS {
            all.remove(0);
        }
        all.push(Arc::new(self));
    }
}
