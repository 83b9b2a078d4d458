use hames_protocol::{
    ErrorKind, Message, OutputSchema, Part, Reply, Request, Role, StopReason, ToolCall, ToolChoice,
    ToolResult,
};
use serde_json::{Value, json};

use super::{
    Checked, QUESTION, always, greeting, parts, request, require, same, weather_call, with_tools,
};
use crate::{
    faux::Turn,
    matrix::{Halt, Rig, Trial},
    server::Fault,
};

/// Like [`Rig::ask`], but an adapter may refuse a setting that its model lacks, if it does so before sending.
async fn ask_if_supported(rig: &Rig, request: Request) -> Result<Reply, Halt> {
    let sent = rig.requests().len();
    let reply = rig.adapter.stream(request).await;
    match reply.stop.error {
        None => Ok(reply),
        Some(error)
            if (error.kind, error.status) == (ErrorKind::InvalidRequest, None)
                && rig.requests().len() == sent =>
        {
            Err(Halt::Skip(error.message))
        }
        Some(error) => Err(error.into()),
    }
}

pub(super) async fn empty(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always("Yes?")).await?;
    for text in ["", " \n"] {
        let reply = rig.adapter.stream(request([text])).await;
        // The adapter may also refuse the request, as long as it does so before sending.
        if let Some(error) = reply.stop.error {
            let own = (error.kind, error.status) == (ErrorKind::InvalidRequest, None);
            require!(own, "the message {text:?} ended in: {error}");
        }
    }
    Ok(())
}

pub(super) async fn unicode_surrogate(trial: Trial) -> Checked {
    const TEXT: &str = "Say hello: 🙂 𝄞 é 中 \u{2028}";
    let rig = trial.play_or_live(always(Turn::new().text(TEXT).chunks(1))).await?;
    let reply = rig.ask(request([TEXT])).await?;
    rig.check_sent(|sent| same("text sent", sent.messages[0].text(), TEXT))?;
    if !trial.is_live() {
        same("text received", reply.message.text(), TEXT)?;
    }

    // A Rust string cannot hold a lone surrogate, but the JSON of a call's arguments can.
    let call = ToolCall::new("call_1", "get_weather", r#"{"city":"a\ud83d"}"#);
    let history = [
        Message::user(QUESTION),
        Message::new(Role::Assistant, [Part::ToolCall(call)]),
        ToolResult::new("call_1", "No such city.").into(),
    ];
    rig.ask(with_tools(history)).await?;
    if trial.dialect().is_none() {
        return Ok(());
    }

    let halves = [Fault::replace("HIGH", r"\ud83d"), Fault::replace("LOW", r"\ude42")];
    for (deltas, wanted) in [
        (["aHIGHLOW", "b"], "a🙂b"),
        (["aHIGH", "LOWb"], "a🙂b"),
        (["aHIGH", "b"], "a\u{fffd}b"),
        (["a", "LOWb"], "a\u{fffd}b"),
    ] {
        let rig = trial.play(always(deltas.into_iter().fold(Turn::new(), Turn::text))).await?;
        rig.server()?.inject(halves.clone());
        same(&format!("the deltas {deltas:?}"), rig.ask(greeting()).await?.message.text(), wanted)?;
    }
    Ok(())
}

pub(super) async fn settings(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always("Hello.")).await?;
    let mut asked = Request { system: "Be brief.".into(), ..greeting() };
    rig.ask(asked.clone()).await?;
    rig.check_sent(|sent| same("system prompt", &*sent.system, "Be brief."))?;

    asked.settings.temperature = Some(0.5);
    match ask_if_supported(&rig, asked.clone()).await {
        Ok(_) => {
            rig.check_sent(|sent| same("temperature", sent.settings.temperature, Some(0.5)))?
        }
        Err(Halt::Skip(_)) => asked.settings.temperature = None,
        Err(failure) => return Err(failure),
    }
    asked.settings.stop_sequences = vec!["END".into()];
    match ask_if_supported(&rig, asked).await {
        Ok(_) => {
            rig.check_sent(|sent| same("stop sequences", &*sent.settings.stop_sequences, ["END"]))
        }
        Err(Halt::Skip(_)) => Ok(()),
        Err(failure) => Err(failure),
    }
}

/// Skipped only if the adapter refuses every choice.
pub(super) async fn tool_choice(trial: Trial) -> Checked {
    let mut honoured = false;
    for choice in [ToolChoice::Required, ToolChoice::Tool("get_weather".into()), ToolChoice::None] {
        let calls = choice != ToolChoice::None;
        let rig =
            trial.play_or_live(always(if calls { weather_call() } else { "No.".into() })).await?;
        let mut asked = with_tools([QUESTION]);
        asked.settings.tool_choice = choice.clone();
        let reply = match ask_if_supported(&rig, asked).await {
            Err(Halt::Skip(_)) => continue,
            reply => reply?,
        };
        same(&format!("calls under {choice:?}"), reply.stop.reason == StopReason::ToolUse, calls)?;
        // Offering no tools is one way to forbid calls.
        if calls || rig.requests().iter().any(|sent| !sent.tools.is_empty()) {
            rig.check_sent(|sent| same("tool choice", &sent.settings.tool_choice, &choice))?;
        }
        honoured = true;
    }
    if honoured { Ok(()) } else { Err(Halt::Skip("the adapter refuses every tool choice".into())) }
}

pub(super) async fn structured_output(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always(r#"{"capital":"Oslo","rank":1}"#)).await?;
    let schema = json!({
        "type": "object",
        "properties": {"capital": {"type": "string"}, "rank": {"type": "integer", "minimum": 0}},
        "required": ["capital"],
    });
    let mut asked = request(["What is the capital of Norway?"]);
    asked.settings.output_schema =
        Some(OutputSchema { name: "answer".into(), schema: schema.into() });
    let text = ask_if_supported(&rig, asked).await?.message.text();
    let fits = serde_json::from_str::<Value>(&text).is_ok_and(|value| value["capital"].is_string());
    require!(fits, "the reply does not fit the schema: {text:?}");
    rig.check_sent(|sent| {
        let schema = sent.settings.output_schema.as_ref().map(|output| &output.schema);
        let sent_whole = schema.is_some_and(|schema| schema["properties"]["capital"].is_object());
        require!(sent_whole, "the schema sent was {schema:?}");
        same("parts sent", parts(sent).count(), 1)
    })
}
