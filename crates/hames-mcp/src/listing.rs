//! A server's lists, a page at a time: its tools, resources and prompts.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    connection::{Connection, RequestError},
    wire::{field, is_true, items},
};

const MAX_PAGES: usize = 1_000;

/// Something that a server can be asked to read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpResource {
    /// Its URI, or for a template the pattern of its URIs, such as `file:///{path}`.
    pub uri: String,
    /// Whether `uri` is a template.
    pub is_template: bool,
    /// Its name, or nothing.
    pub name: String,
    /// What it is, or nothing.
    pub description: String,
}

/// A prompt that a server offers to the user, such as for a slash command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpPrompt {
    /// What [`Mcp::prompt`](crate::Mcp::prompt) takes.
    pub name: String,
    /// What it is for, or nothing.
    pub description: String,
    /// What it is filled in with.
    pub arguments: Vec<McpPromptArgument>,
}

/// One argument of an [`McpPrompt`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpPromptArgument {
    /// Its name.
    pub name: String,
    /// What it is for, or nothing.
    pub description: String,
    /// Whether it must be given.
    pub required: bool,
}

#[derive(Default)]
pub(crate) struct Pages {
    pub(crate) items: Vec<Value>,
    /// Why the pages after these could not be read.
    pub(crate) cut_short: Option<String>,
}

/// The items under `key` of every page. An empty cursor or one that repeats ends the list.
pub(crate) async fn pages(
    connection: &Connection,
    method: &str,
    key: &str,
) -> Result<Pages, RequestError> {
    let (mut pages, mut params, mut cursors) = (Pages::default(), json!({}), HashSet::new());
    let mut last_page = Value::Null;
    while cursors.len() < MAX_PAGES {
        let page = match connection.request(method, params, None).await {
            Ok(page) => page,
            Err(error) if cursors.is_empty() => return Err(error),
            Err(error) => return Ok(Pages { cut_short: Some(error.to_string()), ..pages }),
        };
        let listed = if page.is_array() { &page } else { &page[key] };
        // A server that ignores the cursor sends the same page for ever.
        if *listed == last_page && !items(listed).is_empty() {
            return Ok(pages);
        }
        pages.items.extend_from_slice(items(listed));
        let cursor = field(&page, &["nextCursor", "next_cursor"]);
        if !(cursor.is_number() || cursor.is_string())
            || cursor == ""
            || !cursors.insert(cursor.to_string())
        {
            return Ok(pages);
        }
        (params, last_page) = (json!({"cursor": cursor}), listed.clone());
    }
    Ok(Pages { cut_short: Some(format!("the list has more than {MAX_PAGES} pages")), ..pages })
}

fn text(item: &Value, key: &str) -> String {
    item[key].as_str().unwrap_or_default().into()
}

pub(crate) async fn resources(connection: &Connection) -> Result<Vec<McpResource>, RequestError> {
    if connection.info().is_none_or(|info| info.capabilities.resources.is_none()) {
        return Ok(Vec::new());
    }
    let mut listed = pages(connection, "resources/list", "resources").await?.items;
    // Many servers with resources do not know this method.
    listed.extend(
        pages(connection, "resources/templates/list", "resourceTemplates")
            .await
            .unwrap_or_default()
            .items,
    );
    let resources = listed.iter().filter_map(|item| {
        Some(McpResource {
            uri: field(item, &["uri", "uriTemplate"]).as_str()?.into(),
            is_template: item["uri"].is_null(),
            name: text(item, "name"),
            description: text(item, "description"),
        })
    });
    Ok(resources.collect())
}

pub(crate) async fn prompts(connection: &Connection) -> Result<Vec<McpPrompt>, RequestError> {
    if connection.info().is_none_or(|info| info.capabilities.prompts.is_none()) {
        return Ok(Vec::new());
    }
    let argument = |item: &Value| {
        let (name, required) = (item["name"].as_str()?.into(), is_true(&item["required"]));
        Some(McpPromptArgument { name, description: text(item, "description"), required })
    };
    let prompt = |item: &Value| {
        let arguments = items(&item["arguments"]).iter().filter_map(argument).collect();
        Some(McpPrompt {
            name: item["name"].as_str()?.into(),
            description: text(item, "description"),
            arguments,
        })
    };
    Ok(pages(connection, "prompts/list", "prompts")
        .await?
        .items
        .iter()
        .filter_map(prompt)
        .collect())
}
