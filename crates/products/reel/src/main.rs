//! The command line: progress bars, the cost report, and status for polling.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use hames::AgentProfile;
use hames_reel::{Cost, PROFILE, Reel, Status, director, scripted};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// Makes a short video of title cards. If it is interrupted, start it again and it goes on.
#[derive(Parser)]
struct Arguments {
    /// What the video is about.
    brief: Option<String>,
    /// The folder for the video and its session.
    #[arg(long, default_value = "reel-out")]
    dir: PathBuf,
    /// Print how far the reel has come, as JSON, and exit.
    #[arg(long, conflicts_with = "brief")]
    status: bool,
    /// A TOML or JSON profile to use in place of the built-in one.
    #[arg(long)]
    profile: Option<PathBuf>,
    /// The model, as `vendor/model`. Without it, a scripted one plays every part.
    #[arg(long, env = "HAMES_MODEL")]
    model: Option<String>,
    /// Schedule on the Temporal server at this address, such as http://localhost:7233.
    #[cfg(feature = "temporal")]
    #[arg(long, value_name = "ADDRESS")]
    temporal: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let Arguments { brief, dir, status, profile, model, .. } = arguments;
    if status {
        println!("{}", serde_json::to_string(&Reel::open(&dir).await?.status()?)?);
        return Ok(());
    }
    let profile = profile.map_or_else(|| AgentProfile::from_toml(PROFILE), AgentProfile::load)?;
    let director = match model {
        Some(name) => director(&profile, hames::model(name)?).await?,
        None => {
            eprintln!("The model is scripted. Set HAMES_MODEL=vendor/model for a real one.");
            director(&profile, scripted()).await?
        }
    };
    let (reel, brief) = (Reel::create(&dir).await?, brief.as_deref());
    #[cfg(not(feature = "temporal"))]
    let made = reel.make(&director, brief, bars()?).await;
    #[cfg(feature = "temporal")]
    let made = match arguments.temporal {
        // Each folder is a store of its own, so it has its own task queue.
        Some(address) => {
            let queue = format!("hames-reel:{}", dir.canonicalize()?.display());
            reel.make_on(
                hames_worker::Temporal::new(address).task_queue(queue),
                &director,
                brief,
                bars()?,
            )
            .await
        }
        None => reel.make(&director, brief, bars()?).await,
    };
    report(&reel.status()?);
    made.map(|()| println!("\n{}", reel.video().display()))
}

fn bars() -> Result<impl FnMut(&Status)> {
    let style = ProgressStyle::with_template("{prefix:<12}{bar:32.cyan/blue} {pos}/{len}")?;
    let screen = MultiProgress::new();
    let bars = ["script", "storyboard", "render"].map(|name| {
        let bar = ProgressBar::new(1).with_style(style.clone()).with_prefix(name);
        screen.add(bar.with_finish(indicatif::ProgressFinish::Abandon))
    });
    Ok(move |now: &Status| {
        let steps = [(now.shots.min(1), 1), (now.cards, now.shots), (now.clips, now.shots)];
        for (bar, (done, of)) in bars.iter().zip(steps) {
            bar.set_length(of.max(1) as u64);
            bar.set_position(done as u64);
        }
    })
}

fn report(status: &Status) {
    if !status.costs.is_empty() {
        println!("\n{:<12}{:>6}{:>12}{:>12}", "agent", "calls", "tokens in", "tokens out");
    }
    for (agent, Cost { calls, usage }) in &status.costs {
        let (input, output) = (usage.input_tokens, usage.output_tokens);
        let note = if usage.unknown { "  (partly estimated)" } else { "" };
        println!("{agent:<12}{calls:>6}{input:>12}{output:>12}{note}");
    }
}
