//! JavaScript on QuickJS. The engine has a thread of its own; this side makes its calls and watches it.

mod engine;
mod fault;
mod guard;
mod signature;

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use hames_kernel::ToolOutput;
use hames_protocol::ToolSpec;
use tokio::sync::mpsc::unbounded_channel;

use self::{engine::Engine, guard::Guard};
use crate::{error::CellError, host::Host, sandbox::Sandbox};

const KIB: usize = 1 << 10;
/// QuickJS takes 0, and rquickjs anything over 16 MiB, to mean no limit at all.
const STACK_RANGE: (usize, usize) = (256 * KIB, 16 * KIB * KIB);
/// For the frames that QuickJS does not check: its callbacks into Rust, and building the overflow's own error.
const STACK_MARGIN: usize = 4 * KIB * KIB;
const WATCH_PERIOD: Duration = Duration::from_millis(100);

const GUIDE: &str = "\
The script is modern JavaScript, run as the body of an async function: `await` and `return` work at the top level. \
It has no files, network, environment or imports, and keeps nothing from earlier cells.
- `await tools.NAME(input)` calls one of your tools and gives its result as a string; use `JSON.parse` if that is \
JSON. A failed or denied call throws. Use `Promise.all` for parallel calls.
- `await tools.NAME.raw(input)` gives `{text, media: [{type, data}], isError}` and does not throw.
- You see only what the script outputs: `console.log(...)`, the value that it returns, and \
`image({type: \"image/png\", data: base64})`.
- `await sleep(ms)` and `setTimeout` wait.";

/// Runs JavaScript on an embedded QuickJS, with no files, network or environment.
///
/// Each cell has a fresh engine on a thread of its own. The stack limit is held between 256 KiB and 16 MiB, and
/// the memory limit to at least 2 MiB.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuickJs;

/// A call's number within its script, and its result.
type Reply = (u32, Arc<ToolOutput>);

/// What the engine's thread asks of the task.
enum Request {
    Call(BoxFuture<'static, Reply>),
    End(Result<(), CellError>),
}

impl Sandbox for QuickJs {
    fn guide(&self) -> String {
        GUIDE.into()
    }

    fn signature(&self, tool: &ToolSpec) -> String {
        signature::of(tool)
    }

    async fn run(&self, code: &str, host: Host) -> Result<(), CellError> {
        let (requests, mut requested) = unbounded_channel();
        let (replies, replied) = mpsc::channel();
        let guard = Arc::new(Guard::new(host.clone()));
        let _abandon = guard.abandon_on_drop();
        let stack = host.limits().stack.clamp(STACK_RANGE.0, STACK_RANGE.1);
        let tools = host.tools().iter().map(|tool| tool.name().to_owned()).collect();
        let engine =
            Engine { code: code.into(), tools, stack, guard: guard.clone(), requests, replied };
        std::thread::Builder::new()
            .name("hames-cell".into())
            .stack_size(stack + STACK_MARGIN)
            .spawn(move || engine.run())
            .map_err(|fault| CellError::Sandbox(format!("cannot start a thread: {fault}")))?;

        let mut calls = FuturesUnordered::new();
        let mut watch = std::pin::pin!(async {
            while !guard.is_stalled() {
                tokio::time::sleep(WATCH_PERIOD).await;
            }
        });
        loop {
            tokio::select! {
                request = requested.recv() => match request {
                    Some(Request::Call(call)) => calls.push(call),
                    Some(Request::End(result)) => return result,
                    None => return Err(CellError::Sandbox("the engine panicked".into())),
                },
                Some(reply) = calls.next() => drop(replies.send(reply)),
                () = &mut watch => return Err(CellError::CpuTime(host.limits().cpu_time)),
            }
        }
    }
}
