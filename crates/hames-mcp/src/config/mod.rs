//! The files in which VS Code, Cursor, Claude Code and other clients list their servers.

mod entry;
mod helper;
mod text;
mod variables;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use entry::Entry;
use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::Value;
pub use variables::McpInput;
use variables::Variables;

use crate::{
    client::Mcp,
    error::McpError,
    server::{Address, McpServer},
    wire::field,
};

/// The servers in an `mcpServers` file. A file can restrict tools, but only code can allow or trust them.
///
/// ```
/// let json = r#"{"mcpServers": {"git": {"command": "uvx", "args": ["mcp-server-git"]}}}"#;
/// let config = hames_mcp::McpConfig::parse(json)?.configure("git", |git| git.allow(["git_status"]))?;
/// assert_eq!(config.into_iter().count(), 1);
/// # Ok::<(), hames_mcp::McpError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct McpConfig(BTreeMap<String, McpServer>);

impl McpConfig {
    /// Reads a file, filling in `${VAR}` from the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, McpError> {
        Self::load_with(path, |_| None)
    }

    /// Like [`load`](Self::load), and calls `ask` once for each value that an editor would prompt for.
    pub fn load_with(
        path: impl AsRef<Path>,
        mut ask: impl FnMut(&McpInput) -> Option<String>,
    ) -> Result<Self, McpError> {
        let path = path.as_ref();
        let read = text::read_text(path)
            .and_then(|json| servers(&json, path, &from_environment, &mut ask));
        read.map_err(|fault| McpError::Config { origin: format!("`{}`", path.display()), fault })
    }

    /// Reads JSON, filling in `${VAR}` from the environment.
    pub fn parse(json: &str) -> Result<Self, McpError> {
        Self::parse_with(json, from_environment)
    }

    /// Reads JSON, filling in `${VAR}` from `lookup`, such as a store of secrets.
    ///
    /// It is also asked for names such as `input:token`, and `workspaceFolder`, which defaults to the current folder.
    pub fn parse_with(
        json: &str,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, McpError> {
        servers(json, Path::new("mcp.json"), &lookup, &mut |_| None)
            .map_err(|fault| McpError::Config { origin: "the MCP configuration".into(), fault })
    }

    /// Changes one server: `config.configure("git", McpServer::allow_all)`.
    pub fn configure(
        mut self,
        name: &str,
        change: impl FnOnce(McpServer) -> McpServer,
    ) -> Result<Self, McpError> {
        let server = change(self.take(name)?);
        self.0.insert(name.into(), server);
        Ok(self)
    }

    /// Changes every server: `config.configure_all(|server| server.oauth(oauth.clone()))`.
    pub fn configure_all(self, mut change: impl FnMut(McpServer) -> McpServer) -> Self {
        Self(self.0.into_iter().map(|(name, server)| (name, change(server))).collect())
    }

    /// Lets the tools of every server run without approval.
    pub fn allow_all(self) -> Self {
        self.configure_all(McpServer::allow_all)
    }

    /// Leaves one server out.
    pub fn without(mut self, name: &str) -> Result<Self, McpError> {
        self.take(name).map(|_| self)
    }

    /// Connects to all the servers at once, or to none. To go on without those that fail, connect each in turn.
    pub async fn connect(self) -> Result<Mcp, McpError> {
        Mcp::connect(self).await
    }

    fn take(&mut self, name: &str) -> Result<McpServer, McpError> {
        self.0.remove(name).ok_or_else(|| McpError::UnknownServer {
            server: name.into(),
            known: self.0.keys().cloned().collect(),
        })
    }
}

impl IntoIterator for McpConfig {
    type Item = McpServer;
    type IntoIter = std::collections::btree_map::IntoValues<String, McpServer>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_values()
    }
}

fn from_environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn servers(
    json: &str,
    path: &Path,
    lookup: &dyn Fn(&str) -> Option<String>,
    ask: &mut dyn FnMut(&McpInput) -> Option<String>,
) -> Result<McpConfig, String> {
    // Read leniently, the `\U` of `C:\Users` would silently become `U`.
    let options = ParseOptions { allow_extended_string_escapes: false, ..ParseOptions::default() };
    let file: Value = parse_to_serde_value(json.trim_start_matches('\u{feff}'), &options)
        .map_err(|fault| format!("it is not valid JSON: {fault}"))?;
    // VS Code's settings and workspace files hold the same object further in.
    let section =
        [&file["mcp"], &file["settings"]["mcp"]].into_iter().find(|it| it["servers"].is_object());
    let section = section.filter(|_| file["mcpServers"].is_null()).unwrap_or(&file);
    // Claude Code's own file has more for each project, by its folder.
    let here = std::env::current_dir().unwrap_or_default();
    let project = &file["projects"][&*here.to_string_lossy()]["mcpServers"];
    let lists: Vec<_> = [field(section, &["mcpServers", "servers"]), project]
        .into_iter()
        .filter_map(Value::as_object)
        .collect();
    if lists.is_empty() && !file["projects"].is_object() {
        return Err("it has no `mcpServers` object".into());
    }

    let path = std::path::absolute(path).map_err(|fault| fault.to_string())?;
    let folder = path.parent().unwrap_or(&path);
    let editors =
        folder.parent().filter(|_| folder.ends_with(".vscode") || folder.ends_with(".cursor"));
    let workspace = match editors.unwrap_or(folder) {
        // A file in the home folder serves whatever project is open.
        home if std::env::home_dir().is_some_and(|it| it == home) => here.clone(),
        workspace => workspace.into(),
    };
    let mut variables =
        Variables { workspace, lookup, ask, inputs: &section["inputs"], answers: HashMap::new() };
    let entries: BTreeMap<_, _> = lists.into_iter().flatten().collect();
    let enabled = entries.into_iter().filter_map(|(name, fields)| {
        let entry = Entry {
            fields,
            variables: &mut variables,
            starts_in_workspace: editors.is_some(),
            secrets: Vec::new(),
        };
        let unusable = |fault| Some(McpServer::at(name.clone(), Address::Unusable(fault)));
        Some((name.clone(), entry.server(name).unwrap_or_else(unusable)?))
    });
    Ok(McpConfig(enabled.collect()))
}
