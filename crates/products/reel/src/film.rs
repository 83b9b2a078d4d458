//! The film, which is session state, and the tools that take it from script to render.

use anyhow::{Context, Result, ensure};
use hames::{Outcome, modes::ModeChange, prelude::*, session::Tagged};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    card::Card,
    render::{Clip, Job},
};

/// The director and its designers share it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Film {
    pub(crate) shots: Vec<(Shot, Option<Card>)>,
}

impl Tagged for Film {
    const TAG: &'static str = "film";
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Shot {
    /// What it should get across.
    #[schemars(length(min = 1, max = 500))]
    idea: String,
    /// How long it stays on screen.
    #[schemars(range(min = 1, max = 30))]
    seconds: u8,
}

/// Sets the script, and moves on to the storyboard.
#[tool(idempotent)]
pub(crate) async fn write_script(
    /// The shots in order. They are numbered from 1.
    #[schemars(length(min = 1, max = 20))]
    shots: Vec<Shot>,
    run: &ToolContext,
) -> Result<String> {
    let count = shots.len();
    let shots = shots.into_iter().map(|shot| (shot, None)).collect();
    run.update_state(|film: &mut Film| film.shots = shots)?;
    run.change_mode(ModeChange::Set("storyboard".into()))?;
    Ok(format!("The script has {count} shots."))
}

/// Sets the card of one shot.
#[tool(idempotent)]
pub(crate) async fn set_card(
    /// The shot's number.
    shot: usize,
    card: Card,
    run: &ToolContext,
) -> Result<String> {
    ensure!(!card.text.trim().is_empty(), "the card's text is blank");
    run.update_state(|film: &mut Film| {
        let count = film.shots.len();
        let found = shot.checked_sub(1).and_then(|index| film.shots.get_mut(index));
        let (_, slot) =
            found.with_context(|| format!("there is no shot {shot}, only 1 to {count}"))?;
        *slot = Some(card);
        Ok(format!("Shot {shot} has its card."))
    })?
}

/// Checks that every shot has its card, and moves on to the render.
#[tool(idempotent)]
pub(crate) async fn lock_storyboard(run: &ToolContext) -> Result<String> {
    ensure!(run.background_children().is_empty(), "designers are still at work; wait for them");
    let clips = clips(run)?;
    run.change_mode(ModeChange::Set("render".into()))?;
    Ok(format!("Locked, with {} cards.", clips.len()))
}

/// Renders the video.
#[tool(idempotent)]
pub(crate) async fn render(run: &ToolContext) -> Result<Outcome> {
    // The ticket is the whole job, so whichever process finds it pending can do it.
    let job = Job { id: run.idempotency_key().replace(':', "-"), clips: clips(run)? };
    Ok(Outcome::Pending(serde_json::to_value(job)?))
}

fn clips(run: &ToolContext) -> Result<Vec<Clip>> {
    let clip = |(number, (Shot { idea, seconds }, card)): (usize, (Shot, Option<Card>))| {
        let card = card.with_context(|| format!("shot {number} ({idea}) has no card yet"))?;
        Ok(Clip { card, seconds })
    };
    (1..).zip(run.state::<Film>()?.shots).map(clip).collect()
}
