/// Whether two names differ only in case and in `_` or `-` between words, as `get_weather` and `GetWeather` do.
///
/// Anywhere else those marks carry meaning: `-date` is not `date`, and `1-2` is not `12`.
pub fn same_but_for_case(one: &str, other: &str) -> bool {
    fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
        let joins = move |at: usize| {
            let around = at.checked_sub(1).and_then(|before| name.get(before..at + 2));
            matches!(around, Some([before, b'_' | b'-', after])
                if before.is_ascii_alphabetic() && after.is_ascii_alphanumeric())
        };
        let kept = name.iter().enumerate().filter(move |&(at, _)| !joins(at));
        kept.map(|(_, letter)| letter.to_ascii_lowercase())
    }
    letters(one.as_bytes()).eq(letters(other.as_bytes()))
}
