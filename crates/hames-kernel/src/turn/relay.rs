//! Passing the model's events on as they come.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use futures_util::future::poll_immediate;
use hames_protocol::{Event, EventStream, Reply, ReplyBuilder, run::RunEvent};
use hames_session::Entry;
use tokio::{task::unconstrained, time::sleep};

use crate::agent::context::RunContext;

/// How much of what the user has watched a crash can lose.
const SAVE_EVERY: Duration = Duration::from_secs(1);

/// Hands each event on at once, and returns the reply. The text of a slow reply is journalled as it grows.
pub(super) async fn relay(run: RunContext, mut stream: EventStream) -> Reply {
    let (mut reply, mut saved) = (ReplyBuilder::default(), 0);
    // With no hook to show them to, events skip the run's state, which is seldom in the CPU's cache.
    let (events, is_observed) =
        (run.0.events.clone(), run.0.parent.is_some() || run.0.hooks().next().is_some());
    loop {
        let pump = async {
            while let Some(event) = stream.next().await {
                if matches!(event, Event::Restart { .. }) {
                    saved = 0;
                }
                reply.push(&event);
                match is_observed {
                    true => run.post(RunEvent::Model { event }),
                    false => events.push(RunEvent::Model { event }),
                }
                if events.is_full() {
                    run.wait_for_consumer().await;
                }
            }
        };
        if ends_within(SAVE_EVERY, pin!(pump)).await {
            return reply.finish();
        }
        let unsaved = run.0.parent.is_none().then(|| reply.text_from(saved));
        if let Some(text) = unsaved.filter(|text| !text.is_empty()) {
            let start = saved;
            saved += text.len();
            run.0.writer.append(Entry::Streamed { start, text });
            // A failure halts the run once the reply has ended.
            _ = Box::pin(run.0.commit()).await;
        }
        run.wait_for_consumer().await;
    }
}

/// A timeout that registers its timer once, and not for every delta: a spawned task keeps its waker.
async fn ends_within(time: Duration, mut work: Pin<&mut impl Future>) -> bool {
    let mut timer = pin!(sleep(time));
    _ = poll_immediate(unconstrained(timer.as_mut())).await;
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Pending if timer.is_elapsed() => Poll::Ready(false),
        polled => polled.map(|_| true),
    })
    .await
}
