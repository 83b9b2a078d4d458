//! The timeline as one page. It runs no script and loads nothing.

use hames_eval::{Step, StepKind};

use super::{
    charts::{self, Axis},
    figures::{note, totals},
};
use crate::format::{brief, clock, excerpt, grouped};

/// The most characters of one text that the page holds.
const BODY: usize = 10_000;
/// The root's turns on one axis. On the whole session's, each bar would be a sliver.
const STRETCH: u32 = 10;

pub(super) fn render(title: &str, steps: &[Step]) -> String {
    let tile = |(figure, what)| format!("<div><b>{figure}</b>{what}</div>");
    let tiles: String = totals(steps).into_iter().map(tile).collect();
    let begins_stretch = |step: &Step| matches!(step.kind, StepKind::Turn { number: number @ 2.., .. } if number % STRETCH == 1);
    let stretches = steps.chunk_by(|_, next| next.depth > 0 || !begins_stretch(next));
    let rows: String = (0..).zip(stretches).map(stretch).collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<h1>{title}</h1>
<div class="tiles">{tiles}</div>
<section><h2>Context per turn <small>tokens; <i class="turn">root</i> <i class="child">children</i>
<i class="edit">compaction</i></small></h2>{context}</section>
<section><h2>Where the time went <small>without the time between runs</small></h2>{lanes}</section>
<section><h2>Waterfall <small>open a row for its text</small></h2>
{rows}</section>
</html>
"#,
        title = escape(title),
        style = include_str!("page.css"),
        context = charts::context(steps),
        lanes = charts::lanes(steps),
    )
}

fn stretch((number, steps): (u32, &[Step])) -> String {
    let (axis, first) = (Axis::over(steps), number * STRETCH + 1);
    let rows: String = (0..steps.len()).filter_map(|index| row(&steps[index..], axis)).collect();
    let date = steps.first().map(|step| clock(step.at).0).unwrap_or_default();
    format!(
        "<div><header><b>From turn {first} <small>{date} UTC</small></b>{}</header>\n{rows}</div>",
        axis.ticks()
    )
}

/// The row of the first of `steps`. A result is shown in its call's row.
fn row(steps: &[Step], axis: Axis) -> Option<String> {
    let (step, later) = steps.split_first().filter(|(step, _)| step.kind != StepKind::Result)?;
    let mut below = later.iter().take_while(|it| it.depth > step.depth);
    let result = below.find(|it| it.kind == StepKind::Result && it.depth == step.depth + 1);

    let mut summary = escape(&excerpt(&step.text, 120));
    if let Some(result) = result {
        summary = format!(
            "{} <em>→ {}</em>",
            escape(&excerpt(&step.text, 48)),
            escape(&excerpt(&result.text, 120))
        );
    }
    // On a line of its own, where no long reply can push it out of sight.
    let figures =
        note(step).map(|it| format!("<small>{}</small>", escape(&it))).unwrap_or_default();
    let (date, time) = clock(step.at);
    let bodies: String = [step].into_iter().chain(result).map(body).collect();
    // A reply's calls share its record.
    let is_turn = matches!(step.kind, StepKind::Turn { .. });
    let anchor = if is_turn { format!(r#" id="r{}""#, step.record) } else { String::new() };
    Some(format!(
        r#"<details class="{class}"{anchor}><summary><time title="{date}, record {record}">{time}</time><span class="what" style="padding-left:{indent}em"><span><b>{label}</b> {summary}</span>{figures}</span><span class="took">{took}</span><span class="track">{bar}</span></summary>{bodies}</details>
"#,
        class = class(step),
        bar = axis.bar(step),
        record = step.record,
        indent = step.depth,
        label = escape(&excerpt(&step.label, 80)),
        took = step.duration.map(brief).unwrap_or_default(),
    ))
}

fn body(step: &Step) -> String {
    match step.text.char_indices().nth(BODY) {
        None if step.text.is_empty() => String::new(),
        None => format!("<pre>{}</pre>", escape(&step.text)),
        Some((cut, _)) => format!(
            "<pre>{}\n<em>… record {} has {} more bytes</em></pre>",
            escape(&step.text[..cut]),
            step.record,
            grouped((step.text.len() - cut) as u64),
        ),
    }
}

pub(super) fn class(step: &Step) -> &'static str {
    match step.kind {
        _ if step.failed => "failed",
        StepKind::Turn { .. } | StepKind::Thinking => "turn",
        StepKind::Call | StepKind::Result => "call",
        StepKind::Child => "child",
        StepKind::Frame | StepKind::Compaction => "edit",
        StepKind::Message | StepKind::Decision | StepKind::End => "note",
    }
}

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
