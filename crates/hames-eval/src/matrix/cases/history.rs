use hames_protocol::{Dialect, Message, Part, Request, Role, ToolResult};
use serde_json::json;

use super::{
    Checked, QUESTION, always, answered, calling, parts, require, same, thinking, weather_call,
    with_tools,
};
use crate::{
    faux::Turn,
    matrix::{Halt, Subject, Trial},
};

const THOUGHT: &str = "The tool will know.";

/// Each call's result must come before anything else does.
fn paired(sent: &Request) -> Checked {
    let mut open: Vec<&str> = Vec::new();
    for message in &sent.messages {
        for result in message.tool_results() {
            let call = open.iter().position(|id| *id == result.call_id);
            let orphan =
                || Halt::Fail(format!("the result `{}` was sent without a call", result.call_id));
            open.remove(call.ok_or_else(orphan)?);
        }
        if message.tool_results().count() < message.parts().len() {
            require!(open.is_empty(), "the calls {open:?} were sent without results");
        }
        open.extend(message.tool_calls().map(|call| call.id.as_str()));
    }
    same("calls sent without results", open.len(), 0)
}

/// The history must be accepted, properly paired, and with the user's last words.
async fn mends(trial: &Trial, mut history: Vec<Message>) -> Checked {
    const LAST: &str = "Never mind. Say hello.";
    let rig = trial.play_or_live(always("Hello.")).await?;
    history.push(LAST.into());
    rig.ask(with_tools(history)).await?;
    rig.check_sent(|sent| {
        let last = sent.messages.last().map(Message::text).unwrap_or_default();
        require!(last.contains(LAST), "the last message sent was {last:?}");
        paired(sent)
    })
}

pub(super) async fn tool_call_without_result(trial: Trial) -> Checked {
    mends(&trial, vec![QUESTION.into(), calling(&["call_1"])]).await?;
    let one_of_two = ToolResult::new("call_2", "Sunny.").into();
    mends(&trial, vec![QUESTION.into(), calling(&["call_1", "call_2"]), one_of_two]).await
}

pub(super) async fn result_without_call(trial: Trial) -> Checked {
    let orphan = ToolResult::new("call_9", "Sunny.").into();
    mends(&trial, vec![QUESTION.into(), Message::assistant("Let me see."), orphan]).await
}

pub(super) async fn blank_history(trial: Trial) -> Checked {
    let history = vec![
        QUESTION.into(),
        Message::assistant(" \n"),
        Message::new(Role::User, []),
        calling(&["call_1"]),
        ToolResult { is_error: true, ..ToolResult::new("call_1", "") }.into(),
        Message::new(Role::Assistant, []),
    ];
    mends(&trial, history).await
}

fn thoughtful_call() -> Turn {
    let turn = Turn::new().thinking(THOUGHT).text("Checking.");
    turn.call_with_id("call|with.odd:characters", "get_weather", json!({"city": "Oslo"}))
}

pub(super) async fn reasoning_replay(trial: Trial) -> Checked {
    let turn = Turn::new().thinking(THOUGHT).call("get_weather", json!({"city": "Oslo"}));
    let rig = trial.play([turn.chunks(5), "Sunny.".into()]).await?;
    let mut reply = rig.ask(with_tools([QUESTION])).await?;
    same("reasoning received", thinking(reply.message.parts()), THOUGHT)?;
    reply.message = serde_json::from_str(&serde_json::to_string(&reply.message)?)?;
    rig.ask(answered(with_tools([QUESTION]), &reply)).await?;
    rig.check_sent(|sent| {
        if trial.dialect() == Some(Dialect::OpenAiChat) {
            return same("reasoning sent back", thinking(parts(sent)), THOUGHT);
        }
        // The server refuses a signature that was altered, but not one that was left out or replaced.
        let signed = match rig.server() {
            Ok(server) => server.received().last().is_some_and(|last| last.body.contains("\"Faux")),
            Err(_) => parts(sent).any(|part| part.sealed().is_some()),
        };
        require!(signed, "the signature was not sent back");
        Ok(())
    })
}

pub(super) async fn stable_prefix(trial: Trial) -> Checked {
    let thought = Turn::new().thinking(THOUGHT).call("get_time", json!({}));
    let rig = trial.play([weather_call(), thoughtful_call(), thought, "Sunny.".into()]).await?;
    let server = rig.server()?;
    let mut request = Request { system: "Be brief.".into(), ..with_tools([QUESTION]) };
    for _ in 0..4 {
        let reply = rig.ask(request.clone()).await?;
        request = answered(request, &reply);
    }
    same("requests that did not extend the one before", server.prefix_breaks(), 0)
}

/// To and from each dialect, so the built-in subjects cover every ordered pair.
pub(super) async fn cross_provider_handoff(trial: Trial) -> Checked {
    for dialect in Dialect::ALL.into_iter().filter(|&dialect| Some(dialect) != trial.dialect()) {
        let peer = Trial { subject: Subject::dialect(dialect) };
        for (from, to) in [(&peer, &trial), (&trial, &peer)] {
            if let Err(Halt::Fail(reason)) = hand_off(from, to).await {
                let (from, to) = (&from.subject.name, &to.subject.name);
                return Err(Halt::Fail(format!("from {from} to {to}: {reason}")));
            }
        }
    }
    Ok(())
}

async fn hand_off(from: &Trial, to: &Trial) -> Checked {
    let reply = from.play_or_live([thoughtful_call()]).await?.ask(with_tools([QUESTION])).await?;
    let rig = to.play_or_live(always("Sunny.")).await?;
    rig.ask(answered(with_tools([QUESTION]), &reply)).await?;
    rig.check_sent(|sent| {
        let leaked = parts(sent).any(|part| match part {
            Part::Text { text, .. } | Part::Thinking { text, .. } => text.contains(THOUGHT),
            _ => false,
        });
        require!(!leaked, "another provider's reasoning was sent");
        let calls = sent.messages.iter().flat_map(Message::tool_calls);
        same("calls sent", calls.count(), reply.message.tool_calls().count())?;
        paired(sent)
    })
}
