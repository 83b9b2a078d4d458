use hames_protocol::ToolSpec;

use crate::{error::CellError, host::Host};

/// Runs a model's scripts, which reach the agent only through their [`Host`].
pub trait Sandbox: Send + Sync + 'static {
    /// Tells the model the language, and how a script calls tools and gives output.
    fn guide(&self) -> String;

    /// How a script calls `tool`, in the script's language.
    fn signature(&self, tool: &ToolSpec) -> String;

    /// Whether a script can change things only by calling tools. If not, `execute` is no longer read-only, so a mode's
    /// permission applies to it and it is not run again after a crash. Defaults to `true`.
    fn is_read_only(&self) -> bool {
        true
    }

    /// Runs `code` to its end, within the [limits](Host::limits) on memory, stack and CPU time. The host enforces
    /// the others.
    ///
    /// It must not block the thread that polls it. Dropping the future must stop the script and drop its calls.
    /// The cell counts against [`running`](crate::CellLimits::running) until every clone of `host` is dropped.
    fn run(&self, code: &str, host: Host) -> impl Future<Output = Result<(), CellError>> + Send;
}
