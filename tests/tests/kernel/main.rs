//! The loop, hooks, modes, permissions, limits and compaction, through the public API.

mod ending;
