//! Finding words in a stream of texts, in bounded memory.

use std::collections::HashMap;

/// How many words of a query count.
const MAX_TERMS: usize = 16;
/// How many bytes are shown on each side of a match.
const AROUND: usize = 120;

/// The best matches for a query among the texts that it has been shown. Rare words count most.
#[derive(Debug)]
pub struct Search<T> {
    /// Each word, and how many texts have it.
    terms: Vec<(String, u32)>,
    texts: u32,
    /// For each set of terms that some text has: the first two such texts, and the latest two.
    matches: HashMap<Vec<bool>, Vec<(u32, T)>>,
}

impl<T> Search<T> {
    /// A search for the words of `query`, in any case.
    pub fn new(query: &str) -> Self {
        let words = query.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        let terms = words.take(MAX_TERMS).map(|word| (word.to_lowercase(), 0)).collect();
        Self { terms, texts: 1, matches: HashMap::new() }
    }

    /// Looks in one more text. If it matches, `found` gets a stretch around its rarest term, and where that starts.
    pub fn add(&mut self, text: &str, found: impl FnOnce(usize, &str) -> T) {
        let lower = text.to_lowercase();
        let places: Vec<_> = self.terms.iter().map(|(term, _)| lower.find(term)).collect();
        self.texts += 1;
        let rarest = self.terms.iter_mut().zip(&places).filter_map(|((term, count), at)| {
            *count += u32::from(at.is_some());
            Some((*count, std::cmp::Reverse(term.len()), (*at)?))
        });
        let Some((.., at)) = rarest.min() else { return };
        let from = text.floor_char_boundary(at.saturating_sub(AROUND));
        let same = self.matches.entry(places.iter().map(Option::is_some).collect()).or_default();
        if same.len() == 4 {
            same.remove(2);
        }
        same.push((self.texts, found(from, &text[from..text.floor_char_boundary(at + AROUND)])));
    }

    /// The matches, best first.
    pub fn ranked(self) -> impl Iterator<Item = T> {
        let score = |has: &[bool]| -> f64 {
            let terms = self.terms.iter().zip(has).filter(|(_, has)| **has);
            terms.map(|((_, count), _)| (f64::from(self.texts) / f64::from(*count)).ln()).sum()
        };
        let mut ranked: Vec<_> =
            self.matches.into_iter().map(|(has, same)| (score(&has), same)).collect();
        ranked.sort_by(|(one, these), (other, those)| {
            other.total_cmp(one).then(these[0].0.cmp(&those[0].0))
        });
        ranked.into_iter().flat_map(|(_, same)| same).map(|(_, found)| found)
    }
}
