//! What the sandbox adds to a command: `cargo run --release -p hames-sandbox --example overhead`.

use std::{error::Error, time::Instant};

use hames_sandbox::Sandbox;

const ROUNDS: usize = 300;

fn main() -> Result<(), Box<dyn Error>> {
    hames_sandbox::init();
    measure()
}

#[tokio::main(flavor = "current_thread")]
async fn measure() -> Result<(), Box<dyn Error>> {
    let sandbox = Sandbox::new().write(".").protect(".git").current_dir(".");
    let (mut bare, mut confined) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        tokio::process::Command::new("/bin/true").output().await?;
        bare.push(started.elapsed());

        let started = Instant::now();
        let ending = sandbox.spawn(["/bin/true"]).await?.finish().await?.ending;
        confined.push(started.elapsed());
        assert!(ending.is_success(), "{ending}");
    }
    for (name, mut times) in [("bare", bare), ("confined", confined)] {
        times.sort();
        let (median, slow) = (times[ROUNDS / 2], times[ROUNDS * 95 / 100]);
        println!("{name}: median {median:.2?}, 95th percentile {slow:.2?}");
    }
    Ok(())
}
