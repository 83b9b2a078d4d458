//! Reading and searching the originals of what has left the view.

use std::collections::HashSet;

use hames_protocol::{Content, run::Source, search::Search};

use super::Writer;
use crate::{
    entry::{Entry, RESULT_PAGE},
    journal::SessionError,
    record::Record,
    view::{Item, READ_BACK},
};

const MAX_MATCHES: usize = 8;

/// A stretch of the text of one message or result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Excerpt {
    /// The entry that holds the original.
    pub id: u64,
    /// Where in the original's text it starts, in bytes.
    pub start: usize,
    /// The text.
    pub text: String,
    /// The length of the original's text. A match does not say.
    pub total: usize,
    /// The original's images and files.
    pub media: Vec<Content>,
}

impl Writer {
    /// The first message or result of this agent's at entry `from` or after it. Of a long result, only the stored page
    /// that holds `offset` is loaded.
    pub async fn original(
        &self,
        mut from: u64,
        offset: usize,
    ) -> Result<Option<Excerpt>, SessionError> {
        let mut limit = 1;
        let (record, mut content) = loop {
            let records = self.0.journal.page(from, limit).await?;
            let Some(last) = records.last() else { return Ok(None) };
            (from, limit) = (last.seq + 1, 16);
            let readable = |it: Record| self.readable(&it).map(|content| (it, content));
            if let Some(found) = records.into_iter().find_map(readable) {
                break found;
            }
        };
        let (id, text) = (record.seq, Content::join_text(&content));
        content.retain(|piece| !matches!(piece, Content::Text { .. }));
        let mut excerpt = Excerpt { id, start: 0, total: text.len(), text, media: content };

        let page =
            async |seq: u64| match self.0.journal.page(seq, 1).await?.pop().map(|it| it.entry) {
                Some(Entry::Continued { result, start, text, .. }) if result == id => {
                    Ok(Some((start, text)))
                }
                _ => Ok::<_, SessionError>(None),
            };
        if matches!(record.entry, Entry::Finished { shown: Some(_), .. })
            && let Some((start, text)) = page(id - 1).await?
        {
            let (last, wanted) = (start / RESULT_PAGE, offset / RESULT_PAGE);
            excerpt.total = start + text.len();
            if wanted > 0
                && let Some(seq) = (id - 1).checked_sub(last.saturating_sub(wanted) as u64)
                && let Some(found) = page(seq).await?
            {
                (excerpt.start, excerpt.text) = found;
            }
        }
        Ok(Some(excerpt))
    }

    /// The best matches for the words of `query` in this agent's earlier messages and results.
    pub async fn search(&self, query: &str) -> Result<Vec<Excerpt>, SessionError> {
        // The question itself would match best.
        let in_view: HashSet<_> = self.view(|view| {
            let asked = view.items.iter().rposition(Item::is_users).unwrap_or(0);
            view.items[asked..].iter().filter(|it| it.is_whole()).map(|it| it.id).collect()
        });
        let (mut search, mut own_calls) = (Search::new(query), HashSet::new());
        let scanned = self.0.journal.scan(0, |record| {
            let (id, start, text) = match &record.entry {
                Entry::Started { call, prepared } if prepared.tool == READ_BACK => {
                    own_calls.insert(*call);
                    return;
                }
                Entry::Finished { call, .. } if own_calls.contains(call) => return,
                Entry::Replied { message, .. }
                    if message.tool_calls().any(|it| it.name == READ_BACK) =>
                {
                    return;
                }
                Entry::Continued { result, start, text, .. } if self.0.shows(&record) => {
                    (*result, *start, text.clone())
                }
                _ if in_view.contains(&record.seq) => return,
                _ => match self.readable(&record) {
                    Some(content) => (record.seq, 0, Content::join_text(&content)),
                    None => return,
                },
            };
            search.add(&text, |from, text| Excerpt {
                id,
                start: start + from,
                text: text.into(),
                ..Excerpt::default()
            });
        });
        scanned.await?;
        Ok(search.ranked().take(MAX_MATCHES).collect())
    }

    /// What this agent may read of a record. Context that was withdrawn is gone for good.
    fn readable(&self, record: &Record) -> Option<Vec<Content>> {
        let is_withdrawn = match &record.entry {
            Entry::Added { source: Source::Context { key, pinned: false }, .. } => {
                !self.view(|view| view.is_provided(key, record.seq))
            }
            _ => false,
        };
        record.entry.content().filter(|_| self.0.shows(record) && !is_withdrawn)
    }
}
