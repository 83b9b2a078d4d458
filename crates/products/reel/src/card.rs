use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a shot shows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Card {
    /// The words, which are drawn in white.
    #[schemars(length(max = 100))]
    pub text: String,
    /// The background.
    pub colour: Colour,
}

/// A background on which white is easy to read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Colour {
    Navy,
    Teal,
    Plum,
    Rust,
    Charcoal,
}
