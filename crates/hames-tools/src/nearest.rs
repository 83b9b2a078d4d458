/// Says that `name` is not among the `known` things of its `kind`, and which of them is most like it.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    // The cost of comparing grows with the product of the lengths.
    let name = &name[..name.floor_char_boundary(128)];
    let lowered = name.to_lowercase();
    let likeness =
        |other: &str| strsim::normalized_damerau_levenshtein(&lowered, &other.to_lowercase());
    let scored = known.into_iter().map(|other| (likeness(other), other));
    match scored.max_by(|(one, _), (other, _)| one.total_cmp(other)) {
        Some((_, nearest)) => format!("unknown {kind} `{name}`; the nearest is `{nearest}`"),
        None => format!("unknown {kind} `{name}`; there are none"),
    }
}
