//! What a provider adds to a reply. An adapter need not report these, but what it reports must be right.

use hames_protocol::{ErrorKind, Message, Part, ProviderTool, StopReason};

use super::{Checked, always, greeting, media::pixel, require, same};
use crate::{
    faux::Turn,
    matrix::{Halt, Rig, Trial},
};

const PAGE: &str = "https://weather.example/troms%C3%B8";

fn reported<T>(parts: impl Iterator<Item = T>, what: &str) -> Result<Vec<T>, Halt> {
    let parts = Some(Vec::from_iter(parts)).filter(|parts| !parts.is_empty());
    parts.ok_or_else(|| Halt::Skip(format!("reports no {what}")))
}

/// The reply must be acceptable as history, also after it has been stored.
async fn goes_on(rig: &Rig, reply: &Message) -> Checked {
    let stored: Message = serde_json::from_str(&serde_json::to_string(reply)?)?;
    same("the stored reply", &stored, reply)?;
    let mut next = greeting();
    next.messages.extend([stored, "Thanks.".into()]);
    rig.ask(next).await.map(drop)
}

pub(super) async fn citations(trial: Trial) -> Checked {
    const TEXT: &str = "Tromsø has rain.";
    let rig = trial.play(always(Turn::new().text(TEXT).cite(PAGE, "Weather"))).await?;
    let reply = rig.ask(greeting()).await?.message;
    same("the text", &*reply.text(), TEXT)?;
    let cited = reported(reply.citations(), "citations")?;
    let sources = cited.iter().map(|it| (it.url.as_deref(), it.title.as_deref()));
    same("the sources", Vec::from_iter(sources), [(Some(PAGE), Some("Weather"))])?;
    same("the cited bytes", cited[0].range.clone().unwrap_or(0..TEXT.len()), 0..TEXT.len())?;
    goes_on(&rig, &reply).await
}

pub(super) async fn provider_tools(trial: Trial) -> Checked {
    let rig = trial.play(always(Turn::new().search("rain in Tromsø", PAGE).text("Rain."))).await?;
    let mut request = greeting();
    request.settings.provider_tools = vec![ProviderTool::WebSearch];
    let mut reply = rig.adapter.stream(request).await;
    if let Some(error) = &reply.stop.error {
        let is_refused = error.kind == ErrorKind::InvalidRequest && rig.requests().is_empty();
        require!(is_refused, "neither sent nor refused: {error}");
        reply = rig.ask(greeting()).await?;
    }
    same(
        "the stop",
        (reply.stop.reason, reply.message.tool_calls().count()),
        (StopReason::EndTurn, 0),
    )?;
    let ran = reply
        .message
        .parts()
        .iter()
        .filter(|part| matches!(part, Part::ProviderCall(_) | Part::ProviderResult(_)));
    let [Part::ProviderCall(call), Part::ProviderResult(result)] =
        reported(ran, "provider calls")?[..]
    else {
        return Err(Halt::Fail(format!(
            "expected one call and its result, got {:?}",
            reply.message
        )));
    };
    same("the tool", &*call.name, ProviderTool::WebSearch.name())?;
    require!(call.arguments.contains("rain in Tromsø"), "the query is not in {}", call.arguments);
    same("the result", (&result.call_id, result.is_error), (&call.id, false))?;
    goes_on(&rig, &reply.message).await
}

pub(super) async fn generated_media(trial: Trial) -> Checked {
    let rig = trial.play(always(Turn::new().image(pixel()))).await?;
    let reply = rig.ask(greeting()).await?.message;
    same("the media", reported(reply.media(), "generated media")?, [&pixel()])?;
    goes_on(&rig, &reply).await
}
