use hames_kernel::{BoxError, ToolContext, ToolOutput};
use hames_macros::tool;
use hames_protocol::Message;

use super::{Skills, index};
use crate::nearest::unknown;

/// The most that the result of a search takes.
const RESULT_TOKENS: u64 = 1_000;

impl Skills {
    /// Loads a skill's instructions, which then stay in view.
    // It runs alone, to see what the calls before it loaded.
    #[tool(read_only, idempotent, concurrency_safe = |_| false)]
    pub(super) async fn load_skill(
        &self,
        /// The skill's name.
        name: &str,
        /// A file of the skill to read instead, by its path within the skill.
        file: Option<String>,
        context: &ToolContext,
    ) -> Result<ToolOutput, BoxError> {
        // The loader is given only names that it listed, so it may use them as paths.
        let skills = self.list().await?;
        if !skills.iter().any(|skill| skill.name == name) {
            return Err(unknown("skill", name, skills.iter().map(|skill| &*skill.name)).into());
        }
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            let content = self.loader.read_file(name, &file).await?;
            return Ok(content.ok_or_else(|| format!("skill `{name}` has no file `{file:.200}`"))?);
        }
        let body = self.loader.load(name).await?;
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
        Ok(ToolOutput::new(text).pin())
    }

    /// Searches the names and descriptions of all skills, listed or not.
    #[tool(read_only, idempotent)]
    pub(super) async fn find_skills(
        &self,
        /// A few keywords.
        query: &str,
    ) -> Result<String, BoxError> {
        let lines = index::render(&index::search(self.list().await?, query), RESULT_TOKENS);
        Ok(lines.unwrap_or_else(|| "No skill matches; try other words.".into()))
    }
}
