//! Cells of Python, each run's in one CPython process.

mod interpreter;
mod signature;

use std::ffi::OsString;

use hames_cells::{CellError, Host};
use hames_protocol::ToolSpec;
use parking_lot::Mutex;

use self::interpreter::Interpreter;
use crate::sandbox::Sandbox;

const GUIDE: &str = "\
The script is Python, and `await` works at the top level. Variables and imports last from cell to cell until you give \
your final answer.
- `await tools.NAME(field=value)` calls one of your tools and gives its result as a string; use `json.loads` if that is \
JSON. A failed or denied call raises `ToolError`. Use `asyncio.gather` for parallel calls.
- `await tools.NAME.raw(...)` gives `{\"text\", \"media\": [{\"type\", \"data\"}], \"is_error\"}` and does not raise.
- You see what the script prints, the value of its last expression, and each image file that it saves or gives to \
`image(path_or_bytes)`.";

const BUSY: &str =
    "[Another cell is running, so this one has an interpreter of its own and shares no variables.]";
const RESTARTED: &str =
    "[The interpreter was restarted, so the variables of earlier cells are gone.]";

/// Runs cells on CPython 3.8 or later, in a [`Sandbox`]. Give it to `Cells::on`.
///
/// A run has one interpreter, which ends with the run, or with a cell that is terminated or passes a limit. The cells'
/// limits on memory, CPU time and output replace the sandbox's, and there is none on wall time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Python {
    sandbox: Sandbox,
    program: OsString,
}

/// The state of a run's interpreter.
#[derive(Default)]
enum Shared {
    #[default]
    NotStarted,
    Idle(Box<Interpreter>),
    Busy,
    Lost,
}

/// A cell's hold on the run's interpreter, which is lost unless the cell gives it back.
struct Lease<'a>(&'a Mutex<Shared>, Shared);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        *self.0.lock() = std::mem::take(&mut self.1);
    }
}

impl Python {
    /// Uses the `python3` on the sandbox's `PATH`.
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, program: "python3".into() }
    }

    /// Uses another interpreter, such as a virtual environment's. The sandbox must be able to read it.
    pub fn interpreter(mut self, program: impl Into<OsString>) -> Self {
        self.program = program.into();
        self
    }

    async fn start(&self, host: &Host) -> Result<Box<Interpreter>, CellError> {
        let started = Interpreter::start(&self.sandbox, &self.program, host.limits()).await;
        started.map(Box::new).map_err(|fault| CellError::Sandbox(fault.to_string()))
    }
}

impl hames_cells::Sandbox for Python {
    fn guide(&self) -> String {
        GUIDE.into()
    }

    fn signature(&self, tool: &ToolSpec) -> String {
        signature::of(tool)
    }

    fn is_read_only(&self) -> bool {
        self.sandbox.is_read_only()
    }

    async fn run(&self, code: &str, host: Host) -> Result<(), CellError> {
        let shared = host.local::<Mutex<Shared>>();
        let mut before = std::mem::replace(&mut *shared.lock(), Shared::Busy);
        if let Shared::Busy = before {
            host.print(BUSY)?;
            return self.start(&host).await?.run(code, &host).await?.1;
        }
        let mut lease = Lease(&shared, Shared::Lost);
        let is_alive = if let Shared::Idle(it) = &mut before { !it.has_ended() } else { false };
        let interpreter = match before {
            Shared::Idle(interpreter) if is_alive => interpreter,
            Shared::Idle(_) | Shared::Lost => {
                let interpreter = self.start(&host).await?;
                host.print(RESTARTED)?;
                interpreter
            }
            Shared::NotStarted | Shared::Busy => self.start(&host).await?,
        };
        let (interpreter, result) = interpreter.run(code, &host).await?;
        lease.1 = Shared::Idle(interpreter);
        result
    }
}
