//! Writes one reply at a time, token by token. Everything here blocks.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use candle_transformers::generation::LogitsProcessor;
use hames_protocol::{Error, ErrorKind, Request, StopReason, ToolChoice, Usage};
use llguidance::{Matcher, toktrie::TokenizerEnv};

use crate::{
    body::Body,
    cache::PrefixCache,
    error::{failed, invalid},
    grammar::Grammars,
    network::{Network, State},
    reply::{Piece, ReplyParser},
    template::Template,
    vocabulary::Vocabulary,
};

/// The most tokens to read in one pass, which bounds the work that is done after a cancellation.
const BATCH: usize = 512;
/// The most pairs of a new token and an earlier one in a pass, which bounds the memory for attention.
const PAIRS: usize = 1 << 20;

/// Where a reply goes.
pub(crate) trait Listener {
    /// The pieces that the latest token completed, and the totals so far.
    fn hear(&self, pieces: Vec<Piece>, usage: Usage);

    /// Whether the reply is no longer wanted.
    fn is_gone(&self) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) window: usize,
    pub(crate) constrained: bool,
}

impl Options {
    /// The longest reply to a request that sets no limit.
    pub(crate) fn max_output_tokens(self) -> u64 {
        self.window.div_ceil(4) as u64
    }
}

pub(crate) struct Engine {
    pub(crate) network: Network,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) template: Template,
    pub(crate) grammars: Grammars,
    pub(crate) cache: PrefixCache,
    pub(crate) options: Options,
}

impl Engine {
    /// `body` is `request` in the Chat Completions dialect.
    pub(crate) fn answer(
        &mut self,
        request: &Request,
        body: &[u8],
        listener: &impl Listener,
    ) -> Result<StopReason, Error> {
        let body = Body::parse(&self.vocabulary.escape(str::from_utf8(body).map_err(failed)?))?;
        let prompt = self.prompt(&body)?;
        let mut sampler =
            Sampler { logits: body.sampler()?, grammar: self.grammar(request, &body)? };
        let limit = request.settings.max_output_tokens.unwrap_or(self.options.max_output_tokens());
        let limit = limit.min((self.options.window - prompt.len()) as u64);

        let state = self.cache.longest_prefix(&prompt).unwrap_or_else(|| self.network.start());
        let mut usage = Usage::new(prompt.len() as u64, 0);
        usage.cache_read_tokens = state.tokens().len() as u64;
        listener.hear(Vec::new(), usage);
        let mut state = self.read_prompt(state, &prompt, listener)?;

        let mut parser = ReplyParser::new(&request.settings.stop_sequences);
        let mut unread = Vec::new();
        let reason = loop {
            if listener.is_gone() {
                return Ok(StopReason::Aborted);
            } else if parser.is_stopped() {
                break StopReason::StopSequence;
            } else if usage.output_tokens >= limit {
                break StopReason::MaxTokens;
            }
            // Tokens that the grammar forces need no scores, so the network reads them later, all in one pass.
            let token = match sampler.forced().filter(|_| unread.len() < BATCH) {
                Some(token) => token,
                None => {
                    if !unread.is_empty() {
                        state = self.network.read(state, &unread).map_err(failed)?;
                        unread.clear();
                    }
                    sampler.sample(state.logits())?
                }
            };
            usage.output_tokens += 1;
            if token == self.vocabulary.eos_token() {
                parser.end_call();
                break StopReason::EndTurn;
            }
            sampler.accept(token)?;
            unread.push(token);
            match token {
                token if token == self.vocabulary.call_start => parser.start_call(),
                token if token == self.vocabulary.call_end => parser.end_call(),
                token => parser.push(self.vocabulary.bytes(token)),
            }
            listener.hear(parser.take_pieces(), usage);
        };
        parser.flush();
        listener.hear(parser.take_pieces(), usage);
        self.cache.keep(&state);
        Ok(reason)
    }

    fn prompt(&self, body: &Body) -> Result<Vec<u32>, Error> {
        let text = self.template.render(body).map_err(|error| {
            invalid(format!("the model's chat template refuses the request: {error}"))
        })?;
        let prompt = self.vocabulary.encode(&text).map_err(failed)?;
        let (size, window) = (prompt.len(), self.options.window);
        if size >= window {
            let message = format!(
                "a prompt of {size} tokens leaves no room for a reply in the window of {window} tokens"
            );
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        Ok(prompt)
    }

    /// A tool choice or an output schema is enforced even where calls are otherwise left free.
    fn grammar(&self, request: &Request, body: &Body) -> Result<Option<Matcher>, Error> {
        let settings = &request.settings;
        let is_needed = self.options.constrained
            || settings.tool_choice != ToolChoice::Auto
            || settings.output_schema.is_some();
        // Off unless asked for: a small model makes up the result that its second call should have waited for.
        let parallel = body.parallel_tool_calls == Some(true);
        is_needed.then(|| self.grammars.matcher(request, parallel)).transpose()
    }

    /// Reads the rest of `prompt`, or as much as it can before the listener is gone.
    fn read_prompt(
        &mut self,
        mut state: State,
        prompt: &[u32],
        listener: &impl Listener,
    ) -> Result<State, Error> {
        let batch = (PAIRS / prompt.len().max(1)).clamp(1, BATCH);
        // The first message holds the instructions and the tools, which all of an agent's sessions share.
        let first_message = prompt.iter().position(|&token| token == self.vocabulary.eos_token());
        for end in first_message.map(|at| at + 1).into_iter().chain([prompt.len()]) {
            let Some(unread) = prompt.get(state.tokens().len()..end) else { continue };
            for batch in unread.chunks(batch).take_while(|_| !listener.is_gone()) {
                state = self.network.read(state, batch).map_err(failed)?;
            }
            self.cache.keep(&state);
        }
        Ok(state)
    }
}

/// Chooses among the tokens that the grammar allows.
struct Sampler {
    logits: LogitsProcessor,
    grammar: Option<Matcher>,
}

impl Sampler {
    /// The next token, if the grammar leaves no choice.
    fn forced(&mut self) -> Option<u32> {
        let grammar = self.grammar.as_mut()?;
        if grammar.is_stopped() {
            return Some(grammar.tok_env().ok()?.eos_token());
        }
        grammar.compute_ff_tokens().first().copied()
    }

    fn sample(&mut self, logits: &[f32]) -> Result<u32, Error> {
        let mut logits = logits.to_vec();
        if let Some(grammar) = &mut self.grammar {
            let allowed = grammar.compute_mask_or_eos().map_err(failed)?;
            allowed.iter_unset_entries(|token| {
                if let Some(logit) = logits.get_mut(token) {
                    *logit = f32::NEG_INFINITY;
                }
            });
        }
        let logits = Tensor::new(logits, &Device::Cpu).map_err(failed)?;
        self.logits.sample(&logits).map_err(failed)
    }

    fn accept(&mut self, token: u32) -> Result<(), Error> {
        self.grammar.as_mut().map_or(Ok(()), |grammar| grammar.consume_token(token).map_err(failed))
    }
}
