//! What a chat needs of a terminal, a script or an editor.

use std::fmt;

use hames::{Call, RunEvent, Usage, protocol::Capabilities};

use crate::tools::change::Change;

pub(crate) trait Surface {
    /// Shows one step of a turn.
    fn event(&mut self, event: &RunEvent);

    /// Shows the program's own words.
    fn note(&mut self, text: &str);

    /// Says what the program is waiting for. An editor shows that by itself.
    fn progress(&mut self, _: &str) {}

    /// Shows what a turn took.
    fn status(&mut self, status: &Status);

    /// Asks whether a call may run. `change` is what it would do to a file.
    async fn ask(&mut self, call: &Call, change: Option<&Change>) -> Answer;
}

pub(crate) enum Answer {
    Yes,
    /// The model reads the reason.
    No(String),
    /// The turn ends.
    Stop,
}

impl Answer {
    pub(crate) fn declined() -> Self {
        Self::No("the user declined".into())
    }
}

pub(crate) struct Status {
    pub(crate) usage: Usage,
    /// In US dollars, if the model's price is known.
    pub(crate) cost: Option<f64>,
    /// The whole session's, if every price in it is known.
    pub(crate) total_cost: Option<f64>,
    /// The tokens in the model's view.
    pub(crate) context: u64,
    pub(crate) window: u64,
}

impl Status {
    pub(crate) fn has_window(&self) -> bool {
        (1..Capabilities::UNKNOWN_WINDOW).contains(&self.window)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cost, self.total_cost) {
            (Some(cost), Some(total)) => write!(f, "cost ${cost:.4} (${total:.4} in all)")?,
            (Some(cost), None) => write!(f, "cost ${cost:.4}")?,
            (None, _) => write!(f, "cost unknown")?,
        }
        let (Usage { input_tokens, output_tokens, .. }, context) = (self.usage, self.context);
        write!(f, " · {input_tokens} tokens in, {output_tokens} out · context {context}")?;
        match self.has_window() {
            true => write!(f, " of {} ({}%)", self.window, context * 100 / self.window),
            false => write!(f, " tokens"),
        }
    }
}
