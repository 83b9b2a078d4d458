//! Turns text into tokens and back, for the prompt and for llguidance.

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use tokenizers::Tokenizer;

use crate::error::BoxError;

/// Ends a stretch of text that is tokenised on its own. Unicode reserves this code point for internal use.
const BREAK: char = '\u{fdd0}';

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    /// The spelling of each control token, such as `<|end_of_text|>`.
    controls: Vec<String>,
    pub(crate) call_start: u32,
    pub(crate) call_end: u32,
}

impl Vocabulary {
    /// `size` is how many tokens the network scores.
    pub(crate) fn parse(json: &str, size: usize, end_token: u32) -> Result<Self, BoxError> {
        let mut tokenizer: Tokenizer = json.parse()?;
        tokenizer.with_padding(None).with_truncation(None)?;
        let mut words = llguidance::token_bytes_from_tokenizer_json(&serde_json::from_str(json)?)?;
        if words.len() > size {
            return Err(format!("it has {} tokens, and the model {size}", words.len()).into());
        }
        words.resize(size, Vec::new());

        // Marked as special, a token is sampled only where the grammar names it, and never as text.
        let mut controls = Vec::new();
        for (id, token) in tokenizer.get_added_tokens_decoder() {
            let word = words.get_mut(id as usize).ok_or("an added token's id is out of range")?;
            *word = [&[TokTrie::SPECIAL_TOKEN_MARKER], token.content.as_bytes()].concat();
            controls.push(token.content);
        }
        let id = |token| tokenizer.token_to_id(token).ok_or(format!("it has no token `{token}`"));
        let (call_start, call_end) = (id("<tool_call>")?, id("</tool_call>")?);
        let trie = TokTrie::from(&TokRxInfo::new(u32::try_from(size)?, end_token), &words);
        Ok(Self { tokenizer, trie, controls, call_start, call_end })
    }

    /// Makes whatever spells a control token in `text` encode as plain text, so that a user or a tool's result
    /// cannot end its own message and start the system's.
    pub(crate) fn escape(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for control in &self.controls {
            if text.contains(control) {
                let mut escaped = control.clone();
                escaped.insert(control.ceil_char_boundary(1), BREAK);
                text = text.replace(control, &escaped);
            }
        }
        text
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>, BoxError> {
        let mut tokens = Vec::new();
        for stretch in text.split(BREAK) {
            tokens.extend(self.tokenizer.encode_fast(stretch, false)?.get_ids());
        }
        Ok(tokens)
    }

    /// The text of `token`, which may be part of a character. A control token has none.
    pub(crate) fn bytes(&self, token: u32) -> &[u8] {
        if self.trie.is_special_token(token) { &[] } else { self.trie.token(token) }
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = self.encode(&self.escape(text));
            tokens.unwrap_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
