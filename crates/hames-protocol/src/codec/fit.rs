//! Most servers refuse a request whose prompt and output limit together pass the window.

use super::draft::Draft;
use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind},
    size::Size,
};

/// An estimate never cuts the limit below this, which leaves room for the smallest thinking budget.
const MIN_OUTPUT: u64 = 2_048;
/// With less room than this, a shorter history serves better than a shorter reply.
const MIN_STATED_ROOM: u64 = 256;
const MIN_WINDOW: u64 = 256;

/// What a server writes just before its window, the surest first.
const BEFORE_WINDOW: [&str; 16] = [
    " > ",
    "must be <= ",
    "[1, ",
    "model with ",
    "less than ",
    "max_model_len",
    "maximum context",
    "maximum",
    "max input",
    "context length",
    "context size",
    "context window",
    "limit",
    "cannot exceed",
    "at most",
    "n_ctx",
];
/// How many bytes of words may stand between those and the number.
const GAP: usize = 36;

/// A smaller output limit than the draft's, if that would not fit beside a body of `body_bytes`.
pub(super) fn output_limit(draft: &Draft<'_>, body_bytes: usize) -> Option<u64> {
    let (target, request) = (draft.target, draft.request);
    let wanted = draft.max_output_tokens?;
    if target.quirks.window_excludes_output || target.dialect == Dialect::Gemini {
        return None;
    }
    // Text is often denser than the estimate takes it to be.
    let room = |prompt: Size| {
        target.info.capabilities.context_window.saturating_sub(prompt.tokens + prompt.tokens / 8)
    };
    if room(Size::text(body_bytes)) >= wanted {
        return None;
    }
    let prompt = request.messages.size() + Size::of_system(&request.system, draft.tools);
    Some(room(prompt).max(MIN_OUTPUT)).filter(|&room| room < wanted)
}

/// Each whole number in `text` and where it starts. Commas may separate its thousands.
fn numbers(text: &str) -> impl Iterator<Item = (usize, u64)> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != ',');
    runs.filter_map(|run| {
        Some((run.as_ptr().addr() - text.as_ptr().addr(), run.replace(',', "").parse().ok()?))
    })
}

/// The window that a provider's overflow error states.
pub(super) fn stated_window(error: &Error) -> Option<u64> {
    let text = error.message.to_lowercase();
    // Our own errors have no status. Limits on bytes, images and a minute's tokens are not the window.
    let is_other_limit =
        ["bytes", "payload", "images", "per min", "(tpm)"].iter().any(|word| text.contains(word));
    if error.kind != ErrorKind::ContextOverflow || error.status.is_none() || is_other_limit {
        return None;
    }
    BEFORE_WINDOW.into_iter().find_map(|lead| {
        let (at, window) = numbers(text.split_once(lead)?.1).next()?;
        (at <= GAP && window >= MIN_WINDOW).then_some(window)
    })
}

/// The output limit with which a request would pass, if `error` says that only its limit, `sent`, was too much.
pub(crate) fn smaller_output_limit(
    error: &Error,
    sent: impl FnOnce() -> Option<u64>,
) -> Option<u64> {
    let (window, sent) = (stated_window(error)?, sent()?);
    let counts = || numbers(&error.message).map(|(_, count)| count);
    let prompt = counts()
        .filter(|&count| count < window && count != sent && count.saturating_add(sent) > window)
        .max();
    prompt.map(|prompt| window - prompt).filter(|&room| room >= MIN_STATED_ROOM)
}
