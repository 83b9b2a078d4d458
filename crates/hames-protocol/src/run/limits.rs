use std::time::Duration;

/// What one prompt or signal may spend, in its run and in those that resume it. Tokens, cost, tool calls and time
/// include its children's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Model calls. Defaults to 50. A resume after `RunStop::MaxTurns` has as many again.
    pub max_turns: u32,
    /// Input and output tokens. A request that would not fit is not sent, and a reply is capped at what is
    /// left. Usage that goes unreported is charged by estimate.
    ///
    /// Agents that work at once each reserve an equal share. A reply that outgrows its share is asked for again, with
    /// all that is left.
    pub max_tokens: Option<u64>,
    /// US dollars, enforced like `max_tokens`. Searches and a fallback's higher price are known only afterwards, so one
    /// reply can pass it by that much. A model without a [`Price`](crate::Price) is not asked.
    pub max_cost: Option<f64>,
    /// Tool calls started, nested ones included.
    pub max_tool_calls: Option<u64>,
    /// Wall time while it runs, after which the run is stopped wherever it is.
    pub max_time: Option<Duration>,
    /// How long a call, a child's too, may wait for approval or for a late result. It is then denied, or fails.
    pub max_wait: Option<Duration>,
    /// At the limit on turns, tokens, cost or tool calls, take one more turn, without tools, so that the user still
    /// gets an answer. The stop still names the limit. Off by default.
    pub last_turn: bool,
    /// Safe calls that one reply, or one tool, runs at once. Defaults to 32; 0 counts as 1.
    pub max_parallel_calls: u16,
    /// How long a hook, context provider, tool source or meter may take before it has failed. Defaults to 60 s.
    pub hook_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_turns: 50,
            max_tokens: None,
            max_cost: None,
            max_tool_calls: None,
            max_time: None,
            max_wait: None,
            last_turn: false,
            max_parallel_calls: 32,
            hook_timeout: Duration::from_secs(60),
        }
    }
}

impl Limits {
    /// Whether they bound anything that a [`Spend`](super::Spend) counts.
    pub fn has_budget(&self) -> bool {
        self.max_tokens.or(self.max_tool_calls).is_some()
            || self.max_cost.is_some()
            || self.max_time.is_some()
    }
}
