//! The request as the Chat Completions dialect encodes it: mended, checked, and in the shape that templates take.

use std::collections::BTreeMap;

use candle_transformers::generation::LogitsProcessor;
use hames_protocol::Error;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::error::{failed, invalid};

/// Fields that need nothing done, or that are taken from the request itself, where they are as the caller wrote them.
const HANDLED_ELSEWHERE: [&str; 6] =
    ["model", "stream", "max_tokens", "stop", "tool_choice", "response_format"];

#[derive(Deserialize)]
pub(crate) struct Body {
    pub(crate) messages: Vec<Value>,
    pub(crate) tools: Option<Vec<Value>>,
    pub(crate) parallel_tool_calls: Option<bool>,
    seed: Option<u64>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Body {
    pub(crate) fn parse(json: &str) -> Result<Self, Error> {
        let body: Self = serde_json::from_str(json).map_err(failed)?;
        match body.others.keys().find(|field| !HANDLED_ELSEWHERE.contains(&field.as_str())) {
            Some(field) => Err(invalid(format!(
                "the embedded model cannot honour `{field}`; leave it unset or use another model"
            ))),
            None => Ok(body),
        }
    }

    /// Takes the likeliest token, unless the request asks for sampling.
    pub(crate) fn sampler(&self) -> Result<LogitsProcessor, Error> {
        if self.temperature.is_some_and(|temperature| temperature < 0.0) {
            return Err(invalid("`temperature` must not be negative"));
        }
        if self.top_p.is_some_and(|top_p| top_p <= 0.0 || top_p > 1.0) {
            return Err(invalid("`top_p` must be above 0 and at most 1"));
        }
        let temperature = self.temperature.or(self.top_p.map(|_| 1.0));
        Ok(LogitsProcessor::new(
            self.seed.unwrap_or_else(|| fastrand::u64(..)),
            temperature,
            self.top_p,
        ))
    }
}
