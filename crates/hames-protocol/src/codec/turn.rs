//! A conversation in the form that every dialect writes from.

use std::borrow::Cow;

use crate::media::Media;

/// Starts with `User`, never has two `Assistant`s in a row, and does not end on one, unless that one is paused.
/// An `Assistant` with calls is followed by `Results`, with one answer for each call, in order.
/// No turn is empty.
pub(super) enum Turn<'a> {
    User(Vec<Input<'a>>),
    Assistant(Vec<Output<'a>>),
    Results(Vec<Answer<'a>>),
}

pub(super) enum Input<'a> {
    Text(Cow<'a, str>),
    Media(&'a Media),
}

/// A part of a reply. Every `seal` is the target's own.
pub(super) enum Output<'a> {
    Text { text: &'a str, seal: Option<&'a str> },
    Thinking { text: &'a str, seal: &'a str },
    Call(Call<'a>),
    Sealed(&'a str),
}

pub(super) struct Call<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    /// A JSON object.
    pub(super) arguments: Cow<'a, str>,
    pub(super) seal: Option<&'a str>,
}

pub(super) struct Answer<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    /// All its text; never blank.
    pub(super) text: Cow<'a, str>,
    /// Its text and media in order, or nothing if it has no media.
    pub(super) mixed: Vec<Input<'a>>,
    pub(super) is_error: bool,
    /// The id that the history knows the call by, until a result is found.
    pub(super) awaits: Option<&'a str>,
}

impl<'a> Answer<'a> {
    pub(super) fn media(&self) -> impl Iterator<Item = &'a Media> {
        self.mixed.iter().filter_map(|input| match input {
            Input::Media(media) => Some(*media),
            Input::Text(_) => None,
        })
    }

    /// Its media under a label, for a target that takes none inside a result. Empty if it has no media.
    pub(super) fn attachment(&self) -> impl Iterator<Item = Input<'a>> {
        let label = |_| format!("Attached to the result of `{}` ({}):", self.name, self.id);
        let label = self.media().next().map(label).map(|label| Input::Text(label.into()));
        label.into_iter().chain(self.media().map(Input::Media))
    }
}

impl<'a> Output<'a> {
    pub(super) fn call(&self) -> Option<&Call<'a>> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}
