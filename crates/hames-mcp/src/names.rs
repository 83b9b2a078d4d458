//! The names that a model sees. Each depends only on its own server and tool, so no other tool can change it.

const MAX_NAME: usize = 64;
const MAX_SERVER: usize = 30;
const DIGITS: usize = 8;

/// What the names of all of a server's tools begin with, and those of no other server.
pub(crate) fn prefix(server: &str) -> String {
    let starts_well = server.starts_with(|c: char| c.is_ascii_alphabetic());
    // `a__b` with tool `c` must differ from `a` with tool `b__c`.
    let is_unambiguous = !server.contains("__") && !server.ends_with('_');
    if starts_well && is_unambiguous && is_plain(server, MAX_SERVER) {
        return format!("{server}__");
    }
    format!("{}__", tagged(if starts_well { "" } else { "mcp_" }, server, MAX_SERVER))
}

pub(crate) fn tool(prefix: &str, tool: &str) -> String {
    let room = MAX_NAME - prefix.len();
    if is_plain(tool, room) { format!("{prefix}{tool}") } else { tagged(prefix, tool, MAX_NAME) }
}

/// A name for a field whose own Anthropic refuses, which takes `^[a-zA-Z0-9_.-]{1,64}$`.
pub(crate) fn field(name: &str) -> Option<String> {
    let is_accepted =
        (1..=MAX_NAME).contains(&name.len()) && name.chars().all(|c| is_legal(c) || c == '.');
    (!is_accepted).then(|| tagged("", name, MAX_NAME))
}

fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Whether `name` can stand as it is. One that looks tagged cannot, or it could take a tagged name's place.
fn is_plain(name: &str, room: usize) -> bool {
    let is_tag = |tag: &str| tag.len() == DIGITS && tag.chars().all(|c| c.is_ascii_hexdigit());
    (1..=room).contains(&name.len())
        && name.chars().all(is_legal)
        && !name.rsplit('_').next().is_some_and(is_tag)
}

/// `lead`, the legal words of `name`, and a hash of all of it, in at most `room` bytes.
fn tagged(lead: &str, name: &str, room: usize) -> String {
    let words = name.split(|c| c == '_' || !is_legal(c)).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("_");
    stem.truncate(room - lead.len() - DIGITS - 1);
    let stem = stem.trim_end_matches('_');
    let joint = if stem.is_empty() { "" } else { "_" };
    // FNV-1a, because stored sessions hold these names and std's hash may change.
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{lead}{stem}{joint}{hash:08x}")
}
