//! MCP servers: the user's, an editor's, and a trusted project's.

use std::{collections::BTreeMap, path::Path};

use futures_util::future::join_all;
use hames::mcp::{Mcp, McpConfig, McpServer};

use crate::{
    project::{Project, SERVERS_FILE},
    surface::Surface,
};

/// Starts the servers. One that fails is reported, and the others go on.
pub(crate) async fn connect(
    project: &Project,
    editors: Vec<McpServer>,
    surface: &mut impl Surface,
) -> Vec<Mcp> {
    let mut files = vec![project.home.config.join("mcp.json")];
    let projects = project.workspace.root().join(SERVERS_FILE);
    let is_trusted = project.is_trusted();
    if is_trusted {
        files.insert(0, projects);
    } else if projects.exists() {
        surface.note(&format!(
            "The servers in {SERVERS_FILE} were not started: you have not trusted this project, or the file \
             has changed since. They would run outside the sandbox. To allow that, use /trust."
        ));
    }
    let mut servers = Vec::new();
    for file in files.iter().filter(|file| file.exists()) {
        match McpConfig::load(file) {
            Ok(config) => servers.extend(config),
            Err(fault) => surface.note(&fault.to_string()),
        }
    }
    // Of two with one name the later wins, so a project cannot replace a server of the user's.
    let named = servers.into_iter().chain(editors).map(|server| (server.name().to_owned(), server));
    let servers: BTreeMap<_, _> = named.collect();
    servers.keys().for_each(|name| surface.progress(&format!("Starting {name}…")));
    let servers = servers.into_values();
    // `python -m` and `npx` look in the current folder first, so even the user's own server could run a project's file.
    let folder = if is_trusted { project.workspace.root() } else { Path::new("/") };
    let path = project.workspace.outside_path().to_string_lossy().into_owned();
    let servers = servers.map(|server| server.default_dir(folder).default_env("PATH", &path));
    // `trust` believes a server's hints, such as which tools only read. Each call is still asked for.
    let connected = join_all(servers.map(|server| server.trust().connect())).await.into_iter();
    connected
        .filter_map(|server| server.map_err(|fault| surface.note(&fault.to_string())).ok())
        .collect()
}
