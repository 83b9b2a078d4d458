//! What Chat Completions and Responses share.

use hames_protocol::{OutputSchema, Part, ToolChoice, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{is_name, media, required, schema, tool};
use crate::server::{
    history::{Speaker, seal},
    refusal::{Refusal, ensure},
};

pub(super) const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];
pub(super) const FILES: [&str; 2] = ["application/", "text/"];

/// A function, or the format of a reply.
#[derive(Deserialize)]
pub(super) struct Schematic {
    pub(super) r#type: Option<String>,
    name: Option<String>,
    description: Option<String>,
    #[serde(alias = "schema")]
    parameters: Option<Value>,
    strict: Option<bool>,
}

impl Schematic {
    pub(super) fn lax(self) -> Self {
        Self { strict: None, ..self }
    }

    pub(super) fn tool(self) -> Result<ToolSpec, Refusal> {
        let name = required(self.name, "name")?;
        ensure!(
            is_name(&name, b"_-", 64),
            "Invalid 'name': '{name}' does not match pattern '^[a-zA-Z0-9_-]{{1,64}}$'."
        );
        if let (Some(parameters), Some(true)) = (&self.parameters, self.strict) {
            schema::openai_strict(parameters)?;
        }
        Ok(tool(name, self.description, self.parameters))
    }

    pub(super) fn output(self) -> Result<OutputSchema, Refusal> {
        let spec = self.tool()?;
        Ok(OutputSchema { name: spec.name().into(), schema: spec.schema().clone().into() })
    }
}

/// `name` is where the dialect puts the name of a chosen function.
pub(super) fn tool_choice(choice: &Value, name: &Value) -> Result<ToolChoice, Refusal> {
    Ok(match choice.as_str() {
        Some("auto") => ToolChoice::Auto,
        Some("none") => ToolChoice::None,
        Some("required" | "any") => ToolChoice::Required,
        Some(other) => return Err(Refusal::invalid(format!("Invalid 'tool_choice': '{other}'."))),
        None if choice["type"] == "function" => {
            ToolChoice::Tool(required(name.as_str(), "tool_choice.name")?.into())
        }
        None => ToolChoice::Auto,
    })
}

pub(super) fn speaker(role: &str) -> Result<Speaker, Refusal> {
    Ok(match role {
        "system" | "developer" => Speaker::System,
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        "tool" => Speaker::Tool,
        role => return Err(Refusal::invalid(format!("Invalid value for 'role': '{role}'."))),
    })
}

/// The media in a data URL. A part that refers to media elsewhere is kept whole.
pub(super) fn linked(
    raw: &RawValue,
    url: Option<&str>,
    accepted: &[&str],
) -> Result<Part, Refusal> {
    match url.filter(|url| !url.starts_with("http")) {
        None => Ok(Part::Sealed(seal(raw.get()))),
        Some(url) => {
            let data = url.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
            let (media_type, data) = required(data, "a base64 data URL")?;
            media(media_type, data, accepted)
        }
    }
}
