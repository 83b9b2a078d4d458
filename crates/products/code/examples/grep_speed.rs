//! Times the `grep` tool against ripgrep on 50,000 files: `cargo run --release -p hames-code --example grep_speed`.

use std::{fs, process::Command, time::Instant};

use hames::prelude::*;
use hames_code::{Home, Mode, Project};
use hames_eval::{FauxAdapter, Turn};

const ROUNDS: usize = 11;
const TEXT: &str = include_str!("../src/cli.rs");

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let temporary = tempfile::tempdir()?;
    let (home, root) = (temporary.path(), &temporary.path().join("project"));
    for number in 0..50_000 {
        let folder = root.join(format!("{}/{}", number % 50, number / 50 % 40));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{number}.rs")), format!("{TEXT}const N{number}: u8 = 0;"))?;
    }
    let project = Project::open(root, Home::new(home, home, home), Default::default())?;

    for pattern in ["N31337", r"N\d+77: \w+", "^async fn"] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let call = Turn::new().call("grep", serde_json::json!({ "pattern": pattern }));
            let model = FauxAdapter::new([call, "Done.".into()]);
            let agent = hames_code::agent(&project, model, Mode::Plan, 0)?.build()?;
            let mut run = agent.run(&Session::new(), "Search.");
            while let Some(event) = run.next().await {
                if let RunEvent::ToolResult { output, latency, .. } = event {
                    assert!(output.text().contains(".rs:"), "{}", output.text());
                    ours.push(latency);
                }
            }
            let started = Instant::now();
            let found = Command::new("rg").args(["-n", pattern, "."]).current_dir(root).output()?;
            theirs.push(started.elapsed());
            assert!(found.status.success());
        }
        ours.sort();
        theirs.sort();
        let (ours, theirs) = (ours[ROUNDS / 2], theirs[ROUNDS / 2]);
        println!(
            "{pattern}: grep {ours:.0?}, rg {theirs:.0?}: {:.2}",
            ours.div_duration_f64(theirs)
        );
    }
    Ok(())
}
