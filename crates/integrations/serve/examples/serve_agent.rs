//! An agent behind AG-UI and `useChat`, with a scripted model.
//!
//! `cargo run -p hames-serve --example serve_agent -- sessions.db 127.0.0.1:3000`
//!
//! It answers `pay`, which needs approval; `call TOOL`, for a tool of the front end's; `count N`; `cite`; and `flaky`,
//! whose first attempt fails. A caller names themselves in the header `x-user`, where a real server would check a login.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::http::request::Parts;
use hames::{
    prelude::*,
    protocol::{ErrorKind, Request, Retry, RetryPolicy, Role},
};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_serve::{Api, ApiError, Caller, front_end_tool};
use hames_store::SqlStore;
use hames_worker::{Client, Embedded};
use serde_json::json;

/// Pays a bill.
#[tool(permission = ask)]
async fn pay(cents: u64) -> String {
    format!("Paid {cents} cents.")
}

async fn authenticate(request: Parts) -> Result<Caller, ApiError> {
    let user = request.headers.get("x-user").and_then(|name| name.to_str().ok());
    user.map(Caller::new).ok_or_else(ApiError::unauthorized)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let [_, database, address] = &Vec::from_iter(std::env::args())[..] else {
        return Err("give a database and an address, such as `sessions.db 127.0.0.1:3000`".into());
    };
    let model = Retry::new(FauxAdapter::new(Script::from_fn(reply)), RetryPolicy::default());
    let locate = front_end_tool("locate", "Where the user is.", json!({"type": "object"}));
    let agent = Agent::builder(model).tool(pay).tool(locate).build()?;

    let client = Client::new(SqlStore::open(database).await?);
    let api = Api::open(client.clone(), authenticate).await?;
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, api.router()) => Ok(served?),
        worked = hames_serve::worker(client, agent).run(Embedded) => Ok(worked?),
    }
}

fn reply(request: &Request) -> Turn {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let Some(last) = request.messages.last() else { return Turn::new() };
    let mut news = request.messages.iter().rev().take_while(|it| it.role() == Role::User);
    if let Some(result) = news.find_map(|it| it.tool_results().next()) {
        return Turn::new().text(format!("The tool said: {}", result.text()));
    }
    match last.text().split_whitespace().collect::<Vec<_>>()[..] {
        ["pay"] => Turn::new().text("Paying.").call("pay", json!({"cents": 500})),
        ["call", tool] => Turn::new().call(tool, json!({})),
        ["count", end] => (1..=end.parse().unwrap_or(0).min(10_000))
            .fold(Turn::new().thinking("Counting."), |turn, n: u32| {
                turn.text(format!("{n} ")).delay(Duration::from_millis(20))
            }),
        ["cite"] => Turn::new().text("So it is.").cite("https://example.com/", "Example"),
        ["flaky"] if !HAS_FAILED.swap(true, Relaxed) => {
            Turn::new().text("Half").error(ErrorKind::Overloaded, "busy")
        }
        _ => Turn::new().text(format!("Message {}: {}", request.messages.len(), last.text())),
    }
}
