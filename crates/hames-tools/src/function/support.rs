//! What the code that `#[tool]` generates refers to. Not a public interface.
//!
//! A `Result`, a `String` and a `ToolOutput` are all `Serialize`, so no set of trait impls can tell them from
//! plain data. Method lookup can: it takes a method of `Probe` whose bounds hold, or else that of `Fallback`.

#![allow(missing_docs, missing_debug_implementations)]

use std::{fmt::Display, marker::PhantomData};

pub use hames_kernel::{AnyTool, Permission, ToolContext};
use hames_kernel::{BoxError, Outcome};
pub use hames_protocol::ToolSpec;
pub use schemars;
pub use serde;

pub use super::FnTool;
pub use crate::__outcome as outcome;

/// A doc comment as a description: without the indentation that its lines share.
pub fn description(docs: &[&str]) -> String {
    let text = docs.join("\n");
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let shared = lines.map(indent).min().unwrap_or(0);
    let lines: Vec<_> = text.lines().map(|line| line.get(shared..).unwrap_or("")).collect();
    lines.join("\n").trim().into()
}

#[doc(hidden)]
#[macro_export]
macro_rules! __outcome {
    ($returned:expr) => {{
        #[allow(unused_imports)]
        use $crate::__support::{Fallback as _, probe};
        // `match` keeps what was passed alive, since the value may borrow from it.
        let outcome = match $returned {
            value => match probe(&value).wrapping().split(value) {
                ::std::result::Result::Ok(value) => probe(&value).format().convert(value),
                ::std::result::Result::Err(error) => {
                    ::std::result::Result::Err(probe(&error).failure().convert(error))
                }
            },
        };
        outcome
    }};
}

pub struct Probe<T>(PhantomData<T>);

pub fn probe<T>(_: &T) -> Probe<T> {
    Probe(PhantomData)
}

pub trait Fallback {
    fn wrapping(&self) -> Plain {
        Plain
    }

    fn format(&self) -> Json {
        Json
    }

    fn failure(&self) -> Message {
        Message
    }
}

impl<T> Fallback for Probe<T> {}

impl<T, E> Probe<Result<T, E>> {
    pub fn wrapping(&self) -> Fallible {
        Fallible
    }
}

impl<T: Into<Outcome>> Probe<T> {
    pub fn format(&self) -> Direct {
        Direct
    }
}

impl<E: Into<BoxError>> Probe<E> {
    pub fn failure(&self) -> Boxed {
        Boxed
    }
}

pub struct Fallible;
pub struct Plain;
pub struct Direct;
pub struct Json;
pub struct Boxed;
pub struct Message;

impl Fallible {
    pub fn split<T, E>(self, value: Result<T, E>) -> Result<T, E> {
        value
    }
}

impl Plain {
    pub fn split<T>(self, value: T) -> Result<T, BoxError> {
        Ok(value)
    }
}

impl Direct {
    pub fn convert(self, value: impl Into<Outcome>) -> Result<Outcome, BoxError> {
        Ok(value.into())
    }
}

impl Json {
    pub fn convert(self, value: impl Data) -> Result<Outcome, BoxError> {
        value.json()
    }
}

impl Boxed {
    pub fn convert(self, error: impl Into<BoxError>) -> BoxError {
        error.into()
    }
}

impl Message {
    pub fn convert(self, error: impl Display) -> BoxError {
        error.to_string().into()
    }
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a `String`, `Media`, `ToolOutput`, `Outcome` or a type that derives `Serialize`"
)]
pub trait Data {
    fn json(&self) -> Result<Outcome, BoxError>;
}

#[diagnostic::do_not_recommend]
impl<T: serde::Serialize> Data for T {
    fn json(&self) -> Result<Outcome, BoxError> {
        super::returned::json(self)
    }
}
