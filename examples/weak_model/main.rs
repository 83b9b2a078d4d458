//! Measures what structure does for a small model. Run it as `cargo xtask weak-model`.

mod score;
mod settings;
mod tasks;

use std::{env, path::Path, process::ExitCode};

use hames::{BoxError, local::Loader};

use crate::{score::Score, settings::Setting};

#[tokio::main]
async fn main() -> ExitCode {
    let done = run().await.inspect_err(|error| eprintln!("error: {error}"));
    done.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run() -> Result<(), BoxError> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [model, file] = &arguments[..] else {
        return Err("give a model and a file of tasks".into());
    };
    let groups = tasks::read(Path::new(file))?;

    let mut rows = Vec::new();
    for setting in Setting::ALL {
        let loader = Loader::new(model);
        let loader = if setting == Setting::Constrained { loader } else { loader.unconstrained() };
        let model = loader.load()?;
        let mut scores: Vec<(&str, Score)> = Vec::new();
        for group in &groups {
            for task in &group.tasks {
                let calls = setting.attempt(&model, group, task).await?;
                let score = Score::of(group, task, &calls);
                let verdict = if score.is_perfect() { "right" } else { "WRONG" };
                let calls: Vec<_> = calls.iter().map(ToString::to_string).collect();
                eprintln!("{setting}: {verdict}: {} -> [{}]", task.prompt, calls.join(", "));
                scores.push((&group.kind, score));
            }
        }
        rows.push((setting, scores));
    }
    score::print_tables(&rows);
    Ok(())
}
