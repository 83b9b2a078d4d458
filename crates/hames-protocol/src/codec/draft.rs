//! A request fitted to the model that will answer it. What cannot be fitted is refused here, before anything is sent.

use super::{
    Target, anthropic, bedrock, invalid,
    json::{CACHE_MARKER, Json, LONG_CACHE_MARKER},
};
use crate::{
    dialect::Dialect,
    error::Error,
    request::{Request, ToolSpec},
    settings::{CacheLifetime, Effort, ProviderTool, ServiceTier, Settings, ToolChoice},
    vendor::{ProviderToolSupport, ToolChoiceSupport},
};

/// A request that has been checked, for a dialect to write.
pub(super) struct Draft<'a> {
    pub(super) target: &'a Target,
    pub(super) request: &'a Request,
    pub(super) settings: &'a Settings,
    pub(super) system: Option<&'a str>,
    pub(super) tools: &'a [ToolSpec],
    /// Each once.
    pub(super) provider_tools: Vec<ProviderTool>,
    pub(super) max_output_tokens: Option<u64>,
    effort: Option<Effort>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(target: &'a Target, request: &'a Request) -> Result<Self, Error> {
        let settings = &request.settings;
        target.check(settings)?;
        let (tools, effort) = (target.tools(request)?, target.effort(settings)?);
        // Bedrock counts the limit against the account's quota, so it is sent only where a thinking budget needs it.
        let needs_limit = target.dialect == Dialect::Anthropic
            || target.dialect == Dialect::Bedrock
                && target.is_claude()
                && effort > Some(Effort::None);
        let most = target.info.capabilities.max_output_tokens;
        let limit = settings.max_output_tokens.or(needs_limit.then_some(most));
        Ok(Self {
            target,
            request,
            settings,
            system: Some(&*request.system).filter(|system| !system.trim().is_empty()),
            tools,
            provider_tools: target.provider_tools(settings, tools)?,
            max_output_tokens: limit
                .map(|limit| if target.traits.limits_output { limit.min(most) } else { limit }),
            effort,
        })
    }
}

fn is_forced(settings: &Settings) -> bool {
    matches!(settings.tool_choice, ToolChoice::Required | ToolChoice::Tool(_))
}

impl Target {
    fn effort(&self, settings: &Settings) -> Result<Option<Effort>, Error> {
        // A model that cannot reason is not told not to.
        if !self.info.capabilities.reasoning {
            return Ok(None);
        }
        // The call was demanded and the reasoning only wished for, so the reasoning gives way.
        let has_budget = self.is_claude() && !anthropic::is_adaptive(&self.info.model);
        if is_forced(settings)
            && (self.quirks.forced_call_needs_no_reasoning
                || has_budget && settings.reasoning.is_some())
        {
            return Ok(Some(Effort::None));
        }
        let fitted =
            |wanted| self.traits.effort(wanted).ok_or_else(|| self.cannot("`reasoning: none`"));
        settings.reasoning.map(fitted).transpose()
    }

    fn provider_tools(
        &self,
        settings: &Settings,
        tools: &[ToolSpec],
    ) -> Result<Vec<ProviderTool>, Error> {
        let mut wanted = Vec::new();
        for &tool in &settings.provider_tools {
            let name = tool.name();
            if self.quirks.provider_tools == ProviderToolSupport::None {
                return Err(self.cannot_run(tool));
            }
            if tools.iter().any(|own| own.name() == name) {
                return Err(invalid(format!(
                    "`{name}` is both a tool and a provider tool; rename the tool"
                )));
            }
            if !wanted.contains(&tool) {
                wanted.push(tool);
            }
        }
        // Some servers' choice of no tool is about functions only.
        let is_sent = self.dialect == Dialect::Anthropic && !tools.is_empty();
        wanted.retain(|_| settings.tool_choice != ToolChoice::None || is_sent);
        Ok(wanted)
    }

    pub(super) fn cannot_run(&self, tool: ProviderTool) -> Error {
        self.cannot(&format!("the provider tool `{}`", tool.name()))
    }

    fn check(&self, settings: &Settings) -> Result<(), Error> {
        use Dialect::{Anthropic, Bedrock, Gemini, OpenAiChat};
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
        let refused = [
            (
                is_forced(settings) && self.traits.refuses_forced_calls,
                "a `tool_choice` that forces a call",
            ),
            (settings.seed.is_some() && !matches!(self.dialect, OpenAiChat | Gemini), "`seed`"),
            (
                settings.parallel_tool_calls == Some(false)
                    && matches!(self.dialect, Gemini | Bedrock),
                "`parallel_tool_calls: false`",
            ),
            (
                settings.service_tier == Some(ServiceTier::Flex) && self.dialect == Anthropic,
                "the service tier `flex`",
            ),
            (
                settings.cache_lifetime == CacheLifetime::Long && self.dialect == Gemini,
                "a long `cache_lifetime`",
            ),
        ];
        refused
            .into_iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(()), |(_, what)| Err(self.cannot(what)))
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

impl Draft<'_> {
    /// Whether the request is to have cache markers.
    pub(super) fn is_marked(&self) -> bool {
        let Target { dialect, info, quirks, .. } = self.target;
        let is_listed = |start: &String| info.model.trim_start_matches('~').starts_with(start);
        self.settings.prompt_caching
            && match dialect {
                Dialect::Anthropic => true,
                Dialect::OpenAiChat => quirks.cache_markers_for.as_ref().is_some_and(is_listed),
                Dialect::Bedrock => bedrock::takes_cache_points(&info.model),
                Dialect::OpenAiResponses | Dialect::Gemini => false,
            }
    }

    /// The effort to send.
    pub(super) fn effort(&self) -> Option<Effort> {
        self.effort
    }

    /// Whether to ask for summaries of the reasoning. A model that may not reason at all would refuse that.
    pub(super) fn wants_summaries(&self) -> bool {
        let reasons = self.effort.map_or(
            self.target.traits.reasons && self.target.info.capabilities.reasoning,
            |effort| effort != Effort::None,
        );
        reasons && self.settings.reasoning_summaries && !self.target.refuses_summaries
    }

    /// The cache marker to use, with the comma that joins it on, if the request is to have any.
    pub(super) fn marker(&self) -> Option<&'static str> {
        self.is_marked().then_some(match (self.target.dialect, self.settings.cache_lifetime) {
            (Dialect::Bedrock, CacheLifetime::Short) => bedrock::CACHE_POINT,
            (Dialect::Bedrock, CacheLifetime::Long) => bedrock::LONG_CACHE_POINT,
            (_, CacheLifetime::Short) => CACHE_MARKER,
            (_, CacheLifetime::Long) => LONG_CACHE_MARKER,
        })
    }

    /// Refuses the bounds on web access that a dialect has no field for.
    pub(super) fn check_web_access(
        &self,
        has_max_uses: bool,
        has_domains: bool,
    ) -> Result<(), Error> {
        let access = &self.settings.web_access;
        match self.provider_tools.iter().any(|tool| tool.is_read_only()) {
            true if access.max_uses.is_some() && !has_max_uses => {
                Err(self.target.cannot("`web_access.max_uses`"))
            }
            true if !access.allowed_domains.is_empty() && !has_domains => {
                Err(self.target.cannot("`web_access.allowed_domains`"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn allowed_domains(&self) -> Option<&[String]> {
        Some(&*self.settings.web_access.allowed_domains).filter(|domains| !domains.is_empty())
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
