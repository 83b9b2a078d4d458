use std::{borrow::Cow, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::{anthropic, bedrock, chat, gemini, responses, tolerant};
use crate::{
    dialect::Dialect,
    emitter::Emitter,
    error::{Error, ErrorKind},
    sealed::Origin,
    stop::StopReason,
    usage::Usage,
};

/// Turns the frames of one reply into events. It never stops the reply itself.
pub(crate) trait Decoder: Send {
    /// Takes one event of a stream, or a whole reply that was not streamed.
    fn frame(&mut self, data: &str, out: &mut Emitter) -> Result<Flow, Fault>;

    /// Takes `[DONE]`.
    fn done_marker(&mut self) -> Flow {
        Flow::Done
    }

    /// Whether events of this type matter, so that a malformed one is an error.
    fn reads(&self, _event_type: &str) -> bool {
        false
    }

    /// Whether the reply may end here, in a dialect that has no last frame.
    fn is_whole(&self) -> bool {
        false
    }

    /// Whether only usage can follow, so that the reply stands if the connection breaks or goes silent.
    fn is_over(&self) -> bool {
        false
    }

    /// A token with which to send the request again, if the provider has more of this reply. The decoder then reads
    /// the next response as the rest of it.
    fn continuation(&mut self) -> Option<String> {
        None
    }

    /// No frames are left. Closes what is open and says why the reply ended, or that it was cut.
    fn finish(&mut self, out: &mut Emitter) -> Result<StopReason, Error>;
}

/// Any dialect's decoder.
pub(crate) struct AnyDecoder(Reader);

enum Reader {
    Anthropic(anthropic::Reader),
    Chat(chat::Reader),
    Responses(responses::Reader),
    Gemini(gemini::Reader),
    Bedrock(bedrock::Reader),
}

impl AnyDecoder {
    /// `limit` is the output limit that the request set.
    pub(crate) fn new(dialect: Dialect, origin: Origin, limit: Option<u64>) -> Self {
        Self(match dialect {
            Dialect::Anthropic => Reader::Anthropic(anthropic::Reader::new(origin)),
            Dialect::OpenAiChat => Reader::Chat(chat::Reader::new(origin)),
            Dialect::OpenAiResponses => Reader::Responses(responses::Reader::new(origin, limit)),
            Dialect::Gemini => Reader::Gemini(gemini::Reader::new(origin)),
            Dialect::Bedrock => Reader::Bedrock(bedrock::Reader::new(origin)),
        })
    }

    pub(crate) fn get(&mut self) -> &mut dyn Decoder {
        match &mut self.0 {
            Reader::Anthropic(reader) => reader,
            Reader::Chat(reader) => reader,
            Reader::Responses(reader) => reader,
            Reader::Gemini(reader) => reader,
            Reader::Bedrock(reader) => reader,
        }
    }

    /// Whether the dialect streams in AWS's binary framing.
    pub(crate) fn is_binary(&self) -> bool {
        matches!(self.0, Reader::Bedrock(_))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    More,
    /// The frame held nothing of the reply. It may be an error in a shape that the dialect does not define.
    Aside,
    /// That was the dialect's last frame.
    Done,
}

pub(crate) enum Fault {
    /// The frame is not what the dialect sends.
    Json(serde_json::Error),
    Failed(Box<Error>),
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Json(error) => {
                Self::new(ErrorKind::Protocol, format!("an event could not be read: {error}"))
                    .with_source(error)
            }
            Fault::Failed(error) => *error,
        }
    }
}

/// Whether a frame that did not parse is of a type that the dialect does not know, and so may have any shape.
pub(crate) fn is_foreign(decoder: &dyn Decoder, event_name: &str, data: &str) -> bool {
    #[derive(Deserialize)]
    struct Untyped {
        choices: Option<IgnoredAny>,
        candidates: Option<IgnoredAny>,
    }
    let is_reply = |frame: Untyped| frame.choices.or(frame.candidates).is_some();
    // Such as `ping` or `null`.
    let is_word = data.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte));
    match type_of(data) {
        _ if is_word => true,
        _ if serde_json::from_str(data).is_ok_and(is_reply) => false,
        Ok(event_type) => !decoder.reads(&event_type),
        Err(_) => event_name != "message" && !decoder.reads(event_name),
    }
}

/// The `type` of an object whose other members may have any shape.
pub(super) fn type_of(json: &str) -> serde_json::Result<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(borrow)]
        r#type: Cow<'a, str>,
    }
    serde_json::from_str::<Typed<'_>>(json).map(|typed| typed.r#type)
}

/// The error for a finish reason that means failure.
pub(super) fn failed(reason: &str) -> Error {
    Error::new(ErrorKind::Server, format!("the reply ended with `{reason}`"))
}

/// Notes the response's id and model, the first time that each is given. Any shape but a string counts as none.
pub(super) fn identify(id: Option<&RawValue>, model: Option<&RawValue>, out: &mut Emitter) {
    let details = out.details();
    for (known, given) in [(&mut details.response_id, id), (&mut details.model, model)] {
        if known.is_none() {
            *known = given
                .and_then(|raw| serde_json::from_str(raw.get()).ok())
                .filter(|text: &String| !text.is_empty());
        }
    }
}

/// A rare member, whatever its shape.
pub(super) fn loosely(member: Option<&RawValue>) -> Value {
    member.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// Reports totals, keeping each part within its whole. Some servers' counts do not add up.
pub(super) fn report(mut usage: Usage, out: &mut Emitter) {
    usage.cache_read_tokens = usage.cache_read_tokens.min(usage.input_tokens);
    usage.cache_write_tokens = usage.cache_write_tokens.min(usage.input_tokens);
    usage.reasoning_tokens = usage.reasoning_tokens.min(usage.output_tokens);
    out.usage(usage);
}

/// One of several alternative replies.
pub(super) trait Indexed {
    fn index(&self) -> Option<u64>;
}

/// The alternative numbered 0 in a list, read without allocating the list.
pub(super) struct First<T>(pub(super) Option<T>);

impl<'de, T: Deserialize<'de> + Indexed> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pick<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Indexed> Visitor<'de> for Pick<T> {
            type Value = First<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<First<T>, A::Error> {
                let mut first = None;
                while let Some(item) = list.next_element::<T>()? {
                    if first.is_none() && item.index().unwrap_or(0) == 0 {
                        first = Some(item);
                    }
                }
                Ok(First(first))
            }
        }

        deserializer.deserialize_seq(Pick(PhantomData))
    }
}

/// The parts of a count, as both OpenAI dialects give them.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct TokenDetails {
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) cached_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) cache_write_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) reasoning_tokens: Option<u64>,
}

/// xAI leaves reasoning out of its output count, which only the total shows.
pub(super) fn include_reasoning(usage: &mut Usage, total: Option<u64>) {
    if total == Some(usage.total_tokens().saturating_add(usage.reasoning_tokens)) {
        usage.output_tokens = usage.output_tokens.saturating_add(usage.reasoning_tokens);
    }
}
