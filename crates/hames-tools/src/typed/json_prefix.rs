//! The value of a JSON object that is still being written. Each byte is read once.

use serde_json::{Map, Value};

/// Each change walks down from the root by keys, so these bound its cost. Past either, the value stops growing.
const MAX_DEPTH: usize = 100;
const MAX_KEY_BYTES: usize = 1024;

/// Builds a value in place. It is lenient, because the whole text is validated elsewhere.
#[derive(Debug, Default)]
pub(super) struct JsonPrefix {
    root: Option<Value>,
    /// The containers that are open, outermost first.
    open: Vec<Container>,
    token: Token,
}

#[derive(Debug)]
enum Container {
    Array,
    /// With the key of the member that is being written.
    Object(Option<String>),
}

#[derive(Debug, Default)]
enum Token {
    #[default]
    None,
    /// `text` is decoded but not yet in the value. `escape` is an unfinished escape sequence.
    String { text: String, escape: String },
    /// A number, `true`, `false` or `null`. It is left out until it ends, since `1` is no part of `15`.
    Literal(String),
}

impl JsonPrefix {
    pub(super) fn value(&self) -> Option<&Value> {
        self.root.as_ref()
    }

    pub(super) fn push(&mut self, more: &str) {
        more.chars().for_each(|character| self.read(character));
        if !self.is_in_key()
            && let Token::String { text, .. } = &mut self.token
        {
            let text = std::mem::take(text);
            self.extend_string(&text);
        }
    }

    fn read(&mut self, character: char) {
        match (&mut self.token, character) {
            // A code fence or other text may stand around the object.
            _ if self.open.is_empty() && (self.root.is_some() || character != '{') => {}
            (Token::String { text, escape }, _) if !escape.is_empty() || character == '\\' => {
                escape.push(character);
                if is_whole(escape) {
                    let decoded = serde_json::from_str(&format!("\"{escape}\""));
                    text.push(decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
                    escape.clear();
                }
            }
            (Token::String { .. }, '"') => self.end_token(),
            (Token::String { text, .. }, _) => text.push(character),
            (_, '{' | '[' | '}' | ']' | '"' | ',' | ':' | ' ' | '\n' | '\r' | '\t') => {
                self.end_token();
                self.read_mark(character);
            }
            (Token::Literal(text), _) => text.push(character),
            (Token::None, _) => self.token = Token::Literal(character.into()),
        }
    }

    fn read_mark(&mut self, mark: char) {
        match (mark, self.open.last_mut()) {
            ('{', _) => self.begin(Value::Object(Map::new()), Container::Object(None)),
            ('[', _) => self.begin(Value::Array(Vec::new()), Container::Array),
            ('}' | ']', _) => _ = self.open.pop(),
            (',', Some(Container::Object(key))) => *key = None,
            ('"', _) => {
                self.insert(Value::String(String::new()));
                self.token = Token::String { text: String::new(), escape: String::new() };
            }
            _ => {}
        }
    }

    fn begin(&mut self, empty: Value, container: Container) {
        self.insert(empty);
        self.open.push(container);
        if self.open.len() > MAX_DEPTH {
            self.open.clear();
        }
    }

    fn end_token(&mut self) {
        match (std::mem::take(&mut self.token), self.open.last_mut()) {
            (Token::String { text, .. }, Some(Container::Object(key @ None))) => {
                if text.len() > MAX_KEY_BYTES {
                    return self.open.clear();
                }
                *key = Some(text);
            }
            (Token::String { text, .. }, _) => self.extend_string(&text),
            (Token::Literal(text), _) => {
                if let Ok(value) = serde_json::from_str(&text) {
                    self.insert(value);
                }
            }
            (Token::None, _) => {}
        }
    }

    fn is_in_key(&self) -> bool {
        matches!(self.open.last(), Some(Container::Object(None)))
    }

    /// Adds a value to the innermost container. Where a key is due, that does nothing.
    fn insert(&mut self, value: Value) {
        let Some((last, outer)) = self.open.split_last() else {
            self.root.get_or_insert(value);
            return;
        };
        match (newest(&mut self.root, outer), last) {
            (Some(Value::Array(items)), _) => items.push(value),
            (Some(Value::Object(members)), Container::Object(Some(key))) => {
                members.insert(key.clone(), value);
            }
            _ => {}
        }
    }

    fn extend_string(&mut self, more: &str) {
        if let Some(Value::String(text)) = newest(&mut self.root, &self.open) {
            text.push_str(more);
        }
    }
}

/// The value that was added last to the innermost of `containers`; the root if there are none.
fn newest<'a>(root: &'a mut Option<Value>, containers: &[Container]) -> Option<&'a mut Value> {
    containers.iter().try_fold(root.as_mut()?, |value, container| match container {
        Container::Array => value.as_array_mut()?.last_mut(),
        Container::Object(key) => value.get_mut(key.as_deref()?),
    })
}

/// Whether an escape sequence is complete. A high surrogate needs the low one that follows it.
fn is_whole(escape: &str) -> bool {
    let length = match escape.as_bytes() {
        [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
        [_, b'u', ..] => 6,
        _ => 2,
    };
    escape.len() >= length
}
