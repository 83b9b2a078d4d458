//! Shows a turn in an editor.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use agent_client_protocol::{
    Client,
    v1::{
        ConnectionTo,
        schema::{self as acp, SessionUpdate, ToolCallStatus, ToolCallUpdateFields},
    },
};
use hames::{Call, Event, RunEvent, Speaker, ToolOutput, session::Said, tools::CallId};

use crate::{
    chat::Chat,
    commands::COMMANDS,
    describe::{diff_of, in_full, title},
    mode::Mode,
    surface::{Answer, Status, Surface},
    tools::change::Change,
};

/// An update replaces a call's whole content, so streaming stops at this size, and the result has the rest.
const MAX_STREAMED_BYTES: usize = 8_000;
const ALLOW: &str = "allow";

pub(super) struct Editor {
    connection: ConnectionTo<Client>,
    session: acp::SessionId,
    root: PathBuf,
    /// The calls that the editor has been told of, each with its output so far.
    calls: HashMap<CallId, String>,
}

impl Editor {
    pub(super) fn new(connection: ConnectionTo<Client>, chat: &Chat) -> Self {
        let (session, root) =
            (acp::SessionId::new(&*chat.id), chat.project.workspace.root().into());
        Self { connection, session, root, calls: HashMap::new() }
    }

    pub(super) fn offer_commands(&self) {
        let commands = COMMANDS.map(|(name, argument, about)| {
            let hint = (!argument.is_empty()).then(|| acp::UnstructuredCommandInput::new(argument));
            let input = hint.map(acp::AvailableCommandInput::Unstructured);
            acp::AvailableCommand::new(name, about).input(input)
        });
        let update = acp::AvailableCommandsUpdate::new(commands.into());
        self.send(SessionUpdate::AvailableCommandsUpdate(update));
    }

    pub(super) fn show_mode(&self, mode: Mode) {
        self.send(SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.to_string())));
    }

    /// Shows a message of a session that is being loaded.
    pub(super) fn replay(&self, said: &Said) {
        let text = said.message.text();
        match said.speaker {
            Speaker::Tool(call, failed) => {
                self.finish(call, &ToolOutput { is_error: failed, ..text.into() })
            }
            _ if text.is_empty() => {}
            Speaker::User => self.send(SessionUpdate::UserMessageChunk(chunk(&text))),
            _ => self.send(SessionUpdate::AgentMessageChunk(chunk(&text))),
        }
        for (index, call) in said.message.tool_calls().enumerate() {
            let input = Arc::new(serde_json::from_str(&call.arguments).unwrap_or_default());
            let call =
                Call::new(CallId { entry: said.id, index }, &call.id, &call.name, input, None);
            self.send(SessionUpdate::ToolCall(self.tool_call(&call)));
        }
    }

    /// If the editor has gone, the connection ends by itself.
    fn send(&self, update: SessionUpdate) {
        _ = self
            .connection
            .send_notification(acp::SessionNotification::new(self.session.clone(), update));
    }

    fn tool_call(&self, call: &Call) -> acp::ToolCall {
        let kind = match &*call.name {
            "read" => acp::ToolKind::Read,
            "write" | "edit" => acp::ToolKind::Edit,
            "grep" | "glob" | "search" => acp::ToolKind::Search,
            "bash" | "execute" => acp::ToolKind::Execute,
            _ => acp::ToolKind::Other,
        };
        let path = call.input["path"].as_str().filter(|_| kind != acp::ToolKind::Other);
        acp::ToolCall::new(call.id.to_string(), title(call))
            .kind(kind)
            .locations(
                path.map(|path| acp::ToolCallLocation::new(self.root.join(path)))
                    .into_iter()
                    .collect(),
            )
            .raw_input((*call.input).clone())
    }

    /// Tells the editor of a call, unless it has been told.
    fn announce(&mut self, call: &Call) {
        if self.calls.insert(call.id, String::new()).is_none() {
            self.send(SessionUpdate::ToolCall(self.tool_call(call)));
        }
    }

    fn update(&self, call: CallId, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(
            call.to_string(),
            fields,
        )));
    }

    fn finish(&self, call: CallId, output: &ToolOutput) {
        let status =
            if output.is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let content = diff_of(output)
            .map_or_else(|| fenced("", &output.text()), |diff| fenced("diff", &diff));
        self.update(call, ToolCallUpdateFields::new().status(status).content(vec![content]));
    }
}

impl Surface for Editor {
    fn event(&mut self, event: &RunEvent) {
        match event {
            RunEvent::Model { event: Event::TextDelta { text, .. } } => {
                self.send(SessionUpdate::AgentMessageChunk(chunk(text)));
            }
            RunEvent::Model { event: Event::ThinkingDelta { text, .. } } => {
                self.send(SessionUpdate::AgentThoughtChunk(chunk(text)));
            }
            RunEvent::ToolDispatched { call, .. } => {
                self.announce(call);
                self.update(
                    call.id,
                    ToolCallUpdateFields::new().status(ToolCallStatus::InProgress),
                );
            }
            RunEvent::ToolOutputDelta { call, text } => {
                let output = self.calls.entry(*call).or_default();
                if output.len() < MAX_STREAMED_BYTES {
                    *output += text;
                    let content = vec![fenced("", output)];
                    self.update(*call, ToolCallUpdateFields::new().content(content));
                }
            }
            RunEvent::ToolResult { call, output, .. } => {
                self.announce(call);
                self.finish(call.id, output);
            }
            _ => {}
        }
    }

    fn note(&mut self, text: &str) {
        self.send(SessionUpdate::AgentMessageChunk(chunk(&format!("{text}\n\n"))));
    }

    fn status(&mut self, status: &Status) {
        if status.has_window() {
            let cost = status.total_cost.map(|cost| acp::Cost::new(cost, "USD"));
            self.send(SessionUpdate::UsageUpdate(
                acp::UsageUpdate::new(status.context, status.window).cost(cost),
            ));
        }
    }

    async fn ask(&mut self, call: &Call, change: Option<&Change>) -> Answer {
        self.announce(call);
        let content = change.map_or_else(
            || fenced("", &in_full(call)),
            |change| {
                let old_text = change.old_bytes.as_ref().map(|_| change.old_text.clone());
                acp::Diff::new(self.root.join(&change.path), &change.new_text)
                    .old_text(old_text)
                    .into()
            },
        );
        let options = vec![
            acp::PermissionOption::new(ALLOW, "Allow", acp::PermissionOptionKind::AllowOnce),
            acp::PermissionOption::new("reject", "Reject", acp::PermissionOptionKind::RejectOnce),
        ];
        let call = self.tool_call(call).content(vec![content]).into();
        let request = acp::RequestPermissionRequest::new(self.session.clone(), call, options);
        match self.connection.send_request(request).block_task().await.map(|answer| answer.outcome)
        {
            Ok(acp::RequestPermissionOutcome::Selected(it)) if &*it.option_id.0 == ALLOW => {
                Answer::Yes
            }
            Ok(acp::RequestPermissionOutcome::Cancelled) => Answer::Stop,
            _ => Answer::declined(),
        }
    }
}

fn chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into())
}

/// Editors read content as Markdown. The fence is longer than any run of backticks in the text.
fn fenced(language: &str, text: &str) -> acp::ToolCallContent {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end()).into()
}
