use std::{
    iter::Sum,
    ops::{Add, Sub},
};

use serde::{Deserialize, Serialize};

use crate::{
    info::Capabilities,
    media::Media,
    message::{Content, Message, Part},
    sealed::Sealed,
};

pub(crate) const BYTES_PER_TOKEN: u64 = 4;
const MEDIA_TOKENS: u64 = 1_000;
/// What a provider wraps around each message, call and result.
pub(crate) const FRAMING_BYTES: usize = 16;

/// The estimated size of a request, or of a part of one.
///
/// A token is taken as 4 bytes of text, and an image or file as 1,000 tokens. Whatever more the provider
/// last reported is added to a whole request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Tokens.
    pub tokens: u64,
    /// Bytes on the wire.
    pub bytes: u64,
    /// Images.
    pub images: u64,
}

impl Size {
    /// Whether it is greater than `other` in any measure.
    pub fn exceeds(self, other: Self) -> bool {
        self - other != Self::default()
    }

    /// Each measure multiplied by `share`.
    #[must_use]
    pub fn scaled(self, share: f64) -> Self {
        self.zip(self, |count, _| (count as f64 * share).ceil() as u64)
    }

    /// The most text that fits in it.
    pub fn text_bytes(self) -> usize {
        let bytes = self.bytes.min(self.tokens.saturating_mul(BYTES_PER_TOKEN));
        usize::try_from(bytes).unwrap_or(usize::MAX)
    }

    /// The most that a model takes. One without vision is sent no images, so any number will do.
    pub fn most(model: &Capabilities) -> Self {
        let images = if model.vision { model.max_images } else { u64::MAX };
        Self { tokens: model.context_window, bytes: model.max_request_bytes, images }
    }

    /// The largest request for a model, leaving up to a quarter of its window for the reply.
    pub fn limit(model: &Capabilities, max_output_tokens: Option<u64>) -> Self {
        let reply = max_output_tokens.unwrap_or(model.max_output_tokens);
        Self {
            tokens: model.context_window - reply.min(model.context_window / 4),
            ..Self::most(model)
        }
    }

    /// The estimate for one message.
    pub fn of(message: &Message) -> Self {
        Self::text(FRAMING_BYTES) + message.parts().iter().map(Self::part).sum()
    }

    /// The estimate for this many bytes of text.
    pub fn text(bytes: usize) -> Self {
        let bytes = bytes as u64;
        Self { tokens: bytes.div_ceil(BYTES_PER_TOKEN), bytes, images: 0 }
    }

    fn media(media: &Media) -> Self {
        let bytes = media.base64().len() as u64;
        Self { tokens: MEDIA_TOKENS, bytes, images: media.is_image().into() }
    }

    fn part(part: &Part) -> Self {
        let content = |piece: &Content| match piece {
            Content::Text { text } => Self::text(text.len()),
            Content::Media(media) => Self::media(media),
        };
        let sealed =
            Self { bytes: part.sealed().map_or(0, Sealed::size) as u64, ..Self::default() };
        sealed
            + match part {
                // Reasoning with no seal is never sent.
                Part::Thinking { sealed: None, .. }
                | Part::Sealed(_)
                | Part::Citation(_)
                | Part::ProviderCall(_)
                | Part::ProviderResult(_) => Self::default(),
                Part::Text { text, .. } | Part::Thinking { text, .. } => Self::text(text.len()),
                Part::Media(media) => Self::media(media),
                Part::ToolCall(call) => {
                    Self::text(FRAMING_BYTES + call.name.len() + call.arguments.len())
                }
                Part::ToolResult(result) => result.content.iter().map(content).sum(),
            }
    }

    fn zip(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: with(self.tokens, other.tokens),
            bytes: with(self.bytes, other.bytes),
            images: with(self.images, other.images),
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// No measure goes below zero.
impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
