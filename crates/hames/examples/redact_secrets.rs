//! Removes known secrets from tools' results, before the model, the surface or the journal sees them.

use std::mem::take;

use hames::{
    AfterTool, PostTool,
    prelude::*,
    protocol::{Content, Secrets},
};
use hames_eval::{FauxAdapter, Turn};
use serde_json::{Value, json};

struct Redact(Secrets);

impl Hook for Redact {
    async fn on_post_tool(&self, tool: PostTool<'_>) -> HookResult<AfterTool> {
        let mut output = tool.output.clone();
        for content in &mut output.content {
            if let Content::Text { text } = content {
                *text = self.0.redact(take(text));
            }
        }
        redact_json(&self.0, &mut output.details);
        Ok(AfterTool::default().replace(output))
    }
}

fn redact_json(secrets: &Secrets, value: &mut Value) {
    match value {
        Value::String(text) => *text = secrets.redact(take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_json(secrets, item)),
        Value::Object(map) => map.values_mut().for_each(|item| redact_json(secrets, item)),
        _ => {}
    }
}

const PASSWORD: &str = "correct-horse-battery";

/// Reads the configuration.
#[tool(read_only)]
async fn config() -> ToolOutput {
    let text = format!("user=app password={PASSWORD}");
    ToolOutput::new(&text).with_details(json!({"lines": [text]}))
}

/// Connects to the database.
#[tool]
async fn connect() -> Result<(), String> {
    Err(format!("postgres://app:{PASSWORD}@db refused the connection"))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let calls = Turn::new().call("config", json!({})).call("connect", json!({}));
    let model = FauxAdapter::new([calls, "The database is down.".into()]);
    let redact = Redact([PASSWORD.to_owned()].into_iter().collect());
    let agent = Agent::builder(model.clone()).tool(config).tool(connect).hook(redact).build()?;

    let session = Session::new();
    let (mut run, mut seen) = (agent.run(&session, "Why is the app down?"), String::new());
    while let Some(event) = run.next().await {
        seen += &format!("{event:?}");
        if let RunEvent::ToolResult { output, .. } = event {
            println!("{}", output.text());
        }
    }
    run.await.answer()?;

    for text in [seen, format!("{:?}", model.requests()), session.export().await?] {
        assert!(text.contains("password=[redacted]") && text.contains("app:[redacted]@db"));
        assert!(!text.contains(PASSWORD));
    }
    Ok(())
}
