//! Changing the past: rewinding and erasing.

use std::collections::BTreeMap;

use hames_protocol::run::{Pending, RunStop, Source, ToolOutput};

use super::{Session, eraser::Eraser};
use crate::{entry::Entry, journal::SessionError, record::Record, writer::Writer};

const REWOUND: &str =
    "Outcome unknown: the conversation was rewound past this call's end. It may have taken effect.";

impl Session {
    /// Goes back to just before the prompt that has this id in the [`conversation`](Self::conversation).
    ///
    /// Messages, decisions, modes and state are as they were. The journal keeps what was undone, and its usage stays
    /// counted. Calls that have moved on since are closed, so that no effect can run twice.
    pub async fn rewind(&self, prompt: u64) -> Result<(), SessionError> {
        let rewound = async {
            let record = self.record(prompt).await?;
            let is_prompt = matches!(record.entry, Entry::Added { source: Source::Prompt, .. });
            if !is_prompt || !self.notes.shows(&record) {
                return Err(SessionError::NoSuchMessage { id: prompt });
            }
            self.amend(Entry::Rewound { to: prompt }, BTreeMap::new(), |it| {
                it.settle(&self.pending())
            })
            .await
        };
        self.journal().claim_for(rewound).await?
    }

    /// Puts `[erased]` in place of one message or result, in the journal itself. It cannot be undone.
    ///
    /// Whatever may hold a copy goes too: a reply's streamed text, the inputs, nested calls and sub-agents of its calls,
    /// and what `read_back` and providers' errors said later. What the model or a tool repeated in a later message stays.
    pub async fn erase(&self, id: u64) -> Result<(), SessionError> {
        let erased = async {
            let target = self.record(id).await?;
            let mut eraser = Eraser::new(&target).ok_or(SessionError::NoSuchMessage { id })?;
            self.journal().scan(0, |record| eraser.visit(record)).await?;
            if self.journal().read(|log| eraser.takes_open_call(&log.state)) {
                return Err(SessionError::OpenCalls);
            }
            self.amend(Entry::Erased { id }, eraser.erased, |_| ()).await
        };
        self.journal().claim_for(erased).await?
    }

    /// Replays the journal aside with some records `replaced` and one more `entry`, and adopts that once it is saved.
    async fn amend(
        &self,
        entry: Entry,
        replaced: BTreeMap<u64, Record>,
        then: impl FnOnce(&Self),
    ) -> Result<(), SessionError> {
        self.journal().flush().await?;
        let len = self.record_count();
        let aside = Self::with(self.journal().replay_with(entry, &replaced).await?, None);
        then(&aside);
        self.journal().adopt(aside.journal().write(std::mem::take), len, &replaced).await
    }

    /// Ends the run that was rewound into, and closes its calls but for those that are `still` pending.
    fn settle(&self, still: &[Pending]) {
        let (writer, pending) = (Writer::from(self), self.pending());
        let waits = |call| pending.iter().any(|it| it.call.id == call && still.contains(it));
        let open: Vec<_> = self.notes.read(|it| it.calls.all().map(|it| it.id).collect());
        for call in open.into_iter().filter(|call| !waits(*call)) {
            writer.finish_call(call, ToolOutput::error(REWOUND), usize::MAX);
        }
        let was_complete = writer.status().completed_at.is_some() && !writer.status().awaits_model;
        writer.end_run(if was_complete { RunStop::Completed } else { RunStop::Aborted });
    }

    pub(super) async fn record(&self, id: u64) -> Result<Record, SessionError> {
        self.journal().page(id, 1).await?.pop().ok_or(SessionError::NoSuchMessage { id })
    }
}
