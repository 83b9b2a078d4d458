use serde::{Deserialize, Serialize};

use crate::{
    settings::{CacheLifetime, ServiceTier, Settings},
    usage::Usage,
};

/// What a model costs, in US dollars. Rates are for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Price {
    /// The rate for prompt tokens that are neither read from nor written to a cache.
    pub input: f64,
    /// The rate for generated tokens, reasoning included.
    pub output: f64,
    /// The rate for prompt tokens read from a cache.
    pub cache_read: f64,
    /// The rate for prompt tokens written to a cache.
    pub cache_write: f64,
    /// That rate with [`CacheLifetime::Long`].
    pub long_cache_write: f64,
    /// One web search, if that is known.
    pub search: Option<f64>,
    /// Higher rates for a long prompt.
    pub long_prompt: Option<LongPrompt>,
    /// What [`ServiceTier::Flex`] multiplies the rates by, if that is known.
    pub flex: Option<f64>,
    /// What [`ServiceTier::Priority`] multiplies the rates by, if that is known.
    pub priority: Option<f64>,
}

/// A surcharge on a whole request whose prompt is long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LongPrompt {
    /// The most prompt tokens without it.
    pub above: u64,
    /// What it multiplies the input and cache rates by.
    pub input: f64,
    /// What it multiplies the output rate by.
    pub output: f64,
}

impl Price {
    /// These two rates, with cached tokens costing as much as others.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cache_read: input,
            cache_write: input,
            long_cache_write: input,
            search: None,
            long_prompt: None,
            flex: None,
            priority: None,
        }
    }

    /// The price of a request with this service tier and cache lifetime. `None` if the tier's is unknown.
    pub fn under(mut self, settings: &Settings) -> Option<Self> {
        if settings.cache_lifetime == CacheLifetime::Long {
            self.cache_write = self.long_cache_write;
        }
        let factor = match settings.service_tier {
            None | Some(ServiceTier::Standard) => 1.0,
            Some(ServiceTier::Flex) => self.flex?,
            Some(ServiceTier::Priority) => self.priority?,
        };
        let Self { input, output, cache_read, cache_write, long_cache_write, .. } = &mut self;
        for rate in [input, output, cache_read, cache_write, long_cache_write] {
            *rate *= factor;
        }
        Some(self)
    }

    /// What the tokens of one request cost.
    pub fn cost(&self, usage: Usage) -> f64 {
        self.cost_at(usage, usage.input_tokens)
    }

    /// `usage` may sum several passes over a context, which alone decides whether the prompt is long.
    pub(crate) fn cost_at(&self, usage: Usage, context: u64) -> f64 {
        let Usage { cache_read_tokens: read, cache_write_tokens: written, .. } = usage;
        let fresh = usage.input_tokens.saturating_sub(read).saturating_sub(written);
        let input = fresh as f64 * self.input
            + read as f64 * self.cache_read
            + written as f64 * self.cache_write;
        let output = usage.output_tokens as f64 * self.output;
        match self.long_prompt.filter(|long| context > long.above) {
            Some(long) => (input * long.input + output * long.output) / 1e6,
            None => (input + output) / 1e6,
        }
    }
}
