//! The page's two overviews.

use std::{collections::BTreeMap, time::Duration};

use hames_eval::{Step, StepKind};

use super::{
    figures::{end, note},
    html::{class, escape},
};
use crate::format::{brief, excerpt, grouped};

const LEFT: f64 = 64.0;
const RIGHT: f64 = 1190.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;

/// A line for each agent, over the session's turns in the order that they began.
pub(super) fn context(steps: &[Step]) -> String {
    let turns = steps.iter().filter_map(|step| match step.kind {
        StepKind::Turn { context, .. } => Some((step, context)),
        _ => None,
    });
    let mut turns: Vec<_> = turns.collect();
    turns.sort_by_key(|(step, _)| step.record);
    let most = turns.iter().map(|(_, tokens)| *tokens).max().unwrap_or_default();
    let (token_step, turn_step) = (round_step(most, 4), round_step(turns.len() as u64, 12));
    let lines = most.div_ceil(token_step).max(1);
    let x = |turn: f64| LEFT + (RIGHT - LEFT) * (turn + 0.5) / turns.len() as f64;
    let y =
        |tokens: u64| BOTTOM - (BOTTOM - TOP) * tokens as f64 / token_step as f64 / lines as f64;

    let mut svg = String::new();
    for tokens in (0..=lines).map(|line| line.saturating_mul(token_step)) {
        let (y, label, edge) = (y(tokens), grouped(tokens), LEFT - 8.0);
        svg += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
        svg += &format!(r#"<text x="{edge}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#);
    }
    for turn in (0..=turns.len()).step_by(turn_step as usize).skip(1) {
        let (x, y) = (x(turn as f64 - 1.0), BOTTOM + 18.0);
        svg += &format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{turn}</text>"#);
    }
    for step in steps.iter().filter(|step| step.kind == StepKind::Compaction && !turns.is_empty()) {
        let x = x(turns.partition_point(|(turn, _)| turn.record < step.record) as f64 - 0.5);
        svg += &format!(r#"<path class="edit" d="M{x:.1} {TOP}V{BOTTOM}"/>"#);
    }
    let (mut agents, mut dots) = (BTreeMap::<_, String>::new(), String::new());
    for (turn, (step, tokens)) in turns.iter().enumerate() {
        let (x, y, record) = (x(turn as f64), y(*tokens), step.record);
        let (class, title) = (agent_class(step.child.is_some()), note(step).unwrap_or_default());
        *agents.entry(step.child).or_default() += &format!("{x:.1},{y:.1} ");
        dots += &format!(
            r##"<a href="#r{record}"><circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="2"><title>{title}</title></circle></a>"##
        );
    }
    for (child, points) in agents {
        svg +=
            &format!(r#"<polyline class="{}" points="{points}"/>"#, agent_class(child.is_some()));
    }
    format!(
        r#"<svg viewBox="0 0 1200 215" role="img" aria-label="Context per turn">{svg}{dots}</svg>"#
    )
}

fn agent_class(is_child: bool) -> &'static str {
    if is_child { "child" } else { "turn" }
}

/// The smallest of 1, 2, 5, 10, 20... that covers `most` in `count` steps.
fn round_step(most: u64, count: u64) -> u64 {
    let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    steps.find(|step| *step >= most.div_ceil(count)).unwrap_or(u64::MAX)
}

/// A row for the models, and one for each tool and kind of child, on one axis of time.
pub(super) fn lanes(steps: &[Step]) -> String {
    let axis = Axis::over(steps);
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for step in steps.iter().filter(|step| step.duration.is_some()) {
        let lane = match step.kind {
            StepKind::Turn { .. } if step.child.is_none() => (0, "model"),
            StepKind::Turn { .. } => (3, "children's models"),
            StepKind::Child => (2, step.label.as_str()),
            _ => (1, step.label.as_str()),
        };
        lanes.entry(lane).or_default().push(step);
    }
    let lanes = lanes.iter().map(|((_, name), steps)| {
        let bars = steps.iter().map(|step| axis.bar(step));
        format!(
            r#"<div class="lane"><b>{}</b><span class="took">{} in {}</span><span class="track">{}</span></div>"#,
            escape(&excerpt(name, 80)),
            grouped(steps.len() as u64),
            brief(steps.iter().filter_map(|step| step.duration).sum()),
            bars.collect::<String>(),
        )
    });
    format!(r#"{}<div class="lane">{}</div>"#, lanes.collect::<String>(), axis.ticks())
}

/// The stretch of time that some steps cover.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    from: Duration,
    length: Duration,
}

impl Axis {
    pub(super) fn over(steps: &[Step]) -> Self {
        let from = steps.iter().map(|step| step.start).min().unwrap_or_default();
        Self { from, length: (end(steps) - from).max(Duration::from_millis(1)) }
    }

    pub(super) fn bar(self, step: &Step) -> String {
        let percent = |time: Duration| 100.0 * time.div_duration_f64(self.length);
        let left = percent(step.start.saturating_sub(self.from));
        let (class, width) = (class(step), percent(step.duration.unwrap_or_default()));
        format!(r#"<i class="{class}" style="left:{left:.2}%;width:{width:.2}%"></i>"#)
    }

    pub(super) fn ticks(self) -> String {
        let tick = |quarter| format!("<span>+{}</span>", brief(self.length * quarter / 4));
        let ticks: String = (1..=4).map(tick).collect();
        format!(r#"<span class="axis"><span>{}</span>{ticks}</span>"#, brief(self.from))
    }
}
