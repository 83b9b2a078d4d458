//! The scripted model.

mod adapter;
mod event;
mod gate;
mod script;
mod tokens;
mod turn;

pub use adapter::FauxAdapter;
pub(crate) use event::{Extra, Kind, ScriptEvent};
pub use gate::Gate;
pub(crate) use script::Player;
pub use script::Script;
pub use tokens::prompt_tokens;
pub use turn::Turn;
