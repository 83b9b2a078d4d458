use serde::{Deserialize, Serialize};

use crate::{
    error::Error, info::ModelInfo, sealed::RefusedSeals, size::BYTES_PER_TOKEN, usage::Usage,
};

/// How a reply ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stop {
    /// Why it ended.
    pub reason: StopReason,
    /// What is billed: the totals of every attempt, failed ones included.
    pub usage: Usage,
    /// The size of the context in the last attempt, if the provider showed it. It is less than the billed input when
    /// the provider ran tools, and so read the context several times.
    pub prompt_tokens: Option<u64>,
    /// Present exactly when `reason` is [`StopReason::Error`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The provider's id for the response.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response_id: Option<String>,
    /// The model that served it, in the provider's words: a dated version, or a router's choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Why the model or a filter declined, if `reason` is [`StopReason::Refusal`] and the provider said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Every attempt, in order. The last one wrote the reply.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    /// Sealed data that the provider refused, so that the request was sent again without it. Remove it from the
    /// conversation with [`Message::without`](crate::Message::without), or each later request is refused once too.
    #[serde(default, skip_serializing_if = "RefusedSeals::is_empty")]
    pub refused_seals: RefusedSeals,
}

/// One request to one model, of those that a reply took.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The model that made it. `None` stands for the adapter that was asked.
    pub model: Option<ModelInfo>,
    /// What the provider reported for it.
    pub usage: Usage,
    /// How much text, reasoning and arguments the model wrote.
    pub output_bytes: u64,
    /// Whether it ended in an error, or was never sent.
    pub failed: bool,
    /// The size of its context, as in [`Stop::prompt_tokens`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt_tokens: Option<u64>,
    /// How many web searches the provider bills for it.
    #[serde(default)]
    pub searches: u64,
    /// Its cost in US dollars, where the provider states that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated_cost: Option<f64>,
}

/// What an adapter knows of an attempt besides its parts and tokens. It ends up in [`Stop`] and [`Attempt`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Details {
    /// See [`Stop::response_id`].
    pub response_id: Option<String>,
    /// See [`Stop::model`].
    pub model: Option<String>,
    /// See [`Stop::refusal`].
    pub refusal: Option<String>,
    /// The size of the context, if it is not the billed input; 0 if it is unknown.
    pub prompt_tokens: Option<u64>,
    /// See [`Attempt::searches`].
    pub searches: u64,
    /// See [`Attempt::stated_cost`].
    pub stated_cost: Option<f64>,
}

/// What one model is owed for a reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Charge {
    /// The model.
    pub model: ModelInfo,
    /// Its attempts' tokens. If `usage.unknown` is set, the unreported ones were filled in by estimate.
    pub usage: Usage,
    /// What they and its searches cost in US dollars, or `None` if a price is unknown.
    pub cost: Option<f64>,
}

impl Stop {
    /// A stop with no error, after one attempt.
    pub fn new(reason: StopReason, usage: Usage) -> Self {
        Self {
            reason,
            usage,
            prompt_tokens: Some(usage.input_tokens).filter(|&tokens| tokens > 0),
            error: None,
            response_id: None,
            model: None,
            refusal: None,
            attempts: vec![Attempt { usage, ..Attempt::default() }],
            refused_seals: RefusedSeals::default(),
        }
    }

    /// The model that made the last attempt, given the one that was `asked`. They differ after a fallback.
    pub fn answered_by<'a>(&'a self, asked: &'a ModelInfo) -> &'a ModelInfo {
        self.attempts.last().and_then(|attempt| attempt.model.as_ref()).unwrap_or(asked)
    }

    /// The part of `usage` that was reported by the model that made the last attempt.
    pub fn answering_usage(&self) -> Usage {
        let last = self.attempts.last().and_then(|attempt| attempt.model.as_ref());
        let own = self.attempts.iter().filter(|attempt| {
            attempt.model.as_ref().zip(last).is_none_or(|(model, last)| model.is(last))
        });
        own.fold(Usage::default(), |sum, attempt| sum + attempt.usage)
    }

    /// What each model is owed, in order. The model that made the last attempt is always listed; one that failed
    /// before it is listed if it used any tokens. `prompt_tokens` is your estimate, for a provider that gave no count.
    pub fn charges(&self, asked: &ModelInfo, prompt_tokens: u64) -> Vec<Charge> {
        let mut charges: Vec<Charge> = Vec::new();
        for attempt in &self.attempts {
            let model = attempt.model.as_ref().unwrap_or(asked);
            let usage = attempt.billable(prompt_tokens);
            let cost = attempt.cost(model, usage);
            match charges.last_mut() {
                // An attempt that was turned away adds nothing, not even doubt about the cost.
                Some(last) if last.model.is(model) && last.usage.total_tokens() > 0 => {
                    last.usage += usage;
                    if usage.total_tokens() > 0 {
                        last.cost = last.cost.zip(cost).map(|(earlier, more)| earlier + more);
                    }
                }
                _ => {
                    charges.pop_if(|earlier| earlier.usage.total_tokens() == 0);
                    charges.push(Charge { model: model.clone(), usage, cost });
                }
            }
        }
        charges
    }
}

impl Attempt {
    fn cost(&self, model: &ModelInfo, usage: Usage) -> Option<f64> {
        self.stated_cost.or_else(|| {
            let price = model.capabilities.price?;
            let searches =
                if self.searches == 0 { 0.0 } else { self.searches as f64 * price.search? };
            Some(price.cost_at(usage, self.prompt_tokens.unwrap_or(usage.input_tokens)) + searches)
        })
    }

    /// What was reported, with an estimate for what was not. A request that was turned away cost nothing.
    fn billable(&self, prompt_tokens: u64) -> Usage {
        let mut usage = self.usage;
        if usage.unknown && (!self.failed || self.output_bytes > 0) {
            if usage.input_tokens == 0 {
                usage.input_tokens = prompt_tokens;
            }
            let written = self.output_bytes.div_ceil(BYTES_PER_TOKEN);
            usage.output_tokens = usage.output_tokens.max(written);
        }
        usage
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model finished, and no call awaits a result.
    EndTurn,
    /// The model finished, and at least one complete call awaits a result.
    ToolUse,
    /// The output limit cut the reply off.
    MaxTokens,
    /// The model wrote one of the request's stop sequences.
    StopSequence,
    /// The model or a filter declined.
    Refusal,
    /// The provider paused a long turn: send the history again with this reply appended.
    Pause,
    /// The request was cancelled.
    Aborted,
    /// The request failed.
    Error,
}
