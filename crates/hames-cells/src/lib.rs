//! Code cells: the model writes a script that calls its tools, reads the output, and revises.
//!
//! [`Cells`] gives an agent three tools. `execute` starts a cell, `wait` collects what is new from one that is still
//! running, and `terminate` ends it. A script's calls take the same path as the model's, so modes, permissions,
//! hooks, budgets and the journal apply to each.
//!
//! The default feature `quickjs` runs JavaScript in the process. The crate `hames-sandbox` runs Python.
//!
//! ```
//! use hames_cells::Cells;
//! use hames_eval::{FauxAdapter, Script, Turn};
//! use hames_kernel::{Agent, Session};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), hames_kernel::BuildError> {
//! let code = "return [1, 2, 3].map(n => n * n)";
//! let script = Script::new()
//!     .then(Turn::new().call("execute", serde_json::json!({ "code": code })))
//!     .then_fn(|request| request.messages.iter().flat_map(|it| it.tool_results()).map(|it| it.text()).collect::<String>().into());
//!
//! let agent = Agent::builder(FauxAdapter::new(script)).with(Cells::new()).build()?;
//! assert_eq!(agent.run(&Session::new(), "Square 1, 2 and 3.").await.text(), "[1,4,9]");
//! # Ok(())
//! # }
//! ```

mod cell;
mod error;
mod extension;
mod host;
mod limits;
mod names;
#[cfg(feature = "quickjs")]
mod quickjs;
mod sandbox;
mod slots;
mod status;
mod tools;

pub use error::CellError;
pub use extension::Cells;
pub use host::Host;
pub use limits::CellLimits;
#[cfg(feature = "quickjs")]
pub use quickjs::QuickJs;
pub use sandbox::Sandbox;
pub use status::{CellId, CellState, CellStatus};
