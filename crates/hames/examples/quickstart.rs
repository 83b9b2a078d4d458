//! An agent that calls two tools and streams its answer.
//!
//! ```text
//! cargo run --example quickstart
//! HAMES_MODEL=anthropic/claude-sonnet-5-6 cargo run --example quickstart -- "Do I need a coat in Oslo?"
//! ```

use std::{env, io::Write};

use hames::{Event, prelude::*, protocol::Dialect};
use hames_eval::{FauxServer, Script, Turn};
use serde_json::json;

/// Current weather for a city.
#[tool(read_only)]
async fn weather(
    /// The city's name.
    city: String,
) -> String {
    format!("{city}: 3 °C and raining (sample data)")
}

/// Adds two integers.
#[tool(read_only)]
fn add(a: i32, b: i32) -> i64 {
    i64::from(a) + i64::from(b)
}

#[tokio::main]
async fn main() {
    if let Err(error) = run().await {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

async fn run() -> Result<(), BoxError> {
    let mut prompt = "What is the weather in Oslo, and what is 17 + 25?".to_string();
    let server;
    let model = if let Ok(name) = env::var("HAMES_MODEL") {
        prompt = env::args().nth(1).unwrap_or(prompt);
        hames::model(&name)?
    } else {
        println!(
            "The model is scripted, and so is the prompt. Set HAMES_MODEL=vendor/model for a real one.\n"
        );
        server = FauxServer::start(script()).await?;
        server.model(Dialect::Anthropic)?
    };

    let agent = Agent::builder(model).instructions("Be brief.").tool(weather).tool(add).build()?;

    println!("> {prompt}");
    let mut run = agent.run(&Session::new(), prompt);
    while let Some(event) = run.next().await {
        match event {
            RunEvent::Model { event: Event::TextDelta { text, .. } } => print!("{text}"),
            RunEvent::Model { event: Event::TextEnd { .. } } => println!(),
            RunEvent::Model { event: Event::Restart { error } } => {
                println!("\n[again, after {error}]")
            }
            RunEvent::ToolResult { call, output, .. } => {
                println!("[{}({}) -> {}]", call.name, call.input, output.text());
            }
            _ => {}
        }
        std::io::stdout().flush()?;
    }

    let result = run.await;
    result.answer()?;
    println!("[completed in {} turns and {} tokens]", result.turns, result.usage.total_tokens());
    Ok(())
}

fn script() -> Script {
    let calls = Turn::new()
        .text("I'll look up both.")
        .call("weather", json!({"city": "Oslo"}))
        .call("add", json!({"a": 17, "b": 25}));
    Script::new().then(calls).then_fn(|request| {
        let results = request.messages.iter().flat_map(Message::tool_results);
        let results: Vec<_> = results.map(|result| result.text()).collect();
        Turn::new().text(format!("{}.", results.join(". The sum is ")))
    })
}
