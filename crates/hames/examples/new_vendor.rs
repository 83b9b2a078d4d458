//! A vendor that Hames does not know, whose server speaks Chat Completions with a few quirks.
//!
//! For one that speaks none of the dialects, see the `custom_adapter` example.

use hames::{
    Adapter, Model, Settings,
    prelude::*,
    protocol::{Capabilities, Dialect, Vendor},
};
use hames_eval::FauxServer;

/// It reads `ACME_API_KEY` and `ACME_BASE_URL`.
fn acme() -> Vendor {
    let mut acme = Vendor::new("acme", Dialect::OpenAiChat, "https://llm.acme.example/v1");
    acme.key_header = Some("api-key".into());
    acme.quirks.max_completion_tokens = true;
    let large = Capabilities { context_window: 128_000, ..Capabilities::default() };
    acme.models.push(("large".into(), large));
    acme
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = FauxServer::builder(["Hello from Acme."]).api_key("acme-key").start().await?;
    let url = server.base_url(Dialect::OpenAiChat);
    // In place of the process's environment.
    let variables = move |name: &str| match name {
        "ACME_API_KEY" => Some("acme-key".into()),
        "ACME_BASE_URL" => Some(url.clone()),
        _ => None,
    };

    let model = Model::builder("acme/large-2").vendor(acme()).env(variables).build()?;
    assert_eq!(model.info().capabilities.context_window, 128_000);
    let settings = Settings { max_output_tokens: Some(500), ..Settings::default() };
    let agent = Agent::builder(model).settings(settings).build()?;
    let answer = agent.run(&Session::new(), "Hello").await.answer()?;

    println!("{answer}");
    assert_eq!(answer, "Hello from Acme.");
    assert!(server.received()[0].body.contains(r#""max_completion_tokens":500"#));
    Ok(())
}
