use std::{
    any::Any,
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{message::Message, sealed::RefusedSeals, size::Size};

/// A conversation. It is used as a `Vec<Message>`, but clones share it.
///
/// Keep one for a whole conversation: after [`push`](Self::push) or `extend`, a model encodes only what is new.
/// After any other change it encodes everything again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Messages(Arc<Inner>);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Inner {
    list: Vec<Message>,
    #[serde(skip)]
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    encodings: Encodings,
    #[serde(skip)]
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    measured: Measured,
}

/// How many messages at the start of a list have been measured, and their size.
#[derive(Default)]
struct Measured(Mutex<(usize, Size)>);

impl Clone for Measured {
    fn clone(&self) -> Self {
        Self(Mutex::new(*self.0.lock()))
    }
}

/// Request bodies that the start of a list was encoded to. Only the codec knows their type.
#[derive(Default)]
pub(crate) struct Encodings(pub(crate) Mutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Clone for Encodings {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

impl Messages {
    /// Adds a message at the end.
    pub fn push(&mut self, message: Message) {
        self.extend([message]);
    }

    /// Applies [`Message::without`] to every message. It costs nothing if nothing was refused.
    pub fn remove_seals(&mut self, refused: &RefusedSeals) {
        if !refused.is_empty() {
            *self = self.iter().map(|message| message.without(refused)).collect();
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn encodings(&self) -> &Encodings {
        &self.0.encodings
    }

    /// The estimate for all the messages. Only those that are new since the last call are measured.
    #[cfg(feature = "http")]
    pub(crate) fn size(&self) -> Size {
        let (count, size) = &mut *self.0.measured.0.lock();
        *size = *size + self[*count..].iter().map(Size::of).sum();
        *count = self.len();
        *size
    }
}

impl Extend<Message> for Messages {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        Arc::make_mut(&mut self.0).list.extend(messages);
    }
}

impl Deref for Messages {
    type Target = Vec<Message>;

    fn deref(&self) -> &Vec<Message> {
        &self.0.list
    }
}

impl DerefMut for Messages {
    fn deref_mut(&mut self) -> &mut Vec<Message> {
        *self = Vec::from(std::mem::take(self)).into();
        &mut Arc::make_mut(&mut self.0).list
    }
}

impl From<Vec<Message>> for Messages {
    fn from(list: Vec<Message>) -> Self {
        Self(Arc::new(Inner { list, ..Inner::default() }))
    }
}

impl From<Messages> for Vec<Message> {
    fn from(messages: Messages) -> Self {
        Arc::try_unwrap(messages.0).map_or_else(|shared| shared.list.clone(), |inner| inner.list)
    }
}

impl FromIterator<Message> for Messages {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Vec::from_iter(messages).into()
    }
}

impl IntoIterator for Messages {
    type Item = Message;
    type IntoIter = std::vec::IntoIter<Message>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from(self).into_iter()
    }
}

impl<'a> IntoIterator for &'a Messages {
    type Item = &'a Message;
    type IntoIter = std::slice::Iter<'a, Message>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl AsRef<[Message]> for Messages {
    fn as_ref(&self) -> &[Message] {
        self
    }
}

impl<T: AsRef<[Message]>> PartialEq<T> for Messages {
    fn eq(&self, other: &T) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.list.fmt(f)
    }
}
