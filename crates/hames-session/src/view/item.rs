//! One message of the context, and the words that the kernel puts in and around it.
//!
//! These words are sent to models, so a stored session's requests change if they do.

use hames_protocol::{
    Content, Media, Message, Part, Role, Size, ToolCall, ToolResult,
    run::{BodyKind, Ledger, Source, ToolOutput},
    terse,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::READ_BACK;

/// Smaller inputs stay: they say what was done.
const LARGE_INPUT: usize = 512;
/// About the length of a marker.
const MARKER: usize = 96;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    /// The journal entry that holds the original.
    pub(crate) id: u64,
    pub(crate) kind: Kind,
    #[serde(with = "terse")]
    pub(crate) message: Message,
    #[serde(skip)]
    pub(crate) size: Size,
    /// Whether a marker has replaced its text or its result.
    body_cleared: bool,
    /// Whether markers have replaced the arguments of all its calls.
    arguments_cleared: bool,
    /// How many bytes of its text are shown, and how many there were, if it was cut.
    cut: Option<(usize, usize)>,
    /// The user's text as it was before a marker changed it.
    words: Option<String>,
    /// Whether a run ended in an overflow before the model had seen it.
    pub(super) oversized: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    Added(#[serde(with = "terse::json")] Source),
    Reply,
    Result { tool: String, pinned: bool },
    Ledger,
}

impl Item {
    pub(crate) fn new(id: u64, kind: Kind, message: Message) -> Self {
        let size = Size::of(&message);
        Self {
            id,
            kind,
            message,
            size,
            body_cleared: false,
            arguments_cleared: false,
            cut: None,
            words: None,
            oversized: false,
        }
    }

    pub(crate) fn added(id: u64, source: &Source, message: &Message) -> Self {
        let marked = match source {
            Source::Interrupted => {
                let text = format!("{}\n[interrupted]", message.text());
                return Self::new(id, Kind::Reply, Message::assistant(text));
            }
            Source::Event { name } => tagged("signal", Some(name), message),
            Source::Summary => tagged("summary", None, message),
            Source::Context { key, .. } => tagged("context", Some(key), message),
            Source::Instruction => tagged("instruction", None, message),
            Source::Decision => tagged("decision", None, message),
            Source::Artifact { name } => tagged("accepted_artifact", Some(name), message),
            Source::Signal { child } => {
                tagged("signal", Some(&format!("sub-agent {} ({})", child.id, child.name)), message)
            }
            _ => message.clone(),
        };
        Self::new(id, Kind::Added(source.clone()), marked)
    }

    /// What the model reads in place of the messages up to `id`.
    pub(crate) fn ledger(id: u64, ledger: &Ledger) -> Self {
        let mut text = format!(
            "Earlier turns, up to id {id}, were folded away. Their calls have already been made. \
             {READ_BACK} reads any of them by id, from 0."
        );
        if !ledger.totals.is_empty() {
            let totals = ledger.totals.iter().map(|(tool, count)| format!("{tool} x{count}"));
            let latest = ledger.latest.iter();
            let latest = latest.map(|it| {
                format!("{} x{} (ids {}-{})", it.tool, it.count, it.first_id, it.last_id)
            });
            text += &format!("\nCalls in all: {}", totals.collect::<Vec<_>>().join(", "));
            text += &format!("\nThe latest, in order: {}", latest.collect::<Vec<_>>().join(", "));
        }
        Self::new(id, Kind::Ledger, tagged("ledger", None, &Message::user(text)))
    }

    /// A result with only the first `shown` bytes of its text, if it was cut.
    pub(crate) fn result(
        id: u64,
        tool: String,
        call_id: String,
        output: &ToolOutput,
        shown: Option<usize>,
    ) -> Self {
        let (content, cut) = match shown.map(|shown| (shown, output.text())) {
            Some((shown, text)) => (
                Content::with_text(head(id, &text, shown, text.len()), &output.content),
                Some((shown, text.len())),
            ),
            None => (output.content.clone(), None),
        };
        let result = ToolResult { call_id, content, is_error: output.is_error };
        Self { cut, ..Self::new(id, Kind::Result { tool, pinned: output.pinned }, result.into()) }
    }

    pub(crate) fn is_users(&self) -> bool {
        matches!(&self.kind, Kind::Added(source) if source.is_users())
    }

    /// Whether it must stay as it is, even if the request does not fit.
    pub(crate) fn is_pinned(&self) -> bool {
        use Source::{Artifact, Context, Decision};
        matches!(
            self.kind,
            Kind::Result { pinned: true, .. }
                | Kind::Ledger
                | Kind::Added(Decision | Artifact { .. } | Context { pinned: true, .. })
        )
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.body_cleared && self.cut.is_none() && !matches!(self.kind, Kind::Ledger)
    }

    pub(crate) fn user_words(&self) -> Option<String> {
        self.is_users().then(|| self.words.clone().unwrap_or_else(|| self.message.text()))
    }

    pub(crate) fn gives_model_a_turn(&self) -> bool {
        use Source::{Event, Instruction, Prompt, Signal, Steering};
        matches!(
            self.kind,
            Kind::Result { .. }
                | Kind::Added(Prompt | Steering | Instruction | Signal { .. } | Event { .. })
        )
    }

    /// Itself with a marker in place of one body; `None` if that would only replace a marker with another.
    pub(crate) fn cleared(&self, kind: BodyKind) -> Option<Self> {
        let mut item = Self { words: self.user_words(), ..self.clone() };
        let was_cleared = match kind {
            BodyKind::Tail(bytes) => return self.cut_to(bytes),
            // Clearing large inputs or media again changes nothing.
            BodyKind::Input | BodyKind::Media => false,
            BodyKind::Arguments => std::mem::replace(&mut item.arguments_cleared, true),
            _ => std::mem::replace(&mut item.body_cleared, true),
        };
        if was_cleared {
            return None;
        }
        let marker = |what| vec![Part::text(self.marker(what, self.size))];
        let parts = match kind {
            BodyKind::Context => marker("context"),
            BodyKind::Words => marker("user's message"),
            BodyKind::Unsent if self.oversized => marker("oversized message"),
            BodyKind::Unsent => marker("refused message"),
            _ => self.message.parts().iter().map(|part| self.cleared_part(part, kind)).collect(),
        };
        item.message = Message::new(self.message.role(), parts);
        item.size = Size::of(&item.message);
        Some(item)
    }

    /// Itself with only the first `bytes` of its text; `None` if the marker would be as long as what it replaces.
    pub(crate) fn cut_to(&self, bytes: usize) -> Option<Self> {
        let result = self.message.tool_results().next();
        let text = result.map_or_else(|| self.message.text(), ToolResult::text);
        // The tags around what is not the user's words stay.
        let tags = matches!(self.kind, Kind::Added(_) if !self.is_users()).then(|| {
            text.split_once('\n').and_then(|(open, rest)| Some((open, rest.rsplit_once('\n')?)))
        });
        let body = tags.flatten().map_or(&*text, |(_, (body, _))| body);
        let (shown, total) = self.cut.unwrap_or((body.len(), body.len()));
        if self.body_cleared || shown <= bytes.saturating_add(MARKER) {
            return None;
        }
        let mut head = head(self.id, body, bytes, total);
        if let Some((open, (_, close))) = tags.flatten() {
            head = format!("{open}\n{head}\n{close}");
        }
        let message = match result {
            Some(result) => {
                ToolResult { content: Content::with_text(head, &result.content), ..result.clone() }
                    .into()
            }
            None => {
                let mut head = Some(head);
                let parts = self.message.parts().iter().filter_map(|part| match part {
                    Part::Text { .. } => head.take().map(Part::text),
                    part => Some(part.clone()),
                });
                Message::new(self.message.role(), parts)
            }
        };
        let (size, kind, cut) = (Size::of(&message), self.kind.clone(), Some((bytes, total)));
        Some(Self { message, size, kind, cut, words: None, ..*self })
    }

    fn cleared_part(&self, part: &Part, kind: BodyKind) -> Part {
        match (kind, part, &self.kind) {
            (BodyKind::Result, Part::ToolResult(result), Kind::Result { tool, .. }) => {
                let marker = self.marker(&format!("finished result of {tool}"), self.size);
                let cleared = ToolResult::new(&result.call_id, marker);
                Part::ToolResult(ToolResult { is_error: result.is_error, ..cleared })
            }
            (BodyKind::Input | BodyKind::Arguments, Part::ToolCall(call), _)
                if kind == BodyKind::Arguments || call.arguments.len() > LARGE_INPUT =>
            {
                let marker = self.marker("input", Size::text(call.arguments.len()));
                let arguments = json!({ "cleared": marker }).to_string().into();
                Part::ToolCall(ToolCall { arguments, ..call.clone() })
            }
            (BodyKind::Media, Part::Media(media), _) => self.media_marker(media).into(),
            (BodyKind::Media, Part::ToolResult(result), _) => {
                let content = result.content.iter().map(|piece| match piece {
                    Content::Media(media) => self.media_marker(media),
                    _ => piece.clone(),
                });
                Part::ToolResult(ToolResult { content: content.collect(), ..result.clone() })
            }
            (BodyKind::Text, Part::Text { text, sealed }, _) if !text.is_empty() => {
                let text = self.marker("text", Size::text(text.len()));
                Part::Text { text, sealed: sealed.clone() }
            }
            _ => part.clone(),
        }
    }

    fn media_marker(&self, media: &Media) -> Content {
        Content::text(self.marker(media.media_type(), Size::text(media.base64().len())))
    }

    fn marker(&self, what: &str, size: Size) -> String {
        format!("[cleared: {what}, {} bytes; {READ_BACK} id {} has it]", size.bytes, self.id)
    }
}

/// The first `shown` bytes of a text that had `total`, and a marker.
fn head(id: u64, text: &str, shown: usize, total: usize) -> String {
    let end = text.floor_char_boundary(shown);
    format!(
        "{}\n[cut: {end} of {total} bytes shown; {READ_BACK} id {id} offset {end} has the rest]",
        &text[..end]
    )
}

/// Marks a message as not being the user's words. Its text cannot close the tag.
fn tagged(tag: &str, about: Option<&str>, message: &Message) -> Message {
    let escape = |text: &str| text.replace(&format!("</{tag}"), &format!("<\\/{tag}"));
    let about = about.map(|about| format!(" about={:?}", escape(about))).unwrap_or_default();
    let text = format!("<{tag}{about}>\n{}\n</{tag}>", escape(&message.text()));
    let media = message.parts().iter().filter(|part| matches!(part, Part::Media(_)));
    Message::new(Role::User, [Part::text(text)].into_iter().chain(media.cloned()))
}
