use hames::{Adapter, Agent, BuildError};

use crate::{studio::Studio, tools};

const INSTRUCTIONS: &str = "You are an illustrator who draws in SVG. Call `explain` in each reply that draws. \
    Offer variants by calling `draw` several times in one reply. Look at each result, and improve it with `edit`. \
    Every image costs the user a credit, so waste none. Call `accept` on finished work.";

impl Studio {
    /// The illustrator, on `model`. It serves any number of sessions at once.
    pub fn agent(&self, model: impl Adapter) -> Result<Agent, BuildError> {
        Agent::builder(model)
            .name("studio")
            .instructions(INSTRUCTIONS)
            .tool(tools::explain)
            .tool(tools::draw)
            .tool(tools::edit)
            .tool(tools::accept)
            .dep(self.clone())
            .meter(self.wallet.clone())
            .hook(self.wallet.clone())
            .build()
    }
}
