use std::{ffi::OsStr, fmt, io, sync::Arc};

use encoding_rs::{Decoder, UTF_8};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, Command},
};

use crate::{
    control::Control,
    error::SandboxError,
    limits::Ending,
    plan::{ENV_PREFIX, LAUNCHER, PLAN_VARIABLE, Plan, Report},
    workspace::Shared,
};

const TOO_LONG: &str =
    "the command is too long; Linux allows 128 KiB for an argument or a variable";

/// A running process and all that it has started. Dropping it kills them all.
pub struct Process {
    launcher: Child,
    control: Control,
    output: pipe::Receiver,
    buffer: Box<[u8]>,
    decoder: Decoder,
    output_limit: usize,
    output_read: usize,
    output_ended: bool,
    /// Why the host ended it, if the host did.
    killed: Option<Ending>,
}

/// What a process left.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// The output that [`Process::output`] had not yet given.
    pub output: String,
    /// How it ended.
    pub ending: Ending,
}

impl Process {
    pub(crate) async fn start(
        mut command: Command,
        plan: &Plan,
        workspaces: Vec<Arc<Shared>>,
    ) -> Result<Self, SandboxError> {
        let json = serde_json::to_string(plan).map_err(|fault| {
            SandboxError::NotStarted(format!("cannot describe the sandbox: {fault}"))
        })?;
        let (control, remote_control) = Control::open(workspaces)?;
        let (output, remote_output) = io::pipe()?;
        command.arg0(LAUNCHER).env_clear().env(PLAN_VARIABLE, json);
        for (name, value) in &plan.env {
            let prefix = if name == "PATH" { "" } else { ENV_PREFIX };
            command.env([OsStr::new(prefix), name].join(OsStr::new("")), value);
        }
        let launcher = match command.stdout(remote_output).stderr(remote_control).spawn() {
            Err(fault) if fault.kind() == io::ErrorKind::ArgumentListTooLong => {
                return Err(SandboxError::NotStarted(TOO_LONG.into()));
            }
            launcher => launcher?,
        };
        // `command` holds the launcher's ends, which must close when the launcher exits.
        drop(command);
        let mut process = Self {
            launcher,
            control,
            output: pipe::Receiver::from_owned_fd(output.into())?,
            buffer: vec![0; 1 << 16].into(),
            decoder: UTF_8.new_decoder_without_bom_handling(),
            output_limit: plan.limits.output,
            output_read: 0,
            output_ended: false,
            killed: None,
        };
        match process.control.report().await? {
            Report::NotStarted(reason) => Err(SandboxError::NotStarted(reason)),
            _ => Ok(process),
        }
    }

    /// The next piece of its standard output and error, which share one stream, or `None` at the end. Bytes that are
    /// not UTF-8 become U+FFFD. It is cancel safe.
    pub async fn output(&mut self) -> Option<String> {
        while !self.output_ended {
            let length = tokio::select! {
                biased;
                read = self.output.read(&mut self.buffer) => read.unwrap_or(0),
                // A daemon that an unconfined process left may hold the pipe open for ever.
                _ = self.launcher.wait() => self.read_now(),
            };
            match self.decode(length) {
                text if text.is_empty() => {}
                text => return Some(text),
            }
        }
        None
    }

    /// Begins to end it. [`finish`](Self::finish) waits until that is done.
    pub fn kill(&mut self) {
        self.kill_for(Ending::Killed);
    }

    /// Waits until it has ended, with all that it started.
    pub async fn finish(mut self) -> Result<Finished, SandboxError> {
        let mut output = String::new();
        while let Some(text) = self.output().await {
            output += &text;
        }
        let report = self.control.report().await?;
        self.control.closed().await;
        let ending = match (report, self.killed) {
            (_, Some(ending @ Ending::Output(_))) | (Report::Ended(ending), _) => ending,
            (report, _) => return Err(io::Error::other(format!("it said {report:?}")).into()),
        };
        Ok(Finished { output, ending })
    }

    /// Some of the output that has already been written, if there is any.
    pub(crate) fn output_now(&mut self) -> Option<String> {
        let length = if self.output_ended { 0 } else { self.read_now() };
        (length > 0).then(|| self.decode(length))
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.launcher.try_wait(), Ok(None))
    }

    /// Starts the count of CPU time afresh.
    pub(crate) fn renew(&mut self) {
        self.control.renew();
    }

    fn kill_for(&mut self, reason: Ending) {
        self.killed = Some(reason);
        self.control.kill();
    }

    /// Asks the pipe itself, because tokio may not have seen yet that it is readable.
    fn read_now(&mut self) -> usize {
        rustix::io::read(&self.output, &mut self.buffer[..]).unwrap_or(0)
    }

    /// The text of the first `length` bytes in the buffer, as far as the limit allows. 0 is the end of the output.
    fn decode(&mut self, length: usize) -> String {
        let kept = length.min(self.output_limit - self.output_read);
        self.output_read += kept;
        self.output_ended = length == 0 || kept < length;
        if kept < length {
            self.kill_for(Ending::Output(self.output_limit));
        }
        let mut text =
            String::with_capacity(self.decoder.max_utf8_buffer_length(kept).unwrap_or(0));
        _ = self.decoder.decode_to_string(&self.buffer[..kept], &mut text, self.output_ended);
        text
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("launcher", &self.launcher.id()).finish_non_exhaustive()
    }
}
