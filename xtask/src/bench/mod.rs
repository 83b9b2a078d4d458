//! `cargo xtask bench`: whole-process drivers, in turn, against a mock on loopback.

mod cases;
#[path = "../../driver/src/contract.rs"]
mod contract;
mod measure;
#[path = "../../bench/src/workload.rs"]
mod workload;

use std::{
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Result, ensure};
use hames_protocol::Dialect;
use measure::{Driver, Mock, Sample};

/// Compares the CPU time and peak memory of Hames with a floor, and with its peers.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also build and run rig and genai.
    #[arg(long)]
    peers: bool,
    /// Also run this other build of `hames-driver`, such as the last release's.
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Run other sizes and content in place of the headline cases.
    #[arg(long)]
    wide: bool,
    /// Time each feature in process instead, at one size and at ten times that.
    #[arg(long, conflicts_with_all = ["peers", "baseline", "wide", "dialects", "runs"])]
    features: bool,
    /// The dialects to run. The floor and the peers speak only the default two.
    #[arg(long, value_delimiter = ',', default_value = "openai-chat,anthropic")]
    dialects: Vec<Dialect>,
    /// Run only the cases whose name contains this.
    #[arg(long, default_value = "")]
    only: String,
    /// How many times to run each driver on each case.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    if args.features {
        let built = build(&root, &root.join("target"), &["hames-bench-features"], "bedrock")?;
        let status = Command::new(built.join("bench-features")).arg(&args.only).status()?;
        return Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let ours = build(&root, &root.join("target"), &["hames-driver", "hames-bench"], "")?;
    let driver = |name, folder: &Path, program| Driver { name, program: folder.join(program) };
    let mut drivers =
        vec![driver("hames", &ours, "hames-driver"), driver("floor", &ours, "bench-floor")];
    drivers.extend(args.baseline.clone().map(|program| Driver { name: "baseline", program }));
    if args.peers {
        for (name, package) in [("genai", "genai-driver"), ("rig", "rig-driver")] {
            let built =
                build(&root.join("xtask/peers"), &root.join("target/peers"), &[package], "")?;
            drivers.push(driver(name, &built, package));
        }
    }
    // The drivers inherit it, and thousands of sessions need as many sockets.
    rlimit::increase_nofile_limit(32_768)?;

    let names: Vec<_> = drivers.iter().map(|driver| driver.name).collect();
    println!("Medians of {} runs: CPU ms (its ratio to hames), peak MiB.\n", args.runs);
    println!("| case | dialect | {} |\n|---|---|{}", names.join(" | "), "---|".repeat(names.len()));
    let cases = if args.wide { cases::wide() } else { cases::headline() };
    for case in cases.iter().filter(|case| case.name.contains(&args.only)) {
        for &dialect in &args.dialects {
            let mock = Mock::start(&ours.join("bench-mock"))?;
            let all_speak_it = matches!(dialect, Dialect::OpenAiChat | Dialect::Anthropic);
            let drivers = if all_speak_it { &drivers[..] } else { &drivers[..1] };
            // The first run has the mock render its replies.
            drivers[0].measure(&mock, case, dialect, &ours)?;
            let mut samples = vec![Vec::new(); drivers.len()];
            for _ in 0..args.runs {
                for (driver, samples) in drivers.iter().zip(&mut samples) {
                    samples.push(driver.measure(&mock, case, dialect, &ours)?);
                }
            }
            println!("| {} | {dialect} | {} |", case.name, cells(&samples).join(" | "));
        }
    }
    if args.only.is_empty() && !args.wide {
        println!();
        let mock = Mock::start(&ours.join("bench-mock"))?;
        ensure!(
            Command::new(ours.join("bench-latency")).arg(&mock.url).status()?.success(),
            "the latency probe failed"
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn cells(samples: &[Vec<Sample>]) -> Vec<String> {
    let median = |samples: &[Sample], of: fn(&Sample) -> f64| {
        let mut values: Vec<_> = samples.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let hames = median(&samples[0], |sample| sample.cpu_ms);
    let cell = |(index, samples): (usize, &Vec<Sample>)| {
        let (cpu, peak) = (median(samples, |it| it.cpu_ms), median(samples, |it| it.peak_mib));
        let ratio = if index == 0 { String::new() } else { format!(" ({:.2}x)", cpu / hames) };
        format!("{cpu:.1}{ratio}, {peak:.0}")
    };
    samples.iter().enumerate().map(cell).collect()
}

/// Builds packages for release, and returns the folder that their programs are in.
fn build(workspace: &Path, target: &Path, packages: &[&str], features: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace).args(["build", "--release", "--target-dir"]).arg(target);
    cargo.args(["--features", features]);
    cargo.args(packages.iter().flat_map(|package| ["--package", package]));
    ensure!(cargo.status()?.success(), "could not build {}", packages.join(" and "));
    Ok(target.join("release"))
}
