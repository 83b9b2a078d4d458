//! Serves an editor by the Agent Client Protocol.

mod editor;
mod incoming;

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{
    Agent, Client, Error, Stdio, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{ConnectionTo, schema as acp},
};
use clap::ValueEnum;
use hames::{
    RunStop,
    protocol::{CancellationToken, guard::describe},
};
use parking_lot::Mutex;

use self::editor::Editor;
use crate::{
    chat::{Chat, Setup},
    commands::handle,
    mode::Mode,
    signals::close_when_terminated,
};

struct Server {
    setup: Setup,
    chats: Mutex<HashMap<acp::SessionId, Arc<Chat>>>,
}

pub(crate) async fn serve(setup: Setup) -> anyhow::Result<()> {
    let server = &Arc::new(Server { setup, chats: Mutex::default() });
    close_when_terminated(server.clone().close())?;
    // A handler holds up all later messages, so whatever may take long is spawned.
    let served = Agent
        .v1()
        .name("hames-code")
        .on_receive_request(
            async |_: acp::InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::NewSessionRequest, responder, connection| {
                let chat = Chat::new(&server.setup, &request.cwd);
                let (id, modes) = match chat {
                    Ok(chat) => server.add(chat, request.mcp_servers),
                    Err(fault) => return responder.respond_with_error(failure(fault)),
                };
                responder.respond(acp::NewSessionResponse::new(id.clone()).modes(modes))?;
                Editor::new(connection, &*server.chat(&id)?).offer_commands();
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::LoadSessionRequest,
                   responder,
                   connection: ConnectionTo<Client>| {
                let loaded = server.clone().load(request, connection.clone());
                connection
                    .spawn(async { responder.respond_with_result(loaded.await.map_err(failure)) })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::PromptRequest, responder, connection: ConnectionTo<Client>| {
                let chat = match server.chat(&request.session_id) {
                    Ok(chat) => chat,
                    Err(fault) => return responder.respond_with_error(fault),
                };
                // The token is taken here, so that a cancellation that is the very next message fires it.
                let (cancel, editor) =
                    (chat.cancellation(), Editor::new(connection.clone(), &chat));
                // The connection would drop the turn when the editor goes, with its edits unrecorded.
                let answered = prompt(chat, request.prompt, editor, cancel);
                tokio::spawn(async {
                    responder.respond_with_result(answered.await.map_err(failure))
                });
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: acp::SetSessionModeRequest, responder, _| {
                responder.respond_with_result(server.chat(&request.session_id).and_then(|chat| {
                    chat.set_mode(Mode::parse(&request.mode_id.0).map_err(failure)?);
                    Ok(acp::SetSessionModeResponse::new())
                }))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |request: acp::CancelNotification, _| {
                _ = server.chat(&request.session_id).inspect(|chat| chat.cancel());
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Stdio::new())
        .await;
    server.clone().close().await;
    Ok(served?)
}

impl Server {
    async fn close(self: Arc<Self>) {
        let chats = self.chats.lock().clone();
        futures_util::future::join_all(chats.into_values().map(Chat::end)).await;
    }

    fn chat(&self, id: &acp::SessionId) -> Result<Arc<Chat>, Error> {
        self.chats
            .lock()
            .get(id)
            .cloned()
            .ok_or_else(|| failure(anyhow::anyhow!("there is no session `{id}`")))
    }

    fn add(
        &self,
        mut chat: Chat,
        servers: Vec<acp::McpServer>,
    ) -> (acp::SessionId, acp::SessionModeState) {
        chat.editors_servers = servers.into_iter().filter_map(incoming::server).collect();
        let (id, modes) = (acp::SessionId::new(&*chat.id), modes(&chat));
        self.chats.lock().insert(id.clone(), chat.into());
        (id, modes)
    }

    async fn load(
        self: Arc<Self>,
        request: acp::LoadSessionRequest,
        connection: ConnectionTo<Client>,
    ) -> anyhow::Result<acp::LoadSessionResponse> {
        if self.chat(&request.session_id).is_err() {
            let chat = Chat::resume(&self.setup, &request.cwd, Some(&request.session_id.0)).await?;
            self.add(chat, request.mcp_servers);
        }
        let chat = self.chat(&request.session_id)?;
        let editor = Editor::new(connection, &chat);
        let history = chat.session().await?.conversation(None, usize::MAX).await?;
        history.iter().for_each(|said| editor.replay(said));
        editor.offer_commands();
        Ok(acp::LoadSessionResponse::new().modes(modes(&chat)))
    }
}

async fn prompt(
    chat: Arc<Chat>,
    blocks: Vec<acp::ContentBlock>,
    mut editor: Editor,
    cancel: CancellationToken,
) -> anyhow::Result<acp::PromptResponse> {
    let mode = chat.mode();
    let stop = handle(&chat, incoming::message(blocks)?, &mut editor, &cancel).await?;
    if chat.mode() != mode {
        editor.show_mode(chat.mode());
    }
    Ok(acp::PromptResponse::new(match stop {
        RunStop::Completed => acp::StopReason::EndTurn,
        RunStop::Aborted => acp::StopReason::Cancelled,
        RunStop::Truncated => acp::StopReason::MaxTokens,
        RunStop::MaxTurns => acp::StopReason::MaxTurnRequests,
        RunStop::Refused => acp::StopReason::Refusal,
        stop => return Err(stop.into()),
    }))
}

fn introduction() -> acp::InitializeResponse {
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true));
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("hames-code", env!("CARGO_PKG_VERSION")))
}

fn modes(chat: &Chat) -> acp::SessionModeState {
    let offered = Mode::value_variants().iter().filter_map(Mode::to_possible_value).map(|mode| {
        let name = mode.get_name().to_owned();
        acp::SessionMode::new(name.clone(), name)
            .description(mode.get_help().map(ToString::to_string))
    });
    acp::SessionModeState::new(chat.mode().to_string(), offered.collect())
}

/// Editors show an error's message, and not its data.
fn failure(fault: anyhow::Error) -> Error {
    Error::new(i32::from(Error::internal_error().code), describe(&*fault))
}
