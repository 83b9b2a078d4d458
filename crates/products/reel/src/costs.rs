//! What each agent spent. It only counts, and never refuses.

use std::collections::BTreeMap;

use hames::{
    BoxError, Usage,
    seams::ops::{Meter, ModelCall},
    session::Tagged,
};
use serde::{Deserialize, Serialize};

/// What all instances of one agent spent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    /// Model calls.
    pub calls: u64,
    /// Their tokens.
    pub usage: Usage,
}

/// By agent. It is session state, so it adds up across restarts.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Costs(pub(crate) BTreeMap<String, Cost>);

impl Tagged for Costs {
    const TAG: &'static str = "costs";
}

pub(crate) struct Accountant;

impl Meter for Accountant {
    async fn record(&self, call: ModelCall<'_>, usage: Usage) -> Result<(), BoxError> {
        Ok(call.run.update_state(|costs: &mut Costs| {
            let cost = costs.0.entry(call.run.agent().name().into()).or_default();
            cost.calls += 1;
            cost.usage += usage;
        })?)
    }
}
