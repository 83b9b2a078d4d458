//! AG-UI and the AI SDK's stream: translating a run, folding it into messages, and taking a long history as input.

use std::future::ready;

use axum::{
    body::{Body, to_bytes},
    http::Request,
};
use futures_util::StreamExt;
use hames::{AgentBuilder, prelude::*};
use hames_serve::{
    Api, Caller,
    agui::{self, History, RunInput},
    ai_sdk,
};
use hames_worker::Client;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::{
    cases::{HUGE, WINDOW, blobs},
    player::Player,
    prose::prose,
    table::{Table, Timed, timed},
    worker::with_worker,
};

#[derive(Clone, Copy)]
enum Protocol {
    AgUi,
    AiSdk,
}

pub(crate) async fn rows(table: &Table) -> Result<(), BoxError> {
    for (name, protocol) in [("AG-UI", Protocol::AgUi), ("the AI SDK", Protocol::AiSdk)] {
        let deltas = async |n| translate(protocol, n).await;
        table.row(&format!("deltas translated for {name}"), 20_000, deltas).await?;
        let rounds = async |n| fold(protocol, n, 1).await;
        table.row(&format!("rounds of one run, as messages for {name}"), 1_000, rounds).await?;
        let batch = async |n| fold(protocol, 1, n).await;
        table.row(&format!("calls in one batch, as messages for {name}"), 1_000, batch).await?;
        let posted = async |n| post(protocol, n).await;
        table.row(&format!("turns of history posted by {name}"), 1_000, posted).await?;
    }
    Ok(())
}

async fn events_of(agent: AgentBuilder) -> Result<Vec<RunEvent>, BoxError> {
    Ok(agent.max_turns(u32::MAX).build()?.run(&Session::new(), "Go").collect().await)
}

fn to_agui(events: Vec<RunEvent>) -> impl Iterator<Item = agui::Event> {
    let mut translator = agui::Translator::default();
    let start = translator.start(RunInput::new("thread", "run"));
    start.into_iter().chain(events.into_iter().flat_map(move |event| translator.push(event)))
}

/// From a run's events to the JSON that is sent.
async fn translate(protocol: Protocol, deltas: usize) -> Timed {
    let events = events_of(Agent::builder(Player::new(HUGE)?.saying(deltas))).await?;
    let work = async {
        let (mut to_chunks, mut sent) = (ai_sdk::Translator::default(), 0);
        let mut send = |json: String| sent += usize::from(json.contains("\" word\""));
        for event in to_agui(events) {
            match protocol {
                Protocol::AgUi => send(serde_json::to_string(&event)?),
                Protocol::AiSdk => {
                    for chunk in to_chunks.push(event) {
                        send(serde_json::to_string(&chunk)?);
                    }
                }
            }
        }
        Ok(sent)
    };
    timed(deltas, work).await
}

/// What a front end is given when it loads a conversation.
async fn fold(protocol: Protocol, rounds: usize, batch: usize) -> Timed {
    let events =
        events_of(blobs(if batch == 1 { WINDOW } else { HUGE }, rounds, batch, 17)?).await?;
    let work = async {
        let mut history = History::default();
        to_agui(events).for_each(|event| history.push(&event));
        let json = match protocol {
            Protocol::AgUi => serde_json::to_string(history.messages())?,
            Protocol::AiSdk => serde_json::to_string(&ai_sdk::messages(&history, None))?,
        };
        Ok(json.matches("Some ").count())
    };
    timed(rounds * batch, work).await
}

/// One request to the router, with the whole conversation as clients send it, and the reply to its last message.
async fn post(protocol: Protocol, turns: usize) -> Timed {
    let (path, body) = match protocol {
        Protocol::AgUi => {
            let mut messages = Vec::from_iter((0..turns).flat_map(agui_turn));
            messages.push(json!({"id": "new", "role": "user", "content": "Go"}));
            ("/agui", json!({"threadId": "thread", "runId": "run", "messages": messages}))
        }
        Protocol::AiSdk => {
            let mut messages = Vec::from_iter((0..turns).flat_map(ai_sdk_turn));
            messages.push(
                json!({"id": "new", "role": "user", "parts": [{"type": "text", "text": "Go"}]}),
            );
            ("/chat", json!({"id": "thread", "trigger": "submit-message", "messages": messages}))
        }
    };
    let request = Request::post(path).header("content-type", "application/json");
    let request = request.body(Body::from(body.to_string()))?;
    let agent = Agent::builder(Player::new(HUGE)?).build()?;
    let case = async move |client: &Client| {
        let router = Api::open(client.clone(), |_| ready(Ok(Caller::new("ada")))).await?.router();
        let work = async {
            let reply = to_bytes(router.oneshot(request).await?.into_body(), usize::MAX).await?;
            Ok(str::from_utf8(&reply)?.matches("\" word\"").count())
        };
        timed(1, work).await
    };
    with_worker(|client| hames_serve::worker(client, agent), case).await
}

fn agui_turn(turn: usize) -> [Value; 4] {
    let id = |kind| format!("{kind}-{turn}");
    let function = json!({"name": "look_up", "arguments": json!({"order": turn}).to_string()});
    let call = json!({"id": id("call"), "type": "function", "function": function});
    [
        json!({"id": id("prompt"), "role": "user", "content": prose(turn, 80)}),
        json!({"id": id("call"), "role": "assistant", "toolCalls": [call]}),
        json!({"id": id("result"), "role": "tool", "toolCallId": id("call"), "content": prose(turn, 1_600)}),
        json!({"id": id("reply"), "role": "assistant", "content": prose(turn, 200)}),
    ]
}

fn ai_sdk_turn(turn: usize) -> [Value; 2] {
    let (id, step) = (|kind| format!("{kind}-{turn}"), json!({"type": "step-start"}));
    let text = |bytes| json!({"type": "text", "text": prose(turn, bytes)});
    let call = json!({
        "type": "tool-look_up",
        "toolCallId": id("call"),
        "state": "output-available",
        "input": {"order": turn},
        "output": prose(turn, 1_600),
    });
    [
        json!({"id": id("prompt"), "role": "user", "parts": [text(80)]}),
        json!({"id": id("reply"), "role": "assistant", "parts": [step, call, step, text(200)]}),
    ]
}
