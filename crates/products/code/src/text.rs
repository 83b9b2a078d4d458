/// At most `limit` bytes of `line`, with a mark if there was more.
pub(crate) fn clipped(line: &str, limit: usize) -> String {
    let mark = if line.len() > limit { "…" } else { "" };
    format!("{}{mark}", &line[..line.floor_char_boundary(limit)])
}
