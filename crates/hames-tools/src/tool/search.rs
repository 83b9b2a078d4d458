//! Ranks tools for a query.

use std::collections::BTreeSet;

use hames_kernel::AnyTool;

const MAX_MATCHES: usize = 5;
const MAX_NAMED: usize = 10;
const MAX_QUERY_WORDS: usize = 64;
/// How much more a word counts in a tool's name than in its description or parameters.
const NAME_WEIGHT: f64 = 3.0;

/// The tools that `query` names, or else those that share the rarest words with it.
pub(super) fn best<'t>(tools: &'t [AnyTool], query: &str) -> Vec<&'t AnyTool> {
    let names = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    let named: Vec<_> =
        tools.iter().filter(|tool| names.contains(tool.name())).take(MAX_NAMED).collect();
    if !named.is_empty() && named.len() == names.len() {
        return named;
    }
    let texts: Vec<_> =
        tools.iter().map(|tool| (words(tool.name()), words(&about(tool)))).collect();
    let mut scores = vec![0.0; tools.len()];
    for word in words(query).iter().take(MAX_QUERY_WORDS) {
        let weight = |(name, about): &(BTreeSet<_>, BTreeSet<_>)| match name.contains(word) {
            true => NAME_WEIGHT,
            false => f64::from(u8::from(about.contains(word))),
        };
        let holders = texts.iter().filter(|text| weight(text) > 0.0).count().max(1);
        let rarity = (1.0 + tools.len() as f64 / holders as f64).ln();
        scores.iter_mut().zip(&texts).for_each(|(score, text)| *score += rarity * weight(text));
    }
    let mut ranked: Vec<_> = (0..tools.len()).filter(|&at| scores[at] > 0.0).collect();
    // Of equal matches, the one that says least besides is the closest.
    let length = |at: usize| (texts[at].0.len(), texts[at].1.len());
    ranked.sort_by(|&one, &other| {
        scores[other].total_cmp(&scores[one]).then(length(one).cmp(&length(other)))
    });
    // A name among other words may be a plain word too, such as `search`, so both kinds of match are given.
    let ranked = ranked
        .into_iter()
        .take(MAX_MATCHES)
        .map(|at| &tools[at])
        .filter(|tool| !names.contains(tool.name()));
    named.into_iter().chain(ranked).take(MAX_NAMED).collect()
}

fn about(tool: &AnyTool) -> String {
    let parameters =
        tool.spec().schema()["properties"].as_object().into_iter().flat_map(|it| it.keys());
    parameters.fold(tool.spec().description().to_owned(), |text, name| text + " " + name)
}

/// Lower-case words without a plural ending, split at punctuation, in camel case and between ideographs.
fn words(text: &str) -> BTreeSet<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in text.chars() {
        if (last.is_lowercase() && c.is_uppercase()) || last.max(c) >= '\u{2e80}' {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        last = c;
    }
    let singular = |word: &str| match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if word.len() > 3 && word.is_ascii() => word.trim_end_matches(['s', 'e']).into(),
        None => word.into(),
    };
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(singular)
        .collect()
}
