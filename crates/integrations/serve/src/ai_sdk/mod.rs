//! The AI SDK's UI message stream, which `useChat` reads. It is translated from [AG-UI's events](crate::agui).
//!
//! ```
//! use hames_serve::{agui, ai_sdk};
//!
//! let (mut to_agui, mut to_chunks) = (agui::Translator::default(), ai_sdk::Translator::default());
//! let events = to_agui.start(agui::RunInput::new("chat-1", "run-1"));
//! let chunks: Vec<_> = events.into_iter().flat_map(|event| to_chunks.push(event)).collect();
//! assert_eq!(serde_json::to_string(&chunks)?, r#"[{"type":"start"}]"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod chunk;
mod history;
mod message;
mod request;
mod translate;

pub use chunk::{Chunk, FinishReason, Spending};
pub use history::messages;
pub use message::{ApprovalPart, FilePart, Part, Role, SourcePart, ToolPart, ToolState, UiMessage};
pub use request::ChatRequest;
pub use translate::Translator;
