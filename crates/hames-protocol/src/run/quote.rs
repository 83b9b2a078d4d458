use super::{Budget, Limits};
use crate::{info::ModelInfo, price::Price, settings::Settings, usage::Usage};

/// The most that one request can take of a run's [`Limits`], before it is sent.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Quote {
    /// The estimated size of the prompt, in tokens.
    pub prompt: u64,
    /// The longest reply that is wanted, in tokens.
    pub reply: u64,
    price: Option<Price>,
}

impl Quote {
    /// For a prompt of this many tokens, none of which is found in a cache.
    pub fn new(model: &ModelInfo, settings: &Settings, prompt: u64) -> Self {
        let reply = settings.max_output_tokens.unwrap_or(model.capabilities.max_output_tokens);
        let mut price = model.capabilities.price.and_then(|price| price.under(settings));
        if let Some(price) = price.as_mut().filter(|_| settings.prompt_caching) {
            price.input = price.input.max(price.cache_write);
        }
        Self { prompt, reply, price }
    }

    /// What the prompt costs with a reply that brings it to `tokens`. An unknown cost is infinite.
    pub fn cost(&self, tokens: u64) -> f64 {
        let usage = Usage::new(self.prompt, tokens.saturating_sub(self.prompt));
        self.price.map_or(f64::INFINITY, |price| price.cost(usage))
    }

    /// How many tokens the prompt and its reply may have once `tokens` and `cost` are spent, and the budget that
    /// allows no more. `None` if `limits` bound neither.
    pub fn room(&self, limits: &Limits, tokens: u64, cost: f64) -> Option<(u64, Budget)> {
        let by_tokens = limits.max_tokens.map(|max| (max.saturating_sub(tokens), Budget::Tokens));
        let by_cost = limits.max_cost.map(|max| self.paid_for_by(max, cost));
        by_tokens.into_iter().chain(by_cost).min_by_key(|(tokens, _)| *tokens)
    }

    fn paid_for_by(&self, max: f64, spent: f64) -> (u64, Budget) {
        const MILLION: u64 = 1_000_000;
        let prompt = self.cost(self.prompt);
        if (spent + prompt).is_infinite() {
            return (0, Budget::UnknownPrice);
        }
        let rate = self.cost(self.prompt.saturating_add(MILLION)) - prompt;
        let tokens = match max - spent - prompt {
            left if left >= 0.0 && rate <= 0.0 => u64::MAX,
            left if left >= 0.0 => {
                self.prompt.saturating_add((left / rate * MILLION as f64) as u64)
            }
            _ => 0,
        };
        (tokens, Budget::Cost)
    }
}
