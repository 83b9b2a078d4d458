use hames_kernel::{Attributes, BoxError, Outcome, Tool, ToolContext, ToolOutput};
use hames_protocol::{Message, ToolSpec};
use serde_json::{Value, json};

use super::{Skills, index};
use crate::nearest::unknown;

/// The most that the result of a search takes.
const RESULT_TOKENS: u64 = 1_000;

pub(super) struct Load(pub(super) Skills);

impl Tool for Load {
    fn spec(&self) -> ToolSpec {
        let description = "Loads a skill's instructions, which then stay in view.";
        ToolSpec::new(Skills::LOAD, description, one_string("name", "The skill's name."))
    }

    fn attributes(&self) -> Attributes {
        reading()
    }

    /// It must see what the calls before it loaded.
    fn is_concurrency_safe(&self, _: &Value) -> bool {
        false
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let name = input["name"].as_str().unwrap_or_default();
        // The loader is given only names that it listed, so it may use them as paths.
        let skills = self.0.list().await?;
        if !skills.iter().any(|skill| skill.name == name) {
            return Err(unknown("skill", name, skills.iter().map(|skill| &*skill.name)).into());
        }
        let body = self.0.loader.load(name).await?;
        let body = body.ok_or_else(|| format!("skill `{name}` is no longer there"))?;
        if body.len() > Skills::MAX_BYTES {
            let (size, limit) = (body.len(), Skills::MAX_BYTES);
            return Err(format!("skill `{name}` has {size} bytes; the limit is {limit}").into());
        }
        let text = format!("Skill `{name}`:\n{body}");
        let messages = context.messages();
        let earlier = messages.iter().flat_map(Message::tool_results).map(|result| result.text());
        let just_now = context.siblings().iter().map(|sibling| sibling.output.text());
        if earlier.chain(just_now).any(|seen| seen == text) {
            return Ok(format!("Skill `{name}` is already loaded, above.").into());
        }
        Ok(ToolOutput::new(text).pin().into())
    }
}

pub(super) struct Find(pub(super) Skills);

impl Tool for Find {
    fn spec(&self) -> ToolSpec {
        let description = "Searches the names and descriptions of all skills, listed or not.";
        ToolSpec::new(Skills::FIND, description, one_string("query", "A few keywords."))
    }

    fn attributes(&self) -> Attributes {
        reading()
    }

    async fn call(&self, input: &Value, _: &ToolContext) -> Result<Outcome, BoxError> {
        let found =
            index::search(self.0.list().await?, input["query"].as_str().unwrap_or_default());
        let lines = index::render(&found, RESULT_TOKENS);
        Ok(lines.unwrap_or_else(|| "No skill matches; try other words.".into()).into())
    }
}

fn reading() -> Attributes {
    Attributes { read_only: true, idempotent: true, ..Attributes::default() }
}

fn one_string(field: &str, description: &str) -> Value {
    json!({
        "type": "object",
        "properties": {field: {"type": "string", "description": description}},
        "required": [field],
        "additionalProperties": false
    })
}
