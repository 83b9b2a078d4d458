//! The command line, and the choice of surface.

use std::{io, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use hames::{RunStop, protocol::guard::describe};
use hames_sandbox::Sandbox;

use crate::{
    acp,
    chat::{Chat, Setup},
    home::Home,
    mode::Mode,
    printer::Printer,
    signals::close_when_terminated,
    terminal,
};

const NO_MODEL: &str = "\
choose a model with `--model VENDOR/NAME` or the variable HAMES_MODEL, and set the vendor's key. For example:

    ANTHROPIC_API_KEY=... hames-code --model anthropic/claude-sonnet-5-6
    hames-code --model ollama/qwen3-coder                      # on a local server
    hames-code --model local/ibm-granite/granite-4.0-350m      # in this process, if built with `--features local`";

const CHANGED: &str = ".mcp.json has changed since you trusted it; read it, then use /trust";

/// A coding agent that works in the current folder, and runs commands in a sandbox.
#[derive(Debug, clap::Parser)]
#[command(name = "hames-code", version)]
pub struct Options {
    /// The model, as VENDOR/NAME
    #[arg(long, env = "HAMES_MODEL")]
    model: Option<String>,
    /// What it may do without asking
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,
    /// Answer one prompt and exit; `-` reads it from standard input
    #[arg(short, long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// With -p, print each event as a line of JSON
    #[arg(long, requires = "prompt")]
    json: bool,
    /// Serve an editor, by the Agent Client Protocol on standard input and output
    #[arg(long, conflicts_with_all = ["prompt", "resume", "trust"])]
    acp: bool,
    /// Go on with this folder's latest session, or with the one that has this id
    #[arg(long, value_name = "ID")]
    resume: Option<Option<String>>,
    /// Trust this project from now on, so that its MCP servers and git hooks may run
    #[arg(long)]
    trust: bool,
    /// Let sandboxed commands also read this folder, such as a toolchain's
    #[arg(long, value_name = "PATH", env = "HAMES_CODE_READ", value_delimiter = ':')]
    allow_read: Vec<PathBuf>,
    /// Let sandboxed commands use the network, except in plan mode
    #[arg(long)]
    allow_network: bool,
}

/// Runs the program. The caller must have called [`hames_sandbox::init`].
pub fn run(options: Options) -> ExitCode {
    let ran = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let code = runtime.block_on(serve(options));
        // A search that was cancelled may still be on a thread.
        runtime.shutdown_background();
        code
    });
    ran.unwrap_or_else(|fault| {
        eprintln!("hames-code: {}", describe(&*fault));
        ExitCode::FAILURE
    })
}

async fn serve(options: Options) -> Result<ExitCode> {
    let model = options.model.filter(|name| !name.trim().is_empty()).context(NO_MODEL)?;
    let mut sandbox = Sandbox::new();
    for path in options.allow_read {
        path.metadata().with_context(|| format!("cannot allow reading {}", path.display()))?;
        sandbox = sandbox.read(path);
    }
    let setup = Setup {
        model: hames::model(model)?,
        mode: options.mode,
        home: Home::of_user()?,
        sandbox,
        network: options.allow_network,
    };
    if options.acp {
        return acp::serve(setup).await.map(|()| ExitCode::SUCCESS);
    }
    let folder = std::env::current_dir().context("cannot find the current folder")?;
    let chat = Arc::new(match &options.resume {
        Some(id) => Chat::resume(&setup, &folder, id.as_deref()).await?,
        None => Chat::new(&setup, &folder)?,
    });
    close_when_terminated(chat.clone().end())?;
    if options.trust {
        // A script that always gives the flag would otherwise trust what the model wrote in an earlier run.
        ensure!(chat.project.trust_holds() != Some(false), CHANGED);
        chat.project.trust()?;
    }
    let code = match options.prompt {
        Some(prompt) => answer(&chat, prompt, options.json).await,
        None => {
            terminal::converse(&chat, options.resume.is_some()).await.map(|()| ExitCode::SUCCESS)
        }
    };
    chat.close().await;
    code
}

/// One prompt, with nobody to ask.
async fn answer(chat: &Chat, mut prompt: String, json: bool) -> Result<ExitCode> {
    if prompt == "-" {
        prompt = io::read_to_string(io::stdin()).context("cannot read the prompt")?;
    }
    Ok(match terminal::send(chat, &prompt, &mut Printer::new(None, json)).await? {
        RunStop::Completed => ExitCode::SUCCESS,
        RunStop::Aborted => ExitCode::from(130),
        _ => ExitCode::FAILURE,
    })
}
