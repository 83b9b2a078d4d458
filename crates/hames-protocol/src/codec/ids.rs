//! Ids and names that the target accepts, derived so that every request derives the same ones.

use std::{borrow::Cow, collections::HashSet};

use super::Target;
use crate::{
    dialect::Dialect,
    digest::digest,
    request::{Request, ToolSpec},
};

/// Hands out call ids that are legal for the target, need no escaping, and are distinct within a request.
pub(super) struct CallIds<'a> {
    used: &'a mut HashSet<String>,
    dialect: Dialect,
    nine_characters: bool,
}

impl<'a> CallIds<'a> {
    pub(super) fn new(target: &Target, used: &'a mut HashSet<String>) -> Self {
        Self { used, dialect: target.dialect, nine_characters: target.quirks.nine_character_ids }
    }

    pub(super) fn assign<'i>(&mut self, id: &'i str) -> Cow<'i, str> {
        if self.is_legal(id) && self.used.insert(id.into()) {
            return id.into();
        }
        let mut salt = self.used.len() as u64;
        loop {
            let hash = digest(id, salt);
            let id =
                if self.nine_characters { hash[..9].to_owned() } else { format!("call_{hash}") };
            if self.used.insert(id.clone()) {
                return id.into();
            }
            salt += 1;
        }
    }

    fn is_legal(&self, id: &str) -> bool {
        let (lengths, punctuation): (_, &[u8]) = match self.dialect {
            _ if self.nine_characters => (9..=9, b""),
            // Kimi names its calls `functions.name:0` and needs them back so.
            Dialect::OpenAiChat => (1..=40, b"_-.:"),
            Dialect::Anthropic | Dialect::OpenAiResponses | Dialect::Gemini | Dialect::Bedrock => {
                (1..=64, b"_-")
            }
        };
        lengths.contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
    }
}

/// A name that every provider takes and that needs no escaping. A model can call a tool by any name.
pub(super) fn legal_name(name: &str) -> Cow<'_, str> {
    if ToolSpec::is_valid_name(name) {
        return name.into();
    }
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    std::iter::once('_').chain(rest).take(64).collect()
}

/// The request's cache key, hashed if a header or a provider would refuse it.
pub(crate) fn cache_key(request: &Request) -> Option<Cow<'_, str>> {
    let key = request.cache_key.as_deref().filter(|key| !key.is_empty())?;
    let fits = key.len() <= 64 && key.bytes().all(|byte| byte.is_ascii_graphic());
    Some(if fits { key.into() } else { digest(key, 0).into() })
}
