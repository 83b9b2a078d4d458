//! Test, record and check agents and adapters.
//!
//! A [`Script`] says what a model will answer, and a [`FauxAdapter`] plays it in process. A [`FauxServer`] plays
//! it over HTTP, to the real adapter. The [`matrix`] tests an adapter of your own. A [`Recorder`] saves what a real
//! model sent, for a [`Replay`].
//!
//! ```
//! use hames_eval::{FauxAdapter, Script, Turn};
//! use hames_protocol::{Adapter, Request};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let model = FauxAdapter::new(Script::new().then(Turn::new().text("Hello.")));
//!
//! let reply = model.stream(Request::new(["Hi"])).await;
//!
//! assert_eq!(reply.message.text(), "Hello.");
//! assert_eq!(model.requests()[0].messages[0].text(), "Hi");
//! # }
//! ```

pub mod check;
mod faux;
mod http;
pub mod matrix;
mod record;
mod recorded;
mod scenario;
mod server;
pub mod store;
pub mod sweep;
mod timeline;

pub use check::{Checker, Checks, Finding, Place};
pub use faux::{FauxAdapter, Gate, Script, Turn, prompt_tokens};
pub use record::{Recorder, RecordingError, Replay};
pub use recorded::RecordedRun;
pub use scenario::{Progress, Scenario, ScenarioReport, Suite, SuiteReport};
pub use server::{Fault, FauxServer, FauxServerBuilder, Received};
pub use timeline::{Step, StepKind, timeline, transcript};
