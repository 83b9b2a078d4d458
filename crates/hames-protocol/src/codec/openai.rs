//! The settings that both of OpenAI's dialects write alike.

use super::{draft::Draft, json::Json};
use crate::{
    dialect::Dialect,
    error::Error,
    settings::{CacheLifetime, ProviderTool, ServiceTier, Settings},
};

pub(super) fn service_tier(settings: &Settings) -> Option<&'static str> {
    settings.service_tier.map(|tier| match tier {
        ServiceTier::Flex => "flex",
        ServiceTier::Standard => "default",
        ServiceTier::Priority => "priority",
    })
}

pub(super) fn shared_settings(json: &mut Json, draft: &Draft<'_>) -> Result<(), Error> {
    let Draft { target, settings, .. } = draft;
    json.optional("service_tier", service_tier(settings));
    json.optional(
        "parallel_tool_calls",
        settings.parallel_tool_calls.filter(|_| !draft.tools.is_empty()),
    );
    if settings.cache_lifetime == CacheLifetime::Short || draft.is_marked() {
        return Ok(());
    }
    // From GPT-5.6 on the lifetime has another field, whose longer value only Responses takes.
    let version = target
        .info
        .model
        .strip_prefix("gpt-")
        .and_then(|rest| rest.split('-').next()?.parse::<f64>().ok());
    match (target.dialect, version.is_some_and(|version| version >= 5.6)) {
        (Dialect::OpenAiResponses, true) => {
            json.key("prompt_cache_options").raw(r#"{"ttl":"12h"}"#)
        }
        (Dialect::OpenAiResponses, false) => json.word("prompt_cache_retention", "24h"),
        (_, false) if version.is_some() => json.word("prompt_cache_retention", "24h"),
        _ => return Err(target.cannot("a long `cache_lifetime`")),
    }
    Ok(())
}

/// Writes the provider tools of a vendor that has its own `types` for them.
pub(super) fn typed_tools(
    json: &mut Json,
    draft: &Draft<'_>,
    types: &[(ProviderTool, String)],
) -> Result<(), Error> {
    let takes_parameters = types.iter().all(|(_, kind)| kind.starts_with("openrouter:"));
    draft.check_web_access(takes_parameters, takes_parameters)?;
    for &tool in &draft.provider_tools {
        let (_, kind) = types
            .iter()
            .find(|(known, _)| *known == tool)
            .ok_or_else(|| draft.target.cannot_run(tool))?;
        json.object(|json| {
            json.field("type", kind);
            if takes_parameters {
                json.key("parameters").object(|json| {
                    json.optional("max_uses", draft.settings.web_access.max_uses);
                    json.optional("allowed_domains", draft.allowed_domains());
                });
            }
        });
    }
    Ok(())
}
