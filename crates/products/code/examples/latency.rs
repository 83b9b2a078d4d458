//! Times the program's start and its commands. It runs the build that is beside it:
//! `cargo build --release -p hames-code && cargo run --release -p hames-code --example latency`.

#[cfg(target_os = "linux")]
fn main() -> Result<(), hames::BoxError> {
    tokio::runtime::Runtime::new()?.block_on(linux::measure())
}

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        fs::{self, File},
        io::{BufRead, BufReader},
        path::Path,
        process::Command,
        time::{Duration, Instant},
    };

    use hames::{BoxError, RunEvent, protocol::Dialect};
    use hames_eval::{FauxServer, Script, Turn};
    use rustix::pty::{self, OpenptFlags};

    const ROUNDS: usize = 101;
    const COMMAND: &str = "echo >>log";

    pub(crate) async fn measure() -> Result<(), BoxError> {
        for files in [1000, 50_000] {
            let home = tempfile::tempdir()?;
            let project = home.path().join("project");
            for number in 0..files {
                let folder = project.join(format!("{}/{}", number / 500, number / 10));
                fs::create_dir_all(&folder)?;
                fs::write(folder.join(number.to_string()), "text")?;
            }
            let call = Turn::new().call("bash", serde_json::json!({ "command": COMMAND }));
            let script: Script = vec![call; ROUNDS].into_iter().chain(["Done.".into()]).collect();
            let server = FauxServer::builder(script).start().await?;
            let path = std::env::current_exe()?.with_file_name("../hames-code");
            let program = || {
                let mut program = Command::new(&path);
                program.current_dir(&project).env_clear().env("HOME", home.path());
                program.env("ANTHROPIC_BASE_URL", server.base_url(Dialect::Anthropic));
                program.env("ANTHROPIC_API_KEY", "none").env("TERM", "xterm");
                program.args(["--model", "anthropic/claude-sonnet-4-5", "--mode", "auto"]);
                program
            };

            println!("{files} files, 10 to a folder");
            report("the command alone", (0..ROUNDS).map(|_| bare(&project)))?;
            let events = program().args(["--json", "-p", "Go."]).output()?.stdout;
            let latencies =
                events.lines().filter_map(|line| match serde_json::from_str(&line.ok()?).ok()? {
                    RunEvent::ToolResult { output, .. } if output.is_error => {
                        Some(Err(output.text().into()))
                    }
                    RunEvent::ToolResult { latency, .. } => Some(Ok(latency)),
                    _ => None,
                });
            report("as a call of `bash`", latencies)?;
            report("to the prompt", (0..ROUNDS).map(|_| prompt(&mut program())))?;
            report("with --resume", (0..ROUNDS).map(|_| prompt(program().arg("--resume"))))?;
        }
        Ok(())
    }

    fn bare(project: &Path) -> Result<Duration, BoxError> {
        let started = Instant::now();
        Command::new("bash").args(["-c", COMMAND]).current_dir(project).output()?;
        Ok(started.elapsed())
    }

    /// How long the program takes to show its prompt on a pseudo-terminal.
    fn prompt(program: &mut Command) -> Result<Duration, BoxError> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let screen = pty::openpt(flags)?;
        pty::unlockpt(&screen)?;
        let terminal = || pty::ioctl_tiocgptpeer(&screen, flags);
        program.stdin(terminal()?).stdout(terminal()?).stderr(terminal()?);
        let (started, mut child) = (Instant::now(), program.spawn()?);
        // `program` would keep the terminal open after a failed start.
        *program = Command::new("");
        let mut pieces = BufReader::new(File::from(screen.try_clone()?)).split(b'>');
        while !pieces.next().ok_or("there was no prompt")??.ends_with(b"auto") {}
        let elapsed = started.elapsed();
        rustix::io::write(&screen, b"/quit\r")?;
        child.wait()?;
        Ok(elapsed)
    }

    fn report(
        name: &str,
        times: impl Iterator<Item = Result<Duration, BoxError>>,
    ) -> Result<(), BoxError> {
        let mut times = times.collect::<Result<Vec<_>, _>>()?;
        let first = *times.first().ok_or("nothing was timed")?;
        times.sort();
        println!("  {name}: first {first:.1?}, median {:.1?}", times[times.len() / 2]);
        Ok(())
    }
}
