//! Seeded text, with some words that need escapes or are not ASCII.

use fastrand::Rng;

const WORDS: &str = "the the the of of and and to a in that is for with order refund invoice customer shipment \
    warehouse account balance address payment delayed confirmed cancelled returned weekly Report Ticket Monday Lisbon \
    Zürich naïve 東京 \"urgent\" 4096 2027-01-02 parcel, total. status:\n";

/// At least `bytes` of it. The same seed gives the same text.
pub(crate) fn prose(seed: usize, bytes: usize) -> String {
    let (mut random, words) = (Rng::with_seed(seed as u64), Vec::from_iter(WORDS.split(' ')));
    let mut text = String::new();
    while text.len() < bytes {
        text.extend([words[random.usize(..words.len())], " "]);
    }
    text
}

/// `text` as a model streams it, in pieces of 4 to 16 bytes.
pub(crate) fn deltas(mut text: &str) -> Vec<String> {
    let mut random = Rng::with_seed(0);
    let next = || {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(random.usize(4..=16)));
        text = rest;
        (!piece.is_empty()).then(|| piece.to_owned())
    };
    std::iter::from_fn(next).collect()
}
