//! Passing the model's events on as they come.

use std::time::Duration;

use hames_protocol::{Event, EventStream, Reply, ReplyBuilder, run::RunEvent};
use hames_session::Entry;

use crate::agent::context::RunContext;

/// How much of what the user has watched a crash can lose.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// Hands each event on at once, and returns the reply. The text of a slow reply is journalled as it grows.
pub(super) async fn relay(run: RunContext, mut stream: EventStream) -> Reply {
    let (mut reply, mut saved, mut unsaved) = (ReplyBuilder::default(), 0, String::new());
    loop {
        let pump = async {
            while let Some(event) = stream.next().await {
                match &event {
                    Event::TextDelta { text, .. } if run.0.parent.is_none() => {
                        unsaved.push_str(text)
                    }
                    Event::Restart { .. } => (saved, unsaved) = (0, String::new()),
                    _ => {}
                }
                reply.push(&event);
                run.post(RunEvent::Model { event });
                run.wait_for_consumer().await;
            }
        };
        if tokio::time::timeout(SAVE_EVERY, pump).await.is_ok() {
            return reply.finish();
        }
        if !unsaved.is_empty() {
            let (start, text) = (saved, std::mem::take(&mut unsaved));
            saved += text.len();
            run.0.writer.append(Entry::Streamed { start, text });
            // A failure halts the run once the reply has ended.
            _ = Box::pin(run.0.commit()).await;
        }
        run.wait_for_consumer().await;
    }
}
