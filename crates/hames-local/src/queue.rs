//! Lets requests take turns at the engine, in order and off the async runtime.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use hames_protocol::{CancellationToken, Emitter, Error, EventStream, Request, StopReason, Usage};
use tokio::sync::{Mutex, mpsc};

use crate::{
    engine::{Engine, Listener},
    error::failed,
    reply::Piece,
};

enum Update {
    Token(Vec<Piece>, Usage),
    End(Result<StopReason, Error>),
}

/// Unbounded, so that a slow reader holds up no other session. The window bounds a reply.
struct Sender {
    updates: mpsc::UnboundedSender<Update>,
    cancel: CancellationToken,
}

impl Listener for Sender {
    fn hear(&self, pieces: Vec<Piece>, usage: Usage) {
        _ = self.updates.send(Update::Token(pieces, usage));
    }

    fn is_gone(&self) -> bool {
        self.updates.is_closed() || self.cancel.is_cancelled()
    }
}

pub(crate) fn stream(engine: Arc<Mutex<Engine>>, request: Request, body: Vec<u8>) -> EventStream {
    let cancel = request.cancel.clone();
    let updates = stream::once(async move {
        let (updates, mut received) = mpsc::unbounded_channel();
        // A task, because a stream that nobody polls would keep its place at the head of the queue.
        tokio::spawn(take_turn(engine, request, body, updates));
        stream::poll_fn(move |context| received.poll_recv(context))
    });
    let mut call = 0;
    EventStream::new(&cancel, updates.flatten(), move |update, out| match update {
        Update::Token(pieces, usage) => {
            pieces.into_iter().for_each(|piece| emit(piece, &mut call, out));
            out.usage(usage);
        }
        Update::End(Ok(reason)) => out.stop(reason),
        Update::End(Err(error)) => out.fail(error),
    })
}

async fn take_turn(
    engine: Arc<Mutex<Engine>>,
    request: Request,
    body: Vec<u8>,
    updates: mpsc::UnboundedSender<Update>,
) {
    let mut engine = tokio::select! {
        biased;
        () = updates.closed() => return,
        engine = engine.lock_owned() => engine,
    };
    let sender = Sender { updates: updates.clone(), cancel: request.cancel.clone() };
    let end = tokio::task::spawn_blocking(move || engine.answer(&request, &body, &sender)).await;
    _ = updates.send(Update::End(end.unwrap_or_else(|panic| Err(failed(panic)))));
}

/// `call` is the index of the latest call.
fn emit(piece: Piece, call: &mut usize, out: &mut Emitter) {
    match piece {
        Piece::Text(text) => out.text(text),
        Piece::CallStart(name) => {
            *call = out.start_call(format!("call_{:016x}", fastrand::u64(..)), name);
        }
        Piece::Arguments(json) => out.delta(*call, json),
        Piece::CallEnd => out.end(*call, None),
    }
}
