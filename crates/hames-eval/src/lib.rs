//! Test, record and check agents and adapters.
//!
//! A [`Script`] says what a model will answer, and a [`FauxAdapter`] plays it in process. A [`FauxServer`] plays
//! it over HTTP, to the real adapter. The [`matrix`] tests an adapter of your own. A [`Recorder`] saves what a real
//! model sent, for a [`Replay`].
//!
//! A [`RecordedRun`] holds all that an agent did, for the [checkers](check) to read, and a [`Suite`] checks many
//! [`Scenario`]s at once. The [`sweep`] crashes an agent at every step, and [`store`] tests a session store.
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
mod event_stream;
mod faux;
mod guard;
mod http;
mod log;
pub mod matrix;
mod record;
mod recorded_run;
mod server;
pub mod store;
mod suite;
pub mod sweep;
mod timeline;

pub use check::{Checker, Checks, Finding, Place};
pub use faux::{FauxAdapter, Gate, Script, Turn, prompt_tokens};
pub use record::{Recorder, RecordingError, Replay};
pub use recorded_run::RecordedRun;
pub use server::{Fault, FauxServer, FauxServerBuilder, Received};
pub use suite::{Progress, Scenario, ScenarioReport, Suite, SuiteReport};
pub use timeline::{Step, StepKind, timeline, transcript};
