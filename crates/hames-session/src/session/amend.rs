//! Changing the past: rewinding and erasing.

use std::{collections::BTreeMap, sync::Arc};

use hames_protocol::{
    Message, Part, ToolCall,
    run::{CallId, RunStop, ToolOutput},
};
use serde_json::json;

use super::Session;
use crate::{
    entry::{Answer, Entry, Source},
    journal::{Journal, SessionError},
    record::Record,
    view::READ_BACK,
    writer::Writer,
};

const ERASED: &str = "[erased]";

impl Session {
    /// Goes back to just before the prompt that has this id in the [`conversation`](Self::conversation).
    ///
    /// Messages, decisions, modes and state are as they were. The journal keeps what was undone, and its usage stays
    /// counted. Calls that have been answered or closed since stay closed, so that no effect can run twice.
    pub async fn rewind(&self, prompt: u64) -> Result<(), SessionError> {
        self.amend(async || {
            let record = self.record(prompt).await?;
            let is_prompt = matches!(record.entry, Entry::Added { source: Source::Prompt, .. });
            if !is_prompt || !self.notes.shows(&record) {
                return Err(SessionError::NoSuchMessage { id: prompt });
            }
            Ok((Entry::Rewound { to: prompt }, BTreeMap::new()))
        })
        .await
    }

    /// Puts `[erased]` in place of one message or result, in the journal itself. It cannot be undone.
    ///
    /// The copies that Hames made go too: a reply's streamed text and its calls' inputs, a sub-agent's last reply, and
    /// all that `read_back` returned later. What the model or a tool repeated in a message of its own stays.
    pub async fn erase(&self, id: u64) -> Result<(), SessionError> {
        self.amend(async || {
            let content = self.record(id).await?.entry.content();
            let mut eraser = Eraser {
                id,
                content: content.ok_or(SessionError::NoSuchMessage { id })?,
                ..Eraser::default()
            };
            let is_open = |(.., it): &(_, _, &crate::replay::Conversation)| {
                it.calls.all().any(|call| call.id.entry == id && !call.is_done())
            };
            if self.journal().read(|log| log.state.tree(None).iter().any(is_open)) {
                return Err(SessionError::OpenCalls);
            }
            self.journal().scan(0, |record| eraser.visit(record)).await?;
            Ok((Entry::Erased { id }, eraser.erased))
        })
        .await
    }

    /// Replays the journal aside with one more entry and some records replaced, saves that in one write, and adopts it.
    async fn amend(
        &self,
        plan: impl AsyncFnOnce() -> Result<(Entry, BTreeMap<u64, Record>), SessionError>,
    ) -> Result<(), SessionError> {
        let claim = self.journal().claim_briefly().await?;
        let amended = async {
            self.journal().flush().await?;
            let (entry, replaced) = plan().await?;
            let is_rewind = matches!(entry, Entry::Rewound { .. });
            let aside =
                Self::with(Journal::new(self.journal().replay_with(entry, &replaced).await?, None));
            if is_rewind {
                let (writer, pending) = (Writer::from(&aside), self.pending());
                writer.close_calls("the conversation was rewound", |it| {
                    pending.iter().all(|open| open.call.id != it.id)
                });
                let was_complete =
                    writer.status().completed_at.is_some() && !writer.status().awaits_model;
                writer.end_run(if was_complete { RunStop::Completed } else { RunStop::Aborted });
            }
            self.journal().adopt(aside.journal().write(std::mem::take), &replaced).await
        };
        claim.unless_failed(amended.await).await?.release().await;
        Ok(())
    }

    async fn record(&self, id: u64) -> Result<Record, SessionError> {
        self.journal().page(id, 1).await?.pop().ok_or(SessionError::NoSuchMessage { id })
    }
}

/// Finds the records that hold one message or result, and makes their replacements.
#[derive(Default)]
struct Eraser {
    id: u64,
    content: Vec<hames_protocol::Content>,
    erased: BTreeMap<u64, Record>,
    /// The records that hold the text of the reply that is under way or was interrupted.
    streamed: Vec<Record>,
    read_backs: Vec<CallId>,
}

impl Eraser {
    fn visit(&mut self, record: Record) {
        let (id, is_target) = (self.id, record.seq == self.id);
        let is_copy = match &record.entry {
            Entry::Streamed { .. } | Entry::Failed { .. } if record.seq < id => {
                return self.streamed.push(record);
            }
            Entry::Started { call, prepared } if prepared.tool == READ_BACK && record.seq > id => {
                self.read_backs.push(*call);
                call.entry == id
            }
            Entry::Replied { .. } | Entry::Added { source: Source::Interrupted, .. }
                if record.child.is_none() =>
            {
                let streamed = std::mem::take(&mut self.streamed).into_iter();
                streamed.filter(|_| is_target).for_each(|record| self.erase(record));
                false
            }
            Entry::Replied { .. } => record.entry.content().as_ref() == Some(&self.content),
            Entry::Asked { call, .. }
            | Entry::Answered { call, .. }
            | Entry::Started { call, .. } => call.entry == id,
            Entry::Nested { parent, .. } => parent.entry == id,
            Entry::Spawned(spawn) => spawn.call.entry == id,
            Entry::Finished { call, .. } => self.read_backs.contains(call),
            Entry::Continued { result, .. } => *result == id,
            _ => false,
        };
        if is_target || is_copy {
            self.erase(record);
        }
    }

    fn erase(&mut self, mut record: Record) {
        let no_input = || Arc::new(json!({ "erased": true }));
        match &mut record.entry {
            Entry::Added { message, .. } | Entry::Replied { message, .. } => {
                let arguments: Arc<str> = no_input().to_string().into();
                let calls = message
                    .tool_calls()
                    .map(|it| ToolCall::new(&it.id, &it.name, arguments.clone()));
                let parts = [Part::text(ERASED)].into_iter().chain(calls.map(Part::ToolCall));
                *message = Message::new(message.role(), parts);
            }
            Entry::Spawned(spawn) => spawn.prompt = ERASED.into(),
            Entry::Condensed { text, .. } => *text = ERASED.into(),
            Entry::Finished { output, shown, .. } => {
                let erased = ToolOutput { is_error: output.is_error, ..ToolOutput::new(ERASED) };
                (*output, *shown) = (erased.into(), None);
            }
            Entry::Streamed { text, .. }
            | Entry::Continued { text, .. }
            | Entry::Failed { partial: text, .. } => text.clear(),
            Entry::Asked { prepared, .. } | Entry::Started { prepared, .. } => {
                prepared.input = no_input()
            }
            Entry::Answered { answer: Answer::Amend { input }, .. } => *input = no_input(),
            Entry::Nested { arguments, .. } => *arguments = no_input().to_string().into(),
            _ => {}
        }
        self.erased.insert(record.seq, record);
    }
}
