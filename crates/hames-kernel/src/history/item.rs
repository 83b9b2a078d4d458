//! One message of the context, and the words that the kernel puts in and around it.
//!
//! These words are sent to models, so a stored session's requests change if they do.

use hames_protocol::{Content, Media, Message, Part, Role, ToolCall, ToolResult};
use serde_json::json;

use super::Size;
use crate::{BodyKind, READ_BACK, ToolOutput, journal::Source};

/// Smaller inputs stay: they say what was done.
const LARGE_INPUT: usize = 512;
/// Every marker is longer.
const SHORT_TEXT: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Item {
    /// The journal entry that holds the original.
    pub(crate) id: u64,
    pub(crate) kind: Kind,
    pub(crate) message: Message,
    pub(crate) size: Size,
    /// Its text, or its result.
    body: Body,
    /// The arguments of all its calls.
    arguments: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Body {
    Whole,
    Cleared,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Added(Source),
    /// A user's message that was never answered because the context overflowed.
    Unsent,
    Reply,
    Result {
        tool: String,
        pinned: bool,
    },
    Ledger,
}

impl Item {
    pub(crate) fn new(id: u64, kind: Kind, message: Message) -> Self {
        let size = Size::of(&message);
        Self { id, kind, message, size, body: Body::Whole, arguments: Body::Whole }
    }

    pub(crate) fn added(id: u64, source: &Source, message: &Message) -> Self {
        let marked = match source {
            Source::Prompt | Source::Steering => message.clone(),
            Source::Context { key, .. } => tagged("context", Some(key), message),
            Source::Instruction => tagged("instruction", None, message),
            Source::Decision => tagged("decision", None, message),
            Source::Artifact { name } => tagged("accepted_artifact", Some(name), message),
            Source::Signal { child } => {
                tagged("signal", Some(&format!("sub-agent {} ({})", child.id, child.name)), message)
            }
        };
        Self::new(id, Kind::Added(source.clone()), marked)
    }

    pub(crate) fn ledger(id: u64, text: String) -> Self {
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
        let content = shown.map_or_else(|| output.content.clone(), |shown| cut(id, output, shown));
        let result = ToolResult { call_id, content, is_error: output.is_error };
        Self::new(id, Kind::Result { tool, pinned: output.pinned }, result.into())
    }

    pub(crate) fn is_users(&self) -> bool {
        matches!(self.kind, Kind::Added(Source::Prompt | Source::Steering))
    }

    /// Drops the reasoning that an edit voids.
    pub(crate) fn unbind(&mut self) {
        if matches!(self.kind, Kind::Reply) {
            self.message = self.message.unbound();
            self.size = Size::of(&self.message);
        }
    }

    /// Rules out, without copying it, a reply or prompt in which clearing `kind` would free nothing.
    pub(crate) fn may_hold(&self, kind: BodyKind) -> bool {
        self.message.parts().iter().any(|part| match kind {
            BodyKind::Input => {
                matches!(part, Part::ToolCall(it) if it.arguments.len() > LARGE_INPUT)
            }
            BodyKind::Text => matches!(part, Part::Text { text, .. } if text.len() > SHORT_TEXT),
            BodyKind::Media => matches!(part, Part::Media(_) | Part::ToolResult(_)),
            _ => true,
        })
    }

    /// Itself with a marker in place of one body; `None` if that would only replace a marker with another.
    pub(crate) fn cleared(&self, kind: BodyKind) -> Option<Self> {
        let (mut body, mut arguments) = (self.body, self.arguments);
        let was = match kind {
            // Clearing large inputs or media again changes nothing, so it needs no record.
            BodyKind::Input | BodyKind::Media => Body::Whole,
            BodyKind::Arguments => std::mem::replace(&mut arguments, Body::Cleared),
            _ => std::mem::replace(&mut body, Body::Cleared),
        };
        if was == Body::Cleared {
            return None;
        }
        let parts: Vec<Part> = match kind {
            BodyKind::Context => vec![Part::text(self.marker("context", self.size))],
            BodyKind::Words => vec![Part::text(self.marker("user's message", self.size))],
            BodyKind::Unsent if self.is_users() => {
                vec![Part::text(self.marker("refused message", self.size))]
            }
            BodyKind::Unsent => vec![Part::text(self.marker("oversized message", self.size))],
            _ => self.message.parts().iter().map(|part| self.cleared_part(part, kind)).collect(),
        };
        let message = Message::new(self.message.role(), parts);
        Some(Self { body, arguments, ..Self::new(self.id, self.kind.clone(), message) })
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

fn cut(id: u64, output: &ToolOutput, shown: usize) -> Vec<Content> {
    let text = output.text();
    let (end, total) = (text.floor_char_boundary(shown), text.len());
    let head = format!(
        "{}\n[cut: {end} of {total} bytes shown; {READ_BACK} id {id} offset {end} has the rest]",
        &text[..end]
    );
    let media = output.content.iter().filter(|piece| matches!(piece, Content::Media(_)));
    [Content::text(head)].into_iter().chain(media.cloned()).collect()
}

/// Marks a message as not being the user's words. Its text cannot close the tag.
fn tagged(tag: &str, about: Option<&str>, message: &Message) -> Message {
    let escape = |text: &str| text.replace(&format!("</{tag}"), &format!("<\\/{tag}"));
    let about = about.map(|about| format!(" about={:?}", escape(about))).unwrap_or_default();
    let text = format!("<{tag}{about}>\n{}\n</{tag}>", escape(&message.text()));
    let media = message.parts().iter().filter(|part| matches!(part, Part::Media(_)));
    Message::new(Role::User, [Part::text(text)].into_iter().chain(media.cloned()))
}
