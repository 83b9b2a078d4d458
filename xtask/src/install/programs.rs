//! The installed programs at their main jobs: `hames-code` mends a file, and `hames` reports on that session.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use hames_eval::{FauxServer, Script, Turn};
use hames_protocol::Dialect;
use serde::Deserialize;
use serde_json::json;

use super::command::{expect, output};

const PROMPT: &str = "Mend the sum.";
const SECRET: &str = "a secret beside the project";

/// A line of `hames sessions list --json`.
#[derive(Deserialize)]
struct Listed {
    key: String,
}

/// Runs the programs in `home/bin`, which is all that they have of the user's.
pub(super) async fn use_in(home: &Path) -> Result<()> {
    let project = home.join("project");
    fs::create_dir(&project)?;
    fs::write(project.join("sum.sh"), "echo $((17 - 25))\n")?;
    fs::write(home.join("secret"), SECRET)?;
    let program = |name: &str| {
        let mut command = Command::new(home.join("bin").join(name));
        command.current_dir(&project).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home);
        command
    };

    let edit = json!({"path": "sum.sh", "old_string": "-", "new_string": "+"});
    let script = Script::new()
        .then(Turn::new().call("read", json!({"path": "sum.sh"})))
        .then(Turn::new().call("edit", edit))
        .then(Turn::new().call("bash", json!({"command": "sh sum.sh; cat ../secret"})))
        .then("It is mended.");
    let server = FauxServer::start(script.lenient()).await?;
    let mut code = program("hames-code");
    code.args(["--model", "anthropic/claude-sonnet-4-5", "--mode", "auto", "-p", PROMPT])
        .env("ANTHROPIC_BASE_URL", server.base_url(Dialect::Anthropic))
        .env("ANTHROPIC_API_KEY", "faux-api-key");
    expect(&tokio::task::spawn_blocking(move || output(&mut code)).await??, "It is mended.")?;
    expect(&fs::read_to_string(project.join("sum.sh"))?, "17 + 25")?;
    let request = server.last_request().context("the model was not called")?;
    let results = request.messages.iter().flat_map(|message| message.tool_results());
    let printed = results.last().context("no tool ran")?.text();
    expect(&printed, "42\n")?;
    ensure!(!printed.contains(SECRET), "the command ran outside the sandbox");

    let database = home.join(".local/share/hames-code/sessions.db");
    let listed = output(program("hames").args(["sessions", "list", "--json"]).arg(&database))?;
    let Listed { key } = serde_json::from_str(&listed).context("expected one session")?;
    let timeline = output(program("hames").arg("inspect").arg(&database).arg(key))?;
    [PROMPT, "sh sum.sh", "It is mended."].iter().try_for_each(|it| expect(&timeline, it))
}
