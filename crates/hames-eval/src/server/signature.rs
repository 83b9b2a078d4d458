//! Signed reasoning. A signature holds all that is needed to check it, so it outlives the server that made it.

use std::fmt;

use hames_protocol::{Dialect, Part};

use super::{
    history::{Entry, Speaker, digest, sealed_data},
    refusal::{Refusal, ensure},
};

/// Written as `Faux` and hex digits, which is also valid base64.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Signature {
    dialect: u64,
    /// What was signed.
    content: u64,
    chain: Chain,
}

impl Signature {
    /// `None` for a real provider's signature, which cannot be checked here.
    fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("Faux")?;
        let field = |index: usize| {
            let field = digits.get(index * 16..index * 16 + 16).filter(|_| digits.len() == 64);
            field.and_then(|field| u64::from_str_radix(field, 16).ok()).unwrap_or_default()
        };
        let chain = Chain { prefix: field(2), last: field(3) };
        Some(Self { dialect: field(0), content: field(1), chain })
    }

    /// Whether `text` is not this server's signature of something other than `content` in `dialect`.
    pub(super) fn fits(text: &str, dialect: Dialect, content: &str) -> bool {
        Self::parse(text).is_none_or(|signature| {
            (signature.dialect, signature.content) == (digest(dialect), digest(content))
        })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dialect, content, chain: Chain { prefix, last } } = self;
        write!(f, "Faux{dialect:016x}{content:016x}{prefix:016x}{last:016x}")
    }
}

/// What the next signature is bound to.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct Chain {
    /// Everything up to the last part that the model did not write, reasoning aside.
    prefix: u64,
    /// The signature before it, or 0.
    last: u64,
}

impl Chain {
    /// Checks that no reasoning follows an edit, as current Claude models do. `root` covers system and tools.
    pub(super) fn verify(root: u64, entries: &[impl AsRef<Entry>]) -> Result<Self, Refusal> {
        let (mut chain, mut rolling) = (Self { prefix: root, last: 0 }, root);
        for (index, entry) in entries.iter().map(AsRef::as_ref).enumerate() {
            for (part, &part_digest) in entry.parts().iter().zip(&entry.digests) {
                if !matches!(part, Part::Thinking { .. }) {
                    rolling =
                        (rolling.rotate_left(5) ^ part_digest).wrapping_mul(0x517c_c1b7_2722_0a95);
                } else if let Some(signature) = sealed_data(part).and_then(Signature::parse) {
                    let Self { prefix, last } = signature.chain;
                    ensure!(
                        prefix == chain.prefix && (chain.last == 0 || last == chain.last),
                        "messages.{index}: Invalid `signature` in `thinking` block. The block is \
                         bound to a different conversation: what comes before it has changed."
                    );
                    chain.last = digest(signature);
                }
            }
            if entry.speaker != Speaker::Assistant {
                chain.prefix = rolling;
            }
        }
        Ok(chain)
    }

    pub(super) fn sign(&mut self, dialect: Dialect, content: &str) -> String {
        let signature =
            Signature { dialect: digest(dialect), content: digest(content), chain: *self };
        self.last = digest(signature);
        signature.to_string()
    }
}
