//! Answers a server's requests: pings, roots and elicitation.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use hames_kernel::ToolContext;
use reqwest::Url;
use rmcp::{
    ErrorData, RoleClient, Service,
    model::{
        ClientConfig, ClientResult, CustomResult, ErrorCode, Implementation, ProtocolVersion,
        ServerNotification, ServerRequest,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::{Value, json};

use crate::{
    elicit::{ElicitAnswer, Elicitation},
    state::ServerState,
};

pub(crate) struct Handler(pub(crate) Arc<ServerState>);

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let request = serde_json::to_value(request).unwrap_or_default();
        let call = self.0.only_call();
        let ended = call.as_ref().map(|call| call.ended.clone()).unwrap_or_default();
        let answering = answer(&self.0, &request, call.as_ref().map(|call| &call.context));
        let answer =
            context.ct.run_until_cancelled(ended.run_until_cancelled(answering)).await.flatten();
        let answer = answer.unwrap_or_else(|| Ok(json!({"action": "cancel"})));
        let answer =
            answer.map_err(|fault| ErrorData::new(ErrorCode::METHOD_NOT_FOUND, fault, None))?;
        Ok(ClientResult::CustomResult(CustomResult::new(answer)))
    }

    /// The transport has already read it, in the order sent.
    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        // Declared even with nobody to ask, since a server that must ask fails the call otherwise.
        let mut capabilities = json!({"elicitation": {"form": {}, "url": {}}});
        if !self.0.server.roots.is_empty() {
            capabilities["roots"] = json!({});
        }
        let identity = Implementation::new("hames", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(serde_json::from_value(capabilities).unwrap_or_default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

/// The result for `request`, whether the server sent it by itself or within a result that asks for input.
pub(crate) async fn answer(
    state: &ServerState,
    request: &Value,
    call: Option<&ToolContext>,
) -> Result<Value, String> {
    match request["method"].as_str().unwrap_or_default() {
        "ping" => Ok(json!({})),
        "roots/list" => {
            let roots = state.server.roots.iter().filter_map(|folder| {
                let folder = std::path::absolute(folder).ok()?;
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                Some(json!({"uri": Url::from_file_path(&folder).ok()?.as_str(), "name": name}))
            });
            Ok(json!({"roots": Vec::from_iter(roots)}))
        }
        "elicitation/create" => Ok(elicit(state, &request["params"], call).await),
        other => Err(format!("this client does not support `{other:.64}`")),
    }
}

async fn elicit(state: &ServerState, params: &Value, call: Option<&ToolContext>) -> Value {
    let question = Elicitation {
        server: state.server.name.clone(),
        message: params["message"].as_str().unwrap_or_default().into(),
        form: params.get("requestedSchema").cloned(),
        url: params["url"].as_str().map(Into::into),
    };
    let asking = async {
        if let Some(call) = call {
            _ = call.emit(question.clone()).await;
        }
        let Some(elicitor) = &state.server.elicitor else { return ElicitAnswer::Decline };
        match AssertUnwindSafe(elicitor.elicit(&question, call)).catch_unwind().await {
            Ok(Ok(answer)) => answer,
            _ => ElicitAnswer::Cancel,
        }
    };
    match state.clock.paused(asking).await {
        ElicitAnswer::Accept(_) if question.form.is_none() => json!({"action": "accept"}),
        ElicitAnswer::Accept(mut fields) => {
            for (name, field) in
                params["requestedSchema"]["properties"].as_object().into_iter().flatten()
            {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            json!({"action": "accept", "content": fields})
        }
        ElicitAnswer::Decline => json!({"action": "decline"}),
        ElicitAnswer::Cancel => json!({"action": "cancel"}),
    }
}
