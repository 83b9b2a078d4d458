//! Anthropic's counts. When it runs tools, the model reads its context once for each pass, and the counts are sums.

use serde::Deserialize;

use crate::{
    codec::{decoder::report, tolerant},
    emitter::Emitter,
    usage::Usage,
};

#[derive(Default, Deserialize)]
pub(super) struct Counts {
    #[serde(default, deserialize_with = "tolerant::number")]
    input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    output_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    cache_read_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    cache_creation_input_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
    server_tool_use: Option<ServerToolUse>,
    /// The counts of each pass, and in each of those, what the pass was.
    iterations: Option<Vec<Self>>,
    r#type: Option<String>,
}

#[derive(Deserialize)]
struct OutputDetails {
    #[serde(default, deserialize_with = "tolerant::number")]
    thinking_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct ServerToolUse {
    #[serde(default, deserialize_with = "tolerant::number")]
    web_search_requests: Option<u64>,
}

impl Counts {
    fn usage(&self) -> Usage {
        let read = self.cache_read_input_tokens.unwrap_or(0);
        let written = self.cache_creation_input_tokens.unwrap_or(0);
        let thinking =
            self.output_tokens_details.as_ref().and_then(|details| details.thinking_tokens);
        Usage {
            input_tokens: self
                .input_tokens
                .unwrap_or(0)
                .saturating_add(read)
                .saturating_add(written),
            output_tokens: self.output_tokens.unwrap_or(0),
            cache_read_tokens: read,
            cache_write_tokens: written,
            reasoning_tokens: thinking.unwrap_or(0),
            unknown: self.input_tokens.is_none() || self.output_tokens.is_none(),
        }
    }

    fn passes(&self, kind: &'static str) -> impl DoubleEndedIterator<Item = Usage> {
        let passes = self.iterations.iter().flatten();
        passes.filter(move |pass| pass.r#type.as_deref() == Some(kind)).map(Self::usage)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    all: Counts,
    /// The context of the first pass, which only a stream shows.
    first: Option<u64>,
    /// How often the model has gone on after the results of its calls.
    resumptions: u64,
    called: bool,
    after_result: bool,
}

impl Tally {
    /// Takes the type of the next block.
    pub(super) fn block(&mut self, kind: &str) {
        let is_result = self.called && kind.ends_with("_tool_result");
        self.called |= kind.ends_with("_tool_use");
        self.resumptions +=
            u64::from(std::mem::replace(&mut self.after_result, is_result) && !is_result);
    }

    /// Counts are running totals, and a later frame may leave some out.
    pub(super) fn count(&mut self, new: Option<Counts>, out: &mut Emitter) {
        let Some(new) = new else { return };
        let all = &mut self.all;
        // Some gateways repeat the prompt's counts as zeros.
        let latest = |new: Option<u64>, old: Option<u64>| new.filter(|&n| n > 0).or(old).or(new);
        let reports_prompt = new.input_tokens.is_some_and(|tokens| tokens > 0);
        let cached =
            |new: Option<u64>, old| if reports_prompt { new.or(old) } else { latest(new, old) };
        all.cache_read_input_tokens =
            cached(new.cache_read_input_tokens, all.cache_read_input_tokens);
        all.cache_creation_input_tokens =
            cached(new.cache_creation_input_tokens, all.cache_creation_input_tokens);
        all.input_tokens = latest(new.input_tokens, all.input_tokens);
        all.output_tokens = new.output_tokens.or(all.output_tokens);
        all.output_tokens_details = new.output_tokens_details.or(all.output_tokens_details.take());
        all.iterations = new.iterations.or(all.iterations.take());
        if let Some(searches) = new.server_tool_use.and_then(|used| used.web_search_requests) {
            out.details().searches = searches;
        }
        // The totals leave compaction out.
        report(all.passes("compaction").fold(all.usage(), |sum, pass| sum + pass), out);
    }

    /// Notes that the counts so far are the first pass's.
    pub(super) fn end_first_pass(&mut self) {
        self.first = Some(self.all.usage().input_tokens);
    }

    /// The context of the last pass. Unless the passes are listed, it is taken to have grown by as much in each.
    pub(super) fn context(&self) -> u64 {
        if let Some(last) = self.all.passes("message").next_back() {
            return last.input_tokens;
        }
        let (total, passes) = (self.all.usage().input_tokens, self.resumptions + 1);
        let last = match self.first.filter(|&first| first > 0) {
            _ if passes == 1 => total,
            Some(first) => (total.saturating_mul(2) / passes).saturating_sub(first).max(first),
            None => total.saturating_mul(2) / (passes + 1),
        };
        last.min(total)
    }
}
