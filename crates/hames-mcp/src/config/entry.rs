//! One server's entry in a file.

use std::{collections::BTreeMap, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    helper,
    text::read_env_file,
    variables::{Variables, with_home},
};
use crate::{
    oauth::Client,
    server::{Address, McpServer},
    wire::{field, items},
};

/// Clients that mean seconds by `timeout` write less than this, and Claude Code ignores less.
const MIN_TIMEOUT_MILLIS: u64 = 1_000;

/// One server's fields. Its errors name a field and never quote it, as serde's would.
pub(super) struct Entry<'a, 'v> {
    pub(super) fields: &'a Value,
    pub(super) variables: &'a mut Variables<'v>,
    /// Whether the file is an editor's, which starts servers in the workspace and not in the current folder.
    pub(super) starts_in_workspace: bool,
    pub(super) secrets: Vec<String>,
}

impl Entry<'_, '_> {
    /// `None` if it is switched off.
    pub(super) fn server(mut self, name: &str) -> Result<Option<McpServer>, String> {
        let switch = |key| self.field::<bool>(&[key], "true or false");
        if switch("disabled")? == Some(true) || switch("enabled")? == Some(false) {
            return Ok(None);
        }
        if switch("sandboxEnabled")? == Some(true) {
            return Err(
                "it sets `sandboxEnabled`, and this client has no sandbox to run it in".into()
            );
        }
        if let Some(kind @ ("sse" | "ws")) =
            self.field::<String>(&["type", "transport"], "a string")?.as_deref()
        {
            return Err(format!(
                "the `{kind}` transport is not supported; use the server's `http` endpoint"
            ));
        }
        let address = match (self.text(&["command"])?, self.text(&["url", "serverUrl", "httpUrl"])?)
        {
            (Some(command), None) => Address::Command(with_home(command)),
            (None, Some(url)) => Address::Url(url),
            _ => return Err("its entry needs either a `command` or a `url`".into()),
        };
        let mut server = McpServer::at(name.into(), address);
        self.read_process(&mut server)?;
        self.read_oauth(&mut server)?;
        for (name, value) in self.pairs("headers")? {
            server = server.header(name, value);
        }
        // The shell fills in the command's variables.
        if let Some(command) = self.field::<String>(&["headersHelper"], "a string")? {
            server = helper::install(server, command, self.variables.workspace.clone());
        }
        if let Some(millis) = self.fields["timeout"]
            .as_f64()
            .map(|it| it as u64)
            .filter(|it| *it >= MIN_TIMEOUT_MILLIS)
        {
            server = server.timeout(Duration::from_millis(millis));
        }
        let names = |key| self.field::<Vec<String>>(&[key], "a list of strings");
        for key in ["disabledTools", "excludeTools"] {
            server = server.hide(names(key)?.unwrap_or_default());
        }
        if let Some(only) = names("includeTools")? {
            server = server.only(only);
        }
        server.expanded = self.secrets;
        Ok(Some(server))
    }

    fn read_process(&mut self, server: &mut McpServer) -> Result<(), String> {
        let workspace = self.variables.workspace.clone();
        server.current_dir = self.text(&["cwd"])?.map(|folder| with_home(folder).into());
        if self.starts_in_workspace && matches!(server.address, Address::Command(_)) {
            server.current_dir =
                Some(workspace.join(server.current_dir.take().unwrap_or_default()));
        }
        for arg in self.field::<Vec<Value>>(&["args"], "a list")?.unwrap_or_default() {
            server.args.push(self.scalar("args", &arg)?);
        }
        if let Some(path) = self.text(&["envFile"])? {
            let path = workspace.join(with_home(path));
            let read = read_env_file(&path);
            server.env = read.map_err(|fault| {
                format!("cannot read its `envFile` `{}`: {fault}", path.display())
            })?;
        }
        // Null takes a variable of the file away.
        server.env.retain(|name, _| self.fields["env"].get(name).is_none());
        server.env.extend(self.pairs("env")?);
        Ok(())
    }

    /// VS Code and Claude Code write `oauth`, and Cursor writes `auth`.
    fn read_oauth(&mut self, server: &mut McpServer) -> Result<(), String> {
        let oauth = field(self.fields, &["oauth", "auth"]);
        let mut text = |keys| field(oauth, keys).as_str().map(|text| self.expand(text)).transpose();
        let (id, secret) =
            (text(&["clientId", "CLIENT_ID"])?, text(&["clientSecret", "CLIENT_SECRET"])?);
        server.file_client = id.map(|id| Client { id, secret });
        let scopes = items(&oauth["scopes"]).iter().filter_map(Value::as_str);
        server.file_scopes = scopes.flat_map(str::split_whitespace).map(Into::into).collect();
        Ok(())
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

    fn expand(&mut self, text: &str) -> Result<String, String> {
        self.variables.expand(text, &mut self.secrets)
    }
}
