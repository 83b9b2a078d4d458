//! Claude Code's `headersHelper`: a shell command that prints headers as a JSON object.

use std::{collections::BTreeMap, path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use hames_kernel::BoxError;
use tokio::{
    process::Command,
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::server::{Address, McpServer};

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// How long the headers are used before the command is run again.
const LIFETIME: Duration = Duration::from_secs(60);

struct Helper {
    command: String,
    folder: PathBuf,
    env: [(&'static str, String); 2],
    last: Mutex<Option<(Instant, BTreeMap<String, String>)>>,
}

pub(super) fn install(server: McpServer, command: String, folder: PathBuf) -> McpServer {
    let url = if let Address::Url(url) = &server.address { url.clone() } else { String::new() };
    let env =
        [("CLAUDE_CODE_MCP_SERVER_NAME", server.name.clone()), ("CLAUDE_CODE_MCP_SERVER_URL", url)];
    let helper = Arc::new(Helper { command, folder, env, last: Mutex::new(None) });
    server.headers_with(move || helper.clone().headers())
}

impl Helper {
    /// Its errors never quote the output, which holds secrets.
    async fn headers(self: Arc<Self>) -> Result<BTreeMap<String, String>, BoxError> {
        let mut last = self.last.lock().await;
        if let Some((_, headers)) = last.as_ref().filter(|(made, _)| made.elapsed() < LIFETIME) {
            return Ok(headers.clone());
        }
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut command = Command::new(shell);
        command.args([flag, &self.command]).envs(self.env.clone()).current_dir(&self.folder);
        let output =
            timeout(TIME_LIMIT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output =
            output.map_err(|_| format!("`headersHelper` took longer than {TIME_LIMIT:?}"))??;
        if !output.status.success() {
            return Err(format!("`headersHelper` ended with {}", output.status).into());
        }
        let headers = serde_json::from_slice(&output.stdout)
            .map_err(|_| "`headersHelper` must print a JSON object of strings")?;
        Ok(last.insert((Instant::now(), headers)).1.clone())
    }
}
