//! litellm's price file. Its members are many, and some have a number in their names, so it is read as JSON values.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Context;
use serde_json::Value;

use super::row::{Row, factor, rounded};

pub(super) struct Models(BTreeMap<String, Value>);

impl Models {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut all: BTreeMap<String, Value> = serde_json::from_slice(&bytes)?;
        all.retain(|_, model| matches!(model["mode"].as_str(), Some("chat" | "responses")));
        Ok(Self(all))
    }

    pub(super) fn rows<'a>(
        &'a self,
        vendor: &'a str,
        providers: &'a [&str],
    ) -> impl Iterator<Item = (&'a str, Row)> {
        self.0.iter().filter_map(move |(name, model)| {
            let provider =
                providers.iter().find(|provider| model["litellm_provider"] == **provider)?;
            let prefix = format!("{}/", provider.split('-').next()?);
            let id = name.strip_prefix(&prefix).unwrap_or(name);
            // At the clouds, a further prefix is a region with prices of its own.
            let is_regional = matches!(vendor, "azure" | "bedrock") && id.contains('/');
            (!is_regional && model["max_input_tokens"].is_number())
                .then(|| (id, row(vendor, id, model)))
        })
    }

    /// The largest window with which any host serves the model `maker/name`.
    pub(super) fn window_elsewhere(&self, id: &str) -> Option<u64> {
        let end = format!("/{}", id.to_ascii_lowercase());
        let hosts = self
            .0
            .iter()
            .filter(|(name, _)| id.contains('/') && name.to_ascii_lowercase().ends_with(&end));
        hosts.filter_map(|(_, model)| model["max_input_tokens"].as_u64()).max()
    }
}

fn row(vendor: &str, id: &str, model: &Value) -> Row {
    let base = model["tiered_pricing"].get(0).unwrap_or(model);
    let rate = |of: &Value, key: &str| of[key].as_f64().map(|each| rounded(each * 1e6));
    let (input, output) = (rate(base, "input_cost_per_token"), rate(base, "output_cost_per_token"));
    let long_write = ["1hr", "12hr"]
        .iter()
        .find_map(|life| rate(base, &format!("cache_creation_input_token_cost_above_{life}")));
    let search = model["search_context_cost_per_query"]["search_context_size_medium"].as_f64();
    let rates = [
        input,
        output,
        rate(base, "cache_read_input_token_cost"),
        rate(base, "cache_creation_input_token_cost"),
        long_write,
        search,
    ];

    let mut keys = model.as_object().into_iter().flat_map(|members| members.keys());
    let threshold = keys
        .find_map(|key| key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens"));
    let (above, higher, suffix) = match (threshold, model["tiered_pricing"].get(1)) {
        (Some(thousands), _) => (
            thousands.parse().ok().map(|it: f64| it * 1e3),
            model,
            format!("_above_{thousands}k_tokens"),
        ),
        (None, Some(second)) => (second["range"][0].as_f64(), second, String::new()),
        (None, None) => (None, &Value::Null, String::new()),
    };
    let surcharges = [
        factor(rate(model, "input_cost_per_token_flex"), input),
        factor(rate(model, "input_cost_per_token_priority"), input),
        above,
        factor(rate(higher, &format!("input_cost_per_token{suffix}")), input),
        factor(rate(higher, &format!("output_cost_per_token{suffix}")), output),
    ];
    // Zeros stand for a price that is not published.
    let is_priced = input.zip(output).is_some_and(|(input, output)| input + output > 0.0);
    Row {
        window: model["max_input_tokens"].as_f64().map(|tokens| tokens as u64),
        output: model["max_output_tokens"].as_f64().map(|tokens| tokens as u64),
        flags: flags(vendor, id, model),
        efforts: efforts(vendor, id, model),
        rates: rates.map(|rate| rate.filter(|_| is_priced)),
        surcharges,
    }
}

fn supports(model: &Value, what: &str) -> Option<bool> {
    model[format!("supports_{what}")].as_bool()
}

/// The file leaves out much that is true, so a model is said to lack something only where the file says so.
fn flags(vendor: &str, id: &str, model: &Value) -> String {
    let listed =
        |kind| model["supported_modalities"].as_array().map(|all| all.iter().any(|it| it == kind));
    let is_gemini = id.starts_with("gemini-");
    let reasons = supports(model, "reasoning") == Some(true) && !id.contains("chat");
    let flags = [
        ('B', supports(model, "vision").or(listed("image")) == Some(false)),
        ('a', is_gemini || supports(model, "audio_input").or(listed("audio")) == Some(true)),
        ('v', is_gemini || supports(model, "video_input").or(listed("video")) == Some(true)),
        ('r', reasons),
        // OpenAI's rows are complete on this.
        ('N', matches!(vendor, "openai" | "azure") && supports(model, "reasoning") != Some(true)),
        ('F', supports(model, "forced_tool_use") == Some(false)),
    ];
    let flags: String =
        flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag)).collect();
    if flags.is_empty() { ".".into() } else { flags }
}

fn efforts(vendor: &str, id: &str, model: &Value) -> String {
    let has = |level| supports(model, &format!("{level}_reasoning_effort"));
    let can_stop = model["thinking_always_on"] != true && has("none") != Some(false);
    // These makers' rows name every level above `high` that a model has. A budget of tokens takes any level.
    let takes_levels = matches!(vendor, "openai" | "azure")
        && supports(model, "reasoning") == Some(true)
        || supports(model, "adaptive_thinking") == Some(true)
        || id.starts_with("gemini-") && !id.starts_with("gemini-2");
    let levels = [('l', "low"), ('m', "medium"), ('h', "high"), ('x', "xhigh"), ('X', "max")];
    let levels =
        levels.into_iter().filter(|(_, level)| match model["reasoning_effort_levels"].as_array() {
            Some(listed) => listed.iter().any(|it| it == level),
            None => has(level).unwrap_or(!takes_levels || !matches!(*level, "xhigh" | "max")),
        });
    let all: String =
        can_stop.then_some('n').into_iter().chain(levels.map(|(initial, _)| initial)).collect();
    if all == "nlmhxX" && !takes_levels { String::new() } else { all }
}
