use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Sleep, sleep};

use crate::{
    error::{Error, ErrorKind},
    on_wake::OnWake,
};

const TICKS: u32 = 8;

/// How long a server may keep a request waiting.
#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    /// Without a byte.
    pub(super) idle: Duration,
    /// Without any of the reply, though keep-alives may come.
    pub(super) content: Duration,
}

/// Enforces [`Timeouts`] to within one of [`TICKS`], without reading the clock for each delta. The time that a slow
/// consumer takes does not count.
pub(super) struct Silence {
    limits: Timeouts,
    heard: bool,
    /// The size of the reply at the last tick.
    reply_bytes: usize,
    waited: Timeouts,
    tick: Option<OnWake<Sleep>>,
}

impl Silence {
    pub(super) fn new(limits: Timeouts) -> Self {
        let waited = Timeouts { idle: Duration::ZERO, content: Duration::ZERO };
        Self { limits, heard: false, reply_bytes: 0, waited, tick: None }
    }

    /// Polls `future`, which brings the next bytes of a reply that has `reply_bytes` so far.
    pub(super) fn watch<F: Future + ?Sized>(
        &mut self,
        future: Pin<&mut F>,
        reply_bytes: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Error>> {
        if let Poll::Ready(output) = future.poll(cx) {
            self.heard = true;
            return Poll::Ready(Ok(output));
        }
        let Timeouts { idle, content } = self.limits;
        let step = || idle.min(content) / TICKS + Duration::from_nanos(1);
        while self.waited.idle < idle && self.waited.content < content {
            ready!(self.tick.get_or_insert_with(|| OnWake::new(sleep(step()))).poll(cx));
            self.tick = None;
            let since = |reset, waited: Duration| {
                if reset { Duration::ZERO } else { waited.saturating_add(step()) }
            };
            let grew = std::mem::replace(&mut self.reply_bytes, reply_bytes) != reply_bytes;
            self.waited.idle = since(std::mem::take(&mut self.heard), self.waited.idle);
            self.waited.content = since(grew, self.waited.content);
        }
        let message = if self.waited.idle >= idle {
            format!("the server was silent for {idle:?}, the idle timeout")
        } else {
            format!("the server sent nothing but keep-alives for {content:?}, the content timeout")
        };
        Poll::Ready(Err(Error::new(ErrorKind::Transport, message)))
    }

    pub(super) fn set_idle_limit(&mut self, idle: Duration) {
        if idle != self.limits.idle {
            *self = Self::new(Timeouts { idle, ..self.limits });
        }
    }
}
