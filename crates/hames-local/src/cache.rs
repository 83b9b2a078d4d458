//! Keeps the network's state after recent prompts and replies, so that a prompt which extends one is read from there.
//!
//! Candle's key-value cache cannot be cut back to a common prefix, so whole states are kept.

use std::collections::VecDeque;

use crate::network::State;

pub(crate) struct PrefixCache {
    /// The least recently used first.
    states: VecDeque<State>,
    max_tokens: usize,
}

impl PrefixCache {
    pub(crate) fn new(max_tokens: usize) -> Self {
        Self { states: VecDeque::new(), max_tokens }
    }

    /// The state that has read the most of `prompt`.
    pub(crate) fn longest_prefix(&mut self, prompt: &[u32]) -> Option<State> {
        let prefixes = self.states.iter().filter(|state| prompt.starts_with(state.tokens()));
        let state = prefixes.max_by_key(|state| state.tokens().len())?.clone();
        self.keep(&state);
        Some(state)
    }

    pub(crate) fn keep(&mut self, state: &State) {
        self.states.retain(|kept| kept.tokens() != state.tokens());
        self.states.push_back(state.clone());
        while self.states.iter().map(|kept| kept.tokens().len()).sum::<usize>() > self.max_tokens {
            self.states.pop_front();
        }
    }
}
