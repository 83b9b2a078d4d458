use serde::Serialize;
use serde_json::Value;

use super::message::{FilePart, Part, SourcePart};
use crate::agui::TokenUsage;

/// The `UIMessageChunk`s that this crate sends.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
#[non_exhaustive]
pub enum Chunk {
    /// With no id, the client's last message goes on.
    Start {
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
    },
    StartStep,
    FinishStep,
    ResetStep,
    TextStart {
        id: String,
    },
    TextDelta {
        id: String,
        delta: String,
    },
    TextEnd {
        id: String,
    },
    ReasoningStart {
        id: String,
    },
    ReasoningDelta {
        id: String,
        delta: String,
    },
    ReasoningEnd {
        id: String,
    },
    SteeringMessage {
        id: String,
        parts: Vec<Part>,
    },
    File(FilePart),
    /// The client's `onToolCall` is called only if `provider_executed` is false.
    ToolInputAvailable {
        tool_call_id: String,
        tool_name: String,
        input: Value,
        provider_executed: bool,
    },
    ToolApprovalRequest {
        approval_id: String,
        tool_call_id: String,
    },
    ToolApprovalResponse {
        approval_id: String,
        approved: bool,
    },
    ToolOutputAvailable {
        tool_call_id: String,
        output: Value,
    },
    ToolOutputError {
        tool_call_id: String,
        error_text: String,
    },
    ToolOutputDenied {
        tool_call_id: String,
    },
    Finish {
        finish_reason: FinishReason,
        message_metadata: Spending,
    },
    Abort,
    Error {
        error_text: String,
    },
    #[serde(untagged)]
    Source(SourcePart),
    /// For the client's `onData`. `kind` is `data-` and the name of an AG-UI `CUSTOM` event, or `data-state`.
    #[serde(untagged)]
    Data {
        #[serde(rename = "type")]
        kind: String,
        data: Value,
        transient: bool,
    },
}

/// Why a message ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FinishReason {
    /// It is whole.
    Stop,
    /// Calls wait for the user or the front end.
    ToolCalls,
}

/// A message's `metadata`: what its last run used.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spending {
    /// The tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<TokenUsage>,
    /// In US dollars, if every price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}
