//! Tools that the front end runs.

use hames_kernel::{AnyTool, BoxError, Outcome};
use hames_tools::FnTool;
use serde_json::Value;

const TICKET: &str = "hames-serve: the front end runs this call";

/// A tool that the front end runs, such as one that reads the page or asks the user to pick a date.
///
/// A call is repaired, validated and gated like any other. The run then ends, and the front end's next request brings
/// the result. A front end can also declare such tools itself, in each request.
pub fn front_end_tool(
    name: impl Into<String>,
    description: impl Into<String>,
    schema: Value,
) -> AnyTool {
    let hand_over = |_, _| async { Ok::<_, BoxError>(Outcome::Pending(TICKET.into())) };
    let tool = FnTool::with_schema(name, description, schema, hand_over);
    AnyTool::new(tool.idempotent().concurrency_safe(|_| true))
}

/// Whether a call that waits with this ticket is the front end's to answer, and not a job on the server.
pub(crate) fn is_front_end(ticket: &Value) -> bool {
    ticket == TICKET
}
