//! The studio in a terminal.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::Parser;
use hames::{Event, prelude::*};
use hames_store::SqlStore;
use hames_studio::{Statement, Studio, scripted};

const FIRST_CREDITS: u32 = 20;

/// An image agent with a wallet. Each prompt goes on with the conversation that is kept in the folder.
#[derive(Parser)]
struct Args {
    /// What to draw or change.
    #[arg(default_value = "Draw a lighthouse.")]
    prompt: String,
    /// Where the conversation, the wallet and the images are kept.
    #[arg(long = "dir", default_value = "studio-out")]
    folder: PathBuf,
    /// Add credits and draw nothing. An image costs one.
    #[arg(long, value_name = "CREDITS", conflicts_with = "prompt")]
    top_up: Option<u32>,
    /// A model that reads images, as `vendor/model`. Without one, a script plays its part.
    #[arg(long, env = "HAMES_MODEL")]
    model: Option<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(fault) = run(Args::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {}", printable(&fault.to_string()));
    ExitCode::FAILURE
}

async fn run(Args { prompt, folder, top_up, model }: Args) -> Result<(), BoxError> {
    let studio =
        open(&folder).await.map_err(|fault| format!("cannot use {}: {fault}", folder.display()))?;
    if let Some(credits) = top_up {
        studio.wallet.top_up(credits).await?;
        return sum_up(&studio, &folder).await;
    }

    let agent = match model {
        Some(name) => studio.agent(hames::model(&name)?)?,
        None => studio.agent(scripted())?,
    };
    // Ctrl-C is handled like a crash, and loses nothing. A short lease frees the session soon after.
    let store =
        SqlStore::open(folder.join("sessions.db")).await?.with_lease(Duration::from_secs(2));
    let session = Session::open(store, "studio").await?;
    let mut run = agent.run(&session, prompt);
    while let Some(event) = run.next().await {
        show(&event)?;
    }
    let result = run.await;
    sum_up(&studio, &folder).await?;
    Ok(result.answer().map(drop)?)
}

async fn open(folder: &Path) -> Result<Studio, BoxError> {
    fs::create_dir_all(folder)?;
    let studio = Studio::open(folder.join("studio.db")).await?;
    if let Statement { available: 0, reserved: 0, spent: 0, .. } = studio.wallet.statement().await?
    {
        studio.wallet.top_up(FIRST_CREDITS).await?;
    }
    Ok(studio)
}

fn show(event: &RunEvent) -> io::Result<()> {
    let text = match event {
        RunEvent::Model { event: Event::TextDelta { text, .. } } => text.clone(),
        RunEvent::Model { event: Event::TextEnd { .. } } => "\n".into(),
        RunEvent::Model { event: Event::Restart { error } } => {
            format!("\n(trying again: {error})\n")
        }
        RunEvent::ToolResult { call, output, .. } => match call.input["plan"].as_str() {
            Some(plan) => format!("{plan}\n"),
            None => format!("  {}: {}\n", call.name, output.text()),
        },
        _ => return Ok(()),
    };
    write!(io::stdout(), "{}", printable(&text))?;
    io::stdout().flush()
}

/// Writes out the images that have no file yet, and prints the wallet.
async fn sum_up(studio: &Studio, folder: &Path) -> Result<(), BoxError> {
    for id in studio.canvas.ids().await? {
        let path = folder.join(format!("image-{id}.png"));
        if !path.exists() {
            fs::write(&path, studio.canvas.png(id).await?)?;
            println!("saved {}", path.display());
        }
    }
    let Statement { available, spent, tokens, .. } = studio.wallet.statement().await?;
    println!("credits: {available} left, {spent} spent; tokens: {tokens}");
    Ok(())
}

/// A model's text must not reach the terminal as escape sequences.
fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n', " ")
}
