use hames_protocol::{Message, Part, Reply, Role, StopReason, ToolCall, ToolResult};
use serde_json::{Value, json};

use super::{Checked, QUESTION, always, answered, require, same, weather_call, with_tools};
use crate::{
    faux::{Script, Turn},
    matrix::Trial,
};

fn calls(reply: &Reply) -> Vec<(&str, Option<Value>)> {
    let calls = reply.message.tool_calls();
    calls.map(|call| (call.name.as_str(), serde_json::from_str(&call.arguments).ok())).collect()
}

pub(super) async fn tool_round_trip(trial: Trial) -> Checked {
    let rig = trial.play_or_live([weather_call().chunks(3), "Sunny.".into()]).await?;
    let first = rig.ask(with_tools([QUESTION])).await?;
    same("stop reason", first.stop.reason, StopReason::ToolUse)?;
    same("calls", calls(&first), [("get_weather", Some(json!({"city": "Oslo"})))])?;
    let second = rig.ask(answered(with_tools([QUESTION]), &first)).await?;
    require!(!second.message.text().is_empty(), "no answer followed the result");
    rig.check_sent(|sent| {
        let tools = sent
            .tools
            .iter()
            .map(|tool| (tool.name(), tool.schema()["properties"].get("city").is_some()));
        same(
            "tools sent",
            tools.collect::<Vec<_>>(),
            [("get_weather", true), ("get_time", false)],
        )?;
        let results = sent.messages.iter().flat_map(Message::tool_results).map(ToolResult::text);
        same("results sent", results.collect::<Vec<_>>(), ["Sunny, 21 degrees."])
    })
}

pub(super) async fn parallel_calls(trial: Trial) -> Checked {
    let cities = ["Oslo", "Rome", "Lima"];
    let call = |turn: Turn, city| turn.call("get_weather", json!({"city": city}));
    let turn = cities.into_iter().fold(Turn::new().text("Checking."), call).chunks(4);
    let rig = trial.play([turn, "Mixed.".into()]).await?;
    let reply = rig.ask(with_tools([QUESTION])).await?;
    same("calls", calls(&reply), cities.map(|city| ("get_weather", Some(json!({"city": city})))))?;

    // One message for each result, and the last first.
    let results = reply.message.tool_calls().zip(cities);
    let results: Vec<_> =
        results.map(|(call, city)| ToolResult::new(&call.id, city).into()).collect();
    let history =
        [QUESTION.into(), reply.message.clone()].into_iter().chain(results.into_iter().rev());
    rig.ask(with_tools(history)).await?;
    rig.check_sent(|sent| {
        let results: Vec<_> = sent.messages.iter().flat_map(Message::tool_results).collect();
        let pairs = sent.messages.iter().flat_map(Message::tool_calls).filter(|call| {
            let answers = |result: &&ToolResult| {
                result.call_id == call.id && call.arguments.contains(&result.text())
            };
            results.iter().any(answers)
        });
        same("calls sent with their own results", pairs.count(), 3)
    })
}

pub(super) async fn empty_arguments(trial: Trial) -> Checked {
    let rig = trial.play([Turn::new().raw_call("get_time", ""), "Noon.".into()]).await?;
    let reply = rig.ask(with_tools(["What time is it?"])).await?;
    same("calls", calls(&reply), [("get_time", Some(json!({})))])?;
    rig.ask(answered(with_tools(["What time is it?"]), &reply)).await.map(drop)
}

pub(super) async fn malformed_arguments(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always("Sorry.")).await?;
    for arguments in [r#"{"city": Oslo"#, r#"["Oslo"]"#] {
        let call = ToolCall::new("call_1", "get_weather", arguments);
        let result = ToolResult { is_error: true, ..ToolResult::new("call_1", "Not an object.") };
        let call = Message::new(Role::Assistant, [Part::ToolCall(call)]);
        rig.ask(with_tools([QUESTION.into(), call, result.into()])).await?;
    }
    Ok(())
}

pub(super) async fn cut_call(trial: Trial) -> Checked {
    let turn = weather_call().cut_call("get_weather", r#"{"city": "Ro"#);
    let reply = trial.play(Script::from([turn])).await?.ask(with_tools([QUESTION])).await?;
    same("stop reason", reply.stop.reason, StopReason::MaxTokens)?;
    same("complete calls", calls(&reply), [("get_weather", Some(json!({"city": "Oslo"})))])
}
