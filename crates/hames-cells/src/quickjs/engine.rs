//! The engine's thread: set up a runtime, start the script, and turn its event loop.

use std::{
    cell::RefCell,
    collections::HashMap,
    rc::Rc,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use hames_protocol::{Content, Media};
use rquickjs::{
    Context, Ctx, Exception, FromJs, Function, Object, Persistent, Promise, Runtime, Value,
    context::EvalOptions,
};
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

use super::{
    KIB, Reply, Request,
    fault::{self, FILE},
    guard::{Guard, Interrupter},
};
use crate::error::CellError;

const PRELUDE: &str = include_str!("prelude.js");
const MIN_MEMORY: usize = 2 * KIB * KIB;
const RESERVE: usize = 256 * KIB;

const STUCK: &str = "The script waits for a promise that nothing can settle.";

/// The rejected promises that nothing handles yet, each with its reason.
type Unhandled = HashMap<Persistent<Value<'static>>, Persistent<Value<'static>>>;

pub(super) struct Engine {
    pub(super) code: String,
    pub(super) tools: Vec<String>,
    pub(super) stack: usize,
    pub(super) guard: Arc<Guard>,
    pub(super) requests: UnboundedSender<Request>,
    pub(super) replied: Receiver<Reply>,
}

impl Engine {
    pub(super) fn run(self) {
        let result = self.boot().unwrap_or_else(|fault| Err(CellError::Sandbox(fault.to_string())));
        _ = self.requests.send(Request::End(result));
    }

    fn memory(&self) -> usize {
        self.guard.host.limits().memory.max(MIN_MEMORY)
    }

    fn boot(&self) -> rquickjs::Result<Result<(), CellError>> {
        let runtime = Runtime::new()?;
        runtime.set_memory_limit(self.memory().saturating_add(RESERVE));
        runtime.set_max_stack_size(self.stack);
        let context = Context::full(&runtime)?;

        let interrupter = Rc::new(Interrupter::new(self.guard.clone()));
        let unhandled = Rc::new(RefCell::new(Unhandled::new()));
        // The runtime's callbacks hold these weakly, because their values must be freed before it is.
        let weak = Rc::downgrade(&interrupter);
        runtime.set_interrupt_handler(Some(Box::new(move || {
            weak.upgrade().is_none_or(|interrupter| interrupter.should_interrupt())
        })));
        let weak = (Rc::downgrade(&interrupter), Rc::downgrade(&unhandled));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |ctx, promise, reason, is_handled| {
                let Some((interrupter, unhandled)) = weak.0.upgrade().zip(weak.1.upgrade()) else {
                    return;
                };
                let promise = Persistent::save(&ctx, promise);
                if interrupter.has_interrupted() {
                    interrupter.interrupt_next(&ctx);
                } else if is_handled {
                    unhandled.borrow_mut().remove(&promise);
                } else {
                    unhandled.borrow_mut().insert(promise, Persistent::save(&ctx, reason));
                }
            },
        )));

        context.with(|ctx| {
            let reserve = rquickjs::String::from_str(ctx.clone(), &" ".repeat(RESERVE))?;
            interrupter.reserve.replace(Some(Persistent::save(&ctx, reserve.into_value())));
            let ended = match self.drive(&ctx, &unhandled) {
                Err(rquickjs::Error::Exception) => {
                    let thrown = ctx.catch();
                    self.guard.check().and_then(|()| {
                        Err(fault::explain(thrown, &self.code, self.memory(), self.stack))
                    })
                }
                Err(rquickjs::Error::Allocation) => Err(CellError::Memory(self.memory())),
                other => other?,
            };
            Ok(ended)
        })
    }

    /// Runs until the script and all that it started have ended. The outer error is what it threw.
    fn drive<'js>(
        &self,
        ctx: &Ctx<'js>,
        unhandled: &RefCell<Unhandled>,
    ) -> rquickjs::Result<Result<(), CellError>> {
        let prelude: Function = eval(ctx, PRELUDE, "prelude.js")?;
        let driver: Object = prelude.call((self.natives(ctx)?, self.tools.clone()))?;
        let method = |name: &str| driver.get::<_, Function>(name);
        let (settle, tick) = (method("settle")?, method("tick")?);
        // On one line with the script, so that its line numbers hold.
        let script: Function = eval(ctx, &format!("(async () => {{{}\n}})", self.code), FILE)?;
        self.guard.set_busy(true);
        let main: Promise = method("start")?.call((script,))?;

        loop {
            if let Err(job) = ctx.drain_jobs() {
                return Err(ctx.throw(job.into_value(ctx)?));
            }
            if let Err(fault) = self.guard.check() {
                return Ok(Err(fault));
            }
            let finished = main.result::<()>().transpose()?.is_some();
            let Some(idle_ms) = tick.call::<_, Option<f64>>(())? else {
                let reason = unhandled.borrow().values().next().cloned();
                return match reason {
                    Some(reason) => Err(ctx.throw(reason.restore(ctx)?)),
                    None if finished => Ok(Ok(())),
                    None => Ok(Err(CellError::Script(STUCK.into()))),
                };
            };
            self.guard.set_busy(false);
            let idle = Duration::try_from_secs_f64(idle_ms / 1000.0).unwrap_or(Duration::MAX);
            let reply = self.replied.recv_timeout(idle);
            self.guard.set_busy(true);
            match reply {
                Ok(reply) => settle.call::<_, ()>((reply.0, result_json(&reply)))?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(Err(CellError::Terminated)),
            }
        }
    }

    /// The only functions that lead out of the engine. The prelude keeps them from the script.
    fn natives<'js>(&self, ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        let natives = Object::new(ctx.clone())?;

        let (host, requests) = (self.guard.host.clone(), self.requests.clone());
        let call = move |ctx: Ctx<'js>, id: u32, name: String, input: String| {
            let call = raise(&ctx, host.call(&name, &input))?;
            _ = requests.send(Request::Call(Box::pin(async move { (id, call.await) })));
            rquickjs::Result::Ok(())
        };
        natives.set("call", Function::new(ctx.clone(), call)?)?;

        let host = self.guard.host.clone();
        let print = move |ctx: Ctx<'js>, line: String| raise(&ctx, host.print(&line));
        natives.set("print", Function::new(ctx.clone(), print)?)?;

        let host = self.guard.host.clone();
        let emit = move |ctx: Ctx<'js>, text: String| raise(&ctx, host.emit(Content::text(text)));
        natives.set("emit", Function::new(ctx.clone(), emit)?)?;

        let host = self.guard.host.clone();
        let image = move |ctx: Ctx<'js>, data: String| {
            let image = Media::image_from_base64(data).ok_or_else(|| {
                Exception::throw_type(&ctx, "image() takes a PNG, JPEG, GIF or WebP file in base64")
            })?;
            raise(&ctx, host.emit(Content::Media(image)))
        };
        natives.set("image", Function::new(ctx.clone(), image)?)?;
        Ok(natives)
    }
}

fn eval<'js, T: FromJs<'js>>(ctx: &Ctx<'js>, source: &str, file: &str) -> rquickjs::Result<T> {
    let mut options = EvalOptions::default();
    options.filename = Some(file.into());
    ctx.eval_with_options(source, options)
}

fn raise<T>(ctx: &Ctx<'_>, result: Result<T, CellError>) -> rquickjs::Result<T> {
    result.map_err(|fault| Exception::throw_message(ctx, &fault.to_string()))
}

/// What a script sees of a result: what the model would, and so not its `details`.
fn result_json((_, output): &Reply) -> String {
    let media = output.content.iter().filter_map(|piece| match piece {
        Content::Media(media) => Some(json!({"type": media.media_type(), "data": media.base64()})),
        _ => None,
    });
    let media: Vec<_> = media.collect();
    json!({"text": output.text(), "media": media, "isError": output.is_error}).to_string()
}
