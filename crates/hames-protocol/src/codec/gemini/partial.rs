//! Vertex can stream a call's arguments as values at JSON paths.

use serde::Deserialize;
use serde_json::{Number, Value};

use crate::{
    codec::text::Text,
    emitter::Emitter,
    error::{Error, ErrorKind},
};

const MAX_STEPS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PartialArg {
    json_path: String,
    string_value: Option<Text>,
    number_value: Option<Number>,
    bool_value: Option<bool>,
}

impl PartialArg {
    /// Sets the value in `root`, or extends it if both are strings.
    pub(super) fn apply(self, root: &mut Value, out: &mut Emitter) -> Result<(), Error> {
        let path = &self.json_path;
        let place = locate(root, path).ok_or_else(|| {
            Error::new(ErrorKind::Protocol, format!("a call's argument has the bad path `{path}`"))
        })?;
        out.charge(path.len() + self.string_value.as_ref().map_or(0, |text| text.as_bytes().len()));
        match (place, self.string_value.map(Text::into_string)) {
            (Value::String(text), Some(more)) => text.push_str(&more),
            (place, Some(text)) => *place = text.into(),
            (place, None) => {
                *place = self.number_value.map_or(self.bool_value.into(), Value::Number);
            }
        }
        Ok(())
    }
}

/// Follows a path such as `$.a[0]['b.c']`, making what is missing. A list grows only by one.
fn locate<'a>(mut place: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let mut rest = path.strip_prefix('$')?;
    for _ in 0..MAX_STEPS {
        if rest.is_empty() {
            return Some(place);
        }
        let quoted = |open, close| rest.strip_prefix(open)?.split_once(close);
        let dotted = || {
            let name = rest.strip_prefix('.')?;
            Some(name.split_at(name.find(['.', '[']).unwrap_or(name.len())))
        };
        if let Some((key, after)) = quoted("['", "']").or(quoted("[\"", "\"]")).or_else(dotted) {
            if place.is_null() {
                *place = Value::Object(Default::default());
            }
            (place, rest) = (place.as_object_mut()?.entry(key).or_insert(Value::Null), after);
        } else {
            let (index, after) = quoted("[", "]")?;
            let index: usize = index.parse().ok()?;
            if place.is_null() {
                *place = Value::Array(Vec::new());
            }
            let list = place.as_array_mut()?;
            if index == list.len() {
                list.push(Value::Null);
            }
            (place, rest) = (list.get_mut(index)?, after);
        }
    }
    None
}
