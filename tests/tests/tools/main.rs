//! Function tools, repair, scheduling and typed output, through the public API.

#![allow(clippy::unwrap_used, clippy::panic)]

mod attribute;
mod closures;
mod deferred;
mod failures;
mod images;
mod one_liners;
mod partial;
mod repair;
mod repair_properties;
mod results;
mod running;
mod scheduler;
mod structured;
mod support;
mod typed;
mod validation;
mod without_more_hooks;
