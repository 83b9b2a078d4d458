//! Reads a model's input by a JSON Schema: repairs what is certain, and says what is still wrong.

mod cost;
mod explain;
mod fault;
mod forms;
mod node;
mod repair;
mod shape;
mod text;
mod validate;

pub use fault::Invalid;
pub use forms::{for_each_subschema, upgrade};
pub use hames_kernel::{MAX_DEPTH, Repair};
pub use repair::repair;
pub use validate::{UnusableSchema, Validator, validate};
