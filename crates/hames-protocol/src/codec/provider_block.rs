//! Pairs the calls that a provider runs itself with their results, which travel as sealed blocks.

use serde::Deserialize;

use crate::dialect::Dialect;

/// The half of a pair that a block is, with the id that the halves share.
pub(super) enum Half {
    Call(String),
    Result(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    #[serde(default)]
    r#type: String,
    id: Option<String>,
    execution: Option<String>,
    #[serde(rename = "tool_use_id")]
    tool_use_id: Option<String>,
    #[serde(rename = "call_id")]
    call_id: Option<String>,
    #[serde(alias = "executableCode", alias = "toolUse")]
    tool_call: Option<Identified>,
    #[serde(alias = "codeExecutionResult", alias = "toolResult")]
    tool_response: Option<Identified>,
}

#[derive(Deserialize)]
struct Identified {
    #[serde(default, alias = "toolUseId")]
    id: String,
}

/// `None` for a block that stands alone.
pub(super) fn half(dialect: Dialect, block: &str) -> Option<Half> {
    let block: Block = serde_json::from_str(block).ok()?;
    let kind = &*block.r#type;
    match dialect {
        Dialect::Anthropic if kind.ends_with("_tool_use") => block.id.map(Half::Call),
        Dialect::Anthropic => block.tool_use_id.map(Half::Result),
        Dialect::OpenAiResponses if block.execution.as_deref() == Some("server") => None,
        Dialect::OpenAiResponses if kind == "mcp_approval_request" => block.id.map(Half::Call),
        Dialect::OpenAiResponses if kind.ends_with("_output") => block.call_id.map(Half::Result),
        // xAI's searches have the form of a custom call, and never an output item.
        Dialect::OpenAiResponses => {
            block.call_id.filter(|id| !id.is_empty() && !id.starts_with("xs_")).map(Half::Call)
        }
        _ => {
            let call = block.tool_call.map(|call| Half::Call(call.id));
            call.or(block.tool_response.map(|result| Half::Result(result.id)))
        }
    }
}
