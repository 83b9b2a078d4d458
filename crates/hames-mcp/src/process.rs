//! A server that is a child process.

use std::{process::Stdio, time::Duration};

use hames_protocol::{CancellationToken, Secrets};
use rmcp::{
    RoleClient,
    transport::{
        async_rw::AsyncRwTransport,
        child_process::process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop},
        which_command,
    },
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};

use crate::{
    fault::MAX_FAULT,
    server::McpServer,
    wire::{self, MAX_MESSAGE},
};

/// What the official SDKs pass on, and the locale and the temporary folder.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"]
};

/// Far more than an error shows, so that a secret is never cut in two before it is redacted.
const KEPT_STDERR: usize = 32 << 10;
const STDERR_WAIT: Duration = Duration::from_secs(1);
/// How long a server has to exit by itself once its input is closed.
const EXIT_WAIT: Duration = Duration::from_secs(3);

/// Leads the server's process group, and ends the group when its own input closes. The system closes that pipe
/// however this process ends, which no destructor or signal handler could promise.
#[cfg(unix)]
const WATCHDOG: &str = "trap '' TERM INT HUP; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

pub(crate) type Pipes = AsyncRwTransport<RoleClient, DuplexStream, ChildStdin>;

/// A running server. It is ended, with all that it started, when this is dropped.
pub(crate) struct Process {
    /// The end of what it has written to standard error, which is where it says why it died.
    stderr: watch::Receiver<Vec<u8>>,
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Process {
    pub(crate) fn spawn(server: &McpServer, program: &str) -> Result<(Self, Pipes), String> {
        if !server.headers.is_empty() || server.computed_headers.is_some() {
            return Err(
                "`headers` are for a server with a `url`; give a child process `env`".into()
            );
        }
        // Windows does not find a script such as `npx.cmd` by its bare name.
        let script = cfg!(windows).then(|| which_command(program).ok()).flatten();
        let mut command = script.unwrap_or_else(|| Command::new(program));
        let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.args(&server.args).env_clear().envs(inherited).envs(&server.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &server.current_dir {
            if !folder.is_dir() {
                return Err(format!("its working folder `{}` does not exist", folder.display()));
            }
            command.current_dir(folder);
        }
        let mut command = CommandWrap::from(command);
        let watchdog = confine(command.wrap(KillOnDrop));
        let mut child =
            command.spawn().map_err(|fault| format!("cannot start `{program}`: {fault}"))?;
        let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(format!("cannot talk to `{program}`"));
        };
        let (messages, sink) = tokio::io::duplex(64 << 10);
        tokio::spawn(forward_messages(stdout, sink));
        let (stop, ended) = (CancellationToken::new(), CancellationToken::new());
        tokio::spawn(supervise(child, watchdog, stop.clone(), ended.clone()));
        Ok((Self { stderr: keep_tail(stderr), stop, ended }, Pipes::new(messages, stdin)))
    }

    /// Waits for it to exit, which it must within a few seconds.
    pub(crate) async fn end(&self) {
        self.stop.cancel();
        self.ended.cancelled().await;
    }

    /// A clause that quotes the end of its standard error, or nothing.
    pub(crate) async fn last_output(&self, secrets: &Secrets) -> String {
        let mut tail = self.stderr.clone();
        _ = timeout(STDERR_WAIT, async { while tail.changed().await.is_ok() {} }).await;
        let words = secrets.redact(String::from_utf8_lossy(&tail.borrow()).trim().into());
        match &words[words.ceil_char_boundary(words.len().saturating_sub(MAX_FAULT))..] {
            "" => String::new(),
            tail => format!("; its last output was:\n{tail}"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Puts the command in a watchdog's process group. A system with no shell can end only the command itself.
#[cfg(unix)]
fn confine(command: &mut CommandWrap) -> Option<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
    let watchdog =
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    command.command_mut().process_group(watchdog.id()?.try_into().ok()?);
    Some(watchdog)
}

/// Windows ends a job's processes when the last handle to the job is closed.
#[cfg(windows)]
fn confine(command: &mut CommandWrap) -> Option<Child> {
    command.wrap(rmcp::transport::child_process::process_wrap::tokio::JobObject);
    None
}

/// Owns the processes, so that they also end when the runtime drops its tasks.
async fn supervise(
    mut child: Box<dyn ChildWrapper>,
    watchdog: Option<Child>,
    stop: CancellationToken,
    ended: CancellationToken,
) {
    let _ended = ended.drop_guard();
    stop.cancelled().await;
    if timeout(EXIT_WAIT, child.wait()).await.is_err() {
        if let Some(mut watchdog) = watchdog {
            // Waiting closes its input first.
            _ = watchdog.wait().await;
        }
        _ = Box::into_pin(child.kill()).await;
    }
}

/// Passes on each line in the form that the SDK accepts. A line over the limit goes as it is, for the SDK to refuse.
async fn forward_messages(stdout: ChildStdout, mut sink: DuplexStream) -> std::io::Result<()> {
    let (mut stdout, mut is_oversized) = (BufReader::new(stdout), false);
    loop {
        let mut line = Vec::new();
        if (&mut stdout).take(MAX_MESSAGE as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if is_oversized || line.len() > MAX_MESSAGE {
            is_oversized = !line.ends_with(b"\n");
            sink.write_all(&line).await?;
            continue;
        }
        for message in wire::read(&line) {
            sink.write_all(format!("{message}\n").as_bytes()).await?;
        }
    }
}

fn keep_tail(mut pipe: ChildStderr) -> watch::Receiver<Vec<u8>> {
    let (writer, tail) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut chunk = vec![0; 8192];
        while let Ok(count @ 1..) = pipe.read(&mut chunk).await {
            writer.send_modify(|tail: &mut Vec<u8>| {
                tail.extend_from_slice(&chunk[..count]);
                tail.drain(..tail.len().saturating_sub(KEPT_STDERR));
            });
        }
    });
    tail
}
