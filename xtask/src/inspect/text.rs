//! The timeline for a terminal.

use hames_eval::Step;

use super::{brief, cost, excerpt, totals};

pub(super) fn render(steps: &[Step]) -> String {
    let mut out = format!("{:>6} {:>9}\n", "record", "seconds");
    for step in steps {
        let (indent, label) = ("  ".repeat(step.depth), excerpt(&step.label, 80));
        out += &format!("{:6} {:9.3}  {indent}{label}", step.record, step.start.as_secs_f64());
        if !step.text.is_empty() {
            out += &format!(": {}", excerpt(&step.text, 100));
        }
        let notes: Vec<_> = cost(step).into_iter().chain(step.duration.map(brief)).collect();
        if !notes.is_empty() {
            out += &format!("  ({})", notes.join(", "));
        }
        out.push('\n');
    }
    let totals: Vec<_> =
        totals(steps).iter().map(|(figure, what)| format!("{what}: {figure}")).collect();
    format!("{out}\n{}\n", totals.join("; "))
}
