use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, future::BoxFuture, stream};
use tokio_util::sync::CancellationToken;

use crate::{
    emitter::Emitter,
    error::Error,
    event::Event,
    info::ModelInfo,
    on_wake::OnWake,
    reply::{Reply, ReplyBuilder},
    stop::StopReason,
};

pub(crate) type Pull = Box<dyn FnMut(&mut Context<'_>, &mut Emitter) -> Poll<()> + Send>;
type Recover = Box<dyn FnMut(&mut Emitter) -> Option<Pull> + Send>;

/// One reply, as it is written. It ends with exactly one [`Stop`](crate::Stop), whatever happens.
///
/// Await it for the whole [`Reply`]. Dropping it ends the request.
#[must_use = "a stream does nothing until it is polled"]
pub struct EventStream {
    out: Emitter,
    /// Dropped at the stop, which frees the connection.
    source: Option<Source>,
    /// A token that the source is known to obey.
    obeys: CancellationToken,
}

struct Source {
    /// Feeds one input to the emitter.
    pull: Pull,
    /// Asked at a stop. It may reopen the reply and give another `pull`.
    recover: Option<Recover>,
}

impl Source {
    fn advance(&mut self, cx: &mut Context<'_>, out: &mut Emitter) -> Poll<()> {
        std::task::ready!((self.pull)(cx, out));
        if let Some(next) =
            self.recover.as_mut().filter(|_| out.is_stopped()).and_then(|it| it(out))
        {
            self.pull = next;
        }
        Poll::Ready(())
    }

    fn into_pull(mut self) -> Pull {
        match self.recover {
            Some(_) => Box::new(move |cx, out| self.advance(cx, out)),
            None => self.pull,
        }
    }
}

impl EventStream {
    /// Turns `inputs` into events. `decode` is called with each input, once the events of the last have been taken.
    ///
    /// The reply is aborted when `cancel` fires, and fails if the inputs end before `decode` has stopped it.
    pub fn new<T>(
        cancel: &CancellationToken,
        inputs: impl Stream<Item = T> + Send + 'static,
        mut decode: impl FnMut(T, &mut Emitter) + Send + 'static,
    ) -> Self {
        let mut inputs = Box::pin(inputs);
        Self::cancellable(cancel, move |cx, out| {
            inputs.poll_next_unpin(cx).map(|input| match input {
                Some(input) => decode(input, out),
                None => out.fail(Error::cut()),
            })
        })
    }

    /// A reply written by `pull`, which is aborted when `cancel` fires.
    pub(crate) fn cancellable(
        cancel: &CancellationToken,
        mut pull: impl FnMut(&mut Context<'_>, &mut Emitter) -> Poll<()> + Send + 'static,
    ) -> Self {
        let mut cancelled = OnWake::new(cancel.clone().cancelled_owned());
        let pull = move |cx: &mut Context<'_>, out: &mut Emitter| {
            if cancelled.poll(cx).is_ready() {
                out.stop(StopReason::Aborted);
                return Poll::Ready(());
            }
            pull(cx, out)
        };
        let source = Some(Source { pull: Box::new(pull), recover: None });
        Self { out: Emitter::default(), source, obeys: cancel.clone() }
    }

    /// Lets `recover` go on with a reply that has stopped. What it gives must obey the same token.
    pub(crate) fn or_else(
        mut self,
        recover: impl FnMut(&mut Emitter) -> Option<Pull> + Send + 'static,
    ) -> Self {
        let pull = self.source.take().map(Source::into_pull);
        self.source = pull.map(|pull| Source { pull, recover: Some(Box::new(recover)) });
        self
    }

    /// Makes sure that the reply is aborted when `cancel` fires, even if its adapter ignored that token.
    pub fn abort_on(mut self, cancel: &CancellationToken) -> Self {
        match self.source.take_if(|_| self.obeys != *cancel) {
            Some(source) => Self { out: self.out, ..Self::cancellable(cancel, source.into_pull()) },
            None => self,
        }
    }

    /// Names the model in [`Stop::attempts`](crate::Stop::attempts), unless an inner adapter has. An adapter that
    /// chooses among others calls this on the stream of the one it chose.
    pub fn made_by(mut self, model: impl FnOnce() -> ModelInfo) -> Self {
        self.out.name_model(model);
        self
    }

    /// Calls `notify` when the model's first part begins.
    pub(crate) fn on_first_output(mut self, notify: impl FnOnce() + Send + 'static) -> Self {
        let mut notify = Some(notify);
        self.source = self.source.take().map(Source::into_pull).map(|mut inner| {
            let pull = move |cx: &mut Context<'_>, out: &mut Emitter| {
                inner(cx, out).map(|()| notify.take_if(|_| out.has_output()).map_or((), |it| it()))
            };
            Source { pull: Box::new(pull), recover: None }
        });
        self
    }

    /// Hands the reply over to `out`, so that a wrapper costs no second pass over its events.
    pub(crate) fn continue_in(self, out: &mut Emitter) -> Option<Pull> {
        out.adopt(self.out);
        self.source.map(Source::into_pull)
    }

    /// A reply that fails at once.
    pub fn failed(error: Error) -> Self {
        Self::new(&CancellationToken::new(), stream::iter([error]), |error, out| out.fail(error))
    }

    /// The next event, or `None` after the stop.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Reads to the end. The reply holds the events that had not been taken yet.
    pub async fn finish(mut self) -> Reply {
        let mut reply = ReplyBuilder::default();
        while let Some(event) = self.next().await {
            reply.push(&event);
        }
        reply.finish()
    }
}

impl Stream for EventStream {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let Self { out, source, .. } = &mut *self;
        loop {
            if out.is_stopped() {
                *source = None;
            }
            if let Some(event) = out.pop() {
                return Poll::Ready(Some(event));
            }
            let Some(source) = source else { return Poll::Ready(None) };
            std::task::ready!(source.advance(cx, out));
        }
    }
}

impl IntoFuture for EventStream {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish())
    }
}

impl fmt::Debug for EventStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventStream").finish_non_exhaustive()
    }
}
