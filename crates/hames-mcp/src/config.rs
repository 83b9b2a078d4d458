//! The `mcpServers` JSON that other clients read.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Mcp, McpError, McpServer, server::Address};

const MAX_FILE_BYTES: u64 = 64 << 20;

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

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
        let path = path.as_ref();
        let servers = read_text(path).and_then(|text| servers(&text, &from_environment));
        servers.map_err(|fault| McpError::Config { origin: format!("`{}`", path.display()), fault })
    }

    /// Reads JSON, filling in `${VAR}` from the environment.
    pub fn parse(json: &str) -> Result<Self, McpError> {
        Self::parse_with(json, from_environment)
    }

    /// Reads JSON, filling in `${VAR}` from `lookup`, such as a store of secrets.
    pub fn parse_with(
        json: &str,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, McpError> {
        servers(json, &lookup)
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

    /// Lets the tools of every server run without approval.
    pub fn allow_all(self) -> Self {
        Self(self.0.into_iter().map(|(name, server)| (name, server.allow_all())).collect())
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

fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|fault| fault.to_string())? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is over the limit of {MAX_FILE_BYTES} bytes"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err("it is not Unicode text; save it as UTF-8".into()),
    }
}

fn servers(json: &str, lookup: Lookup<'_>) -> Result<McpConfig, String> {
    // Read leniently, the `\U` of `C:\Users` would silently become `U`.
    let options = ParseOptions { allow_extended_string_escapes: false, ..ParseOptions::default() };
    let file: Value = parse_to_serde_value(json.trim_start_matches('\u{feff}'), &options)
        .map_err(|fault| format!("it is not valid JSON: {fault}"))?;
    let entries = file.get("mcpServers").or_else(|| file.get("servers")).and_then(Value::as_object);
    let entries = entries.ok_or("it has no `mcpServers` object")?;
    let enabled = entries.iter().filter_map(|(name, fields)| {
        let server = Entry { fields, lookup, expanded: Vec::new() }.server(name);
        let unusable = |fault| Some(McpServer::at(name.clone(), Address::Unusable(fault)));
        Some((name.clone(), server.unwrap_or_else(unusable)?))
    });
    Ok(McpConfig(enabled.collect()))
}

/// One server's fields. Its errors name a field and never quote it, as serde's would.
struct Entry<'a> {
    fields: &'a Value,
    lookup: Lookup<'a>,
    expanded: Vec<String>,
}

impl Entry<'_> {
    /// `None` if it is switched off.
    fn server(mut self, name: &str) -> Result<Option<McpServer>, String> {
        let switch = |key| self.field::<bool>(&[key], "true or false");
        if switch("disabled")? == Some(true) || switch("enabled")? == Some(false) {
            return Ok(None);
        }
        if self.field::<String>(&["type", "transport"], "a string")?.as_deref() == Some("sse") {
            return Err(
                "the `sse` transport is not supported; use the server's `http` endpoint".into()
            );
        }
        let address = match (self.text(&["command"])?, self.text(&["url", "serverUrl", "httpUrl"])?)
        {
            (Some(command), None) => Address::Command(command),
            (None, Some(url)) => Address::Url(url),
            _ => return Err("its entry needs either a `command` or a `url`".into()),
        };
        let mut server = McpServer::at(name.into(), address);
        server.current_dir = self.text(&["cwd"])?.map(Into::into);
        for arg in self.field::<Vec<Value>>(&["args"], "a list")?.unwrap_or_default() {
            server.args.push(self.scalar("args", &arg)?);
        }
        server.env = self.pairs("env")?;
        for (name, value) in self.pairs("headers")? {
            server = server.header(name, value);
        }
        let names = |key| self.field::<Vec<String>>(&[key], "a list of strings");
        for key in ["disabledTools", "excludeTools"] {
            server = server.hide(names(key)?.unwrap_or_default());
        }
        if let Some(only) = names("includeTools")? {
            server = server.only(only);
        }
        server.expanded = self.expanded;
        Ok(Some(server))
    }

    /// The first of `keys` that is set.
    fn field<T: DeserializeOwned>(&self, keys: &[&str], shape: &str) -> Result<Option<T>, String> {
        let key = keys.iter().find(|key| !self.fields[**key].is_null());
        let read = |key: &&str| {
            T::deserialize(&self.fields[*key]).map_err(|_| format!("`{key}` must be {shape}"))
        };
        key.map(read).transpose()
    }

    fn text(&mut self, keys: &[&str]) -> Result<Option<String>, String> {
        self.field::<String>(keys, "a string")?.map(|text| self.expand(text.trim())).transpose()
    }

    fn pairs(&mut self, key: &str) -> Result<BTreeMap<String, String>, String> {
        let pairs: BTreeMap<String, Value> = self.field(&[key], "an object")?.unwrap_or_default();
        let set = pairs.into_iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| Ok((name, self.scalar(key, &value)?))).collect()
    }

    fn scalar(&mut self, key: &str, value: &Value) -> Result<String, String> {
        match value {
            Value::String(text) => self.expand(text),
            Value::Bool(flag) => Ok(flag.to_string()),
            // A fraction is refused because version `1.10` would come out as `1.1`.
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            _ => Err(format!("each value in `{key}` must be a string, in quotes")),
        }
    }

    /// Fills in `${VAR}`, `${env:VAR}` and `${VAR:-default}`.
    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (reference, None),
            };
            let name = name.strip_prefix("env:").unwrap_or(name);
            let value = (self.lookup)(name).filter(|value| !value.is_empty() || default.is_none());
            self.expanded.extend(value.clone());
            let value = value.as_deref().or(default);
            out.extend([before, value.ok_or_else(|| format!("the variable `{name}` is not set"))?]);
            text = after;
        }
        Ok(out + text)
    }
}
