use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How to generate. What is left unset is not sent; what the target cannot honour is an error.
///
/// | Target | Refused |
/// |---|---|
/// | openai-responses | stop sequences, a seed |
/// | anthropic, bedrock | an output schema with recursion, tuples, free keys or untyped values; a seed; on anthropic, `flex` |
/// | gemini, bedrock | `parallel_tool_calls: false`; on gemini, a long cache lifetime |
/// | A model that always reasons | reasoning `none` |
/// | Claude Opus and Sonnet 5.5 and later | a forced tool call |
/// | `gemini-4-neon` | sampling |
/// | `deepseek` | sampling unless reasoning is `none`; an output schema in openai-chat |
/// | `llamacpp` | a named tool; an output schema outside openai-chat |
/// | `ollama`, `zai` | a forced tool call; on `zai`, an output schema |
///
/// `llamacpp`, `ollama` and `zai` ignore [`ToolChoice::None`], so they are sent no tools instead. `qwen`, `together`,
/// `vllm` and `llamacpp` have only a switch for reasoning, which every effort but `none` turns on.
///
/// # Schemas
///
/// Properties keep their declared order. Tool schemas get a plain object at the root and are not strict. Output schemas
/// are made strict, and constraints that the target lacks move into descriptions. OpenAI is sent a schema that cannot
/// be strict as it is, unenforced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The longest reply, reasoning included.
    pub max_output_tokens: Option<u64>,
    /// Sampling temperature.
    pub temperature: Option<f64>,
    /// Nucleus sampling.
    pub top_p: Option<f64>,
    /// Text that ends the reply.
    pub stop_sequences: Vec<String>,
    /// How hard to think.
    pub reasoning: Option<Effort>,
    /// Whether the model may, must or must not call a tool.
    pub tool_choice: ToolChoice,
    /// A JSON Schema that the reply's text must fit.
    pub output_schema: Option<OutputSchema>,
    /// Whether to ask for prompt caching where it must be asked for. On by default.
    pub prompt_caching: bool,
    /// How long a cached prompt is kept.
    pub cache_lifetime: CacheLifetime,
    /// Whether to ask for readable summaries of reasoning that the provider hides. On by default.
    pub reasoning_summaries: bool,
    /// Makes sampling repeatable, as far as the provider can.
    pub seed: Option<u32>,
    /// Whether one reply may make several calls. Providers allow it unless told otherwise.
    pub parallel_tool_calls: Option<bool>,
    /// Trades price against speed.
    pub service_tier: Option<ServiceTier>,
    /// Tools that the provider runs itself, within a reply.
    pub provider_tools: Vec<ProviderTool>,
    /// Bounds on the provider's searches and fetches.
    pub web_access: WebAccess,
    /// Members to merge into the request's body, by the name of the vendor that is to get them. Objects merge, any
    /// other value replaces what was there, and `null` removes it.
    pub extra_body: BTreeMap<String, Map<String, Value>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_output_tokens: None,
            temperature: None,
            top_p: None,
            stop_sequences: Vec::new(),
            reasoning: None,
            tool_choice: ToolChoice::Auto,
            output_schema: None,
            prompt_caching: true,
            cache_lifetime: CacheLifetime::Short,
            reasoning_summaries: true,
            seed: None,
            parallel_tool_calls: None,
            service_tier: None,
            provider_tools: Vec::new(),
            web_access: WebAccess::default(),
            extra_body: BTreeMap::new(),
        }
    }
}

/// How hard a model thinks before it answers. A model that lacks a level gets the nearest that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    /// No reasoning.
    None,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
    /// More than `High`.
    XHigh,
    /// More than `XHigh`.
    Max,
}

/// Whether the model may, must or must not call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// No calls.
    None,
    /// At least one call.
    Required,
    /// A call to this tool.
    Tool(String),
}

/// A named JSON Schema for a reply's text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputSchema {
    /// A label, which some providers show to the model.
    pub name: String,
    /// The schema. Adapters rewrite it to what the target accepts.
    pub schema: Arc<Value>,
}

/// How long a provider keeps a cached prompt after its last use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CacheLifetime {
    /// The provider's default, which is minutes.
    #[default]
    Short,
    /// An hour at Anthropic, and 12 or 24 at OpenAI. Writing it may cost more.
    Long,
}

/// How a provider queues a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ServiceTier {
    /// Cheaper and slower.
    Flex,
    /// The usual price.
    Standard,
    /// Dearer and faster.
    Priority,
}

/// A tool that the provider runs itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProviderTool {
    /// Searches the web.
    WebSearch,
    /// Reads a page by its URL.
    WebFetch,
    /// Runs code in the provider's sandbox.
    CodeExecution,
    /// Makes images.
    ImageGeneration,
}

impl ProviderTool {
    /// The name by which it is serialised, and by which modes and [`ProviderCall`](crate::ProviderCall)s know it.
    pub fn name(self) -> &'static str {
        match self {
            Self::WebSearch => "web_search",
            Self::WebFetch => "web_fetch",
            Self::CodeExecution => "code_execution",
            Self::ImageGeneration => "image_generation",
        }
    }

    /// Whether it only looks things up.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::WebSearch | Self::WebFetch)
    }
}

/// Bounds on [`ProviderTool::WebSearch`] and [`ProviderTool::WebFetch`]. The default sets none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebAccess {
    /// How often each may be used in one reply.
    pub max_uses: Option<u32>,
    /// The only domains that they may read, if any are listed.
    pub allowed_domains: Vec<String>,
}
