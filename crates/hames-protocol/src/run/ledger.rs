use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

const MAX_SERIES: usize = 32;
const MAX_TOOLS: usize = 64;
const MAX_NAME: usize = 64;

/// A bounded account of tool calls. The whole sequence stays in the journal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ledger {
    /// How often each tool was called. Tools past the first 64 are counted under `(others)`.
    pub totals: BTreeMap<String, u64>,
    /// The last 32 series of calls, oldest first.
    pub latest: VecDeque<CallSeries>,
}

/// Consecutive calls to one tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallSeries {
    /// The tool.
    pub tool: String,
    /// How many calls.
    pub count: u64,
    /// The journal entry of the first call's reply.
    pub first_id: u64,
    /// The journal entry of the last call's reply.
    pub last_id: u64,
}

impl Ledger {
    /// Counts a call to `tool` that the reply with this `id` made.
    pub fn add(&mut self, tool: &str, id: u64) {
        // A model can invent names, of any length and number.
        let tool = &tool[..tool.floor_char_boundary(MAX_NAME)];
        let has_room = self.totals.len() < MAX_TOOLS || self.totals.contains_key(tool);
        *self.totals.entry(if has_room { tool } else { "(others)" }.into()).or_default() += 1;

        if let Some(series) = self.latest.back_mut().filter(|series| series.tool == tool) {
            series.count += 1;
            series.last_id = id;
            return;
        }
        if self.latest.len() == MAX_SERIES {
            self.latest.pop_front();
        }
        self.latest.push_back(CallSeries {
            tool: tool.into(),
            count: 1,
            first_id: id,
            last_id: id,
        });
    }
}
