//! What the user types: a command that starts with `/`, or a prompt.

use anyhow::{Result, bail, ensure};
use hames::{Adapter, Message, RunStop, protocol::CancellationToken};

use crate::{agent::skills, chat::Chat, mode::Mode, surface::Surface, undo::undo};

/// Each command, its argument, and what it does.
pub(crate) const COMMANDS: [(&str, &str, &str); 6] = [
    ("undo", "", "Take back the last turn, with its edits"),
    ("model", "VENDOR/NAME", "Show or change the model"),
    ("mode", "plan|ask|auto", "Show or change the mode"),
    ("skills", "", "List the skills; /NAME runs one"),
    ("trust", "", "Let this project's MCP servers and git hooks run"),
    ("help", "", "List the commands"),
];

pub(crate) async fn handle(
    chat: &Chat,
    message: Message,
    surface: &mut impl Surface,
    cancel: &CancellationToken,
) -> Result<RunStop> {
    if cancel.is_cancelled() {
        return Ok(RunStop::Aborted);
    }
    let text = message.text();
    let (word, argument) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    // A prompt may start with a path.
    let Some(command) = word.strip_prefix('/').filter(|name| !name.contains('/')) else {
        return chat.send(message, surface, cancel).await;
    };
    let said = match (command, argument.trim()) {
        ("undo", "") => undo(&chat.project, chat.session().await?).await?,
        ("model", name) => {
            if !name.is_empty() {
                *chat.model.lock() = hames::model(name)?;
            }
            format!("The model is {}.", model_name(chat))
        }
        ("mode", name) => {
            if !name.is_empty() {
                chat.set_mode(Mode::parse(name)?);
            }
            format!("The mode is {}.", chat.mode())
        }
        ("skills", "") => list_skills(chat).await?,
        ("trust", "") => {
            chat.project.trust()?;
            chat.close().await;
            "This project is trusted, until its .mcp.json changes.".into()
        }
        ("help", _) => {
            let line =
                |(name, argument, about)| format!("{:22}{about}", format!("/{name} {argument}"));
            COMMANDS.map(line).join("\n")
        }
        ("undo" | "skills" | "trust", _) => bail!("/{command} takes no argument"),
        (name, argument) => {
            let found =
                skills(&chat.project).skills().await?.into_iter().find(|it| it.name == name);
            let Some(skill) = found else {
                ensure!(name.contains('.'), "there is no command or skill /{name}; try /help");
                return chat.send(message, surface, cancel).await;
            };
            let (folder, steps) = (skill.folder.display(), skill.instructions.trim());
            let prompt = format!("Follow this skill, from {folder}:\n{steps}\n\n{argument}");
            return chat.send(prompt.trim_end().into(), surface, cancel).await;
        }
    };
    surface.note(&said);
    Ok(RunStop::Completed)
}

pub(crate) fn model_name(chat: &Chat) -> String {
    let info = chat.model.lock().info();
    format!("{}/{}", info.vendor, info.model)
}

async fn list_skills(chat: &Chat) -> Result<String> {
    let folder = skills(&chat.project);
    let found =
        folder.skills().await?.into_iter().map(|it| format!("/{}: {}", it.name, it.description));
    let lines: Vec<_> = found.chain(folder.problems().iter().map(ToString::to_string)).collect();
    Ok(if lines.is_empty() {
        "There are no skills in .agents/skills.".into()
    } else {
        lines.join("\n")
    })
}
