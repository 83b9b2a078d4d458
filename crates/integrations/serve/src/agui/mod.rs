//! [AG-UI](https://docs.ag-ui.com) 1.0: its requests and events, and a run's events translated to it.
//!
//! ```
//! use hames_eval::FauxAdapter;
//! use hames_kernel::{Agent, Session};
//! use hames_serve::agui::{Event, RunInput, Translator};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), hames_kernel::BoxError> {
//! let agent = Agent::builder(FauxAdapter::new(["Hello."])).build()?;
//! let mut translator = Translator::default();
//! let mut events = translator.start(RunInput::new("thread-1", "run-1"));
//! let mut run = agent.run(&Session::new(), "Hi");
//! while let Some(event) = run.next().await {
//!     events.extend(translator.push(event));
//! }
//! assert!(matches!(events.last(), Some(Event::RunFinished { .. })));
//! # Ok(())
//! # }
//! ```

mod content;
mod event;
mod history;
mod input;
mod message;
mod reply;
mod translate;

pub use content::{Attachment, Content, ContentPart, InvalidContent, PartMetadata, Source};
pub use event::{
    Custom, Echo, Event, Interrupt, Outcome, PROTOCOL_VERSION, ResultMetadata, Role, RunMetadata,
    TextMetadata, TokenUsage,
};
pub use history::History;
pub use input::{Answer, Approval, Context, Resume, RunInput, Tool};
pub(crate) use message::result_id;
pub use message::{Function, Message, MessageMetadata, ToolCall};
pub use translate::Translator;
