//! `bash`.

use std::time::Duration;

use hames::{Call, prelude::*};
use hames_sandbox::Limits;
use serde::Deserialize;

use super::MAX_RESULT_BYTES;
use crate::{mode::Mode, project::Project};

pub(crate) const NAME: &str = "bash";

const DESCRIPTION: &str = "Runs a Bash command in the workspace and returns its output. It runs in a sandbox: no other \
folder, no change to its .git, and an empty /tmp each time. Background processes end with it.";

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Command {
    pub(crate) command: String,
    /// Defaults to 120.
    #[schemars(range(min = 1, max = 3600))]
    timeout_seconds: Option<u64>,
    /// Asks the user to run it with no sandbox. Only for what failed in the sandbox, such as a download or a commit.
    #[serde(default)]
    pub(crate) outside_sandbox: bool,
}

impl Command {
    pub(crate) fn of(call: &Call) -> Option<Self> {
        Self::deserialize(&*call.input).ok().filter(|_| call.name == NAME)
    }
}

pub(crate) fn bash(project: Project, mode: Mode) -> FnTool {
    let network = if project.network && mode != Mode::Plan { "" } else { " There is no network." };
    let tool = FnTool::new(NAME, [DESCRIPTION, network].concat(), move |command, context| {
        run(command, project.clone(), mode, context)
    });
    tool.read_only_when(move |input| mode == Mode::Plan && input["outside_sandbox"] != true)
}

async fn run(
    command: Command,
    project: Project,
    mode: Mode,
    context: ToolContext,
) -> Result<ToolOutput, BoxError> {
    let sandbox = match command.outside_sandbox {
        true => project.unconfined(),
        false => project.confined(mode),
    };
    let time = Duration::from_secs(command.timeout_seconds.unwrap_or(120));
    let limits = Limits { time, memory: 8 << 30, output: 8 << 20, ..Limits::default() };
    let mut process = sandbox.limits(limits).spawn(["bash", "-c", &command.command]).await?;
    let mut output = String::new();
    let streamed = async {
        while let Some(text) = process.output().await {
            output += &text;
            context.stream_output(text).await;
        }
    };
    if context.cancellation().run_until_cancelled(streamed).await.is_none() {
        process.kill();
    }
    let finished = process.finish().await?;
    let output = both_ends(&(output + &finished.output));
    Ok(match finished.ending {
        ending if !ending.is_success() => {
            ToolOutput::error(format!("{output}\n[{ending}]").trim_start())
        }
        _ if output.is_empty() => ToolOutput::new("[no output]"),
        _ => ToolOutput::new(output),
    })
}

/// A compiler's first error and a test run's summary both matter, so it is the middle that is cut.
fn both_ends(output: &str) -> String {
    let output = output.trim_end();
    if output.len() <= MAX_RESULT_BYTES {
        return output.into();
    }
    let head = output.floor_char_boundary(MAX_RESULT_BYTES / 2);
    let tail = output.ceil_char_boundary(output.len() - MAX_RESULT_BYTES / 2);
    format!("{}\n[{} bytes left out]\n{}", &output[..head], tail - head, &output[tail..])
}
