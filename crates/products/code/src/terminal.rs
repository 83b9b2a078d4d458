//! The line-based terminal. The line editor blocks the main thread, while the run goes on in the runtime's others.

use anyhow::Result;
use hames::{RunStop, Speaker, protocol::guard::describe};
use rustyline::{DefaultEditor, error::ReadlineError};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    chat::Chat,
    commands::{handle, model_name},
    printer::Printer,
    surface::Surface,
    text::clipped,
};

const HINTS: &str = "/help lists commands, Ctrl-C stops a turn, Ctrl-D quits.";

pub(crate) async fn converse(chat: &Chat, is_resumed: bool) -> Result<()> {
    let mut editor = DefaultEditor::new()?;
    let recalled = if is_resumed { recall(chat, &mut editor).await? } else { String::new() };
    let mut printer = Printer::new(Some(editor), false);
    let root = chat.project.workspace.root().display();
    printer.note(&format!("{} in {root}\n{HINTS}{recalled}", model_name(chat)));
    while let Some(editor) = &mut printer.editor {
        let line = match editor.readline(&format!("{}> ", chat.mode())) {
            Ok(line) if matches!(line.trim(), "/quit" | "/exit") => break,
            Ok(line) if !line.trim().is_empty() => line,
            Ok(_) | Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(fault) => return Err(fault.into()),
        };
        editor.add_history_entry(&line)?;
        if let Err(fault) = send(chat, &line, &mut printer).await {
            printer.error(&describe(&*fault));
        }
    }
    if chat.has_begun() {
        printer.note(&format!("To go on: hames-code --resume {}", chat.id));
    }
    Ok(())
}

/// Handles one line. Ctrl-C stops it, and leaves the session as it then is.
pub(crate) async fn send(chat: &Chat, line: &str, surface: &mut impl Surface) -> Result<RunStop> {
    let (mut interrupts, cancel) = (signal(SignalKind::interrupt())?, chat.cancellation());
    let stopper = cancel.clone();
    let listener = tokio::spawn(async move { interrupts.recv().await.map(|()| stopper.cancel()) });
    let stop = handle(chat, line.into(), surface, &cancel).await;
    listener.abort();
    match &stop {
        Ok(RunStop::Completed) | Err(_) => {}
        Ok(RunStop::Aborted) => surface.note("Stopped."),
        Ok(stop) => surface.note(&format!("The turn ended early: {stop}")),
    }
    stop
}

/// Puts a resumed session's prompts in the editor's history, and says where it left off.
async fn recall(chat: &Chat, editor: &mut DefaultEditor) -> Result<String> {
    let (mut prompt, mut reply) = (String::new(), String::new());
    for said in chat.session().await?.conversation(None, usize::MAX).await? {
        if said.speaker == Speaker::User {
            (prompt, reply) = (said.message.text(), String::new());
            editor.add_history_entry(&prompt)?;
        } else if said.speaker == Speaker::Model {
            reply = said.message.text();
        }
    }
    Ok(format!("\n\n> {}\n{}", clipped(&prompt, 500), clipped(&reply, 2000)))
}
