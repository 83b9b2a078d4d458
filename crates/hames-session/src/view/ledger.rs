use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::READ_BACK;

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
    pub(crate) fn add(&mut self, tool: &str, id: u64) {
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

    /// What the model reads in place of the messages up to `last_id`.
    pub(crate) fn render(&self, last_id: u64) -> String {
        let mut text = format!(
            "Earlier turns, up to id {last_id}, were folded away. Their calls have already been made. \
             {READ_BACK} reads any of them by id, from 0."
        );
        if !self.totals.is_empty() {
            let totals = self.totals.iter().map(|(tool, count)| format!("{tool} x{count}"));
            let latest = self.latest.iter().map(|series| {
                let CallSeries { tool, count, first_id, last_id } = series;
                format!("{tool} x{count} (ids {first_id}-{last_id})")
            });
            text += &format!("\nCalls in all: {}", totals.collect::<Vec<_>>().join(", "));
            text += &format!("\nThe latest, in order: {}", latest.collect::<Vec<_>>().join(", "));
        }
        text
    }
}
