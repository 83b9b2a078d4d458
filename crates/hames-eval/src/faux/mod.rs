//! The scripted model.

mod adapter;
mod beat;
mod gate;
mod log;
mod script;
mod tokens;
mod turn;

pub use adapter::FauxAdapter;
pub use gate::Gate;
pub use script::Script;
pub use tokens::prompt_tokens;
pub use turn::Turn;
