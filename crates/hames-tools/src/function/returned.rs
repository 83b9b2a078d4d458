//! What a function returns, as a call's result.

use std::any::Any;

use hames_kernel::{BoxError, Outcome, ToolOutput};
use hames_protocol::Media;
use serde::Serialize;

/// What a tool's closure can return. The compiler infers `M`.
///
/// A string is text, [`Media`] is an image or a file, a [`ToolOutput`] or an [`Outcome`] is itself, `()` is
/// `Done.`, and anything else that is [`Serialize`] is JSON.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return a `String`, `Media`, `ToolOutput`, `Outcome` or a type that derives `Serialize`"
)]
pub trait ToolReturn<M> {
    /// Converts it.
    fn into_outcome(self) -> Result<Outcome, BoxError>;
}

impl ToolReturn<Outcome> for Outcome {
    fn into_outcome(self) -> Result<Outcome, BoxError> {
        Ok(self)
    }
}

impl<T: Serialize + 'static> ToolReturn<()> for T {
    fn into_outcome(self) -> Result<Outcome, BoxError> {
        fn take<U: Into<ToolOutput> + 'static>(slot: &mut dyn Any) -> Option<ToolOutput> {
            match slot.downcast_mut::<Option<U>>() {
                Some(plain) => plain.take().map(Into::into),
                None => slot.downcast_mut::<Option<Option<U>>>()?.take().map(Into::into),
            }
        }
        // These are `Serialize` too, and a closure's type cannot be told apart by its bounds.
        let special =
            [take::<String>, take::<ToolOutput>, take::<Media>, take::<Vec<Media>>, take::<()>];
        let mut slot = Some(self);
        match special.iter().find_map(|take| take(&mut slot)) {
            Some(output) => Ok(output.into()),
            None => json(&slot),
        }
    }
}

/// JSON text, with fields in their declared order. What serialises as a string is given without quotes.
pub(super) fn json(value: &impl Serialize) -> Result<Outcome, BoxError> {
    let text = serde_json::to_string(value)
        .map_err(|fault| format!("The tool ran, but its result is not JSON: {fault}"))?;
    Ok(if text.starts_with('"') { serde_json::from_str(&text)? } else { text }.into())
}
