//! The timeline for a terminal.

use hames_eval::Step;

use super::figures::{note, totals};
use crate::format::{brief, clock, excerpt};

pub(super) fn render(steps: &[Step]) -> String {
    let (mut out, mut day) = (String::new(), String::new());
    for step in steps {
        let (date, time) = clock(step.at);
        if date != day {
            out += &format!("record  {date} UTC\n");
            day = date;
        }
        let (indent, label) = ("  ".repeat(step.depth), excerpt(&step.label, 80));
        out += &format!("{:6}  {time}  {indent}{label}", step.record);
        if !step.text.is_empty() {
            out += &format!(": {}", excerpt(&step.text, 100));
        }
        let notes: Vec<_> = note(step).into_iter().chain(step.duration.map(brief)).collect();
        if !notes.is_empty() {
            out += &format!("  ({})", notes.join(", "));
        }
        out.push('\n');
    }
    let totals: Vec<_> =
        totals(steps).iter().map(|(figure, what)| format!("{what}: {figure}")).collect();
    format!("{out}\n{}\n", totals.join("; "))
}
