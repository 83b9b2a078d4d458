use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::Message;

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
    #[cfg(feature = "http")]
    #[serde(skip)]
    bodies: crate::codec::Bodies,
}

impl Messages {
    /// Adds a message at the end.
    pub fn push(&mut self, message: Message) {
        self.extend([message]);
    }

    /// The requests that the start of this list was encoded to.
    #[cfg(feature = "http")]
    pub(crate) fn bodies(&self) -> &crate::codec::Bodies {
        &self.0.bodies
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
        Self(Arc::new(Inner {
            list,
            #[cfg(feature = "http")]
            bodies: Default::default(),
        }))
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
