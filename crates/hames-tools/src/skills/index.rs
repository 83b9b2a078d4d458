use std::cmp::Reverse;

use hames_kernel::{Size, seams::knowledge::SkillInfo};

use super::Skills;

/// So that one wordy skill can be listed, and does not crowd out the rest.
const MAX_DESCRIPTION: usize = 1_024;

/// A line for as many of `skills` as fit in `tokens`, and a count of the rest. `None` if there is nothing to say.
pub(super) fn render(skills: &[SkillInfo], tokens: u64) -> Option<String> {
    let fits = |bytes| Size::text(bytes).tokens <= tokens;
    let footer = |left_out: usize| match left_out {
        0 => String::new(),
        _ => format!("\n{left_out} more: search with `{}`.", Skills::FIND),
    };
    let mut text = format!("Before a task that a skill covers, call `{}`.", Skills::LOAD);
    let mut left_out = skills.len();
    for skill in skills {
        let line = line(skill);
        if fits(text.len() + line.len() + footer(left_out - 1).len()) {
            text += &line;
            left_out -= 1;
        }
    }
    text += &footer(left_out);
    (!skills.is_empty() && fits(text.len())).then_some(text)
}

fn line(SkillInfo { name, description }: &SkillInfo) -> String {
    let shown = &description[..description.floor_char_boundary(MAX_DESCRIPTION)];
    format!("\n- {name}: {}", shown.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The skills that have any word of `query`, those with the most first.
pub(super) fn search(skills: Vec<SkillInfo>, query: &str) -> Vec<SkillInfo> {
    let query = query.to_lowercase();
    let scored = skills.into_iter().map(|skill| {
        let text = format!("{} {}", skill.name, skill.description).to_lowercase();
        (query.split_whitespace().filter(|word| text.contains(word)).count(), skill)
    });
    let mut found: Vec<_> = scored.filter(|(score, _)| *score > 0).collect();
    found.sort_by_key(|(score, _)| Reverse(*score));
    found.into_iter().map(|(_, skill)| skill).collect()
}
