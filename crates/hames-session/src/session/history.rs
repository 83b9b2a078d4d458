//! A session as plain messages: importing them, and listing what a person saw.

use std::collections::VecDeque;

use hames_protocol::{
    Message, Part, Role, StopReason, Usage,
    run::{RunStop, Said, Source, Speaker, from_unix_ms},
};

use super::Session;
use crate::{entry::Entry, journal::SessionError, writer::Writer};

impl Session {
    /// A session in memory that holds this history. A call that has no result is closed.
    pub fn from_messages(
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Self, SessionError> {
        let session = Self::new();
        let writer = Writer::from(&session);
        let close = || writer.close_calls("the imported history has no result for it", |_| true);
        let mut open = VecDeque::new();
        writer.start_run();
        for (index, message) in messages.into_iter().enumerate() {
            let invalid = |fault: String| SessionError::InvalidHistory { index, fault };
            let has_calls = message.tool_calls().next().is_some();
            match message.role() {
                Role::User if has_calls => {
                    return Err(invalid("a user's message has a call".into()));
                }
                Role::User => {}
                _ if message.tool_results().next().is_some() => {
                    return Err(invalid("an assistant's message has a result".into()));
                }
                _ => {
                    close();
                    let reason = if has_calls { StopReason::ToolUse } else { StopReason::EndTurn };
                    let (usage, barred, models) = (Usage::default(), Vec::new(), Vec::new());
                    writer.append(Entry::Replied {
                        message,
                        reason,
                        usage,
                        prompt_tokens: None,
                        barred,
                        models,
                        cost: None,
                    });
                    open = writer.due_calls().into();
                    continue;
                }
            }
            for result in message.tool_results() {
                let place = open.iter().position(|it| it.model_id == result.call_id);
                let unknown = || invalid(format!("no open call has the id `{}`", result.call_id));
                let call = place.and_then(|place| open.remove(place));
                let done = call.and_then(|it| writer.finish_call(it.id, result.into(), usize::MAX));
                done.ok_or_else(unknown)?;
            }
            let said = message.parts().iter().filter(|part| !matches!(part, Part::ToolResult(_)));
            let message = Message::new(Role::User, said.cloned());
            if !message.parts().is_empty() {
                close();
                writer.append(Entry::Added { source: Source::Prompt, message });
            }
        }
        close();
        let is_answered = !writer.status().awaits_model;
        writer.end_run(if is_answered { RunStop::Completed } else { RunStop::Aborted });
        Ok(session)
    }

    /// Up to `limit` of the messages that a person saw, oldest first, from the one `after` an id or from the start.
    ///
    /// They are whole, whatever has left the model's view. Injected context, instructions, sub-agents' work and what was
    /// rewound or handed back are left out.
    pub async fn conversation(
        &self,
        after: Option<u64>,
        limit: usize,
    ) -> Result<Vec<Said>, SessionError> {
        let (mut from, mut found) = (after.map_or(0, |id| id.saturating_add(1)), Vec::new());
        // The text of a long result, and the last reply: its calls are the only ones that are not nested.
        let (mut rest, mut reply) = (String::new(), None);
        while found.len() < limit {
            let records =
                self.journal().page(from, (limit - found.len()).saturating_mul(4)).await?;
            let Some(last) = records.last() else { break };
            from = last.seq + 1;
            for record in records.into_iter().filter(|record| self.notes.shows(record)) {
                let (speaker, message) = match record.entry {
                    Entry::Added { source, message } => match source {
                        Source::Prompt => (Speaker::User, message),
                        Source::Steering => (Speaker::Steering, message),
                        Source::Interrupted => (Speaker::Interrupted, message),
                        Source::Event { name } => (Speaker::Signal(name), message),
                        _ => continue,
                    },
                    Entry::Replied { message, .. } => {
                        reply = Some(record.seq);
                        (Speaker::Model, message)
                    }
                    Entry::Continued { text, .. } => {
                        rest.push_str(&text);
                        continue;
                    }
                    Entry::Finished { call, output, .. } => {
                        if reply != Some(call.entry)
                            && matches!(self.record(call.entry).await?.entry, Entry::Nested { .. })
                        {
                            continue;
                        }
                        let output = crate::entry::joined(output, &std::mem::take(&mut rest));
                        let parts = output.content.iter().cloned().map(Part::from);
                        (Speaker::Tool(call, output.is_error), Message::new(Role::User, parts))
                    }
                    _ => continue,
                };
                found.push(Said::new(record.seq, from_unix_ms(record.at_ms), speaker, message));
            }
        }
        found.truncate(limit);
        Ok(found)
    }
}
