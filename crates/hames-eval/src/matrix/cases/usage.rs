use hames_protocol::{Dialect, Event, Usage};

use super::{Checked, always, greeting, observe, require, same};
use crate::{faux::Turn, matrix::Trial};

/// The usage that comes just before the stop.
fn last_usage(events: &[Event]) -> Option<Usage> {
    match events {
        [.., Event::Usage(usage), Event::Stop(_)] => Some(*usage),
        _ => None,
    }
}

pub(super) async fn tokens(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always("Hello.")).await?;
    let (events, reply) = observe(rig.adapter.stream(greeting())).await;
    same("error", reply.stop.error, None)?;
    let usage = last_usage(&events);
    let counted =
        |usage: Usage| !usage.unknown && usage.input_tokens > 0 && usage.output_tokens > 0;
    require!(usage.is_some_and(counted), "no token counts came before the stop: {usage:?}");
    Ok(())
}

pub(super) async fn total_tokens(trial: Trial) -> Checked {
    let scripted = Usage {
        cache_read_tokens: 600,
        // Gemini does not report writes.
        cache_write_tokens: if trial.dialect() == Some(Dialect::Gemini) { 0 } else { 300 },
        // Bedrock does not count reasoning apart.
        reasoning_tokens: if trial.dialect() == Some(Dialect::Bedrock) { 0 } else { 30 },
        ..Usage::new(1000, 50)
    };
    let turn = Turn::new().thinking("Hm.").text("Hello.").usage(scripted);
    let rig = trial.play_or_live(always(turn)).await?;
    let (events, reply) = observe(rig.adapter.stream(greeting())).await;
    let total = reply.stop.usage;
    same("error", reply.stop.error, None)?;
    same("the stop's totals", Some(total), last_usage(&events))?;
    same("the prompt's size", reply.stop.prompt_tokens, Some(total.input_tokens))?;
    require!(
        total.cache_read_tokens + total.cache_write_tokens <= total.input_tokens
            && total.reasoning_tokens <= total.output_tokens,
        "the parts exceed the totals: {total:?}"
    );
    if trial.is_live() { Ok(()) } else { same("usage", total, scripted) }
}

pub(super) async fn usage_accumulation(trial: Trial) -> Checked {
    let scripted = Usage::new(120, 40);
    let rig =
        trial.play(always(Turn::new().text("One, two, three.").chunks(2).usage(scripted))).await?;
    for _ in 0..2 {
        let (events, reply) = observe(rig.adapter.stream(greeting())).await;
        for event in events {
            if let Event::Usage(so_far) = event {
                let within = so_far.input_tokens <= 120 && so_far.output_tokens <= 40;
                require!(within, "a running total, {so_far:?}, exceeds the final {scripted:?}");
            }
        }
        same("usage", reply.stop.usage, scripted)?;
    }
    Ok(())
}

pub(super) async fn unreported_usage(trial: Trial) -> Checked {
    let rig = trial.play(always(Turn::new().text("Hello.").usage(Usage::UNKNOWN))).await?;
    same("usage", rig.ask(greeting()).await?.stop.usage, Usage::UNKNOWN)
}
