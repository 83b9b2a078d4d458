//! A request's messages in neutral form. What repeats the last request byte for byte is not parsed again.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

use hames_protocol::{Content, Dialect, Media, Message, Origin, Part, Role, Sealed};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::refusal::Refusal;

static ORIGIN: LazyLock<Origin> = LazyLock::new(|| Origin::new("faux-server"));

/// Keeps a signature, or a block that has no neutral form.
pub(super) fn seal(data: impl Into<String>) -> Sealed {
    Sealed::new(&ORIGIN, data)
}

pub(super) fn sealed_data(part: &Part) -> Option<&str> {
    part.sealed()?.open(&ORIGIN)
}

pub(super) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Speaker {
    System,
    User,
    Assistant,
    Tool,
}

/// One element of the request's list: a message, an item or a content.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) speaker: Speaker,
    pub(super) message: Message,
    /// One for each part.
    pub(super) digests: Vec<u64>,
    /// The longer side of each image in pixels, or 0 if it cannot be read.
    pub(super) images: Vec<usize>,
    /// The blocks that have no neutral form.
    pub(super) blocks: Vec<Block>,
    pub(super) cache_markers: usize,
    /// The id of a Responses item.
    pub(super) id: Option<String>,
    /// The Chat Completions field that held reasoning.
    pub(super) reasoning_field: Option<&'static str>,
    /// The names that Gemini's results quote.
    pub(super) result_names: Vec<String>,
}

/// What pairs a provider's own call with its result.
#[derive(Debug, Deserialize)]
pub(super) struct Block {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) id: Option<String>,
    pub(super) tool_use_id: Option<String>,
    pub(super) call_id: Option<String>,
    pub(super) execution: Option<String>,
}

impl Entry {
    pub(super) fn new(speaker: Speaker, parts: Vec<Part>) -> Self {
        let role = if speaker == Speaker::Assistant { Role::Assistant } else { Role::User };
        Self {
            speaker,
            digests: parts.iter().map(|part| part_digest(speaker, part)).collect(),
            images: parts.iter().flat_map(images).collect(),
            blocks: parts
                .iter()
                .filter(|part| matches!(part, Part::Sealed(_)))
                .filter_map(|part| serde_json::from_str(sealed_data(part)?).ok())
                .collect(),
            message: Message::new(role, parts),
            cache_markers: 0,
            id: None,
            reasoning_field: None,
            result_names: Vec::new(),
        }
    }

    pub(super) fn parts(&self) -> &[Part] {
        self.message.parts()
    }
}

fn images(part: &Part) -> Vec<usize> {
    let media = match part {
        Part::Media(media) => vec![media],
        Part::ToolResult(result) => {
            let media = result.content.iter().filter_map(|piece| match piece {
                Content::Media(media) => Some(media),
                _ => None,
            });
            media.collect()
        }
        _ => Vec::new(),
    };
    let sizes = media.into_iter().filter(|media| media.is_image());
    let sizes = sizes.map(|image| imagesize::blob_size(&image.bytes()?).ok());
    sizes.map(|size| size.map_or(0, |size| size.width.max(size.height))).collect()
}

fn part_digest(speaker: Speaker, part: &Part) -> u64 {
    let media = |media: &Media| digest((media.media_type(), media.base64()));
    let content = match part {
        Part::Text { text, .. } | Part::Thinking { text, .. } => digest(text),
        Part::Media(file) => media(file),
        Part::ToolCall(call) => digest((&call.id, &call.name, &call.arguments)),
        Part::ToolResult(result) => {
            let pieces = result.content.iter().map(|piece| match piece {
                Content::Text { text } => digest(text),
                Content::Media(file) => media(file),
                _ => 0,
            });
            digest((&result.call_id, result.is_error, pieces.collect::<Vec<_>>()))
        }
        _ => 0,
    };
    digest((speaker, std::mem::discriminant(part), content, sealed_data(part)))
}

#[derive(Debug)]
pub(super) struct History {
    pub(super) entries: Vec<Arc<Entry>>,
    /// Where in the body the first entry starts, and where each ends.
    start: usize,
    ends: Vec<usize>,
}

impl History {
    /// The entries after the system prompt, with neighbours of one role merged.
    pub(super) fn messages(&self) -> Vec<Message> {
        let entries = &self.entries[self.system_entries().count()..];
        let runs = entries.chunk_by(|a, b| a.message.role() == b.message.role());
        let merged = runs.map(|run| match run {
            [only] => only.message.clone(),
            _ => Message::new(run[0].message.role(), run.iter().flat_map(|e| e.parts()).cloned()),
        });
        merged.collect()
    }

    /// The text of the system messages that lead the list.
    pub(super) fn system(&self) -> Vec<String> {
        self.system_entries().map(|entry| entry.message.text()).collect()
    }

    fn system_entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().take_while(|entry| entry.speaker == Speaker::System)
    }
}

/// The last request that was accepted.
#[derive(Debug)]
pub(super) struct Previous {
    pub(super) dialect: Dialect,
    pub(super) body: Arc<str>,
    pub(super) history: History,
}

/// A body in which `{}` stands for the entries that the previous request also began with.
pub(super) struct Source<'a> {
    text: Cow<'a, str>,
    reused: Option<(&'a History, usize)>,
    /// How much shorter the text is than the body.
    skipped: usize,
}

impl<'a> Source<'a> {
    pub(super) fn new(body: &'a str, previous: Option<&'a Previous>) -> Self {
        let shortened = previous.and_then(|Previous { body: old, history, .. }| {
            let same = history.ends.partition_point(|&end| body.get(..end) == old.get(..end));
            let end = *history.ends[..same].last()?;
            let text = format!("{}{{}}{}", &body[..history.start], &body[end..]);
            let skipped = body.len() - text.len();
            Some(Self { text: text.into(), reused: Some((history, same)), skipped })
        });
        shortened.unwrap_or(Self { text: body.into(), reused: None, skipped: 0 })
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Reads the list called `field`, whose elements must borrow from [`Source::text`].
    pub(super) fn history(
        &self,
        field: &str,
        list: &[&RawValue],
        read: fn(&RawValue) -> Result<Entry, Refusal>,
    ) -> Result<History, Refusal> {
        let offset = |raw: &RawValue| raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        let start = list.first().map_or(0, |raw| offset(raw));
        let mut history = History { entries: Vec::new(), start, ends: Vec::new() };
        if let Some((old, same)) = self.reused {
            history.entries.extend_from_slice(&old.entries[..same]);
            history.ends.extend_from_slice(&old.ends[..same]);
        }
        for raw in list.iter().skip(usize::from(self.reused.is_some())) {
            let index = history.entries.len();
            let entry = read(raw).map_err(|refusal| refusal.at(format_args!("{field}.{index}")))?;
            history.entries.push(Arc::new(entry));
            history.ends.push(offset(raw) + raw.get().len() + self.skipped);
        }
        Ok(history)
    }
}
