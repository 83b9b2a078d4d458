use std::fmt;

use bytes::Bytes;

use super::{AnyDecoder, body, classify, draft::Draft, extra, fit};
use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind},
    info::ModelInfo,
    request::Request,
    sealed::Origin,
    vendor::{Cloud, Quirks, Traits, Vendor},
};

/// One model at one endpoint.
#[derive(Clone, PartialEq)]
pub(crate) struct Target {
    pub(crate) dialect: Dialect,
    pub(crate) info: ModelInfo,
    pub(crate) traits: Traits,
    pub(crate) quirks: Quirks,
    pub(crate) origin: Origin,
    pub(crate) cloud: Option<Cloud>,
    /// It has refused to give its reasoning in encrypted form.
    pub(super) refuses_encrypted_reasoning: bool,
    /// It has refused to summarise its reasoning, as OpenAI does for an organisation that is not verified.
    pub(super) refuses_summaries: bool,
}

/// A request as it is sent.
pub(crate) struct Encoded {
    pub(crate) body: Bytes,
    pub(crate) max_output_tokens: Option<u64>,
}

impl Target {
    pub(crate) fn new(vendor: &Vendor, dialect: Dialect, model: &str, origin: Origin) -> Self {
        let (capabilities, traits) = vendor.describe(model);
        Self {
            dialect,
            info: ModelInfo {
                vendor: vendor.name.as_str().into(),
                model: model.into(),
                capabilities,
            },
            traits,
            quirks: vendor.quirks.clone(),
            origin,
            cloud: vendor.cloud,
            refuses_encrypted_reasoning: false,
            refuses_summaries: false,
        }
    }

    /// The model, at the price of this request. A price has no rate for audio, which costs more than text.
    pub(crate) fn info_under(&self, request: &Request) -> ModelInfo {
        let mut info = self.info.clone();
        let mut media = request.messages.iter().flat_map(|message| message.media());
        let has_audio =
            info.capabilities.audio && media.any(|it| it.media_type().starts_with("audio/"));
        let price = info.capabilities.price.filter(|_| !has_audio);
        info.capabilities.price = price.and_then(|price| price.under(&request.settings));
        info
    }

    pub(crate) fn decoder(&self, output_limit: Option<u64>) -> AnyDecoder {
        AnyDecoder::new(self.dialect, self.origin.clone(), output_limit)
    }

    pub(crate) fn encode(&self, request: &Request) -> Result<Encoded, Error> {
        let mut draft = Draft::new(self, request)?;
        let mut body = body::write(&draft)?;
        if let Some(less) = fit::output_limit(&draft, body.len()) {
            draft.max_output_tokens = Some(less);
            drop(body);
            body = body::write(&draft)?;
        }
        if let Some(members) = request.settings.extra_body.get(&*self.info.vendor) {
            body = extra::merge(&body, members)?;
        }
        let (size, limit) = (body.len() as u64, self.info.capabilities.max_request_bytes);
        if size > limit {
            let message = format!(
                "a request of {size} bytes is over the size limit of {limit} bytes for {self}"
            );
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        Ok(Encoded { body, max_output_tokens: draft.max_output_tokens })
    }

    /// Whether Claude's rules apply, whoever serves it.
    pub(super) fn is_claude(&self) -> bool {
        self.dialect == Dialect::Anthropic || self.info.model.contains("claude")
    }

    /// Takes in what `error` shows about the server or the model.
    pub(crate) fn learn(&mut self, error: &Error) {
        if classify::needs_alternation(error) {
            self.quirks.merge_user_messages = true;
            self.quirks.bridge_after_results = true;
        }
        if self.dialect == Dialect::OpenAiResponses {
            self.refuses_encrypted_reasoning |= classify::refuses_encrypted_reasoning(error);
            self.refuses_summaries |= classify::refuses_summaries(error);
        }
        let window = &mut self.info.capabilities.context_window;
        *window = fit::stated_window(error).map_or(*window, |stated| stated.min(*window));
    }

    /// Whether it writes requests as `other` does, the output limit aside.
    pub(crate) fn writes_like(&self, other: &Self) -> bool {
        let refusals = |it: &Self| (it.refuses_encrypted_reasoning, it.refuses_summaries);
        self.quirks == other.quirks && refusals(self) == refusals(other)
    }

    /// The error for a setting that the target would ignore or has no field for.
    pub(super) fn cannot(&self, setting: &str) -> Error {
        invalid(format!("{self} cannot honour {setting}; leave it unset or use another model"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}/{}` ({})", self.info.vendor, self.info.model, self.dialect)
    }
}

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}
