//! Converse is one format, but each maker's models accept a different part of it.

/// A model's maker, by its id. An id that names none, such as an application profile's, is `Other`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Claude,
    Nova,
    /// Sent only what every model takes.
    Other,
}

impl Family {
    pub(super) fn of(model: &str) -> Self {
        if model.contains("anthropic.") {
            Self::Claude
        } else if model.contains("amazon.nova") {
            Self::Nova
        } else {
            Self::Other
        }
    }
}

/// A model without prompt caching refuses a request that has a cache point.
pub(in crate::codec) fn takes_cache_points(model: &str) -> bool {
    let before_caching = [
        "claude-v",
        "claude-instant",
        "claude-3-haiku",
        "claude-3-sonnet",
        "claude-3-opus",
        "claude-3-5-sonnet",
    ];
    Family::of(model) != Family::Other && !before_caching.iter().any(|name| model.contains(name))
}
