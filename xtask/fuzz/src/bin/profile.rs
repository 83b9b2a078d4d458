//! A profile is refused, or loads and makes an agent that runs.
#![no_main]

use hames::{
    AgentProfile, Catalog,
    prelude::*,
    seams::knowledge::{SkillInfo, SkillLoader},
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    let profile = AgentProfile::from_json(text).or_else(|_| AgentProfile::from_toml(text)).ok()?;
    let catalog = Catalog::new(|_| Ok::<_, BoxError>(FauxAdapter::new(script())));
    let catalog = catalog.tool(read).skills(OneSkill);
    fuzz::block_on(async {
        let agent = profile.builder(&catalog).await.ok()?.build().ok()?;
        agent.run(&Session::new(), "Hi").await.answer().ok().map(drop)
    })
}

/// Calls each of its first tools once, and then answers.
fn script() -> Script {
    Script::from_fn(|request| {
        if request.messages.iter().any(|message| message.tool_calls().next().is_some()) {
            return "Done.".into();
        }
        let tools = request.tools.iter().take(4);
        tools.fold(Turn::new(), |turn, tool| turn.call(tool.name(), json!({"task": "Go"})))
    })
}

/// Reads.
#[tool(read_only)]
async fn read(_task: String) {}

struct OneSkill;

impl SkillLoader for OneSkill {
    async fn list(&self) -> Result<Vec<SkillInfo>, BoxError> {
        Ok(vec![SkillInfo { name: "style".into(), description: "How to write.".into() }])
    }

    async fn load(&self, _: &str) -> Result<Option<String>, BoxError> {
        Ok(Some("Plainly.".into()))
    }
}
