//! What the sandbox adds to a command: `cargo run --release -p hames-sandbox --example overhead`.

use std::{
    error::Error,
    fs,
    time::{Duration, Instant},
};

use hames_sandbox::{Sandbox, Snapshot, Workspace};

const ROUNDS: usize = 300;
/// It changes the workspace, so that there is something to list.
const COMMAND: [&str; 3] = ["/bin/sh", "-c", "echo >>new/log"];

fn main() -> Result<(), Box<dyn Error>> {
    hames_sandbox::init();
    [0, 1000, 50_000].into_iter().try_for_each(measure)
}

#[tokio::main(flavor = "current_thread")]
async fn measure(files: usize) -> Result<(), Box<dyn Error>> {
    let root = tempfile::tempdir()?;
    fs::create_dir(root.path().join("new"))?;
    for number in 0..files {
        let folder = root.path().join(format!("{}/{}", number / 500, number / 10));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(number.to_string()), "text")?;
    }
    let (workspace, mut snapshot) = (Workspace::open(&root)?, Snapshot::default());
    let sandbox = Sandbox::new().workspace(&workspace);
    let [mut bare, mut confined, mut updates] = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let mut command = tokio::process::Command::new(COMMAND[0]);
        command.args(&COMMAND[1..]).current_dir(&root).output().await?;
        bare.push(started.elapsed());

        let started = Instant::now();
        let ending = sandbox.spawn(COMMAND).await?.finish().await?.ending;
        confined.push(started.elapsed());
        assert!(ending.is_success(), "{ending}");

        let started = Instant::now();
        snapshot.update(&workspace)?;
        updates.push(started.elapsed());
    }
    println!("{files} files, 10 to a folder");
    report("bare", bare);
    report("confined", confined);
    report("snapshot", updates);
    Ok(())
}

fn report(name: &str, mut times: Vec<Duration>) {
    let first = times[0];
    times.sort();
    let (median, slow) = (times[ROUNDS / 2], times[ROUNDS * 95 / 100]);
    println!("  {name}: first {first:.2?}, median {median:.2?}, 95th percentile {slow:.2?}");
}
