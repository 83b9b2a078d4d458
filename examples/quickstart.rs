//! An agent that calls tools and streams its answers, on a small model that runs in this process.
//!
//! ```text
//! cargo run --example quickstart
//! cargo run --example quickstart -- "What is the weather in Lima?"
//! HAMES_MODEL=anthropic/claude-sonnet-5-6 cargo run --example quickstart
//! HAMES_MODEL=scripted cargo run --example quickstart
//! ```

use std::{env, io::Write, time::Instant};

use hames::{Adapter, Event, prelude::*};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

const EMBEDDED: &str = "local/ibm-granite/granite-4.0-350m";
/// One at a time: asked two things at once, a model this small answers one.
const QUESTIONS: [&str; 2] = ["What is the weather in Oslo?", "What is 17 + 25?"];

/// Current weather for a city.
#[tool(read_only)]
async fn weather(city: String) -> String {
    format!("{city}: 3 °C and raining")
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
    let mut questions = QUESTIONS.map(String::from).to_vec();
    let model: Box<dyn Adapter> = if let Some(model) = real_model()? {
        let asked = env::args().skip(1).collect::<Vec<_>>().join(" ");
        if !asked.trim().is_empty() {
            questions = vec![asked];
        }
        Box::new(model)
    } else {
        println!("The model is scripted, and so are the questions.");
        Box::new(FauxAdapter::new(script()))
    };

    let agent = Agent::builder(model).instructions("Be brief.").tool(weather).tool(add).build()?;
    let session = Session::new();
    for question in questions {
        ask(&agent, &session, question).await?;
    }
    Ok(())
}

async fn ask(agent: &Agent, session: &Session, question: String) -> Result<(), BoxError> {
    println!("\n> {question}");
    let start = Instant::now();
    let mut run = agent.run(session, question);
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
    let (turns, tokens) = (result.turns, result.usage.total_tokens());
    println!("[completed in {turns} turns, {tokens} tokens and {:.1?}]", start.elapsed());
    Ok(())
}

/// The model that `HAMES_MODEL` names, or else the embedded one if it can be had.
fn real_model() -> Result<Option<hames::Model>, BoxError> {
    match env::var("HAMES_MODEL").unwrap_or_default().trim() {
        "scripted" => Ok(None),
        "" => {
            println!(
                "The model is {EMBEDDED}, which runs in this process. The weather is made up."
            );
            println!("The first run downloads 712 MB from Hugging Face, into its usual cache.");
            Ok(hames::model(EMBEDDED).inspect_err(|error| eprintln!("{error}")).ok())
        }
        name => Ok(Some(hames::model(name)?)),
    }
}

fn script() -> Script {
    let report = |opening: &'static str| {
        move |request: &hames::protocol::Request| {
            let result = request.messages.iter().flat_map(Message::tool_results).last();
            Turn::new()
                .text(format!("{opening} {}.", result.map(|it| it.text()).unwrap_or_default()))
        }
    };
    Script::new()
        .then(Turn::new().call("weather", json!({"city": "Oslo"})))
        .then_fn(report("Take a coat."))
        .then(Turn::new().call("add", json!({"a": 17, "b": 25})))
        .then_fn(report("The sum is"))
}
