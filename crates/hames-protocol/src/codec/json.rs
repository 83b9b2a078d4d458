use serde::Serialize;

/// The member that asks for everything up to its object to be cached.
pub(super) const CACHE_MARKER: &str = r#","cache_control":{"type":"ephemeral"}"#;

pub(super) const LONG_CACHE_MARKER: &str = r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#;

/// Writes JSON, also around pieces that are JSON already, and also where an earlier writer left off.
#[derive(Default)]
pub(super) struct Json(Vec<u8>);

impl From<Vec<u8>> for Json {
    fn from(written: Vec<u8>) -> Self {
        Self(written)
    }
}

impl Json {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// The object that `members` writes, as text.
    pub(super) fn text(members: impl FnOnce(&mut Self)) -> String {
        let mut json = Self::default();
        json.object(members);
        String::from_utf8(json.0).unwrap_or_default()
    }

    /// Starts the next value or key.
    pub(super) fn next(&mut self) -> &mut Vec<u8> {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':' | b',')) {
            self.0.push(b',');
        }
        &mut self.0
    }

    /// A value that is JSON already.
    pub(super) fn raw(&mut self, json: &str) {
        self.next().extend_from_slice(json.as_bytes());
    }

    /// One string made of pieces that need no escaping.
    pub(super) fn plain<'a>(&mut self, pieces: impl IntoIterator<Item = &'a str>) {
        self.next().push(b'"');
        pieces.into_iter().for_each(|piece| self.0.extend_from_slice(piece.as_bytes()));
        self.0.push(b'"');
    }

    pub(super) fn key(&mut self, key: &'static str) -> &mut Self {
        self.plain([key]);
        self.0.push(b':');
        self
    }

    /// A member whose value is one of the dialect's own words.
    pub(super) fn word(&mut self, key: &'static str, word: &'static str) {
        self.key(key).plain([word]);
    }

    pub(super) fn field(&mut self, key: &'static str, value: impl Serialize) {
        // Writing to a `Vec` cannot fail, and no value here has a key that is not a string.
        _ = serde_json::to_writer(self.key(key).next(), &value);
    }

    /// A member whose value is text. It may be long, so it is escaped many bytes at a time.
    pub(super) fn string(&mut self, key: &'static str, text: &str) {
        json_escape_simd::escape_into(text, self.key(key).next());
    }

    pub(super) fn optional(&mut self, key: &'static str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.field(key, value);
        }
    }

    /// The members of an object that is JSON already.
    pub(super) fn members(&mut self, object: Option<&str>) {
        let members = object.and_then(|object| object.strip_prefix('{')?.strip_suffix('}'));
        if let Some(members) = members.filter(|members| !members.is_empty()) {
            self.raw(members);
        }
    }

    /// A part of the given type that holds text.
    pub(super) fn text_part(&mut self, kind: &'static str, text: &str) {
        self.object(|json| {
            json.word("type", kind);
            json.string("text", text);
        });
    }

    /// Adds a cache marker, if there is one, to the object just written.
    pub(super) fn mark_last(&mut self, marker: Option<&str>) {
        if let Some(marker) = marker
            && self.0.pop_if(|byte| *byte == b'}').is_some()
        {
            self.0.extend(marker.bytes().chain([b'}']));
        }
    }

    /// Adds items to the list that ends the object just written.
    pub(super) fn reopen_last_list(&mut self, items: impl FnOnce(&mut Self)) {
        let end = b"]}";
        self.0.truncate(self.0.len() - end.len());
        items(self);
        self.0.extend_from_slice(end);
    }

    pub(super) fn open_object(&mut self) {
        self.next().push(b'{');
    }

    pub(super) fn open_array(&mut self) {
        self.next().push(b'[');
    }

    pub(super) fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.open_object();
        members(self);
        self.0.push(b'}');
    }

    pub(super) fn array<T>(&mut self, items: impl FnOnce(&mut Self) -> T) -> T {
        self.open_array();
        let outcome = items(self);
        self.0.push(b']');
        outcome
    }
}
