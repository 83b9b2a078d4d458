use std::fmt;

use bytes::Bytes;

use super::{AnyDecoder, bedrock, body, json::Json, needs_alternation};
use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind},
    info::ModelInfo,
    request::{Effort, Request, Settings, ToolChoice, ToolSpec},
    sealed::Origin,
    vendor::{Cloud, Quirks, ToolChoiceSupport, Vendor},
};

/// One model at one endpoint.
#[derive(Clone, PartialEq)]
pub(crate) struct Target {
    pub(crate) dialect: Dialect,
    pub(crate) info: ModelInfo,
    pub(crate) quirks: Quirks,
    pub(crate) origin: Origin,
    pub(crate) cloud: Option<Cloud>,
}

/// A request that has been checked, for a dialect to write.
pub(super) struct Draft<'a> {
    pub(super) target: &'a Target,
    pub(super) request: &'a Request,
    pub(super) settings: &'a Settings,
    pub(super) system: Option<&'a str>,
    pub(super) tools: &'a [ToolSpec],
}

impl Target {
    pub(crate) fn new(vendor: &Vendor, dialect: Dialect, model: &str, origin: Origin) -> Self {
        let capabilities = vendor.capabilities(model);
        Self {
            dialect,
            info: ModelInfo {
                vendor: vendor.name.as_str().into(),
                model: model.into(),
                capabilities,
            },
            quirks: vendor.quirks.clone(),
            origin,
            cloud: vendor.cloud,
        }
    }

    pub(crate) fn decoder(&self, output_limit: Option<u64>) -> AnyDecoder {
        AnyDecoder::new(self.dialect, self.origin.clone(), output_limit)
    }

    pub(crate) fn encode(&self, request: &Request) -> Result<Bytes, Error> {
        let settings = &request.settings;
        self.check(settings)?;
        let system = Some(&*request.system).filter(|system| !system.trim().is_empty());
        let tools = self.tools(request)?;
        let body = body::write(&Draft { target: self, request, settings, system, tools })?;
        let (size, limit) = (body.len() as u64, self.info.capabilities.max_request_bytes);
        if size > limit {
            let message = format!(
                "a request of {size} bytes is over the size limit of {limit} bytes for {self}"
            );
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        Ok(body)
    }

    /// Whether Claude's rules apply, whoever serves it.
    pub(super) fn is_claude(&self) -> bool {
        self.dialect == Dialect::Anthropic || self.info.model.contains("claude")
    }

    /// The target as `error` shows it to be, if that differs in a way that lets the request pass.
    pub(crate) fn corrected_by(&self, error: &Error) -> Option<Self> {
        let mut corrected = self.clone();
        if needs_alternation(error) {
            corrected.quirks.merge_user_messages = true;
            corrected.quirks.bridge_after_results = true;
        }
        (corrected != *self).then_some(corrected)
    }

    /// The error for a setting that the target would ignore or has no field for.
    pub(super) fn cannot(&self, setting: &str) -> Error {
        invalid(format!("{self} cannot honour {setting}; leave it unset or use another model"))
    }

    fn check(&self, settings: &Settings) -> Result<(), Error> {
        let sampling = || settings.temperature.iter().chain(&settings.top_p);
        let reasons = settings.reasoning != Some(Effort::None);
        if sampling().any(|number| !number.is_finite()) {
            return Err(invalid("`temperature` and `top_p` must be finite numbers".to_owned()));
        }
        if self.quirks.sampling_needs_no_reasoning && reasons && sampling().next().is_some() {
            return Err(self.cannot("`temperature` or `top_p` unless `reasoning` is `none`"));
        }
        if settings.reasoning.is_some() && reasons && !self.info.capabilities.reasoning {
            return Err(self.cannot("`reasoning`"));
        }
        if settings.output_schema.is_some() && !self.quirks.output_schema.contains(&self.dialect) {
            return Err(self.cannot("`output_schema`"));
        }
        Ok(())
    }

    fn tools<'a>(&self, request: &'a Request) -> Result<&'a [ToolSpec], Error> {
        use ToolChoiceSupport::{All, Auto, Required};
        let tools = &*request.tools;
        match (&request.settings.tool_choice, self.quirks.tool_choice) {
            (ToolChoice::Required, _) if tools.is_empty() => Err(invalid(
                "`tool_choice` requires a call, but the request has no tools".to_owned(),
            )),
            (ToolChoice::Tool(name), _) if tools.iter().all(|tool| tool.name() != name) => {
                Err(invalid(format!("`tool_choice` names `{name}`, which is not among the tools")))
            }
            (ToolChoice::Auto, _) | (_, All) | (ToolChoice::Required, Required) => Ok(tools),
            (ToolChoice::None, _) => Ok(&[]),
            (ToolChoice::Required, Auto) => {
                Err(self.cannot("a `tool_choice` that requires a call"))
            }
            (ToolChoice::Tool(_), _) => Err(self.cannot("a `tool_choice` that names a tool")),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}/{}` ({})", self.info.vendor, self.info.model, self.dialect)
    }
}

impl Draft<'_> {
    /// Whether the request is to have cache markers.
    pub(super) fn is_marked(&self) -> bool {
        let Target { dialect, info, quirks, .. } = self.target;
        let is_listed = |start: &String| info.model.starts_with(start);
        self.settings.prompt_caching
            && match dialect {
                Dialect::Anthropic => true,
                Dialect::OpenAiChat => quirks.cache_markers_for.as_ref().is_some_and(is_listed),
                Dialect::Bedrock => bedrock::takes_cache_points(&info.model),
                Dialect::OpenAiResponses | Dialect::Gemini => false,
            }
    }

    /// The effort to send. A model that cannot reason is not told not to.
    pub(super) fn effort(&self) -> Option<Effort> {
        self.settings.reasoning.filter(|_| self.target.info.capabilities.reasoning)
    }

    pub(super) fn stop_sequences(&self) -> Option<&[String]> {
        Some(&*self.settings.stop_sequences).filter(|sequences| !sequences.is_empty())
    }

    /// The choice to send, which is none without tools and none for the default.
    pub(super) fn tool_choice(&self) -> &ToolChoice {
        if self.tools.is_empty() { &ToolChoice::Auto } else { &self.settings.tool_choice }
    }

    /// Each tool's JSON. `members` runs once for a tool, however many requests carry it.
    pub(super) fn encoded_tools(
        &self,
        members: fn(&mut Json, &ToolSpec),
    ) -> impl Iterator<Item = &str> {
        let encode = move |tool| Json::text(|json| members(json, tool));
        self.tools.iter().map(move |tool| tool.encoded(self.target.dialect, || encode(tool)))
    }
}

/// Writes the members that name and describe a tool.
pub(super) fn name_tool(json: &mut Json, tool: &ToolSpec) {
    json.field("name", tool.name());
    json.optional("description", Some(tool.description()).filter(|text| !text.trim().is_empty()));
}

pub(crate) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}
