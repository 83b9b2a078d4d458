//! The `${...}` references in a file.

use std::{
    collections::HashMap,
    path::{MAIN_SEPARATOR_STR, Path, PathBuf},
};

use serde_json::Value;

use crate::wire::items;

/// A value that an editor would prompt for or compute: `${input:id}`, `${command:id}` or `${config:id}`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpInput {
    /// What follows the colon.
    pub id: String,
    /// The prompt in the file's `inputs`, or nothing.
    pub description: String,
    /// Whether what is typed should be hidden.
    pub password: bool,
    /// The values to pick from, if it is a choice.
    pub options: Vec<String>,
    /// What is used if the caller gives nothing.
    pub default: Option<String>,
}

pub(super) struct Variables<'a> {
    pub(super) workspace: PathBuf,
    pub(super) lookup: &'a dyn Fn(&str) -> Option<String>,
    pub(super) ask: &'a mut dyn FnMut(&McpInput) -> Option<String>,
    /// The file's `inputs`.
    pub(super) inputs: &'a Value,
    /// So that the user is asked once for each input.
    pub(super) answers: HashMap<String, Option<String>>,
}

impl Variables<'_> {
    /// Fills in every reference. Values that may be secret are added to `secrets`.
    pub(super) fn expand(
        &mut self,
        mut text: &str,
        secrets: &mut Vec<String>,
    ) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (reference, None),
            };
            let name = name.strip_prefix("env:").unwrap_or(name);
            let given = (self.lookup)(name).filter(|value| !value.is_empty() || default.is_none());
            let given = given.or_else(|| self.input(name));
            secrets.extend(given.clone());
            let value = given.or_else(|| self.predefined(name)).or(default.map(Into::into));
            out += before;
            out += &value.ok_or_else(|| match name.contains(':') {
                true => format!("`${{{name}}}` has no value; give one with `McpConfig::load_with`"),
                false => format!("the variable `{name}` is not set"),
            })?;
            text = after;
        }
        Ok(out + text)
    }

    fn predefined(&self, name: &str) -> Option<String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let folder_name = self.workspace.file_name().map(|it| it.to_string_lossy().into_owned());
        match name.split_once(':') {
            Some(("workspaceFolder", folder)) if folder_name.as_deref() == Some(folder) => {
                Some(text(&self.workspace))
            }
            _ => match name {
                "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => {
                    Some(text(&self.workspace))
                }
                "workspaceFolderBasename" | "workspaceRootFolderName" => folder_name,
                "cwd" => std::env::current_dir().ok().map(|it| text(&it)),
                "userHome" => std::env::home_dir().map(|it| text(&it)),
                "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
                _ => None,
            },
        }
    }

    fn input(&mut self, name: &str) -> Option<String> {
        let (kind, id) = name
            .split_once(':')
            .filter(|(kind, _)| matches!(*kind, "input" | "command" | "config"))?;
        let declared = items(self.inputs).iter().find(|input| kind == "input" && input["id"] == id);
        let declared = declared.unwrap_or(&Value::Null);
        let option = |option: &Value| Some(option.as_str().or(option["value"].as_str())?.into());
        let input = McpInput {
            id: id.into(),
            description: declared["description"].as_str().unwrap_or_default().into(),
            password: declared["password"] == true,
            options: items(&declared["options"]).iter().filter_map(option).collect(),
            default: declared["default"].as_str().map(Into::into),
        };
        self.answers
            .entry(name.into())
            .or_insert_with(|| (self.ask)(&input).or(input.default))
            .clone()
    }
}

/// `path`, with the home folder in place of a leading `~`.
pub(super) fn with_home(path: String) -> String {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home))
            if rest.is_empty() || rest.starts_with(std::path::is_separator) =>
        {
            format!("{}{rest}", home.display())
        }
        _ => path,
    }
}
