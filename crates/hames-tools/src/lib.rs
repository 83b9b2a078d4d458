//! Tools for agents: functions, closures, sub-agents, skills, profiles and typed output.
//!
//! ```
//! use hames_tools::tool;
//!
//! /// Adds two numbers.
//! #[tool(read_only)]
//! async fn add(a: i64, b: i64) -> Option<i64> {
//!     a.checked_add(b)
//! }
//!
//! fn calculator(model: impl hames_protocol::Adapter) -> Result<hames_kernel::Agent, hames_kernel::BuildError> {
//!     hames_kernel::Agent::builder(model).tool(add).build()
//! }
//! ```

// So that `#[tool]` works within this crate.
extern crate self as hames_tools;

mod background;
mod function;
mod nearest;
mod profile;
pub mod schema;
mod shelf;
mod skills;
mod sub_agent;
mod tool;
mod typed;

pub use background::BackgroundAgents;
#[doc(hidden)]
pub use function::support as __support;
pub use function::{FnTool, ToolReturn};
/// Makes a function or a method a tool.
///
/// The doc comment becomes the description and the parameters the schema. `fn weather(city: String)` becomes
/// `fn weather() -> AnyTool`, for `.tool(weather)`. A method on `&self` becomes one on `&Arc<Self>`, for
/// `.tool(store.lookup())`. A function that is not `async` runs on tokio's blocking pool.
///
/// ```
/// use std::time::Duration;
///
/// use hames_kernel::{Dep, ToolContext};
/// use hames_tools::tool;
///
/// struct Units(&'static str);
///
/// /// Current weather for a city.
/// #[tool(read_only, timeout = Duration::from_secs(10))]
/// async fn weather(
///     /// City name.
///     city: &str,
///     units: Dep<Units>,
///     context: &ToolContext,
/// ) -> Result<String, std::io::Error> {
///     context.progress("looking out of the window");
///     Ok(format!("4 {} in {city}", units.0))
/// }
///
/// assert_eq!(weather().spec().schema()["required"], serde_json::json!(["city"]));
/// ```
///
/// # Parameters
///
/// A [`Dep<T>`](hames_kernel::Dep) or a [`ToolContext`](hames_kernel::ToolContext), written by that name, stays out
/// of the schema. Any other must be `Deserialize + JsonSchema`, or a reference to such a type, `str` or a slice. It
/// may have a doc comment and `#[serde]` and `#[schemars]` field attributes. An `Option` may be left out.
///
/// # Results
///
/// Anything that is `Into<ToolOutput>` or a [`ToolReturn`], plain or in a `Result` whose error is `Display`.
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "get_weather"` | What the model calls it by, in place of the function's name |
/// | `read_only` | [`FnTool::read_only`] |
/// | `read_only = a_function` | [`FnTool::read_only_when`] |
/// | `idempotent` | [`FnTool::idempotent`] |
/// | `concurrency_safe = a_function` | [`FnTool::concurrency_safe`] |
/// | `repair = a_function` | [`FnTool::repair`] |
/// | `permission = allow`, `ask` or `deny` | [`FnTool::permission`] |
/// | `priority = 1` | [`FnTool::priority`] |
/// | `timeout = Duration::from_secs(30)` | [`FnTool::timeout`] |
///
pub use hames_macros::tool;
pub use profile::{
    AgentProfile, Catalog, LimitsSpec, ModeSpec, ProfileError, Runs, SkillsSpec, SubAgentSpec,
};
pub use shelf::ToolShelf;
pub use skills::Skills;
pub use sub_agent::{SubAgentTool, sub_agent_tool};
#[doc(hidden)]
pub use tool::Validated;
pub use tool::{DeferredTools, Tool};
pub use typed::{
    AnswerBy, Extract, ExtractError, FINAL_ANSWER, RunTyped, Typed, TypedResult, TypedRun,
};
