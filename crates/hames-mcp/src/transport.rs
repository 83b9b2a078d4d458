//! The two ways to reach a server.

use std::{collections::HashMap, process::Stdio, time::Duration};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::transport::{
    StreamableHttpClientTransport, TokioChildProcess,
    streamable_http_client::StreamableHttpClientTransportConfig, which_command,
};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    sync::watch,
};

use crate::{McpServer, http::UrlHidingClient};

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

pub(crate) fn spawn(
    server: &McpServer,
    program: &str,
) -> Result<(TokioChildProcess, Option<Stderr>), String> {
    if !server.headers.is_empty() {
        return Err("`headers` are for a server with a `url`; give a child process `env`".into());
    }
    // Windows does not find a script such as `npx.cmd` by its bare name.
    let script = cfg!(windows).then(|| which_command(program).ok()).flatten();
    let mut command = script.unwrap_or_else(|| Command::new(program));
    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    // The SDK ends the process in a task, which never runs if the runtime is shutting down.
    command.args(&server.args).env_clear().envs(inherited).envs(&server.env).kill_on_drop(true);
    if let Some(folder) = &server.current_dir {
        if !folder.is_dir() {
            return Err(format!("its working folder `{}` does not exist", folder.display()));
        }
        command.current_dir(folder);
    }
    let spawned = TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn();
    let (child, stderr) = spawned.map_err(|fault| format!("cannot start `{program}`: {fault}"))?;
    Ok((child, stderr.map(Stderr::drain)))
}

pub(crate) fn http(
    server: &McpServer,
) -> Result<StreamableHttpClientTransport<UrlHidingClient>, String> {
    let url = server.url().ok_or("its `url` must be a valid `http://` or `https://` address")?;
    if !server.args.is_empty() || !server.env.is_empty() || server.current_dir.is_some() {
        return Err("`args`, `env` and `cwd` are for a server with a `command`".into());
    }
    let mut headers = HashMap::new();
    for (name, value) in &server.headers {
        let key =
            HeaderName::try_from(name).map_err(|_| "one of its headers has an illegal name")?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| format!("the value of header `{name}` has an illegal character"))?;
        value.set_sensitive(true);
        headers.insert(key, value);
    }
    let client =
        hames_protocol::http_client(&url, |client| client).map_err(|fault| fault.message)?;
    let origin = url.origin().ascii_serialization();
    let config = StreamableHttpClientTransportConfig::with_uri(origin).custom_headers(headers);
    Ok(StreamableHttpClientTransport::with_client(
        UrlHidingClient { client, url: url.as_str().into() },
        config,
    ))
}

/// The end of what a child has written to standard error, which is where it says why it died.
pub(crate) struct Stderr(watch::Receiver<Vec<u8>>);

impl Stderr {
    fn drain(mut pipe: ChildStderr) -> Self {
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
        Self(tail)
    }

    pub(crate) async fn last_words(&self) -> String {
        let mut tail = self.0.clone();
        let closed = async { while tail.changed().await.is_ok() {} };
        _ = tokio::time::timeout(STDERR_WAIT, closed).await;
        String::from_utf8_lossy(&tail.borrow()).trim().into()
    }
}
